"""orphaned-nodeclaim: a claim with no Node, whose machine is gone."""

from collections.abc import Iterator
from datetime import timedelta

from healer.model.findings import Finding
from healer.model.machines import MachineState
from healer.model.objects import NodeClaim
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared import evidence
from healer.rules.shared.cleanup import cleared_with_its_node, with_cleanup


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    if not view.snapshot.has(Kind.NODES):
        return
    for host in view.managed:
        claim = host.claim
        if claim is None or host.nodes or host.state is not MachineState.GONE:
            continue
        if any(_may_have_a_node(view, each) for each in host.claims):
            continue
        sighting = cleared_with_its_node(claim)
        ghost_since = view.state.first_seen.get(sighting)
        finding = Finding(
            object=claim.ref,
            host=host,
            summary="Its Node and its machine are both gone",
            evidence=(host.describe_machine(), "No Node has its providerID", *evidence.deletions(view, host)),
            since=ghost_since or claim.deleted or claim.created,
            after=timedelta(0) if ghost_since else None,  # it has done its waiting as a ghost
            first_seen={sighting: ghost_since} if ghost_since else {},
            advice=f"Look at it with `healer explain {claim.name}`.",
        )
        yield with_cleanup(finding, host)


def _may_have_a_node(view: ClusterView, claim: NodeClaim) -> bool:
    """A Node under its name that is plainly another machine has only reused the name."""
    namesake = view.nodes.get(claim.node_name)
    return namesake is not None and namesake.machine is None
