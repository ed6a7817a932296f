"""orphaned-nodeclaim: a claim with no Node, whose machine is gone."""

from collections.abc import Iterator
from datetime import timedelta

from healer.model.findings import Finding
from healer.model.fleet import Fleet
from healer.model.machines import State
from healer.model.objects import NodeClaim
from healer.model.snapshot import Kind
from healer.policy.rules import RulePolicy
from healer.rules import evidence
from healer.rules.cleanup import cleared_with_its_node, with_cleanup


def find(fleet: Fleet, rule: RulePolicy) -> Iterator[Finding]:
    if not fleet.snapshot.has(Kind.NODES):
        return
    for host in fleet.managed:
        claim = host.claim
        if claim is None or host.nodes or host.state is not State.GONE:
            continue
        if any(_may_have_a_node(fleet, each) for each in host.claims):
            continue
        sighting = cleared_with_its_node(claim)
        ghost_since = fleet.ledger.sightings.get(sighting)
        finding = Finding(
            object=claim.ref,
            host=host,
            summary="Its Node and its machine are both gone",
            evidence=(host.describe_machine(), "No Node has its providerID", *evidence.deletions(fleet, host)),
            since=ghost_since or claim.deleted or claim.created,
            after=timedelta(0) if ghost_since else None,  # it has done its waiting as a ghost
            sightings={sighting: ghost_since} if ghost_since else {},
            advice=f"Look at it with `healer explain {claim.name}`.",
        )
        yield with_cleanup(finding, host)


def _may_have_a_node(fleet: Fleet, claim: NodeClaim) -> bool:
    """A Node under its name that is plainly another machine has only reused the name."""
    namesake = fleet.nodes.get(claim.node_name)
    return namesake is not None and namesake.machine is None
