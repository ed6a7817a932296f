"""The limits on disruptions. The planner runs them on a copy of the ledger, and the gate on the stored one."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from healer.model.durations import stamp
from healer.model.findings import Finding
from healer.model.fleet import Fleet
from healer.model.hosts import Host
from healer.model.ledger import HOUR, Disruption, Ledger, Streak
from healer.model.reasons import Hold, Reason
from healer.model.text import some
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


def budget_left(ledger: Ledger, limits: Limits, now: datetime) -> Budget:
    hourly = min(limits.disruptions_per_hour, MOST_PER_HOUR)
    spent = sum(charge.is_recent(now) for charge in ledger.disruptions)
    under_way = sum(charge.is_under_way(now) for charge in ledger.disruptions)
    concurrent = limits.concurrent_disruptions
    return Budget(max(0, hourly - spent), hourly, max(0, concurrent - under_way), concurrent)


def standing_charge(ledger: Ledger, finding: Finding, now: datetime) -> Disruption | None:
    """A machine is charged once. A charge that led to nothing lapses with its hour."""
    charge = ledger.charge_for(finding.host.key, finding.host.uids) if finding.host else None
    return charge if charge and (finding.begun or charge.is_recent(now)) else None


def refusal_hold(charge: Disruption, now: datetime) -> Hold | None:
    if not charge.refused_at or now - charge.refused_at >= _REFUSAL_STANDS_FOR:
        return None
    return Hold(
        Reason.CLOUD_REFUSED,
        f"{charge.refusal}. healer asks again at {stamp(charge.refused_at + _REFUSAL_STANDS_FOR)}",
        f"Lift the cloud's protection, then run `healer heal {charge.name}`.",
    )


def brake(ledger: Ledger, finding: Finding, host: Host, limits: Limits, now: datetime) -> Hold | None:
    if hold := breaker_hold(host, ledger.breakers, limits):
        return hold
    if standing_charge(ledger, finding, now):
        return None
    return _loop_hold(ledger, finding, host) or _limit_hold(ledger, host, limits, now)


def _limit_hold(ledger: Ledger, host: Host, limits: Limits, now: datetime) -> Hold | None:
    budget = budget_left(ledger, limits, now)
    under_way = [charge for charge in ledger.disruptions if charge.is_under_way(now)]
    in_pool = [charge for charge in under_way if charge.pool == host.pool]
    if not budget.hourly_left:
        oldest = min((charge.at for charge in ledger.disruptions if charge.is_recent(now)), default=None)
        frees = f"; the next is free at {stamp(oldest + HOUR)}" if oldest else ""
        message = f"This hour's {budget.hourly_limit} disruptions are spent{frees}"
        return Hold(Reason.HOURLY_LIMIT, message, "Wait, or raise limits.disruptionsPerHour.")
    if not budget.concurrent_left:
        message = f"The limit of {budget.concurrent_limit} disruptions at once is taken up by {_names(under_way)}"
        return Hold(Reason.CONCURRENCY_LIMIT, message, "Wait, or raise limits.concurrentDisruptions.")
    if len(in_pool) >= limits.concurrent_disruptions_per_pool:
        message = (
            f"Its pool's limit of {limits.concurrent_disruptions_per_pool} at once is taken up by {_names(in_pool)}"
        )
        return Hold(Reason.POOL_LIMIT, message, "Wait, or raise limits.concurrentDisruptionsPerPool.")
    return None


def _names(charges: list[Disruption]) -> str:
    return some(charge.name for charge in charges) or "nothing"


def is_replacement(host: Host, streak: Streak) -> bool:
    return bool(host.objects) and min(item.created for item in host.objects) > streak.newest


def _loop_hold(ledger: Ledger, finding: Finding, host: Host) -> Hold | None:
    streak = ledger.streaks.get(host.pool or "")
    if streak and streak.fault == finding.fault and streak.length >= FAILURES_IN_A_ROW and is_replacement(host, streak):
        return Hold(
            Reason.REPLACEMENT_LOOP,
            f"{streak.length} replacements in a row in pool {host.pool} {streak.fault}, so another would not help",
            "Fix the cause in the pool's image or DaemonSets, then run `healer resume`.",
        )
    return None


def with_charge(
    ledger: Ledger, finding: Finding, host: Host, fleet: Fleet, now: datetime, asked_by: str | None
) -> Ledger:
    if standing := standing_charge(ledger, finding, now):
        return with_change(ledger, standing, replace(standing, asked_by=asked_by or standing.asked_by))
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
        ledger, disruptions=(*ledger.disruptions, charge), streaks=_streaks(ledger, finding, host, fleet, now)
    )


def with_change(ledger: Ledger, old: Disruption, new: Disruption) -> Ledger:
    return replace(ledger, disruptions=tuple(new if charge is old else charge for charge in ledger.disruptions))


def _streaks(ledger: Ledger, finding: Finding, host: Host, fleet: Fleet, now: datetime) -> dict[str, Streak]:
    if finding.fault is None or host.pool is None:
        return ledger.streaks
    streak, length = ledger.streaks.get(host.pool), 1
    if streak and streak.fault == finding.fault:
        if not is_replacement(host, streak):
            return ledger.streaks  # one more of the same generation
        length = streak.length + 1
    newest = max(item.created for member in fleet.by_pool[host.pool] for item in member.objects)
    return {**ledger.streaks, host.pool: Streak(fault=finding.fault, length=length, at=now, newest=newest)}
