"""Ending a node, gentlest step first: drain it, and only then terminate its machine."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from shlex import quote

from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Action, Finding, Step
from healer.model.hosts import Host
from healer.model.objects import DisruptionBudget, Node
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.rules.shared import evidence
from healer.safety.stakes import serving_pods

DRAINING = (Action.CORDON, Action.EVICT_PODS, Action.TERMINATE, Action.UNCORDON)


def with_escalation(finding: Finding, view: ClusterView, host: Host, node: Node, settings: RuleSettings) -> Finding:
    began = host.drain_began
    if host.is_ending:
        return replace(
            finding,
            progress=f"Its machine is {host.cloud_state}; the clean-up follows once it is proven gone",
            waits_since=host.ending_since,
        )

    cordon = () if names.DRAINING in node.annotations and node.unschedulable else (Step(Action.CORDON, node.ref),)
    terminate = Step(Action.TERMINATE, host.machine_ref)
    if not host.claim and host.is_known_empty:
        return replace(finding, steps=(*cordon, terminate))

    if settings.skips_drain and not host.kubelet_alive:
        deletion = [Step(Action.DELETE_CLAIM, claim.ref) for claim in host.claims if not claim.deleted]
        return replace(finding, steps=(*cordon, *deletion, terminate))

    if (
        host.claim
        and not host.claim.deleted
        and not settings.ignore_pod_protection
        and (serving := serving_pods(host, view))
    ):
        return _evicting_first(finding, host, node, cordon, serving)
    is_overdue = began is not None and view.now - began >= settings.escalate_after
    must_wait_for_pods = host.kubelet_alive and bool(host.workloads) and not settings.ignore_pod_protection
    if host.claim and not host.claim.deleted and (not is_overdue or must_wait_for_pods):
        return replace(finding, steps=(*cordon, Step(Action.DELETE_CLAIM, host.claim.ref)))
    if is_overdue and not must_wait_for_pods:
        return replace(finding, steps=(terminate,))
    if not host.claim and (began is None or any(not pod.deleted for pod in host.workloads)):
        return replace(finding, steps=(*cordon, Step(Action.EVICT_PODS, node.ref)))
    if is_overdue:
        return replace(finding, steps=(terminate,))  # which waits for the pods, and names them
    escalation = format_time((began or view.now) + settings.escalate_after)
    return replace(finding, progress=f"It is draining; from {escalation} healer may terminate its machine")


def _evicting_first(
    finding: Finding, host: Host, node: Node, cordon: tuple[Step, ...], serving: Mapping[str, list[DisruptionBudget]]
) -> Finding:
    """Once its NodeClaim is deleted, Karpenter may override the budgets."""
    staying = [pod.full_name for pod in host.workloads if not pod.deleted]
    refused = [pod for pod, budgets in serving.items() if len(budgets) > 1 or budgets[0].allowed <= 0]
    if cordon or set(staying) - set(refused):
        return replace(finding, steps=(*cordon, Step(Action.EVICT_PODS, node.ref)))
    if staying:
        return replace(finding, steps=(Step(Action.DELETE_CLAIM, host.claims[0].ref),))  # which waits, and names them
    return replace(finding, progress=f"Its NodeClaim is deleted once {join_names(serving)} has left")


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
        advice=f"Return it to service with `kubectl uncordon {quote(node.name)}`.",
        steps=(Step(Action.UNCORDON, node.ref),),
        must_finish=True,
    )
