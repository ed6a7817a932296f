"""not-ready-node: a Karpenter node in a bad condition, whose machine exists."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache

from healer.model import faults
from healer.model.durations import exact
from healer.model.findings import Action, Finding
from healer.model.hosts import JOINING_TAKES_UP_TO, Host
from healer.model.machines import MachineState
from healer.model.objects import Condition, Node
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import BadCondition, RulePolicy, RuleSettings
from healer.policy.values import Mode
from healer.rules.shared import evidence
from healer.rules.shared.draining import DRAINING, undo_drain
from healer.rules.shared.rule import Rule
from healer.safety import hurry
from healer.safety.breaker import failures_in

_SOONER = "If it failed alone, the wait is only {} (heldAfter) once Kubernetes has marked all its pods for deletion."


@dataclass(frozen=True)
class _Fault:
    condition: Condition
    since: datetime
    after: timedelta
    has_own_wait: bool


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    failures = cache(lambda: failures_in(view, {}, view.state))
    for host in view.managed:
        node = host.node
        if node is None or host.state is MachineState.GONE:
            continue
        settings = _settings(host, rule)
        if bad := _bad_conditions(node, settings):
            found = [_Fault(each, view.bad_since(node, each), *_wait(host, entry, settings)) for entry, each in bad]
            finding = _not_ready(view, host, node, found)
            silence = next((each for each in found if each.condition.type == "Ready" and not each.has_own_wait), None)
            if silence and hurry.is_given_up(host) and hurry.may_hurry(host, view, silence.since, failures()):
                found = [replace(each, after=settings.held_after) if each is silence else each for each in found]
                finding = replace(_not_ready(view, host, node, found), is_hurried=settings.held_after < settings.after)
            marked_at = hurry.when_pods_get_marked(host, view, silence.since) if silence else None
            sooner = (
                [_SOONER.format(exact(settings.held_after))]
                if marked_at and settings.held_after < settings.after
                else []
            )
            yield replace(finding, recheck_at=marked_at, hints=tuple(sooner))
        else:
            yield from undo_drain(view, host, node, "not-ready-node")


def suspects(view: ClusterView, rule: RulePolicy) -> Iterator[Host]:
    return (host for host in view.managed if host.node and _bad_conditions(host.node, _settings(host, rule)))


def _settings(host: Host, rule: RulePolicy) -> RuleSettings:
    return rule.settings_for(host.labels) if rule.overrides else rule.base


def _bad_conditions(node: Node, settings: RuleSettings) -> list[tuple[BadCondition, Condition]]:
    matches = []
    for entry in settings.conditions:
        found = node.readiness if entry.type == "Ready" else node.condition(entry.type)
        if found and found.status in entry.status and (entry.reason is None or found.reason in entry.reason):
            matches.append((entry, found))
    return matches


def _wait(host: Host, entry: BadCondition, settings: RuleSettings) -> tuple[timedelta, bool]:
    """And whether that is another than the rule's `after`."""
    if host.may_be_stopped_on_purpose:
        return settings.stopped_after, True
    return (settings.after, False) if entry.after is None else (max(entry.after, settings.overridden_after), True)


def _not_ready(view: ClusterView, host: Host, node: Node, found: list[_Fault]) -> Finding:
    first = min(found, key=lambda fault: fault.since + fault.after)
    state = f"{first.condition.type}={first.condition.status}"
    is_in_passing = bool(host.deleted) or host.is_ending or first.since - node.created < timedelta(minutes=1)
    return Finding(
        object=node.ref,
        host=host,
        summary=f"It has been {state} for {view.ago(first.since)}; its machine is {host.cloud_state} and "
        + evidence.holdings(host),
        evidence=(
            *dict.fromkeys(evidence.condition(view, node, fault.condition.type) for fault in found),
            evidence.kubelet(view, node),
            host.describe_machine(),
            *evidence.deletions(view, host),
        ),
        since=first.since,
        after=first.after,
        # Every node is NotReady while it boots, and again while it shuts down.
        ordinary_for=JOINING_TAKES_UP_TO if is_in_passing else timedelta(0),
        escalates=True,
        first_seen={node.fault_key(fault.condition.type): fault.since for fault in found},
        fault=faults.NOT_READY if first.condition.type == "Ready" else f"{faults.CONDITION}:{state}",
    )


RULE = Rule(
    name="not-ready-node",
    mode=Mode.HEAL,
    after="20m",
    about=Kind.NODES,
    actions=(*DRAINING, Action.DELETE_CLAIM, Action.REBOOT),
    own_options=("held_after", "escalate_after", "reboot", "reboot_timeout", "conditions"),
    suspects=suspects,
    find=find,
)
