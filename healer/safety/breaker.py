"""A shared cause means stop: safety rule 9. The circuit breaker goes by when machines failed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from healer.model import marks
from healer.model.durations import HOUR
from healer.model.findings import Finding
from healer.model.instances import InstanceState
from healer.model.machines import HEARTBEAT_LASTS, Machine
from healer.model.snapshot import Kind
from healer.model.state import Breaker, BreakerCause, State, place_of, scopes_of
from healer.model.text import join_names, shorten
from healer.model.view import ClusterView
from healer.policy.schema import Limits

_APART = timedelta(days=1)  # failures that began this far apart have separate causes
_MOST_BREAKERS = 100
_MOST_EXEMPT = 10
_MOST_NAMED = 5
_LONGEST_NAMES = 300
_MOST_PLACES = 20  # so that the state stays small


@dataclass(frozen=True)
class Failure:
    key: str
    scopes: list[str]
    began: datetime
    not_ready: bool = False
    is_serving: bool = False  # such machines count with each other, and not with those that are down
    is_dated: bool = True  # else `began` is only when healer first saw it
    machine: Machine | None = None  # None once healer has replaced it
    replaced: str = ""  # its name then

    @property
    def name(self) -> str:
        return self.machine.ref.name if self.machine else self.replaced

    @property
    def is_karpenters(self) -> bool:
        return self.machine is None or self.machine.is_karpenters


def stale_leases(view: ClusterView) -> str | None:
    """Kubernetes marks a node Unknown within a minute of its last heartbeat, so this cannot last."""
    beats = [
        machine.heartbeat for machine in view.machines if machine.node and machine.node.is_ready and machine.heartbeat
    ]
    stale = sum(view.now - beat > HEARTBEAT_LASTS for beat in beats)
    if stale * 2 <= len(beats):
        return None
    return f"{stale} of {len(beats)} Ready nodes have a stale Lease, so a clock or healer's view is wrong"


def failure_of(machine: Machine, view: ClusterView, finding: Finding | None) -> Failure | None:
    """A Node's readiness is read here. Any other fault counts from when a rule says that it began."""
    if machine.state is InstanceState.GONE or machine.is_ending or machine.is_booting(view.now):
        return None
    # Node groups keep stopped machines in reserve, and a mark shows that someone meant the stop.
    if machine.state is InstanceState.STOPPED and (not machine.is_karpenters or _is_ignored(machine, view)):
        return None
    scopes = scopes_of(machine.pool, machine.zone)
    if machine.node and not machine.node.is_ready:
        return Failure(
            machine.key, scopes, view.bad_since(machine.node, machine.node.readiness), not_ready=True, machine=machine
        )
    if finding and finding.failed_at:
        return Failure(
            machine.key,
            scopes,
            finding.failed_at,
            is_serving=finding.is_serving,
            is_dated=not finding.seen_as,
            machine=machine,
        )
    return None


def _is_ignored(machine: Machine, view: ClusterView) -> bool:
    pool = view.pools.get(machine.pool or "")
    return any(marks.is_ignored(item, view.now) for item in (*machine.objects, pool) if item)


def _counted_machines(view: ClusterView) -> list[Machine]:
    """Every cloud machine of the cluster. Fargate, hybrid, virtual and drills' nodes fail for reasons of their own."""
    return [
        machine
        for machine in view.by_key.values()
        if machine.is_karpenters or (machine.node and (machine.id or not machine.is_foreign))
        if not machine.is_a_drills
    ]


def failures_in(view: ClusterView, faults: Mapping[str, Finding], state: State) -> list[Failure]:
    # Replacing machines one by one must not hide that they keep failing.
    failures = {
        repair.key: Failure(
            repair.key, scopes_of(repair.pool, repair.zone), repair.failed_at, replaced=repair.object.name
        )
        for repair in state.repairs
        if repair.failed_at and repair.spends_budget(view.now)
    }
    found = (failure_of(machine, view, faults.get(machine.key)) for machine in _counted_machines(view))
    return list((failures | {failure.key: failure for failure in found if failure}).values())


def open_breakers(view: ClusterView, failures: list[Failure], state: State, limits: Limits) -> dict[str, Breaker]:
    breakers = {}
    for scope, stored in state.breakers.items():
        cleared = stored.cleared or (view.now if view.snapshot.has(Kind.NODES, Kind.CLAIMS) else None)
        if cleared is None or view.now - cleared < limits.breaker_cooldown:
            breakers[scope] = replace(stored, cleared=cleared)
    for scope, (failed, ready) in sorted(_by_scope(view, failures).items()):
        # Healthy node groups must not hide a fault that only Karpenter's machines share, such as their image.
        own_failed = [each for each in failed if each.is_karpenters]
        own_ready = [each for each in ready if each.is_karpenters]
        if found := _breaker(failed, ready, view.now, limits) or _breaker(own_failed, own_ready, view.now, limits):
            before = breakers.get(scope, found)
            cleared = found.cleared and max(found.cleared, before.cleared or view.now)
            breakers[scope] = replace(found, opened=before.opened, cleared=cleared)
    if len(breakers) > _MOST_BREAKERS:
        return {"cluster": Breaker(cause=BreakerCause.MANY_SCOPES, opened=view.now, failed=len(breakers))}
    return breakers


