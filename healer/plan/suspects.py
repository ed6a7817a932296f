"""Which objects deserve a closer look. Everything else costs no call of its own."""

from dataclasses import dataclass

from healer.model.hosts import Host
from healer.model.machines import MachineId
from healer.model.objects import Node
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.schema import Policy
from healer.rules.duplicate_nodeclaim import possibly_unused
from healer.rules.not_ready_node import bad_conditions
from healer.rules.uninitialized_node import is_uninitialized

_MOST_TWINS = 50


@dataclass(frozen=True)
class Suspects:
    machines: list[MachineId]  # for a direct look-up
    nodes: set[str]  # for their pods and volumes
    draining: bool  # whether a PodDisruptionBudget could be holding a deletion


def pick(view: ClusterView, policy: Policy, focus: str | None = None, *, any_policy: bool = False) -> Suspects:
    """`any_policy` also takes what another policy might call bad, for a snapshot that will be replayed."""
    twins = _twins(view) if any_policy or policy.by_rule["duplicate-nodeclaim"].is_enabled else set()
    machines, nodes, draining = [], set(), False
    for host in view.hosts:
        is_suspect = (
            host in twins
            or _is_troubled(view, host, policy)
            or (focus is not None and host.answers_to(focus))
            or (any_policy and any(_has_odd_condition(node) for node in host.nodes))
        )
        listed = view.snapshot.listing.get(host.key)
        if is_suspect:
            nodes |= {node.name for node in host.nodes}
            draining |= host.deleted is not None
        # A live node that the listing leaves out is looked up too: it is a witness, or a contradiction.
        is_witness = host.id is not None and not host.id.scale_set and not (listed and listed.exists)
        if host.id and ((is_suspect and host.objects) or is_witness or _is_ours(view, host)):
            machines.append(host.id)
    return Suspects(machines, nodes, draining)


def _is_ours(view: ClusterView, host: Host) -> bool:
    return not host.objects and host.machine is not None and host.machine.belongs_to(view.cluster_name)


def _is_troubled(view: ClusterView, host: Host, policy: Policy) -> bool:
    if not host.nodes:
        return bool(host.claims)
    if host.deleted or not all(node.is_ready for node in host.nodes):
        return True
    if not host.is_karpenters:
        return False
    rule = policy.by_rule["not-ready-node"]
    if bad_conditions(host.nodes[0], rule.settings_for(host.labels) if rule.overrides else rule.base):
        return True
    return is_uninitialized(host.claim) if host.claim else view.snapshot.has(Kind.CLAIMS)


def _has_odd_condition(node: Node) -> bool:
    """By convention a condition named ...Ready is good when True, and any other when False."""
    return any((found.status == "True") != found.type.endswith("Ready") for found in node.conditions)


def _twins(view: ClusterView) -> set[Host]:
    """Capped, so that a large scale-up costs no call for each node. The likeliest come first."""
    likeliest = sorted(
        possibly_unused(view),
        key=lambda pair: (any(twin.last_pod_event for _, twin in pair[1][:10]), pair[0][1].created, pair[0][1].name),
        reverse=True,
    )
    return {host for (host, _), _ in likeliest[:_MOST_TWINS]}
