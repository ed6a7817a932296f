"""stuck-deletion: a claim or node class that has been deleting for too long. It only ever names the blocker."""

from collections.abc import Iterator
from datetime import datetime

from healer.model.findings import Finding, Impact
from healer.model.hosts import Host
from healer.model.objects import NodeClaim, NodeClass
from healer.model.selectors import selects
from healer.model.snapshot import Kind
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared import evidence
from healer.rules.shared.rule import Rule
from healer.safety.others import do_not_disrupt
from healer.safety.ownership import machine_could_exist

Obstacle = tuple[str, str]  # what holds it, and what a person can do
_READ_THE_LOG = "Search Karpenter's log for its name."


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for host in view.managed:
        if host.claim and host.claim.deleted:
            blockers = list(_claim_blockers(view, host, host.claim))
            facts = [*evidence.deletions(view, host), host.describe_machine()]
            yield _stuck(view, host.claim, host.claim.deleted, blockers, facts, host)
    for node_class in view.snapshot.classes:
        if node_class.deleted:
            facts = [f"It is held by {join_names(node_class.finalizers)}"]
            yield _stuck(view, node_class, node_class.deleted, list(_class_blockers(view, node_class)), facts, None)


def _stuck(
    view: ClusterView,
    item: NodeClaim | NodeClass,
    since: datetime,
    blockers: list[Obstacle],
    facts: list[str],
    host: Host | None,
) -> Finding:
    cause, advice = blockers[0] if blockers else ("Karpenter has not finished, for no reason in sight", _READ_THE_LOG)
    return Finding(
        object=item.ref,
        host=host,
        labels=item.labels,
        summary=f"It has been deleting for {view.ago(since)}. {cause}",
        evidence=(*(text for text, _ in blockers), *facts),
        since=since,
        advice=f"{advice} Do not remove the finalizer: what it guards would leak.",
        impact=evidence.impact_of(host) if host else Impact(),
        ordinary_at_first=True,
    )


def _claim_blockers(view: ClusterView, host: Host, claim: NodeClaim) -> Iterator[Obstacle]:
    if view.karpenter.absence:
        yield view.karpenter.absence, "Start Karpenter again."
    if blocker := do_not_disrupt([*host.workloads], view):
        yield blocker.message, "Remove the annotation, or let the pod finish."
    for budget in sorted(view.snapshot.budgets, key=lambda budget: (budget.namespace, budget.name)):
        if budget.allowed > 0 or budget.selector is None:
            continue
        covered = [
            pod.full_name
            for pod in host.workloads
            if pod.namespace == budget.namespace and not pod.deleted and selects(budget.selector, pod.labels)
        ]
        if covered:
            yield (
                f"PodDisruptionBudget {budget.namespace}/{budget.name} allows no eviction of {join_names(covered)}",
                "Scale that workload up, or loosen its budget.",
            )
    if terminating := [pod.full_name for pod in host.workloads if pod.deleted]:
        yield f"Pods are still Terminating: {join_names(terminating)}", "Check their grace periods and finalizers."
    elif host.workloads:
        yield f"Pods have not been evicted: {join_names(pod.full_name for pod in host.workloads)}", _READ_THE_LOG
    if host.volumes:
        volumes = join_names(f"{attachment.volume} ({attachment.name})" for attachment in host.volumes)
        yield f"Volumes are still attached: {volumes}", "Check the CSI driver's log."
    if blocker := evidence.foreign_finalizers(host.objects):
        yield blocker.message, blocker.fix
    if not claim.provider_id and (blocker := machine_could_exist(view, claim)):
        yield blocker.message, blocker.fix


def _class_blockers(view: ClusterView, node_class: NodeClass) -> Iterator[Obstacle]:
    if view.karpenter.absence:
        yield view.karpenter.absence, "Start Karpenter again."
    users = [
        claim.name
        for claim in view.snapshot.claims
        if claim.node_class.name == node_class.name and claim.node_class.kind in ("", node_class.kind)
    ]
    if users:
        yield (
            f"It is still used by {pluralize(len(users), 'claim')}: {join_names(users)}",
            "Move their pools to another class.",
        )
    elif view.snapshot.has(Kind.CLAIMS):
        yield (
            "No claim uses it, so Karpenter is failing to clean up after it, most often for want of a cloud permission",
            "Search Karpenter's log for its name, and grant the IAM permission that is denied there.",
        )


RULE = Rule(name="stuck-deletion", after="1h", about=Kind.CLAIMS, find=find)
