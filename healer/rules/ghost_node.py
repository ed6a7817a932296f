"""ghost-node: a Node whose machine is gone, or the pods and volumes that such a Node has left behind."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from shlex import quote

from healer.model.findings import BRIEFLY, Action, Finding, Step
from healer.model.hosts import Host
from healer.model.machines import MachineState
from healer.model.objects import Node
from healer.model.releases import STUCK_SPOT_TERMINATION
from healer.model.snapshot import Kind
from healer.model.vanished import gone_key
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy, RuleSettings
from healer.policy.values import Mode
from healer.rules.shared import evidence
from healer.rules.shared.cleanup import (
    CLEARING_A_CLAIM,
    CLEARING_A_NODE,
    is_left_behind,
    with_cleanup,
)
from healer.rules.shared.rule import Rule
from healer.safety.stakes import down_pods


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for host in view.hosts:
        tainted = next((node for node in host.nodes if any(taint.is_ours for taint in node.taints)), None)
        if tainted and (host.kubelet_alive or host.exists):
            yield _came_back(view, host, tainted)
        elif host.node and host.state is MachineState.GONE:
            yield _ghost(view, host, host.node, rule.settings_for(host.labels))
        elif host.nodes or not host.vanished or _may_be_exempt(host, rule):
            continue
        elif host.state is MachineState.GONE and (is_left_behind(host) or host.stuck_pods):
            yield _vanished(view, host, host.vanished[0])
        elif (host.is_ending or not host.exists) and down_pods(host, view):
            yield _awaiting_proof(view, host, host.vanished[0])


def _ghost(view: ClusterView, host: Host, node: Node, settings: RuleSettings) -> Finding:
    ready, ordinary_for = node.condition("Ready"), timedelta(0)
    since = ready.since if ready and ready.since else node.created
    if host.deleted and (node.is_ready or (host.is_known_empty and not host.volumes)):
        # The last seconds of every ordinary termination. Nothing is held, so Karpenter can have its time.
        since = view.first_seen(f"ended/{node.uid}") if node.is_ready else since
        settings, ordinary_for = replace(settings, after=max(settings.after, BRIEFLY)), BRIEFLY
    gone = "terminated" if host.machine and host.machine.state is MachineState.GONE else "gone"
    has_known_fault = host.deleted is not None and STUCK_SPOT_TERMINATION in view.karpenter.known_faults
    finding = Finding(
        object=node.ref,
        host=host,
        summary=f"Its instance is {gone}"
        + (", yet its kubelet looks alive" if host.kubelet_alive else f"; {evidence.holdings(host)}"),
        evidence=(
            host.describe_machine(),
            evidence.kubelet(view, node),
            evidence.condition(view, node, "Ready"),
            *evidence.deletions(view, host),
        ),
        since=since,
        hints=(STUCK_SPOT_TERMINATION.hint,) if has_known_fault else (),
        after=settings.after,
        ordinary_for=ordinary_for,
        covers=tuple(attachment.ref for attachment in host.volumes),
        first_seen={f"ended/{node.uid}": since} if node.is_ready else {},
    )
    return with_cleanup(finding, host)


def _may_be_exempt(host: Host, rule: RulePolicy) -> bool:
    """A Node that healer never saw took its labels with it. Then only stuck-volume speaks of its volumes."""
    keys = {each.key for terms, settings in rule.overrides if settings.mode is not Mode.HEAL for each in terms}
    return not host.vanished[0].labels and not keys <= host.labels.keys()


def _vanished(view: ClusterView, host: Host, node: Node) -> Finding:
    first_sight = view.first_seen(gone_key(node.name))
    since = min(first_sight, node.readiness.since or first_sight) if node.conditions else first_sight
    finding = Finding(
        object=node.ref,
        host=host,
        summary=f"The Node and its instance are gone; {evidence.holdings(host)}",
        evidence=(host.describe_machine(), f"No Node is named {node.name}", *evidence.deletions(view, host)),
        since=since,
        covers=tuple(attachment.ref for attachment in host.volumes),
        first_seen={gone_key(node.name): first_sight},
    )
    return with_cleanup(finding, host)


def _awaiting_proof(view: ClusterView, host: Host, node: Node) -> Finding:
    summary = f"The Node is gone, and its instance is {host.cloud_state}; {evidence.holdings(host)}"
    finding = replace(_vanished(view, host, node), summary=summary, covers=())
    progress = "The clean-up follows once its machine is proven gone"
    return replace(finding, steps=(), progress=progress, waits_since=host.ending_since) if host.is_ending else finding


def _came_back(view: ClusterView, host: Host, node: Node) -> Finding:
    return Finding(
        object=node.ref,
        host=host,
        summary="It is alive again, and still has healer's out-of-service taint",
        evidence=(host.describe_machine(), evidence.kubelet(view, node)),
        since=view.now,
        advice=f"Take it off with `kubectl taint node {quote(node.name)} node.kubernetes.io/out-of-service-`.",
        steps=(Step(Action.REMOVE_TAINT, node.ref),),
        must_finish=True,
    )


RULE = Rule(
    name="ghost-node",
    mode=Mode.HEAL,
    after="0s",
    about=Kind.NODES,
    actions=(*CLEARING_A_NODE, *CLEARING_A_CLAIM, Action.REMOVE_TAINT),
    is_urgent=True,
    find=find,
)
