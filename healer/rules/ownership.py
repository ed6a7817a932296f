"""Whether a machine that nothing names could still be some claim's own."""

from healer.model import proof
from healer.model.fleet import Fleet
from healer.model.machines import Machine, State, cloud_of
from healer.model.objects import NodeClaim
from healer.model.reasons import Hold, Reason, unknown, unread
from healer.model.snapshot import Kind
from healer.model.text import some

_CLOUDS = {"EC2NodeClass": "aws", "AKSNodeClass": "azure"}
_NAME_THE_PLACES = "Name where Karpenter launches with --aws-regions or --azure-resource-groups."


def names_claim(machine: Machine, claim: NodeClaim) -> bool:
    return claim.name == machine.claim or machine.id.name.lower() == f"aks-{claim.name}"


def could_own(claim: NodeClaim, machine: Machine) -> bool:
    """An instance that never registered has no claim tag, so its pool is all there is to go by."""
    if _CLOUDS.get(claim.node_class.kind, machine.id.cloud) != machine.id.cloud:
        return False
    return names_claim(machine, claim) or (machine.claim is None and machine.pool == claim.pool)


def listing_doubt(fleet: Fleet, cloud: str | None) -> Hold | None:
    """Why the listings may not show every machine that Karpenter launched."""
    if not fleet.snapshot.has(Kind.NODES, Kind.LEASES):
        return unread("The Nodes and their Leases, which vouch for the cloud's listing, were not all read")
    scopes = sorted(scope for scope in fleet.snapshot.views if cloud in (None, cloud_of(scope)))
    if not scopes:
        return Hold(Reason.MACHINE_UNKNOWN, "No region or resource group is known to look in", _NAME_THE_PLACES)
    if failed := [scope for scope in scopes if fleet.snapshot.views[scope].error]:
        return unknown(f"{some(failed)} could not be listed")
    for answer in sorted(fleet.snapshot.lookups.values(), key=lambda answer: answer.id.key):
        if answer.state is State.UNKNOWN and answer.id.scope in scopes:
            return unknown(answer.describe())
    if unlisted := [host.ref.name for host in proof.witnesses(fleet.managed) if host.key not in fleet.snapshot.listing]:
        return unknown(f"The cloud's listing omits the live {some(unlisted)}")
    return None


def unaccounted_machines(fleet: Fleet) -> list[Machine]:
    """Karpenter machines that no claim names, but for those that are plainly another cluster's."""
    cluster = fleet.cluster_name
    records = (
        fleet.snapshot.listing.get(host.key) or host.machine
        for host in fleet.hosts
        if not host.claims and host.state is not State.GONE
    )
    return [
        machine
        for machine in records
        if machine and machine.karpenter and (not cluster or not machine.clusters or cluster in machine.clusters)
    ]


def machine_could_exist(fleet: Fleet, claim: NodeClaim) -> Hold | None:
    """A launch can succeed without its providerID ever being written to the claim."""
    cloud = _CLOUDS.get(claim.node_class.kind)
    if not fleet.snapshot.has(Kind.NODES, Kind.CLAIMS):
        return unread("Not every Node and claim was read")
    if proof.is_young(fleet.by_key[f"claim/{claim.uid}"], fleet.now):
        return Hold(
            Reason.MACHINE_UNKNOWN, "In a claim's first 10 minutes the cloud may not show its machine yet", "Wait."
        )
    if doubt := listing_doubt(fleet, cloud):
        return doubt
    for scope, distrust in sorted(fleet.distrust.items()):
        if distrust and cloud in (None, cloud_of(scope)):
            return unknown(f"In {scope}, {distrust}")
    if candidates := [machine.id.name for machine in unaccounted_machines(fleet) if could_own(claim, machine)]:
        return Hold(
            Reason.MACHINE_EXISTS,
            f"{some(candidates)} has no claim and could be its own, so the finalizer stays",
            "End that machine, or let the leaked-instance rule do so.",
        )
    return None
