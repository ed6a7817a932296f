"""unclaimed-node: a Ready Karpenter node with no claim."""

from collections.abc import Iterator

from healer.model.findings import Finding
from healer.model.fleet import Fleet
from healer.model.machines import State
from healer.model.snapshot import Kind
from healer.policy.rules import RulePolicy
from healer.rules import evidence
from healer.rules.ladder import undo_drain, with_ladder


def find(fleet: Fleet, rule: RulePolicy) -> Iterator[Finding]:
    if not fleet.snapshot.has(Kind.CLAIMS):
        return
    # A claim that cannot be joined by providerID may still name its Node.
    named = {claim.node_name for claim in fleet.snapshot.claims if claim.machine is None}
    for host in fleet.managed:
        node = host.node
        if node is None or host.id is None or host.state is State.GONE:
            continue
        if host.claims:
            yield from undo_drain(fleet, host, node, "unclaimed-node")
        elif node.is_ready and node.name not in named:
            sighting = f"unclaimed/{node.uid}"
            finding = Finding(
                object=node.ref,
                host=host,
                summary=f"It is Ready but has no NodeClaim, so Karpenter does not manage it; {evidence.holdings(host)}",
                evidence=("No NodeClaim has its providerID", host.describe_machine(), *evidence.deletions(fleet, host)),
                since=node.created,
                advice=f"Drain it with `kubectl drain {node.name} --ignore-daemonsets`, then end its machine.",
                impact=evidence.impact_of(host),
                ordinary_at_first=True,
                sightings={sighting: fleet.ledger.sightings.get(sighting, fleet.now)},
                needs_second_sight=sighting not in fleet.ledger.sightings,
            )
            yield with_ladder(finding, fleet, host, node, rule.settings_for(host.labels))
