"""stranded-nodeclaim: a claim with no Node, though its machine exists; or one that never launched."""

from collections.abc import Iterator
from dataclasses import replace

from healer.model import names
from healer.model.findings import Action, Finding, Remedy, Step
from healer.model.fleet import Fleet
from healer.model.hosts import Host
from healer.model.ledger import HOUR
from healer.model.machines import State
from healer.model.objects import NodeClaim
from healer.model.reasons import Hold, Reason, unread
from healer.model.snapshot import Kind
from healer.policy.rules import RulePolicy
from healer.rules import evidence
from healer.rules.launches import launch_loops
from healer.rules.ownership import machine_could_exist


def find(fleet: Fleet, rule: RulePolicy) -> Iterator[Finding]:
    if not fleet.snapshot.has(Kind.NODES) or fleet.unjoinable_nodes:
        return
    looping = launch_loops(fleet)
    for host in fleet.managed:
        claim = host.claim
        if claim is None or host.nodes or host.state is State.GONE or claim.node_name in fleet.nodes:
            continue
        finding = _stranded(fleet, host, claim)
        if claim.deleted:
            finding = _while_deleting(fleet, claim, finding)
            # Past an hour it is a stuck deletion, unless healer can end it.
            if finding.steps or fleet.now - claim.deleted < HOUR:
                yield finding
        elif claim.provider_id and not claim.is_true("Registered"):
            yield replace(finding, hold=_loop_hold(fleet, host, is_looping=host.pool in looping))
        else:
            yield finding


def _loop_hold(fleet: Fleet, host: Host, *, is_looping: bool) -> Hold | None:
    if is_looping:
        message = f"Machines of pool {host.pool} keep failing, so deleting this claim would only speed up the loop"
        return Hold(Reason.LAUNCH_LOOP, message, "Fix the pool's launch-loop finding first.")
    return None if fleet.snapshot.has(Kind.EVENTS) else unread("Without the Events, its pool could be in a launch loop")


def _stranded(fleet: Fleet, host: Host, claim: NodeClaim) -> Finding:
    sighting = f"stranded/{claim.uid}"
    if not claim.provider_id:
        summary, stage, facts = "It never launched", "Launched", ["It has no providerID"]
    else:
        summary = f"It has no Node, {'though its machine is' if host.exists else 'and its machine is'} {host.state}"
        stage, facts = "Registered", [host.describe_machine(), "No Node has its providerID"]
    return Finding(
        object=claim.ref,
        host=host,
        summary=summary,
        evidence=(*facts, evidence.condition(fleet, claim, stage), *evidence.deletions(fleet, host)),
        since=claim.created,
        advice=f"Look at {evidence.describe_command(claim)} and at Karpenter's log.",
        impact=evidence.impact_of(host),
        remedy=Remedy.DISRUPTION,
        steps=(Step(Action.DELETE_CLAIM, claim.ref),),
        ordinary_at_first=not claim.is_true("Registered"),
        sightings={sighting: fleet.ledger.sightings.get(sighting, fleet.now)},
        needs_second_sight=sighting not in fleet.ledger.sightings,
        fault="lost its Node" if claim.is_true("Registered") else f"never {stage.lower()}",
    )


def _while_deleting(fleet: Fleet, claim: NodeClaim, finding: Finding) -> Finding:
    finding = replace(finding, steps=(), begun=True, needs_second_sight=False)
    if claim.provider_id:
        return replace(finding, progress="It is being deleted, and Karpenter is to end its machine")
    if names.FINALIZER not in claim.finalizers:
        return replace(finding, hold=evidence.foreign_finalizers([claim]))
    if hold := machine_could_exist(fleet, claim):
        return replace(finding, hold=hold)
    return replace(finding, remedy=Remedy.CLEANUP, steps=(Step(Action.REMOVE_FINALIZER, claim.ref),))
