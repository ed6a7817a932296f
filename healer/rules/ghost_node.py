"""ghost-node: a Node whose machine is gone, or the pods and volumes that such a Node has left behind."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from shlex import quote

from healer.diagnosis import evidence
from healer.model.causes import CauseCode
from healer.model.down import pods_down
from healer.model.findings import BRIEFLY, Action, Finding, Step
from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.model.objects import Node
from healer.model.snapshot import Kind
from healer.model.vanished import gone_key
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy, RuleSettings
from healer.policy.values import Mode
from healer.rules.declaration import Rule
from healer.rules.steps import (
    CLEARING_A_CLAIM,
    CLEARING_A_NODE,
    is_left_behind,
    with_cleanup,
)


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for machine in view.machines:
        tainted = next((node for node in machine.nodes if any(taint.is_ours for taint in node.taints)), None)
        if tainted and (machine.kubelet_alive or machine.exists):
            yield _came_back(view, machine, tainted)
        elif machine.node and machine.state is InstanceState.GONE:
            yield _ghost(view, machine, machine.node, rule.settings_for(machine.labels))
        elif machine.nodes or not machine.vanished or _may_be_exempt(machine, rule):
            continue
        elif machine.state is InstanceState.GONE and (is_left_behind(machine) or machine.stuck_pods):
            yield _vanished(view, machine, machine.vanished[0])
        elif (machine.is_ending or not machine.exists) and pods_down(machine, view):
            yield _awaiting_proof(view, machine, machine.vanished[0])


def _ghost(view: ClusterView, machine: Machine, node: Node, settings: RuleSettings) -> Finding:
    ready = node.condition("Ready")
    grace_period = timedelta(0)
    since = ready.since if ready and ready.since else node.created
    if machine.deleted and (node.is_ready or (machine.is_known_empty and not machine.volumes)):
        # The last seconds of every ordinary termination. Nothing is held, so Karpenter can have its time.
        since = view.first_seen(f"ended/{node.uid}") if node.is_ready else since
        settings = replace(settings, after=max(settings.after, BRIEFLY))
        grace_period = BRIEFLY
    gone = "terminated" if machine.instance and machine.instance.state is InstanceState.GONE else "gone"
    known_faults = view.karpenter.known_faults if machine.deleted else []
    finding = Finding(
        object=node.ref,
        machine=machine,
        summary=f"Its instance is {gone}"
        + (", yet its kubelet looks alive" if machine.kubelet_alive else f"; {evidence.holdings(machine)}"),
        evidence=(
            machine.describe_instance(),
            evidence.kubelet(view, node),
            evidence.condition(view, node, "Ready"),
            *evidence.deletions(view, machine),
        ),
        since=since,
        hints=tuple(fault.hint for fault in known_faults if fault.shows_as is CauseCode.CONTROLLER_STUCK),
        after=settings.after,
        grace_period=grace_period,
        covers=tuple(attachment.ref for attachment in machine.volumes),
        first_seen={f"ended/{node.uid}": since} if node.is_ready else {},
    )
    return with_cleanup(finding, machine)


def _may_be_exempt(machine: Machine, rule: RulePolicy) -> bool:
    """A Node that healer never saw took its labels with it. Then only stuck-volume speaks of its volumes."""
    keys = {term.key for terms, settings in rule.overrides if settings.mode is not Mode.HEAL for term in terms}
    keys |= {term.key for override in rule.pool_overrides if override.mode for term in override.terms}
    return not machine.vanished[0].labels and not keys <= machine.labels.keys()


def _vanished(view: ClusterView, machine: Machine, node: Node) -> Finding:
    first_sight = view.first_seen(gone_key(node.name))
    since = min(first_sight, node.readiness.since or first_sight) if node.conditions else first_sight
    finding = Finding(
        object=node.ref,
        machine=machine,
        summary=f"The Node and its instance are gone; {evidence.holdings(machine)}",
        evidence=(machine.describe_instance(), f"No Node is named {node.name}", *evidence.deletions(view, machine)),
        since=since,
        covers=tuple(attachment.ref for attachment in machine.volumes),
        first_seen={gone_key(node.name): first_sight},
    )
    return with_cleanup(finding, machine)


def _awaiting_proof(view: ClusterView, machine: Machine, node: Node) -> Finding:
    summary = f"The Node is gone, and its instance is {machine.cloud_state}; {evidence.holdings(machine)}"
    finding = replace(_vanished(view, machine, node), summary=summary, covers=())
    progress = "The clean-up follows once its machine is proven gone"
    return (
        replace(finding, steps=(), progress=progress, waits_since=machine.ending_since)
        if machine.is_ending
        else finding
    )


def _came_back(view: ClusterView, machine: Machine, node: Node) -> Finding:
    return Finding(
        object=node.ref,
        machine=machine,
        summary="It is alive again, and still has healer's out-of-service taint",
        evidence=(machine.describe_instance(), evidence.kubelet(view, node)),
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
