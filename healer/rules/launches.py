"""Failed launches by pool, from Events, claims and healer's memory: the claims themselves rarely last."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from healer.model.fleet import Fleet
from healer.model.ledger import HOUR, FailedJoin
from healer.model.objects import NodePool

FAILURE_EVENTS = ("InsufficientCapacityError", "NodeClassNotReady", "AsyncProvisioningError")
NEVER_JOINED = "NeverJoined"
_FAILURES_IN_A_LOOP = 3
_STILL_GOING_WITHIN = timedelta(minutes=20)  # longer than Karpenter waits for a machine to join
_SLOW_TO_JOIN = timedelta(minutes=10)
_LONGEST_NAME_PREFIX = 58


@dataclass(frozen=True)
class Failure:
    claim: str
    at: datetime
    reason: str
    message: str


def failed_joins(fleet: Fleet) -> tuple[FailedJoin, ...]:
    """Remembered for an hour, because Karpenter replaces such a claim after 15 minutes without a trace."""
    joined = {claim.name for claim in fleet.snapshot.claims if claim.is_true("Registered")}
    known = {
        join.claim: join
        for join in fleet.ledger.failed_joins
        if fleet.now - join.at < HOUR and join.claim not in joined
    }
    for host in fleet.managed:
        claim = host.claim
        # An older one shows that Karpenter is not replacing claims at all, which is no loop.
        is_late = claim is not None and _SLOW_TO_JOIN <= fleet.now - claim.created < _STILL_GOING_WITHIN
        if claim and is_late and claim.pool and claim.provider_id and not host.nodes and claim.name not in joined:
            known[claim.name] = FailedJoin(pool=claim.pool, claim=claim.name, at=claim.created + _SLOW_TO_JOIN)
    return tuple(sorted(known.values(), key=lambda join: (join.at, join.claim))[-100:])


def _failures(fleet: Fleet) -> Iterator[tuple[str | None, Failure]]:
    # A claim is named after its pool, cut to length, plus a suffix.
    pools = {f"{name}-"[:_LONGEST_NAME_PREFIX]: name for name in fleet.pools}
    for event in fleet.snapshot.events:
        if event.about.kind == "NodeClaim" and event.reason in FAILURE_EVENTS:
            name = event.about.name
            pool = pools.get(name[: name.rfind("-") + 1]) or pools.get(name[:_LONGEST_NAME_PREFIX])
            yield pool, Failure(name, event.last, event.reason, event.message)
    for claim in fleet.snapshot.claims:
        launched = claim.condition("Launched")
        if launched and launched.status != "True" and launched.reason not in ("", "AwaitingReconciliation"):
            yield claim.pool, Failure(claim.name, launched.since or claim.created, launched.reason, launched.message)
    for join in failed_joins(fleet):
        yield join.pool, Failure(join.claim, join.at, NEVER_JOINED, "It launched, and no Node joined within 10 minutes")


def launch_loops(fleet: Fleet) -> dict[str, list[Failure]]:
    """The looping pools, each with the last hour's failures, oldest first."""
    by_pool: dict[str | None, dict[str, Failure]] = {}
    for name, failure in sorted(_failures(fleet), key=lambda pair: (pair[1].at, pair[1].claim, pair[1].reason)):
        if fleet.now - failure.at < HOUR:
            by_pool.setdefault(name, {})[failure.claim] = failure
    loops = {}
    for name, pool in fleet.pools.items():
        failures = sorted(by_pool.get(name, {}).values(), key=lambda failure: (failure.at, failure.claim))
        if not pool.is_foreign and (fails_to_register(pool) or _keeps_failing(fleet, name, failures)):
            loops[name] = failures
    return loops


def fails_to_register(pool: NodePool) -> bool:
    healthy = pool.condition("NodeRegistrationHealthy")
    return healthy is not None and healthy.status == "False"


def _keeps_failing(fleet: Fleet, pool: str, failures: list[Failure]) -> bool:
    if len(failures) < _FAILURES_IN_A_LOOP or fleet.now - failures[-1].at > _STILL_GOING_WITHIN:
        return False
    # Falling back to another instance type after a few refusals is Karpenter working as it should.
    return not any(
        claim.created >= failures[-1].at and claim.is_true("Registered")
        for host in fleet.by_pool.get(pool, ())
        for claim in host.claims
    )
