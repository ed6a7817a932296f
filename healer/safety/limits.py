"""How much may be disrupted, and when: the circuit breaker, the windows, the budget and the loop guard."""

from datetime import timedelta

from msgspec.structs import replace

from healer.model.durations import HOUR, format_time
from healer.model.faults import describe_fault
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Repair
from healer.model.state import place_of, scopes_of
from healer.model.text import join_names
from healer.policy import windows
from healer.safety.guard_input import GuardInput, Override

_REFUSAL_STANDS_FOR = timedelta(minutes=30)


def breaker_is_closed(given: GuardInput) -> Blocker | None:
    if given.view.stale_leases:
        return Blocker(Reason.STALE_LEASES, given.view.stale_leases)
    if Override.BREAKER in given.context.despite:
        return None
    machine = given.machine
    for scope in scopes_of(machine.pool, machine.zone):
        breaker = given.state.breakers.get(scope)
        if breaker is None or machine.key in breaker.exempt or place_of(machine.pool, machine.zone) in breaker.replaced:
            continue
        cooldown = given.context.policy.limits.breaker_cooldown
        return Blocker(Reason.BREAKER_OPEN, replace(breaker, is_half_open=False).describe(scope, cooldown))
    return None


def may_ask_now(given: GuardInput) -> Blocker | None:
    """A disruption starts only inside a window, and a cloud that refused is left alone for a while."""
    now = given.view.now
    context = given.context
    charge = given.machine.active_disruption(given.state, context.since, now)
    if context.by_hand:
        return None
    if charge and charge.asked_cloud and now < (again := charge.asked_cloud + _REFUSAL_STANDS_FOR):
        said = charge.refusal or "The cloud agreed to end the machine, but it is still there"
        return Blocker(Reason.CLOUD_REFUSED, f"{said}. healer asks again at {format_time(again)}")
    schedules = context.policy.schedules_for(given.machine.labels)
    if charge or all(windows.is_open(each, now) for each in schedules):
        return None
    opening = windows.next_common_opening(schedules, now)
    message = "No maintenance window is open" + (f"; the next opens at {format_time(opening)}" if opening else "")
    return Blocker(Reason.OUTSIDE_WINDOW, message)


def check_limits(given: GuardInput) -> Blocker | None:
    """A machine is charged once. One whose repair was refused has given up its turn, and needs a free one again."""
    charge = given.machine.active_disruption(given.state, given.context.since, given.view.now)
    if charge and not charge.gives_way:
        return None
    if not charge and (blocker := _replacement_loop(given)):
        return blocker
    if Override.BUDGET in given.context.despite:
        return None
    if not charge and (blocker := _hourly_limit(given)):
        return blocker
    return _concurrency_limit(given)


def _replacement_loop(given: GuardInput) -> Blocker | None:
    machine = given.machine
    failed = given.state.failed_replacements.get(machine.pool or "")
    if failed and failed.is_a_loop and failed.fault == given.context.fault and machine.came_after(failed.newest):
        message = f"{failed.length} replacements in a row in pool {machine.pool} {describe_fault(failed.fault)}"
        return Blocker(Reason.REPLACEMENT_LOOP, f"{message}, so another would not help")
    return None


def _hourly_limit(given: GuardInput) -> Blocker | None:
    limit = given.context.policy.limits.hourly
    spent = [
        repair.charged for repair in given.state.repairs if repair.charged and repair.spends_budget(given.view.now)
    ]
    if len(spent) < limit:
        return None
    frees = f"; the next is free at {format_time(min(spent) + HOUR)}" if spent else ""
    return Blocker(Reason.HOURLY_LIMIT, f"This hour's {limit} disruptions are spent{frees}")


def _concurrency_limit(given: GuardInput) -> Blocker | None:
    machine = given.machine
    limits = given.context.policy.limits
    others = (repair for repair in given.state.repairs if repair.key != machine.key)
    under_way = [repair for repair in others if repair.takes_a_turn(given.view.now)]
    if len(under_way) >= limits.concurrent_disruptions:
        return Blocker(Reason.CONCURRENCY_LIMIT, f"The {_taken_up(limits.concurrent_disruptions, under_way)}")
    in_pool = [repair for repair in under_way if repair.pool == machine.pool]
    if len(in_pool) >= limits.concurrent_disruptions_per_pool:
        return Blocker(Reason.POOL_LIMIT, f"Its pool's {_taken_up(limits.concurrent_disruptions_per_pool, in_pool)}")
    return None


def _taken_up(limit: int, repairs: list[Repair]) -> str:
    taken_by = join_names(repair.object.name for repair in repairs) or "nothing"
    return f"limit of {limit} disruptions at once is taken up by {taken_by}"
