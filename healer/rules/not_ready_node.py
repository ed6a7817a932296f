"""not-ready-node: a Karpenter node in a bad condition, whose machine exists."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from healer.model.findings import Finding
from healer.model.hosts import Host
from healer.model.machines import MachineState
from healer.model.objects import Condition, Node
from healer.model.view import ClusterView
from healer.policy.rules import BadCondition, RulePolicy, RuleSettings
from healer.rules.shared import evidence
from healer.rules.shared.escalation import undo_drain, with_escalation

# After a longer gap between passes, the node may have been healthy for a good while unseen.
_LONGEST_GAP = timedelta(minutes=10)


@dataclass(frozen=True)
class _Fault:
    condition: Condition
    since: datetime
    after: timedelta


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for host in view.managed:
        node = host.node
        if node is None or host.state is MachineState.GONE:
            continue
        settings = rule.settings_for(host.labels) if rule.overrides else rule.base
        if bad := bad_conditions(node, settings):
            faults = [
                _Fault(found, _since(view, node, found), settings.after if entry.after is None else entry.after)
                for entry, found in bad
            ]
            yield with_escalation(_not_ready(view, host, node, faults), view, host, node, settings)
        else:
            yield from undo_drain(view, host, node, "not-ready-node")


def bad_conditions(node: Node, settings: RuleSettings) -> list[tuple[BadCondition, Condition]]:
    matches = []
    for entry in settings.conditions:
        found = node.condition(entry.type)
        if found is None and entry.type == "Ready":  # its kubelet has never posted a status
            found = Condition("Ready", "Unknown", node.created)
        if found and found.status in entry.status:
            matches.append((entry, found))
    return matches


def _sighting(node: Node, condition: Condition) -> str:
    return f"{condition.type}/{node.uid}"


def _since(view: ClusterView, node: Node, condition: Condition) -> datetime:
    """A flap between False and Unknown resets lastTransitionTime, but not healer's first sight."""
    # A condition without a time of its own may be minutes old on a node that is weeks old.
    since = condition.since or view.now
    first_sight = view.state.first_seen.get(_sighting(node, condition))
    last_pass = view.state.observed_at
    if first_sight and last_pass and view.now - last_pass <= _LONGEST_GAP:
        return min(since, first_sight)
    return since


def _not_ready(view: ClusterView, host: Host, node: Node, faults: list[_Fault]) -> Finding:
    first = min(faults, key=lambda fault: fault.since + fault.after)
    state = f"{first.condition.type}={first.condition.status}"
    return Finding(
        object=node.ref,
        host=host,
        summary=f"It has been {state} for {view.ago(first.since)}; its machine is {host.state} and "
        + evidence.holdings(host),
        evidence=(
            *dict.fromkeys(evidence.condition(view, node, fault.condition.type) for fault in faults),
            evidence.kubelet(view, node),
            host.describe_machine(),
            *evidence.deletions(view, host),
        ),
        since=first.since,
        after=first.after,
        advice=f"Look at it with `healer explain {node.name}`.",
        impact=evidence.impact_of(host),
        # Every node is NotReady while it boots, and again while it shuts down.
        ordinary_at_first=host.deleted is not None or first.since - node.created < timedelta(minutes=1),
        first_seen={_sighting(node, fault.condition): fault.since for fault in faults},
        fault="became NotReady" if first.condition.type == "Ready" else f"became {state}",
    )
