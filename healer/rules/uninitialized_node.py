"""uninitialized-node: a claim that registered and never initialized."""

from collections.abc import Iterator

from healer.model import faults
from healer.model.findings import Action, Finding, Step
from healer.model.machines import MachineState
from healer.model.objects import NodeClaim
from healer.model.snapshot import Kind
from healer.model.text import shorten
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared import evidence
from healer.rules.shared.rule import Rule


def is_uninitialized(claim: NodeClaim) -> bool:
    initialized = claim.condition("Initialized")
    return claim.is_true("Registered") and initialized is not None and initialized.status != "True"


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for host in view.managed:
        claim = host.claim
        if (
            claim is None
            or not host.nodes
            or host.deleted
            or host.state is MachineState.GONE
            or not is_uninitialized(claim)
        ):
            continue
        initialized = claim.condition("Initialized")
        assert initialized is not None
        reason = ": ".join(part for part in (initialized.reason, initialized.message) if part)
        yield Finding(
            object=claim.ref,
            host=host,
            summary=f"Its Node joined but never initialized. Karpenter says: {shorten(reason, 160) or 'nothing'}",
            evidence=(
                evidence.condition(view, claim, "Initialized"),
                host.describe_machine(),
                *evidence.local_volumes(view, host),
            ),
            since=initialized.since or claim.created,
            advice="Check the DaemonSet that should advertise the resource or remove the startup taint.",
            impact=evidence.impact_of(host),
            steps=(Step(Action.DELETE_CLAIM, claim.ref),),
            ordinary_at_first=True,
            is_serving=True,
            fault=f"{faults.UNINITIALIZED}:{shorten(initialized.reason, 60) or 'no reason given'}",
        )


RULE = Rule(
    name="uninitialized-node",
    after="30m",
    about=Kind.CLAIMS,
    actions=(Action.DELETE_CLAIM,),
    suspects=lambda view, rule: (host for host in view.managed if host.claim and is_uninitialized(host.claim)),
    find=find,
)
