"""unclaimed-node: a Ready Karpenter node with no claim."""

from collections.abc import Iterator
from shlex import quote

from healer.model import faults
from healer.model.findings import BRIEFLY, Finding
from healer.model.machines import MachineState
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared import evidence
from healer.rules.shared.draining import DRAINING, undo_drain
from healer.rules.shared.rule import Rule


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    # A claim that cannot be joined by providerID may still name its Node.
    named = {claim.node_name for claim in view.snapshot.claims if claim.machine is None}
    for host in view.managed:
        node = host.node
        if node is None or host.id is None or host.state is MachineState.GONE:
            continue
        if host.claims:
            yield from undo_drain(view, host, node, "unclaimed-node")
        elif node.is_ready and node.name not in named:
            sighting = f"unclaimed/{node.uid}"
            yield Finding(
                object=node.ref,
                host=host,
                summary=f"It is Ready but has no NodeClaim, so Karpenter does not manage it; {evidence.holdings(host)}",
                evidence=(
                    "No NodeClaim has its providerID",
                    host.describe_machine(),
                    *evidence.deletions(view, host),
                ),
                since=node.created,
                advice=f"Drain it with `kubectl drain {quote(node.name)} --ignore-daemonsets`, then end its machine.",
                ordinary_for=BRIEFLY,
                first_seen={sighting: view.first_seen(sighting)},
                seen_as=sighting,
                is_serving=True,
                escalates=True,
                fault=faults.LOST_CLAIM,
            )


RULE = Rule(
    name="unclaimed-node",
    after="15m",
    about=Kind.NODES,
    needs=(Kind.CLAIMS,),
    actions=DRAINING,
    own_options=("escalate_after",),
    suspects=lambda view, rule: (host for host in view.managed if not host.claims),
    find=find,
)
