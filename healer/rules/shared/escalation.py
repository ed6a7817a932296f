"""Ending a node, gentlest step first: drain it, and only then terminate its machine."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from healer.model import names
from healer.model.durations import format_time, parse_time
from healer.model.findings import Action, Finding, Remedy, Step
from healer.model.hosts import Host
from healer.model.objects import Node
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.rules.protection import pods_remain
from healer.rules.shared import evidence


def with_escalation(finding: Finding, view: ClusterView, host: Host, node: Node, settings: RuleSettings) -> Finding:
    began = _began(host, node)
    finding = replace(finding, remedy=Remedy.DISRUPTION, begun=began is not None or host.is_ending)
    if host.is_ending:
        return replace(finding, progress="Its machine is ending; the clean-up follows once it is proven gone")

    cordon = () if names.DRAINING in node.annotations and node.unschedulable else (Step(Action.CORDON, node.ref),)
    terminate = Step(Action.TERMINATE, host.machine_ref)
    if not host.claim and host.is_known_empty:
        return replace(finding, steps=(*cordon, terminate))

    is_overdue = began is not None and view.now - began >= settings.escalate_after
    must_wait_for_pods = host.kubelet_alive and bool(host.workloads) and not settings.ignore_pod_protection
    if host.claim and not host.claim.deleted and (not is_overdue or must_wait_for_pods):
        return replace(finding, steps=(*cordon, Step(Action.DELETE_CLAIM, host.claim.ref)))
    if is_overdue and not must_wait_for_pods:
        return replace(finding, steps=(terminate,))
    if not host.claim and (began is None or any(not pod.deleted for pod in host.workloads)):
        return replace(finding, steps=(*cordon, Step(Action.EVICT_PODS, node.ref)))
    if is_overdue:
        return replace(finding, blocker=pods_remain(host.workloads))
    escalation = format_time((began or view.now) + settings.escalate_after)
    return replace(finding, progress=f"It is draining; from {escalation} healer may terminate its machine")


def _began(host: Host, node: Node) -> datetime | None:
    """With a claim, Karpenter drains once something is deleted; a cordon alone starts nothing."""
    # Whoever uncordoned the node has ended the drain, and the next one gets its full time.
    cordoned = None if host.claim or not node.unschedulable else parse_time(node.annotations.get(names.DRAINING_SINCE))
    return min((moment for moment in (host.deleted, cordoned) if moment), default=None)


def undo_drain(view: ClusterView, host: Host, node: Node, rule: str) -> Iterator[Finding]:
    """For a node that no longer has the fault for which this rule began to drain it."""
    if node.annotations.get(names.DRAINING) != rule or not view.snapshot.has(Kind.CLAIMS):
        return
    if host.deleted or host.is_ending or not host.exists or not node.is_ready:
        return
    yield Finding(
        object=node.ref,
        host=host,
        summary="It recovered before anything irreversible was done",
        evidence=(evidence.condition(view, node, "Ready"), host.describe_machine()),
        since=view.now,
        advice=f"Return it to service with `kubectl uncordon {node.name}`.",
        remedy=Remedy.UNDO,
        steps=(Step(Action.UNCORDON, node.ref),),
        must_finish=True,
    )
