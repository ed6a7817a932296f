"""Whether a machine that nothing names could still be some claim's own."""

from healer.model import proof
from healer.model.machines import Machine, MachineState, cloud_of
from healer.model.objects import NodeClaim
from healer.model.providers import cloud_of_class
from healer.model.reasons import Blocker, Reason, unknown, unread
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView

_NAME_THE_PLACES = "Name where Karpenter launches with --aws-regions or --azure-resource-groups."


def names_claim(machine: Machine, claim: NodeClaim) -> bool:
    return claim.name == machine.claim or machine.id.name.lower() == f"aks-{claim.name}"


def could_own(claim: NodeClaim, machine: Machine) -> bool:
    """An instance that never registered has no claim tag, so its pool is all there is to go by."""
    if cloud_of_class(claim.node_class.kind) not in (None, machine.id.cloud):
        return False
    return names_claim(machine, claim) or (machine.claim is None and machine.pool == claim.pool)


def listing_doubt(view: ClusterView, cloud: str | None) -> Blocker | None:
    """Why the listings may not show every machine that Karpenter launched."""
    if not view.snapshot.has(Kind.NODES, Kind.LEASES):
        return unread("The Nodes and their Leases, which vouch for the cloud's listing, were not all read")
    scopes = sorted(scope for scope in view.snapshot.views if cloud in (None, cloud_of(scope)))
    if not scopes:
        return Blocker(Reason.MACHINE_UNKNOWN, "No region or resource group is known to look in", _NAME_THE_PLACES)
    if failed := [scope for scope in scopes if view.snapshot.views[scope].error]:
        return unknown(f"{join_names(failed)} could not be listed")
    for answer in sorted(view.snapshot.lookups.values(), key=lambda answer: answer.id.key):
        if answer.state is MachineState.UNKNOWN and answer.id.scope in scopes:
            return unknown(answer.describe())
    if unlisted := [host.ref.name for host in proof.live_nodes(view.managed) if host.key not in view.snapshot.listing]:
        return unknown(f"The cloud's listing omits the live {join_names(unlisted)}")
    return None


def unaccounted_machines(view: ClusterView) -> list[Machine]:
    """Karpenter machines that no claim names, but for those that are plainly another cluster's."""
    cluster = view.cluster_name
    records = (
        view.snapshot.listing.get(host.key) or host.machine
        for host in view.hosts
        if not host.claims and host.state is not MachineState.GONE
    )
    return [
        machine
        for machine in records
        if machine and machine.karpenter and (not cluster or not machine.clusters or cluster in machine.clusters)
    ]


def machine_could_exist(view: ClusterView, claim: NodeClaim) -> Blocker | None:
    """A launch can succeed without its providerID ever being written to the claim."""
    cloud = cloud_of_class(claim.node_class.kind)
    if not view.snapshot.has(Kind.NODES, Kind.CLAIMS):
        return unread("Not every Node and claim was read")
    if proof.is_young(view.by_key[f"claim/{claim.uid}"], view.now):
        return Blocker(
            Reason.MACHINE_UNKNOWN, "In a claim's first 10 minutes the cloud may not show its machine yet", "Wait."
        )
    if unknown_reason := listing_doubt(view, cloud):
        return unknown_reason
    for scope, distrust in sorted(view.distrust.items()):
        if distrust and cloud in (None, cloud_of(scope)):
            return unknown(f"In {scope}, {distrust}")
    if candidates := [machine.id.name for machine in unaccounted_machines(view) if could_own(claim, machine)]:
        return Blocker(
            Reason.MACHINE_EXISTS,
            f"{join_names(candidates)} has no claim and could be its own, so the finalizer stays",
            "End that machine, or let the leaked-instance rule do so.",
        )
    return None
