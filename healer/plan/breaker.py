"""Many failures at once mean stop: safety rule 9."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from healer.model.durations import format_time
from healer.model.findings import Finding, Remedy
from healer.model.hosts import Host
from healer.model.machines import MachineState
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Kind
from healer.model.state import Breaker, State
from healer.model.view import ClusterView
from healer.policy.schema import Limits, Policy

_JOINING_TAKES_UP_TO = timedelta(minutes=15)
_MOST_BREAKERS = 100


def scopes_of(pool: str | None, zone: str | None) -> list[str]:
    return [*([f"pool {pool}"] if pool else []), *([f"zone {zone}"] if zone else []), "cluster"]


def is_exempt(host: Host) -> bool:
    """A NotReady node with no workload is neither counted nor held, so old zombies cannot jam the breaker."""
    return host.node is not None and not host.node.is_ready and host.is_known_empty


def is_unhealthy(finding: Finding, policy: Policy, now: datetime) -> bool:
    host = finding.host
    if host is None or finding.remedy is not Remedy.DISRUPTION or is_exempt(host):
        return False
    if finding.rule == "stranded-nodeclaim" and finding.ordinary_at_first:  # a large scale-up is no outage
        after = policy.by_rule[finding.rule].settings_for(finding.labels).after
        return now - finding.since >= min(after, _JOINING_TAKES_UP_TO)
    return finding.rule in ("stranded-nodeclaim", "not-ready-node")


def _causes(view: ClusterView, findings: Sequence[Finding], state: State, policy: Policy) -> dict[str, str]:
    counted = [host for host in view.managed if host.state is not MachineState.GONE and not is_exempt(host)]
    sick = [host for host in counted if host.node and not host.node.is_ready]
    sick += [finding.host for finding in findings if finding.host and is_unhealthy(finding, policy, view.now)]
    # Replacing machines one by one must not hide that they keep failing.
    places = {
        charge.key: (charge.pool, charge.zone)
        for charge in state.disruptions
        if charge.unhealthy and charge.is_recent(view.now)
    }
    places |= {host.key: (host.pool, host.zone) for host in sick}
    unhealthy, total, nodes, ready = _tally(places.values()), Counter[str](), Counter[str](), Counter[str]()
    for host in counted if places else ():
        for scope in scopes_of(host.pool, host.zone):
            total[scope] += 1
            nodes[scope] += host.node is not None
            ready[scope] += host.node is not None and host.node.is_ready

    limits, causes = policy.limits, {}
    for scope, number in sorted(unhealthy.items()):
        if number > limits.unhealthy_floor and number * 100 > limits.unhealthy_percent * max(total[scope], number):
            causes[scope] = f"{number} of {max(total[scope], number)} machines are unhealthy or were lately replaced"
        elif nodes[scope] >= 2 and not ready[scope]:
            causes[scope] = f"none of its {nodes[scope]} nodes is Ready"
    return causes


def _tally(places: Iterable[tuple[str | None, str | None]]) -> Counter[str]:
    return Counter(scope for pool, zone in places for scope in scopes_of(pool, zone))


def open_breakers(view: ClusterView, findings: Sequence[Finding], state: State, policy: Policy) -> dict[str, Breaker]:
    breakers = {}
    can_see_recovery = view.snapshot.has(Kind.NODES, Kind.CLAIMS)
    for scope, breaker in state.breakers.items():
        # The cooldown runs from the first pass that sees the cause gone, however long ago the one before was.
        cleared = breaker.cleared or (view.now if can_see_recovery else None)
        if cleared is None or view.now - cleared < policy.limits.breaker_cooldown:
            breakers[scope] = replace(breaker, cleared=cleared)
    for scope, cause in _causes(view, findings, state, policy).items():
        breakers[scope] = Breaker(cause=cause, opened=breakers[scope].opened if scope in breakers else view.now)
    if len(breakers) > _MOST_BREAKERS:  # too many to store, and the cluster's own holds at least as much
        return {"cluster": Breaker(cause=f"{len(breakers)} pools and zones are unhealthy", opened=view.now)}
    return breakers


def describe(scope: str, breaker: Breaker, limits: Limits) -> str:
    subject = f"The breaker is open for {'the cluster' if scope == 'cluster' else scope}"
    if breaker.cleared:
        until = format_time(breaker.cleared + limits.breaker_cooldown)
        return f"{subject}, cooling down until {until} (it was: {breaker.cause})"
    return f"{subject}: {breaker.cause}"


def breaker_hold(host: Host, breakers: Mapping[str, Breaker], limits: Limits) -> Blocker | None:
    for scope in () if is_exempt(host) else scopes_of(host.pool, host.zone):
        if scope in breakers:
            return Blocker(
                Reason.BREAKER_OPEN,
                describe(scope, breakers[scope], limits),
                "Look for one shared cause, such as the network or a rollout. The breaker closes by itself after that.",
            )
    return None
