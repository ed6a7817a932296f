"""The limits on disruptions. The planner runs them on a copy of the ledger, and the gate on the stored one."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from healer.model.durations import format_time
from healer.model.findings import Finding
from healer.model.hosts import Host
from healer.model.reasons import Blocker, Reason
from healer.model.state import HOUR, Disruption, FailedReplacements, State
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.plan.breaker import breaker_hold, is_exempt
from healer.policy.schema import Limits

MOST_PER_HOUR = 200  # whatever the policy says, so that the state stays small
FAILURES_IN_A_ROW = 3
_REFUSAL_STANDS_FOR = timedelta(minutes=30)


@dataclass(frozen=True)
class Budget:
    hourly_left: int
    hourly_limit: int
    concurrent_left: int
    concurrent_limit: int


def budget_left(state: State, limits: Limits, now: datetime) -> Budget:
    hourly = min(limits.disruptions_per_hour, MOST_PER_HOUR)
    spent = sum(charge.is_recent(now) for charge in state.disruptions)
    under_way = sum(charge.is_under_way(now) for charge in state.disruptions)
    concurrent = limits.concurrent_disruptions
    return Budget(max(0, hourly - spent), hourly, max(0, concurrent - under_way), concurrent)


def standing_charge(state: State, finding: Finding, now: datetime) -> Disruption | None:
    """A machine is charged once. A charge that led to nothing lapses with its hour."""
    charge = state.charge_for(finding.host.key, finding.host.uids) if finding.host else None
    return charge if charge and (finding.begun or charge.is_recent(now)) else None


def refusal_hold(charge: Disruption, now: datetime) -> Blocker | None:
    if not charge.refused_at or now - charge.refused_at >= _REFUSAL_STANDS_FOR:
        return None
    return Blocker(
        Reason.CLOUD_REFUSED,
        f"{charge.refusal}. healer asks again at {format_time(charge.refused_at + _REFUSAL_STANDS_FOR)}",
        f"Lift the cloud's protection, then run `healer heal {charge.name}`.",
    )


def check_limits(state: State, finding: Finding, host: Host, limits: Limits, now: datetime) -> Blocker | None:
    if blocker := breaker_hold(host, state.breakers, limits):
        return blocker
    if standing_charge(state, finding, now):
        return None
    return _loop_hold(state, finding, host) or _limit_hold(state, host, limits, now)


def _limit_hold(state: State, host: Host, limits: Limits, now: datetime) -> Blocker | None:
    budget = budget_left(state, limits, now)
    under_way = [charge for charge in state.disruptions if charge.is_under_way(now)]
    in_pool = [charge for charge in under_way if charge.pool == host.pool]
    if not budget.hourly_left:
        oldest = min((charge.at for charge in state.disruptions if charge.is_recent(now)), default=None)
        frees = f"; the next is free at {format_time(oldest + HOUR)}" if oldest else ""
        message = f"This hour's {budget.hourly_limit} disruptions are spent{frees}"
        return Blocker(Reason.HOURLY_LIMIT, message, "Wait, or raise limits.disruptionsPerHour.")
    if not budget.concurrent_left:
        message = f"The limit of {budget.concurrent_limit} disruptions at once is taken up by {_names(under_way)}"
        return Blocker(Reason.CONCURRENCY_LIMIT, message, "Wait, or raise limits.concurrentDisruptions.")
    if len(in_pool) >= limits.concurrent_disruptions_per_pool:
        message = (
            f"Its pool's limit of {limits.concurrent_disruptions_per_pool} at once is taken up by {_names(in_pool)}"
        )
        return Blocker(Reason.POOL_LIMIT, message, "Wait, or raise limits.concurrentDisruptionsPerPool.")
    return None


def _names(charges: list[Disruption]) -> str:
    return join_names(charge.name for charge in charges) or "nothing"


def is_replacement(host: Host, streak: FailedReplacements) -> bool:
    return bool(host.objects) and min(item.created for item in host.objects) > streak.newest


def _loop_hold(state: State, finding: Finding, host: Host) -> Blocker | None:
    streak = state.failed_replacements.get(host.pool or "")
    if streak and streak.fault == finding.fault and streak.length >= FAILURES_IN_A_ROW and is_replacement(host, streak):
        return Blocker(
            Reason.REPLACEMENT_LOOP,
            f"{streak.length} replacements in a row in pool {host.pool} {streak.fault}, so another would not help",
            "Fix the cause in the pool's image or DaemonSets, then run `healer resume`.",
        )
    return None


def with_charge(
    state: State, finding: Finding, host: Host, view: ClusterView, now: datetime, asked_by: str | None
) -> State:
    if standing := standing_charge(state, finding, now):
        return with_change(state, standing, replace(standing, asked_by=asked_by or standing.asked_by))
    charge = Disruption(
        key=host.key,
        name=finding.object.name,
        rule=finding.rule,
        at=now,
        uids=host.uids,
        pool=host.pool,
        zone=host.zone,
        unhealthy=finding.fault is not None and not is_exempt(host),
        asked_by=asked_by,
    )
    return replace(
        state, disruptions=(*state.disruptions, charge), failed_replacements=_streaks(state, finding, host, view, now)
    )


def with_change(state: State, old: Disruption, new: Disruption) -> State:
    return replace(state, disruptions=tuple(new if charge is old else charge for charge in state.disruptions))


def _streaks(
    state: State, finding: Finding, host: Host, view: ClusterView, now: datetime
) -> dict[str, FailedReplacements]:
    if finding.fault is None or host.pool is None:
        return state.failed_replacements
    streak, length = state.failed_replacements.get(host.pool), 1
    if streak and streak.fault == finding.fault:
        if not is_replacement(host, streak):
            return state.failed_replacements  # one more of the same generation
        length = streak.length + 1
    newest = max(item.created for member in view.by_pool[host.pool] for item in member.objects)
    return {
        **state.failed_replacements,
        host.pool: FailedReplacements(fault=finding.fault, length=length, at=now, newest=newest),
    }
