"""What a pass leaves in the ledger for the next one, kept far below a ConfigMap's 1 MiB."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from healer.model.findings import Finding, Remedy
from healer.model.machines import MachineState
from healer.model.snapshot import Kind
from healer.model.state import HOUR, Disruption, FailedReplacements, State
from healer.model.view import ClusterView
from healer.plan.breaker import open_breakers
from healer.plan.budget import is_replacement
from healer.policy.schema import Policy
from healer.rules.shared.launches import failed_joins

_MOST_SIGHTINGS = 1000
_MOST_IGNORED = 300
_MOST_OLD_CHARGES = 100
_MOST_STREAKS = 100
_STREAK_LASTS = timedelta(hours=24)


def remember(state: State, view: ClusterView, findings: Sequence[Finding], policy: Policy) -> State:
    if state.observed_at and timedelta(0) < state.observed_at - view.now < HOUR:
        # Another process has seen a later cluster. Only a breaker is worth adding to that.
        return replace(state, breakers=open_breakers(view, findings, state, policy) | state.breakers)
    first_seen = sorted((since, key) for finding in findings for key, since in finding.first_seen.items())
    failed_replacements = sorted(state.failed_replacements.items(), key=lambda item: item[1].at)[-_MOST_STREAKS:]
    controller = view.karpenter.controller
    return replace(
        state,
        observed_at=view.now,
        controller=controller.full_name if controller else state.controller,
        first_seen={key: since for since, key in first_seen[:_MOST_SIGHTINGS]},
        breakers=open_breakers(view, findings, state, policy),
        disruptions=_charges(state, view, findings),
        failed_replacements={
            pool: streak for pool, streak in failed_replacements if not _is_broken(streak, pool, view, findings)
        },
        failed_joins=failed_joins(view),
        ignored=_ignored(state, view),
    )


def with_unsaved(stored: State, unsaved: State | None) -> State:
    """A dry run stores nothing, so it carries its own observations from one pass to the next."""
    if (
        unsaved is None
        or unsaved.observed_at is None
        or (stored.observed_at and stored.observed_at > unsaved.observed_at)
    ):
        return stored
    return replace(
        stored,
        observed_at=unsaved.observed_at,
        first_seen=unsaved.first_seen,
        breakers=unsaved.breakers,
        failed_joins=unsaved.failed_joins,
        controller=stored.controller or unsaved.controller,
    )


def _charges(state: State, view: ClusterView, findings: Sequence[Finding]) -> tuple[Disruption, ...]:
    troubled = {finding.host.key for finding in findings if finding.host and finding.remedy is Remedy.DISRUPTION}
    charges = [
        replace(charge, finished=True) if _is_over(charge, view, troubled) else charge for charge in state.disruptions
    ]
    old = [charge for charge in charges if not charge.is_recent(view.now) and not charge.finished]
    return (*old[-_MOST_OLD_CHARGES:], *(charge for charge in charges if charge.is_recent(view.now)))


def _is_over(charge: Disruption, view: ClusterView, troubled: set[str]) -> bool:
    """Its objects are gone, or it recovered before anything irreversible."""
    if charge.at > view.now or not view.snapshot.has(Kind.NODES, Kind.CLAIMS):
        return False
    host = view.by_key.get(charge.key)
    if host is None:
        return bool(charge.uids) or all(cloud_view.error is None for cloud_view in view.snapshot.views.values())
    if not charge.covers(host.key, host.uids) or (not host.objects and host.state is MachineState.GONE):
        return True
    return host.exists and bool(host.nodes) and not (host.deleted or host.is_ending or host.key in troubled)


def _is_broken(streak: FailedReplacements, pool: str, view: ClusterView, findings: Sequence[Finding]) -> bool:
    """By a replacement that has been healthy for an hour, or by a day's rest."""
    troubled = {finding.host for finding in findings}
    return view.now - streak.at > _STREAK_LASTS or any(
        host.node and host.node.is_ready and view.now - host.node.created >= HOUR
        for host in view.by_pool.get(pool, ())
        if is_replacement(host, streak) and host not in troubled and not host.deleted
    )


def _ignored(state: State, view: ClusterView) -> tuple[str, ...]:
    pools = {f"pool/{name}" for name, pool in view.pools.items() if pool.is_ignored}
    machines = {host.key for host in view.managed if any(claim.is_ignored for claim in host.claims)}
    if not view.snapshot.has(Kind.POOLS):
        pools |= {key for key in state.ignored if key.startswith("pool/")}
    if not view.snapshot.has(Kind.CLAIMS):
        machines |= {key for key in state.ignored if not key.startswith("pool/")}
    return (*sorted(pools), *sorted(machines))[:_MOST_IGNORED]
