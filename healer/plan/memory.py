"""What a pass leaves in the ledger for the next one, kept far below a ConfigMap's 1 MiB."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from healer.model.findings import Finding, Remedy
from healer.model.fleet import Fleet
from healer.model.ledger import HOUR, Disruption, Ledger, Streak
from healer.model.machines import State
from healer.model.snapshot import Kind
from healer.plan.breaker import open_breakers
from healer.plan.budget import is_replacement
from healer.policy.schema import Policy
from healer.rules.launches import failed_joins

_MOST_SIGHTINGS = 1000
_MOST_IGNORED = 300
_MOST_OLD_CHARGES = 100
_MOST_STREAKS = 100
_STREAK_LASTS = timedelta(hours=24)


def remember(ledger: Ledger, fleet: Fleet, findings: Sequence[Finding], policy: Policy) -> Ledger:
    if ledger.observed_at and timedelta(0) < ledger.observed_at - fleet.now < HOUR:
        # Another process has seen a later cluster. Only a breaker is worth adding to that.
        return replace(ledger, breakers=open_breakers(fleet, findings, ledger, policy) | ledger.breakers)
    sightings = sorted((since, key) for finding in findings for key, since in finding.sightings.items())
    streaks = sorted(ledger.streaks.items(), key=lambda item: item[1].at)[-_MOST_STREAKS:]
    controller = fleet.karpenter.controller
    return replace(
        ledger,
        observed_at=fleet.now,
        controller=controller.full_name if controller else ledger.controller,
        sightings={key: since for since, key in sightings[:_MOST_SIGHTINGS]},
        breakers=open_breakers(fleet, findings, ledger, policy),
        disruptions=_charges(ledger, fleet, findings),
        streaks={pool: streak for pool, streak in streaks if not _is_broken(streak, pool, fleet, findings)},
        failed_joins=failed_joins(fleet),
        ignored=_ignored(ledger, fleet),
    )


def with_unsaved(stored: Ledger, unsaved: Ledger | None) -> Ledger:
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
        sightings=unsaved.sightings,
        breakers=unsaved.breakers,
        failed_joins=unsaved.failed_joins,
        controller=stored.controller or unsaved.controller,
    )


def _charges(ledger: Ledger, fleet: Fleet, findings: Sequence[Finding]) -> tuple[Disruption, ...]:
    troubled = {finding.host.key for finding in findings if finding.host and finding.remedy is Remedy.DISRUPTION}
    charges = [
        replace(charge, finished=True) if _is_over(charge, fleet, troubled) else charge for charge in ledger.disruptions
    ]
    old = [charge for charge in charges if not charge.is_recent(fleet.now) and not charge.finished]
    return (*old[-_MOST_OLD_CHARGES:], *(charge for charge in charges if charge.is_recent(fleet.now)))


def _is_over(charge: Disruption, fleet: Fleet, troubled: set[str]) -> bool:
    """Its objects are gone, or it recovered before anything irreversible."""
    if charge.at > fleet.now or not fleet.snapshot.has(Kind.NODES, Kind.CLAIMS):
        return False
    host = fleet.by_key.get(charge.key)
    if host is None:
        return bool(charge.uids) or all(view.error is None for view in fleet.snapshot.views.values())
    if not charge.covers(host.key, host.uids) or (not host.objects and host.state is State.GONE):
        return True
    return host.exists and bool(host.nodes) and not (host.deleted or host.is_ending or host.key in troubled)


def _is_broken(streak: Streak, pool: str, fleet: Fleet, findings: Sequence[Finding]) -> bool:
    """By a replacement that has been healthy for an hour, or by a day's rest."""
    troubled = {finding.host for finding in findings}
    return fleet.now - streak.at > _STREAK_LASTS or any(
        host.node and host.node.is_ready and fleet.now - host.node.created >= HOUR
        for host in fleet.by_pool.get(pool, ())
        if is_replacement(host, streak) and host not in troubled and not host.deleted
    )


def _ignored(ledger: Ledger, fleet: Fleet) -> tuple[str, ...]:
    pools = {f"pool/{name}" for name, pool in fleet.pools.items() if pool.is_ignored}
    machines = {host.key for host in fleet.managed if any(claim.is_ignored for claim in host.claims)}
    if not fleet.snapshot.has(Kind.POOLS):
        pools |= {key for key in ledger.ignored if key.startswith("pool/")}
    if not fleet.snapshot.has(Kind.CLAIMS):
        machines |= {key for key in ledger.ignored if not key.startswith("pool/")}
    return (*sorted(pools), *sorted(machines))[:_MOST_IGNORED]
