"""Machines that may share a cause go one at a time, so that a wrong guess costs one of them: safety rule 9."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from healer.model import faults
from healer.model.durations import HOUR, format_time
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Repair
from healer.model.state import Breaker, FailedTogether, scopes_of
from healer.model.text import join_names
from healer.safety.breaker import Failure, chains
from healer.safety.case import Case

TOGETHER = timedelta(minutes=2, seconds=1)  # Kubernetes keeps whole seconds, and two minutes still count
_MOST_GROUPS = 20


def failed_together(failures: list[Failure], breakers: Mapping[str, Breaker]) -> tuple[FailedTogether, ...]:
    groups = []
    for group in chains([each for each in failures if each.is_dated and not each.is_serving], TOGETHER):
        waiting = [
            each.host.ref.name
            for each in group
            if each.host and each.host.is_karpenters
            if all(each.key in breakers[scope].spared for scope in each.scopes if scope in breakers)
        ]
        if len(group) > 1 and waiting:
            first, last = group[0].began, group[-1].began
            groups.append(FailedTogether(first=first, last=last, count=len(group), waiting=join_names(waiting)))
    return tuple(groups[-_MOST_GROUPS:])


def one_at_a_time(case: Case) -> Blocker | None:
    host, state, now = case.host, case.state, case.view.now
    own = host.active_disruption(state, case.terms.since, now)
    if case.terms.attended or (own and not own.set_aside):
        return None
    # One whose repair was refused has lost nothing, so it keeps nobody waiting.
    others = [each for each in state.repairs if each.key != host.key and each.spends_budget(now) and not each.set_aside]
    begun = [(each.charged + HOUR, each) for each in others if each.charged and _shares_a_cause(each, case)]
    if not begun:
        return None
    turn, last = max(begun, key=lambda pair: pair[0])
    if not last.is_open and _new_machines_work(case):
        return None
    message = (
        f"It failed together with {last.object.name}, which went first. Its own turn comes at {format_time(turn)}, "
        f"or as soon as that repair is over and a new node in {host.zone or 'its zone'} is Ready"
    )
    return Blocker(Reason.ONE_AT_A_TIME, message, until=turn)


def _failed_at(case: Case) -> datetime | None:
    """None for a fault that the cluster does not date."""
    node = case.host.node
    if node and not node.is_ready:
        return case.view.bad_since(node, node.readiness)
    return case.terms.since if (case.terms.fault or "").startswith(faults.CONDITION) else None


def _shares_a_cause(other: Repair, case: Case) -> bool:
    host, breakers, failed = case.host, case.state.breakers, _failed_at(case)
    scopes = breakers.keys() & scopes_of(host.pool, host.zone) & set(scopes_of(other.pool, other.zone))
    if any({host.key, other.key}.isdisjoint(breakers[scope].spared) for scope in scopes):
        return True
    if failed is None or other.failed_at is None:
        return False
    first, last = sorted((failed, other.failed_at))
    return last - first < TOGETHER or any(
        each.first <= first and last <= each.last for each in case.state.failed_together
    )


def _new_machines_work(case: Case) -> bool:
    failed = _failed_at(case) or case.terms.since
    nodes = (host.node for host in case.view.hosts if host.zone == case.host.zone)
    return any(node and node.is_ready and node.created > failed for node in nodes)
