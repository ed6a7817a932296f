"""not-ready-node: a Karpenter node in a bad condition, whose machine exists."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache

from healer.diagnosis import evidence
from healer.diagnosis.promises import never_ready, why_a_replacement_is_the_same
from healer.model import faults
from healer.model.findings import Action, Finding
from healer.model.instances import InstanceState
from healer.model.machines import JOINING_TAKES_UP_TO, Machine
from healer.model.objects import Condition, Node
from healer.model.quotes import excerpt
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import BadCondition, RulePolicy, RuleSettings
from healer.policy.values import Mode
from healer.rules.declaration import Rule
from healer.rules.steps import DRAINING, undo_drain
from healer.safety import hurry
from healer.safety.breaker import Failure, failures_in


@dataclass(frozen=True)
class _Fault:
    condition: Condition
    since: datetime
    after: timedelta
    has_own_wait: bool


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    failures = cache(lambda: failures_in(view, {}, view.state))
    for machine in view.managed:
        node = machine.node
        if node is None or machine.state is InstanceState.GONE:
            continue
        settings = _settings(machine, rule)
        to_heal: list[_Fault] = []
        to_report: list[_Fault] = []
        for entry, condition in _bad_conditions(node, settings):
            fault = _Fault(condition, view.bad_since(node, condition), *_wait(machine, entry, settings))
            (to_report if entry.mode is Mode.REPORT else to_heal).append(fault)

        if to_heal:
            yield _with_its_wait(view, machine, to_heal, settings, failures)
            continue
        if node.is_ready or not to_report:
            yield from undo_drain(view, machine, node, "not-ready-node")
        if to_report:
            yield _reported(view, machine, to_report)


def _reported(view: ClusterView, machine: Machine, found: list[_Fault]) -> Finding:
    """A condition that is no reason to replace a node must not open a circuit breaker either."""
    finding = _not_ready(view, machine, found)
    return replace(finding, only_reports=True, fault=finding.fault if machine.is_not_ready else None)


def _with_its_wait(
    view: ClusterView,
    machine: Machine,
    found: list[_Fault],
    settings: RuleSettings,
    failures: Callable[[], list[Failure]],
) -> Finding:
    """Return the finding, with the short wait where the machine holds a pod and failed alone."""
    silence = next((fault for fault in found if fault.condition.type == "Ready" and not fault.has_own_wait), None)
    if silence is None:
        return _not_ready(view, machine, found)

    wait = _held_wait(machine, silence, settings)
    if hurry.holds_a_pod(machine, view, settings) and hurry.failed_alone(machine, silence.since, failures()):
        finding = _not_ready(view, machine, [replace(each, after=wait) if each is silence else each for each in found])
        return replace(finding, is_hurried=finding.since == silence.since and wait < settings.after)

    finding = _not_ready(view, machine, found)
    held_at = hurry.when_it_will_hold_a_pod(machine, view, silence.since, settings)
    if held_at and hurry.failed_alone(machine, silence.since, failures()):
        finding = replace(finding, short_wait_ends=max(held_at, silence.since + wait))
    return replace(finding, recheck_at=held_at)


def _held_wait(machine: Machine, fault: _Fault, settings: RuleSettings) -> timedelta:
    """Return the wait from the fault's start. The short wait counts only from when the kubelet fell silent."""
    if settings.held_after >= settings.after:
        return settings.held_after
    before_the_silence = max(timedelta(0), (machine.silent_since or fault.since) - fault.since)
    return min(settings.after, before_the_silence + settings.held_after)


def suspects(view: ClusterView, rule: RulePolicy) -> Iterator[Machine]:
    return (
        machine for machine in view.managed if machine.node and _bad_conditions(machine.node, _settings(machine, rule))
    )


def _settings(machine: Machine, rule: RulePolicy) -> RuleSettings:
    return rule.settings_for(machine.labels) if rule.overrides else rule.base


def _bad_conditions(node: Node, settings: RuleSettings) -> list[tuple[BadCondition, Condition]]:
    matches = []
    for entry in settings.conditions:
        found = node.readiness if entry.type == "Ready" else node.condition(entry.type)
        if found and found.status in entry.status and (entry.reason is None or found.reason in entry.reason):
            matches.append((entry, found))
    return matches


def _wait(machine: Machine, entry: BadCondition, settings: RuleSettings) -> tuple[timedelta, bool]:
    """Return the wait, and whether the condition or a stop set it."""
    if machine.may_be_stopped_on_purpose:
        return settings.stopped_after, True
    return (settings.after, False) if entry.after is None else (max(entry.after, settings.overridden_after), True)


def _not_ready(view: ClusterView, machine: Machine, found: list[_Fault]) -> Finding:
    node = machine.nodes[0]
    first = min(found, key=lambda fault: fault.since + fault.after)
    state = f"{first.condition.type}={first.condition.status}"
    is_in_passing = bool(machine.deleted) or machine.is_ending or first.since - node.created < timedelta(minutes=1)
    finding = Finding(
        object=node.ref,
        machine=machine,
        summary=f"It has {_in_words(first.condition)} for {view.ago(first.since)}; "
        f"its machine is {machine.cloud_state} and {evidence.holdings(machine)}",
        evidence=(
            *dict.fromkeys(evidence.condition(view, node, fault.condition.type) for fault in found),
            evidence.kubelet(view, node),
            machine.describe_instance(),
            *evidence.deletions(view, machine),
        ),
        since=first.since,
        after=first.after,
        # Every node is NotReady while it boots, and again while it shuts down.
        grace_period=JOINING_TAKES_UP_TO if is_in_passing else timedelta(0),
        escalates=True,
        first_seen={node.fault_key(fault.condition.type): fault.since for fault in found},
        fault=faults.NOT_READY if first.condition.type == "Ready" else f"{faults.CONDITION}:{state}",
    )
    return _with_its_cause(finding, machine, first.condition, view)


def _in_words(condition: Condition) -> str:
    return "been NotReady" if condition.type == "Ready" else f"reported {condition.type}={condition.status}"


def _with_its_cause(finding: Finding, machine: Machine, condition: Condition, view: ClusterView) -> Finding:
    """A live kubelet says what is wrong. On a node that has never been Ready, the agent that fails says more."""
    cause = never_ready(machine, view)
    if cause is None:
        is_telling = machine.kubelet_alive and condition.message and condition.status != "Unknown"
        said = f". It says: {excerpt(condition.message, 200)}" if is_telling else ""
        return replace(finding, summary=finding.summary + said)
    same = why_a_replacement_is_the_same(machine, view)
    return replace(
        finding,
        summary=cause.after(f"It has not been Ready since it joined {view.ago(machine.nodes[0].created)} ago"),
        advice=cause.advice,
        cause=cause.code,
        blocker=Blocker(Reason.SAME_REPLACEMENT, same, cause.advice) if same else None,
    )


RULE = Rule(
    name="not-ready-node",
    mode=Mode.HEAL,
    after="20m",
    about=Kind.NODES,
    actions=(*DRAINING, Action.DELETE_CLAIM, Action.REBOOT, Action.DEFEND, Action.RELEASE, Action.RELEASE_GIVEN_UP),
    own_options=("held_after", "wait_for_eviction", "escalate_after", "reboot", "reboot_timeout", "conditions"),
    suspects=suspects,
    find=find,
)
