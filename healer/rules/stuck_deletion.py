"""stuck-deletion: a claim or node class that has been deleting for too long. It only ever names the blocker."""

from collections.abc import Iterator
from datetime import datetime

from healer.model.findings import Finding, Impact
from healer.model.fleet import Fleet
from healer.model.hosts import Host
from healer.model.objects import NodeClaim, NodeClass
from healer.model.selectors import selects
from healer.model.snapshot import Kind
from healer.model.text import count, some
from healer.policy.rules import RulePolicy
from healer.rules import evidence
from healer.rules.ownership import machine_could_exist
from healer.rules.protection import protection_hold

Blocker = tuple[str, str]  # what holds it, and what a person can do
_READ_THE_LOG = "Search Karpenter's log for its name."


def find(fleet: Fleet, rule: RulePolicy) -> Iterator[Finding]:
    for host in fleet.managed:
        if host.claim and host.claim.deleted:
            blockers = list(_claim_blockers(fleet, host, host.claim))
            facts = [*evidence.deletions(fleet, host), host.describe_machine()]
            yield _stuck(fleet, host.claim, host.claim.deleted, blockers, facts, host)
    for node_class in fleet.snapshot.classes:
        if node_class.deleted:
            facts = [f"It is held by {some(node_class.finalizers)}"]
            yield _stuck(fleet, node_class, node_class.deleted, list(_class_blockers(fleet, node_class)), facts, None)


def _stuck(
    fleet: Fleet,
    item: NodeClaim | NodeClass,
    since: datetime,
    blockers: list[Blocker],
    facts: list[str],
    host: Host | None,
) -> Finding:
    cause, advice = blockers[0] if blockers else ("Karpenter has not finished, for no reason in sight", _READ_THE_LOG)
    return Finding(
        object=item.ref,
        host=host,
        labels=item.labels,
        summary=f"It has been deleting for {fleet.ago(since)}. {cause}",
        evidence=(*(text for text, _ in blockers), *facts),
        since=since,
        advice=f"{advice} Do not remove the finalizer: what it guards would leak.",
        impact=evidence.impact_of(host) if host else Impact(),
        ordinary_at_first=True,
    )


def _claim_blockers(fleet: Fleet, host: Host, claim: NodeClaim) -> Iterator[Blocker]:
    if fleet.karpenter.absence:
        yield fleet.karpenter.absence, "Start Karpenter again."
    if hold := protection_hold(host.workloads, fleet.now):
        yield hold.message, "Remove the annotation, or let the pod finish."
    for budget in sorted(fleet.snapshot.budgets, key=lambda budget: (budget.namespace, budget.name)):
        if budget.allowed > 0 or budget.selector is None:
            continue
        covered = [
            pod.full_name
            for pod in host.workloads
            if pod.namespace == budget.namespace and not pod.deleted and selects(budget.selector, pod.labels)
        ]
        if covered:
            yield (
                f"PodDisruptionBudget {budget.namespace}/{budget.name} allows no eviction of {some(covered)}",
                "Scale that workload up, or loosen its budget.",
            )
    if terminating := [pod.full_name for pod in host.workloads if pod.deleted]:
        yield f"Pods are still Terminating: {some(terminating)}", "Check their grace periods and finalizers."
    elif host.workloads:
        yield f"Pods have not been evicted: {some(pod.full_name for pod in host.workloads)}", _READ_THE_LOG
    if host.volumes:
        volumes = some(f"{attachment.volume} ({attachment.name})" for attachment in host.volumes)
        yield f"Volumes are still attached: {volumes}", "Check the CSI driver's log."
    if hold := evidence.foreign_finalizers(host.objects):
        yield hold.message, hold.lift
    if not claim.provider_id and (hold := machine_could_exist(fleet, claim)):
        yield hold.message, hold.lift


def _class_blockers(fleet: Fleet, node_class: NodeClass) -> Iterator[Blocker]:
    if fleet.karpenter.absence:
        yield fleet.karpenter.absence, "Start Karpenter again."
    users = [
        claim.name
        for claim in fleet.snapshot.claims
        if claim.node_class.name == node_class.name and claim.node_class.kind in ("", node_class.kind)
    ]
    if users:
        yield f"It is still used by {count(len(users), 'claim')}: {some(users)}", "Move their pools to another class."
    elif fleet.snapshot.has(Kind.CLAIMS):
        yield (
            "No claim uses it, so Karpenter is failing to clean up after it, most often for want of a cloud permission",
            "Search Karpenter's log for its name, and grant the IAM permission that is denied there.",
        )
