"""ghost-node: a Node whose machine is gone."""

from collections.abc import Iterator

from healer.model.findings import Action, Finding, Remedy, Step
from healer.model.fleet import Fleet
from healer.model.hosts import Host
from healer.model.machines import State
from healer.model.objects import Node
from healer.model.reasons import Hold, Reason, unread
from healer.model.releases import STUCK_SPOT_TERMINATION
from healer.model.snapshot import Kind
from healer.policy.rules import RulePolicy, RuleSettings
from healer.policy.values import Mode
from healer.rules import evidence
from healer.rules.cleanup import cleared_with_its_node, with_cleanup


def find(fleet: Fleet, rule: RulePolicy) -> Iterator[Finding]:
    for host in fleet.hosts:
        tainted = next((node for node in host.nodes if any(taint.is_ours for taint in node.taints)), None)
        if tainted and (host.kubelet_alive or host.exists):
            yield _came_back(fleet, host, tainted)
        elif host.node and host.state is State.GONE:
            yield _ghost(fleet, host, host.node, rule.settings_for(host.labels))


def _ghost(fleet: Fleet, host: Host, node: Node, settings: RuleSettings) -> Finding:
    ready = node.condition("Ready")
    since = ready.since if ready and ready.since else node.created
    has_waited = fleet.snapshot.latest - since >= settings.after
    is_due = settings.mode is Mode.HEAL and not host.kubelet_alive and has_waited
    gone = "terminated" if host.machine and host.machine.state is State.GONE else "gone"
    has_known_fault = host.deleted is not None and STUCK_SPOT_TERMINATION in fleet.karpenter.known_faults
    finding = Finding(
        object=node.ref,
        host=host,
        summary=f"Its instance is {gone}"
        + (", yet its kubelet looks alive" if host.kubelet_alive else f"; {evidence.holdings(host)}"),
        evidence=(
            host.describe_machine(),
            evidence.kubelet(fleet, node),
            evidence.condition(fleet, node, "Ready"),
            *evidence.deletions(fleet, host),
        ),
        since=since,
        advice=f"Look at it with `healer explain {node.name}`.",
        impact=evidence.impact_of(host),
        hints=(STUCK_SPOT_TERMINATION.hint,) if has_known_fault else (),
        hold=_veto(fleet, host),
        sightings={cleared_with_its_node(claim): since for claim in host.claims if is_due},
    )
    return with_cleanup(finding, host)


def _veto(fleet: Fleet, host: Host) -> Hold | None:
    """Safety rule 3."""
    if host.kubelet_alive:
        return Hold(
            Reason.KUBELET_ALIVE,
            "The cloud says that the machine is gone, but the Node is Ready or its Lease is under a minute old",
            "Wait a minute if the machine has just ended. If this lasts, check the Node's providerID.",
        )
    if not fleet.snapshot.has(Kind.LEASES):
        return unread("Without the node Leases, the kubelet could be alive")
    return None


def _came_back(fleet: Fleet, host: Host, node: Node) -> Finding:
    return Finding(
        object=node.ref,
        host=host,
        summary="It is alive again, and still has healer's out-of-service taint",
        evidence=(host.describe_machine(), evidence.kubelet(fleet, node)),
        since=fleet.now,
        advice=f"Take it off with `kubectl taint node {node.name} node.kubernetes.io/out-of-service-`.",
        impact=evidence.impact_of(host),
        remedy=Remedy.UNDO,
        steps=(Step(Action.REMOVE_TAINT, node.ref),),
        must_finish=True,
    )
