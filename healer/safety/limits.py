"""How much may be disrupted, and when: the circuit breaker, the windows, the budget and the loop guard."""

from datetime import timedelta
from shlex import quote

from msgspec.structs import replace

from healer.model.durations import HOUR, format_time
from healer.model.faults import describe_fault
from healer.model.reasons import Blocker, Reason
from healer.model.state import place_of, scopes_of
from healer.model.text import join_names
from healer.policy import windows
from healer.safety.case import Case, Despite

_REFUSAL_STANDS_FOR = timedelta(minutes=30)


def breaker_is_closed(case: Case) -> Blocker | None:
    if case.view.stale_leases:
        return Blocker(Reason.STALE_LEASES, case.view.stale_leases)
    for scope in () if Despite.BREAKER in case.terms.despite else scopes_of(case.host.pool, case.host.zone):
        breaker, place = case.state.breakers.get(scope), place_of(case.host.pool, case.host.zone)
        if breaker and case.host.key not in breaker.spared and place not in breaker.replaced:
            message = replace(breaker, is_half_open=False).describe(scope, case.terms.policy.limits.breaker_cooldown)
            return Blocker(Reason.BREAKER_OPEN, message)
    return None


def may_ask_now(case: Case) -> Blocker | None:
    """A disruption starts only inside a window, and a cloud that refused is left alone for a while."""
    now, terms = case.view.now, case.terms
    charge = case.host.active_disruption(case.state, terms.since, now)
    if terms.by_hand:
        return None
    if charge and charge.asked_cloud and now < (again := charge.asked_cloud + _REFUSAL_STANDS_FOR):
        said = charge.refusal or "The cloud agreed to end the machine, but it is still there"
        return Blocker(Reason.CLOUD_REFUSED, f"{said}. healer asks again at {format_time(again)}")
    if charge or windows.is_open(terms.policy.windows, now):
        return None
    opening = windows.next_opening(terms.policy.windows, now)
    message = "No maintenance window is open" + (f"; the next opens at {format_time(opening)}" if opening else "")
    return Blocker(Reason.OUTSIDE_WINDOW, message, f"Wait, or run `healer heal {quote(case.host.ref.name)}`.")


def check_limits(case: Case) -> Blocker | None:
    """A machine is charged once. One whose repair was refused has given up its turn, and needs a free one again."""
    host, state, now, limits = case.host, case.state, case.view.now, case.terms.policy.limits
    charge = host.active_disruption(state, case.terms.since, now)
    if charge and not charge.set_aside:
        return None
    failed = None if charge else state.failed_replacements.get(host.pool or "")
    if failed and failed.is_a_loop and failed.fault == case.terms.fault and host.came_after(failed.newest):
        message = f"{failed.length} replacements in a row in pool {host.pool} {describe_fault(failed.fault)}"
        return Blocker(Reason.REPLACEMENT_LOOP, f"{message}, so another would not help")
    if Despite.BUDGET in case.terms.despite:
        return None
    spent = [each.charged for each in state.repairs if each.charged and each.spends_budget(now)]
    if not charge and len(spent) >= limits.hourly:
        frees = f"; the next is free at {format_time(min(spent) + HOUR)}" if spent else ""
        return Blocker(Reason.HOURLY_LIMIT, f"This hour's {limits.hourly} disruptions are spent{frees}")
    under_way = [each for each in state.repairs if each.takes_a_turn(now) and each.key != host.key]
    in_pool = [each for each in under_way if each.pool == host.pool]
    for reason, whose, limit, charges in (
        (Reason.CONCURRENCY_LIMIT, "The", limits.concurrent_disruptions, under_way),
        (Reason.POOL_LIMIT, "Its pool's", limits.concurrent_disruptions_per_pool, in_pool),
    ):
        if len(charges) >= limit:
            taken_by = join_names(each.object.name for each in charges) or "nothing"
            return Blocker(reason, f"{whose} limit of {limit} disruptions at once is taken up by {taken_by}")
    return None