def _by_scope(view: ClusterView, failures: list[Failure]) -> dict[str, tuple[list[Failure], list[Machine]]]:
    """The failures, and the Ready nodes, of each pool and zone that has a failure, and of the cluster."""
    scopes: dict[str, tuple[list[Failure], list[Machine]]] = {}
    for failure in failures:
        for scope in failure.scopes:
            scopes.setdefault(scope, ([], []))[0].append(failure)
    down = {failure.key for failure in failures if not failure.is_serving}
    if failures:
        for machine in _counted_machines(view):
            if machine.node and machine.node.is_ready and machine.key not in down:
                for scope in scopes.keys() & scopes_of(machine.pool, machine.zone):
                    scopes[scope][1].append(machine)
    return scopes


def _breaker(failures: list[Failure], ready: list[Machine], now: datetime, limits: Limits) -> Breaker | None:
    """Return the breaker of one scope, if any group of failures that began within days of each other opens it."""
    recovered = _recovering(ready, now, limits.breaker_cooldown)
    steady = [machine for machine in ready if machine not in recovered]
    groups = list(chains(failures, _APART))
    breaker = None
    outages = []
    for group in groups:
        if opened := _trip(group, len(recovered), steady, now, limits):
            breaker = opened
            outages.append(group)
    if breaker is None:
        return None

    # With no steady node left, nothing shows that any failure has a cause of its own.
    separate = [failure.key for group in groups for failure in group if steady and _is_days_from(outages, failure)]
    counted = [*(failure.name for failure in outages[-1]), *(machine.ref.name for machine in recovered)]
    machines = shorten(join_names(set(counted), _MOST_NAMED), _LONGEST_NAMES)
    breaker = replace(breaker, exempt=tuple(separate[-_MOST_EXEMPT:]), machines=machines)
    if not recovered:
        return _half_opened(breaker, [failure for group in outages for failure in group], ready, now)
    # While nodes are coming back, the rest may too. So it does not half open, and may only begin to cool down.
    is_over = not any(_trip(group, 0, ready, now, limits) for group in outages)
    return replace(breaker, cleared=max(recovered.values()) if is_over else None)


def _is_days_from(outages: list[list[Failure]], failure: Failure) -> bool:
    return not any(group[0].began - _APART < failure.began < group[-1].began + _APART for group in outages)


def _half_opened(breaker: Breaker, failures: list[Failure], ready: list[Machine], now: datetime) -> Breaker:
    """Healthy replacements show that the cause is not in that pool or zone, or is over."""
    if any(failure.is_serving or now - failure.began < HOUR for failure in failures):
        return breaker
    last_failed = {
        place_of(each.machine.pool, each.machine.zone): each.began
        for each in sorted(failures, key=lambda each: each.began)
        if each.machine and each.machine.is_karpenters
    }
    replaced = {
        place
        for machine in ready
        if (place := place_of(machine.pool, machine.zone)) in last_failed and not machine.deleted
        if machine.nodes[0].created > last_failed[place] and now - (machine.nodes[0].readiness.since or now) >= HOUR
    }
    is_half_open = bool(replaced) and len(replaced) == len(last_failed)
    return replace(breaker, replaced=tuple(sorted(replaced)[:_MOST_PLACES]), is_half_open=is_half_open)


def chains(failures: list[Failure], apart: timedelta) -> Iterator[list[Failure]]:
    """Groups in which each failed less than `apart` after the one before."""
    group: list[Failure] = []
    for failure in sorted(failures, key=lambda failure: (failure.is_serving, failure.began, failure.key)):
        if group and (failure.began - group[-1].began >= apart or failure.is_serving != group[-1].is_serving):
            yield group
            group = []
        group.append(failure)
    if group:
        yield group


def _recovering(ready: list[Machine], now: datetime, cooldown: timedelta) -> dict[Machine, datetime]:
    """An outage is still ending for as long as one node after another comes back within the cooldown."""
    recovered = {}
    later = now
    times = {machine: at for machine in ready if (at := machine.recovered) and at - now < cooldown}
    for machine, at in sorted(times.items(), key=lambda item: item[1], reverse=True):
        if later - at >= cooldown:
            break
        recovered[machine] = later = at
    return recovered


def _trip(group: list[Failure], recovered: int, ready: list[Machine], now: datetime, limits: Limits) -> Breaker | None:
    members = {failure.key for failure in group}
    ready = [machine for machine in ready if machine.key not in members]
    failed = len(group) + recovered
    down = sum(failure.not_ready for failure in group) + recovered
    # The nodes that Karpenter launched for the evicted pods must not make the outage look smaller.
    began = group[(len(group) - 1) // 2].began
    newer = sum(machine.nodes[0].created > began for machine in ready) if now - began < _APART else 0
    others = len(ready) - min(newer, failed)
    if failed > limits.unhealthy_floor and failed * 100 > limits.unhealthy_percent * (failed + others):
        return Breaker(cause=BreakerCause.TOO_MANY, opened=now, failed=failed, total=failed + others)
    return Breaker(cause=BreakerCause.ALL_DOWN, opened=now, failed=down) if down >= 2 and not others else None
