"""Charging a disruption to the budget. The planner charges a copy of the state, and the gate the stored one."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from healer.model.findings import Finding
from healer.model.hosts import Host
from healer.model.state import Disruption, FailedReplacements, State
from healer.model.view import ClusterView
from healer.policy.schema import Limits
from healer.safety.breaker import failure_of


@dataclass(frozen=True)
class Budget:
    hourly_left: int
    hourly_limit: int
    concurrent_left: int
    concurrent_limit: int


def budget_left(state: State, limits: Limits, now: datetime) -> Budget:
    spent = sum(charge.is_recent(now) for charge in state.disruptions)
    under_way = sum(charge.is_under_way(now) for charge in state.disruptions)
    concurrent = limits.concurrent_disruptions
    return Budget(max(0, limits.hourly - spent), limits.hourly, max(0, concurrent - under_way), concurrent)


def with_charge(state: State, finding: Finding, host: Host, view: ClusterView, asked_by: str | None) -> State:
    if state.standing_charge(host, finding.since, view.now):
        asked = {"asked_by": asked_by, "at": view.now} if asked_by else {}
        return with_change(state, finding, host, view.now, set_aside=False, **asked)
    failure = failure_of(host, view, finding)
    charge = Disruption(
        key=host.key,
        name=finding.object.name,
        rule=finding.rule,
        at=view.now,
        uids=host.uids,
        pool=host.pool,
        zone=host.zone,
        unhealthy=failure is not None and not failure.is_serving,
        failed_at=failure.began if failure else None,
        asked_by=asked_by,
    )
    # An earlier charge for this machine has lapsed, and must not be taken for unfinished work.
    earlier = (replace(each, finished=True) if each.key == host.key else each for each in state.disruptions)
    return replace(state, disruptions=(*earlier, charge), failed_replacements=_failed(state, finding, host, view))


def with_change(state: State, finding: Finding, host: Host, now: datetime, **changes: Any) -> State:
    """To the machine's standing charge, if it has one."""
    standing = state.standing_charge(host, finding.since, now)
    return replace(
        state, disruptions=tuple(replace(each, **changes) if each is standing else each for each in state.disruptions)
    )


def _failed(state: State, finding: Finding, host: Host, view: ClusterView) -> dict[str, FailedReplacements]:
    if finding.fault is None or host.pool is None or not host.objects:
        return state.failed_replacements
    before, length = state.failed_replacements.get(host.pool), 1
    if before and before.code == finding.fault:
        if not before.is_replacement(host):
            return state.failed_replacements  # one more of the same generation
        length = before.length + 1
    newest = max(item.created for member in view.by_pool[host.pool] for item in member.objects)
    latest = FailedReplacements(fault=finding.fault, length=length, at=view.now, newest=newest)
    return {**state.failed_replacements, host.pool: latest}
