"""Running the rules over a cluster."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from shlex import quote

from healer.diagnosis.clues import with_clues
from healer.diagnosis.cut_off import linked
from healer.diagnosis.launch_causes import failed_launches
from healer.model.causes import CauseCode
from healer.model.down import Hold, pods_down
from healer.model.findings import Finding, Harm, Impact
from healer.model.machines import Machine
from healer.model.names import POOL_LABEL
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.plan.request import Request
from healer.policy.schema import Policy
from healer.repair.escalation import with_next_steps
from healer.rules import RULES
from healer.safety import stakes


def diagnose(view: ClusterView, policy: Policy, request: Request) -> list[Finding]:
    """Every rule's matches, disabled rules' too: the guards count faults that nobody asked to see."""
    found = [
        (name, finding)
        for name, rule in RULES.items()
        if rule.can_run(view.snapshot)
        for finding in rule.find(view, policy.by_rule[name])
    ]
    view.launch_stops = _launch_stops([finding for _, finding in found], view)
    view.failed_launches = failed_launches(view)
    view.pools_that_cannot_join = frozenset(
        each.object.name for _, each in found if each.cause == CauseCode.NEVER_JOINS
    )
    completed = linked([_completed(with_clues(finding, view), name, view) for name, finding in found], view)
    return [with_next_steps(f, view, request.settings_for(f, policy)) if f.escalates else f for f in completed]


def _launch_stops(findings: list[Finding], view: ClusterView) -> dict[str | None, str]:
    """Say why each pool cannot launch, and under None why none can."""
    stops: dict[str | None, str] = {}
    for finding in findings:
        pool = finding.object.name if finding.object.kind == "NodePool" else None
        is_disproved = finding.stopped_launches_at and view.has_launched_since(pool, finding.stopped_launches_at)
        if finding.stops_launches and not is_disproved:
            stops.setdefault(pool, f"{finding.object.short_kind}/{finding.object.name}: {finding.summary}")
    return stops


def _completed(finding: Finding, rule: str, view: ClusterView) -> Finding:
    name = finding.object.name
    finding = replace(finding, rule=rule, advice=finding.advice or f"Look at it with `healer explain {quote(name)}`.")
    machine = finding.machine
    if machine is None:
        labels = {POOL_LABEL: name, **view.pools[name].labels} if finding.object.kind == "NodePool" else finding.labels
        return replace(finding, labels=labels, harm=replace(finding.harm, down_since=finding.since))
    return replace(
        finding,
        labels=machine.labels,
        impact=Impact(pods=len(machine.workloads), volumes=len(machine.volumes), machines=int(machine.exists)),
        harm=_harm(machine, finding.since, view),
    )


def _harm(machine: Machine, since: datetime, view: ClusterView) -> Harm:
    down = pods_down(machine, view)
    lost = stakes.lost(machine, view)
    return Harm(
        down=tuple(pod.ref for pod in down),
        down_since=min((max(pod.since, since) for pod in down if pod.since), default=since),
        held_pods=tuple(pod.ref.name for pod in down if pod.hold is Hold.TERMINATING),
        at_risk=tuple(stakes.at_risk(machine, view)),
        lost=tuple(stakes.describe_loss(data, view) for data in lost),
        lost_volumes=stakes.lost_volumes(lost),
    )


def unchecked(view: ClusterView, policy: Policy) -> Iterator[tuple[str, str]]:
    """Yield each enabled rule that could not run, or saw only some of its objects, and why."""
    unlisted = [f"machines of {scope}" for scope, cloud in view.snapshot.views.items() if cloud.error]
    for name, rule in RULES.items():
        unread = [str(kind).replace("-", " ") for kind in rule.lacks(view.snapshot)]
        if rule.about is None:
            unread += unlisted
        why = f"The {join_names(unread)} were not all read" if unread else rule.why_blind(view)
        if why and policy.by_rule[name].is_enabled:
            yield name, why


def checked(view: ClusterView, policy: Policy, request: Request) -> Iterator[str]:
    skipped = dict(unchecked(view, policy))
    for name, rule in RULES.items():
        is_wanted = policy.by_rule[name].is_enabled and name in (request.rules or RULES)
        if is_wanted and name not in skipped and rule.has_subjects(view):
            yield name
