"""leaked-instance: this cluster's machine, with no claim and no Node."""

from collections.abc import Iterator

from healer.model import faults
from healer.model.findings import BRIEFLY, Action, Finding, Step
from healer.model.hosts import could_own, names_claim
from healer.model.machines import Machine
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared.rule import Rule


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    if view.unjoinable_nodes:
        return
    for host in view.hosts:
        machine = host.machine
        if host.objects or machine is None or not host.exists or machine.ending:
            continue
        if not machine.belongs_to(view.cluster_name) or _may_be_spoken_for(view, machine):
            continue
        sighting = f"leaked/{host.key}"
        first_sight = view.first_seen(sighting)
        since = machine.launched or first_sight
        yield Finding(
            object=host.machine_ref,
            host=host,
            summary=f"It has been {host.cloud_state} for {view.ago(since)} with no NodeClaim and no Node",
            evidence=(
                host.describe_machine(),
                f"Its tags name Karpenter, the cluster {view.cluster_name} and the pool {machine.pool or '(none)'}",
                "No NodeClaim and no Node has its providerID",
            ),
            since=since,
            advice="Make sure that no other cluster has the same name, then end the machine in the cloud.",
            steps=(Step(Action.TERMINATE, host.machine_ref),),
            ordinary_for=BRIEFLY,
            first_seen={sighting: first_sight},
            seen_as=sighting,
            fault=faults.LEAKED,
        )


def _may_be_spoken_for(view: ClusterView, machine: Machine) -> bool:
    """By an object that has no usable providerID yet."""
    return any(
        any(machine.bears(node.name) for node in host.nodes)
        # A claim that is being deleted will adopt nothing, and may be waiting for this machine to go.
        or any(could_own(claim, machine) for claim in host.claims if not claim.deleted)
        or any(names_claim(machine, claim) for claim in host.claims if claim.provider_id)
        for host in view.unidentified
    )


RULE = Rule(
    name="leaked-instance",
    after="30m",
    about=None,
    needs=(Kind.NODES, Kind.CLAIMS),
    actions=(Action.TERMINATE,),
    find=find,
)
