"""A shared cause means stop: safety rule 9. The circuit breaker goes by when machines failed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from healer.model.findings import Finding
from healer.model.hosts import HEARTBEAT_LASTS, Host
from healer.model.machines import MachineState
from healer.model.snapshot import Kind
from healer.model.state import Breaker, BreakerCause, State, scopes_of
from healer.model.view import ClusterView
from healer.policy.schema import Limits

_APART = timedelta(days=1)  # failures that began this far apart have separate causes
_MOST_BREAKERS, _MOST_SPARED = 100, 10  # so that the state stays small


@dataclass(frozen=True)
class Failure:
    key: str
    scopes: list[str]
    began: datetime
    not_ready: bool = False
    is_serving: bool = False  # such machines count with each other, and not with those that are down


def stale_leases(view: ClusterView) -> str | None:
    """Kubernetes marks a node Unknown within a minute of its last heartbeat, so this cannot last."""
    beats = [host.heartbeat for host in view.hosts if host.node and host.node.is_ready and host.heartbeat]
    stale = sum(view.now - beat > HEARTBEAT_LASTS for beat in beats)
    if stale * 2 <= len(beats):
        return None
    return f"{stale} of {len(beats)} Ready nodes have a stale Lease, so a clock or healer's view is wrong"


def failure_of(host: Host, view: ClusterView, finding: Finding | None) -> Failure | None:
    """A Node's readiness is read here. Any other fault counts from when a rule says that it began."""
    if host.state is MachineState.GONE or host.is_ending or host.is_booting(view.now):
        return None
    scopes = scopes_of(host.pool, host.zone)
    if host.node and not host.node.is_ready:
        return Failure(host.key, scopes, view.bad_since(host.node, host.node.readiness), not_ready=True)
    return (
        Failure(host.key, scopes, finding.failed_at, False, finding.is_serving)
        if finding and finding.failed_at
        else None
    )


def open_breakers(view: ClusterView, faults: Mapping[str, Finding], state: State, limits: Limits) -> dict[str, Breaker]:
    breakers = {}
    for scope, stored in state.breakers.items():
        cleared = stored.cleared or (view.now if view.snapshot.has(Kind.NODES, Kind.CLAIMS) else None)
        if cleared is None or view.now - cleared < limits.breaker_cooldown:
            breakers[scope] = replace(stored, cleared=cleared)
    for scope, (failures, ready) in sorted(_by_scope(view, faults, state).items()):
        if found := _breaker(failures, ready, view.now, limits):
            before = breakers.get(scope, found)
            cleared = found.cleared and max(found.cleared, before.cleared or view.now)
            breakers[scope] = replace(found, opened=before.opened, cleared=cleared)
    if len(breakers) > _MOST_BREAKERS:
        return {"cluster": Breaker(cause=BreakerCause.MANY_SCOPES, opened=view.now, failed=len(breakers))}
    return breakers


def _by_scope(
    view: ClusterView, faults: Mapping[str, Finding], state: State
) -> dict[str, tuple[list[Failure], list[Host]]]:
    """The failures, and the Ready nodes, of each pool and zone that has a failure, and of the cluster."""
    # Replacing machines one by one must not hide that they keep failing.
    failures = {
        charge.key: Failure(charge.key, scopes_of(charge.pool, charge.zone), charge.failed_at or charge.at)
        for charge in state.disruptions
        if charge.unhealthy and charge.is_recent(view.now)
    }
    found = (failure_of(host, view, faults.get(host.key)) for host in view.hosts if host.is_karpenters)
    failures |= {failure.key: failure for failure in found if failure}
    scopes: dict[str, tuple[list[Failure], list[Host]]] = {}
    for failure in failures.values():
        for scope in failure.scopes:
            scopes.setdefault(scope, ([], []))[0].append(failure)
    for host in view.managed if failures else ():
        if host.node and host.node.is_ready and (host.key not in failures or failures[host.key].is_serving):
            for scope in scopes.keys() & scopes_of(host.pool, host.zone):
                scopes[scope][1].append(host)
    return scopes


def _breaker(failures: list[Failure], ready: list[Host], now: datetime, limits: Limits) -> Breaker | None:
    recovered = _recovering(ready, now, limits.breaker_cooldown)
    steady, groups = [host for host in ready if host not in recovered], list(_failed_together(failures))
    tripped = [(group, found) for group in groups if (found := _trip(group, len(recovered), steady, now, limits))]
    if not tripped:
        return None
    is_over = bool(recovered) and not any(_trip(group, 0, ready, now, limits) for group, _ in tripped)
    # A fault of another kind is separate only if it also began days apart.
    spans = [(group[0].began - _APART, group[-1].began + _APART) for group, _ in tripped]
    separate = [
        each.key for group in groups for each in group if steady and not any(a < each.began < b for a, b in spans)
    ]
    cleared = max(recovered.values()) if is_over else None
    return replace(tripped[-1][1], cleared=cleared, spared=tuple(separate[-_MOST_SPARED:]))


def _failed_together(failures: list[Failure]) -> Iterator[list[Failure]]:
    group: list[Failure] = []
    for failure in sorted(failures, key=lambda failure: (failure.is_serving, failure.began, failure.key)):
        if group and (failure.began - group[-1].began >= _APART or failure.is_serving != group[-1].is_serving):
            yield group
            group = []
        group.append(failure)
    yield group


def _recovering(ready: list[Host], now: datetime, cooldown: timedelta) -> dict[Host, datetime]:
    """An outage is still ending for as long as one node after another comes back within the cooldown."""
    recovered, later = {}, now
    times = {host: at for host in ready if (at := host.recovered) and at - now < cooldown}
    for host, at in sorted(times.items(), key=lambda item: item[1], reverse=True):
        if later - at >= cooldown:
            break
        recovered[host] = later = at
    return recovered


def _trip(group: list[Failure], recovered: int, ready: list[Host], now: datetime, limits: Limits) -> Breaker | None:
    members = {failure.key for failure in group}
    ready = [host for host in ready if host.key not in members]
    failed, down = len(group) + recovered, sum(failure.not_ready for failure in group) + recovered
    # The nodes that Karpenter launched for the evicted pods must not make the outage look smaller.
    began = group[(len(group) - 1) // 2].began
    newer = sum(host.nodes[0].created > began for host in ready) if now - began < _APART else 0
    others = len(ready) - min(newer, failed)
    if failed > limits.unhealthy_floor and failed * 100 > limits.unhealthy_percent * (failed + others):
        return Breaker(cause=BreakerCause.TOO_MANY, opened=now, failed=failed, total=failed + others)
    return Breaker(cause=BreakerCause.ALL_DOWN, opened=now, failed=down) if down >= 2 and not others else None
