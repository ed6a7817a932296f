"""Failed launches by pool, from Events, claims and healer's memory: the claims themselves rarely last."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from healer.model.objects import NodePool
from healer.model.state import HOUR, FailedJoin
from healer.model.view import ClusterView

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


def failed_joins(view: ClusterView) -> tuple[FailedJoin, ...]:
    """Remembered for an hour, because Karpenter replaces such a claim after 15 minutes without a trace."""
    joined = {claim.name for claim in view.snapshot.claims if claim.is_true("Registered")}
    known = {
        join.claim: join for join in view.state.failed_joins if view.now - join.at < HOUR and join.claim not in joined
    }
    for host in view.managed:
        claim = host.claim
        # An older one shows that Karpenter is not replacing claims at all, which is no loop.
        is_late = claim is not None and _SLOW_TO_JOIN <= view.now - claim.created < _STILL_GOING_WITHIN
        if claim and is_late and claim.pool and claim.provider_id and not host.nodes and claim.name not in joined:
            known[claim.name] = FailedJoin(pool=claim.pool, claim=claim.name, at=claim.created + _SLOW_TO_JOIN)
    return tuple(sorted(known.values(), key=lambda join: (join.at, join.claim))[-100:])


def _failures(view: ClusterView) -> Iterator[tuple[str | None, Failure]]:
    # A claim is named after its pool, cut to length, plus a suffix.
    pools = {f"{name}-"[:_LONGEST_NAME_PREFIX]: name for name in view.pools}
    for event in view.snapshot.events:
        if event.about.kind == "NodeClaim" and event.reason in FAILURE_EVENTS:
            name = event.about.name
            pool = pools.get(name[: name.rfind("-") + 1]) or pools.get(name[:_LONGEST_NAME_PREFIX])
            yield pool, Failure(name, event.last, event.reason, event.message)
    for claim in view.snapshot.claims:
        launched = claim.condition("Launched")
        if launched and launched.status != "True" and launched.reason not in ("", "AwaitingReconciliation"):
            yield claim.pool, Failure(claim.name, launched.since or claim.created, launched.reason, launched.message)
    for join in failed_joins(view):
        yield join.pool, Failure(join.claim, join.at, NEVER_JOINED, "It launched, and no Node joined within 10 minutes")


def launch_loops(view: ClusterView) -> dict[str, list[Failure]]:
    """The looping pools, each with the last hour's failures, oldest first."""
    by_pool: dict[str | None, dict[str, Failure]] = {}
    for name, failure in sorted(_failures(view), key=lambda pair: (pair[1].at, pair[1].claim, pair[1].reason)):
        if view.now - failure.at < HOUR:
            by_pool.setdefault(name, {})[failure.claim] = failure
    loops = {}
    for name, pool in view.pools.items():
        failures = sorted(by_pool.get(name, {}).values(), key=lambda failure: (failure.at, failure.claim))
        if not pool.is_foreign and (fails_to_register(pool) or _keeps_failing(view, name, failures)):
            loops[name] = failures
    return loops


def fails_to_register(pool: NodePool) -> bool:
    healthy = pool.condition("NodeRegistrationHealthy")
    return healthy is not None and healthy.status == "False"


def _keeps_failing(view: ClusterView, pool: str, failures: list[Failure]) -> bool:
    if len(failures) < _FAILURES_IN_A_LOOP or view.now - failures[-1].at > _STILL_GOING_WITHIN:
        return False
    # Falling back to another instance type after a few refusals is Karpenter working as it should.
    return not any(
        claim.created >= failures[-1].at and claim.is_true("Registered")
        for host in view.by_pool.get(pool, ())
        for claim in host.claims
    )
