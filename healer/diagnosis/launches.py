"""Failed launches by pool, from Events, claims, the cloud and healer's memory: the claims themselves rarely last."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from healer.diagnosis import error_codes
from healer.model.durations import HOUR
from healer.model.machines import JOINING_TAKES_UP_TO, Machine
from healer.model.objects import NodePool, Taint
from healer.model.providers import PROVIDERS, cloud_of_class
from healer.model.state import FailedJoin
from healer.model.view import ClusterView, once_per_view

FAILURE_EVENTS = ("InsufficientCapacityError", "NodeClassNotReady", "AsyncProvisioningError")
NEVER_JOINED = "NeverJoined"
NEVER_USED = "NeverUsed"
DIED = "TerminatedAtLaunch"
_FAILURES_IN_A_LOOP = 3
_STILL_GOING_WITHIN = timedelta(minutes=20)  # longer than Karpenter waits for a machine to join
_BOOT_LOG_TELLS_AFTER = timedelta(minutes=5)
_SLOW_TO_JOIN = timedelta(minutes=10)
_STUCK_AFTER = timedelta(minutes=2)
_ORDINARY_ENDS = re.compile(r"Client\.(UserInitiated|InstanceInitiated)|Server\.(Spot|Scheduled)")
_KUBERNETES_OWN = ("node.kubernetes.io/", "karpenter.sh/")


@dataclass(frozen=True)
class Failure:
    claim: str
    at: datetime
    reason: str
    message: str
    is_retried: bool = False  # its claim is still there, unlaunched
    own_code: str | None = None  # where the code need not be looked for in the message
    is_certain: bool = False  # healer saw why its machine cannot join, so one failure is enough

    def code(self, cloud: str | None) -> str | None:
        return self.own_code or error_codes.code_in(self.reason, self.message, cloud)


def _unjoined(view: ClusterView, longer_than: timedelta) -> Iterator[Machine]:
    """Yield the machines that are slow to join. A much older one shows that Karpenter is stuck, which is no loop."""
    for machine in view.managed:
        claim = machine.claim
        if machine.nodes or claim is None or not claim.provider_id or claim.is_true("Registered"):
            continue
        if longer_than <= view.now - claim.created < _STILL_GOING_WITHIN:
            yield machine


def slow_to_join(view: ClusterView) -> list[Machine]:
    """One of each pool for which healer has no verdict yet. Karpenter ends it after 15 minutes."""
    recent = (join for join in view.state.failed_joins if view.now - join.at < HOUR / 2)
    known = {join.pool for join in recent if _is_a_verdict(join.fault)}
    return list(
        {
            machine.pool: machine for machine in _unjoined(view, _BOOT_LOG_TELLS_AFTER) if machine.pool not in known
        }.values()
    )


def _is_a_verdict(fault: str | None) -> bool:
    return bool(fault) and not any(fault in provider.weak_join_faults for provider in PROVIDERS.values())


@once_per_view
def failed_joins(view: ClusterView) -> tuple[FailedJoin, ...]:
    """Return the last hour's machines that never joined. Karpenter replaces their claims without a trace."""
    joined = {claim.name for claim in view.snapshot.claims if claim.is_true("Registered")}
    known = {
        join.claim: join for join in view.state.failed_joins if view.now - join.at < HOUR and join.claim not in joined
    }
    for machine in _unjoined(view, timedelta(0)):
        claim = machine.claims[0]
        before = known.get(claim.name)
        in_its_record = machine.instance.join_fault if machine.instance else None
        fault = view.snapshot.join_faults.get(machine.key) or in_its_record or (before.fault if before else None)
        if claim.pool and (_is_a_verdict(fault) or view.now - claim.created >= _SLOW_TO_JOIN):
            at = min(view.now, claim.created + _SLOW_TO_JOIN)
            known[claim.name] = FailedJoin(pool=claim.pool, claim=claim.name, at=at, fault=fault)
    return tuple(sorted(known.values(), key=lambda join: (join.at, join.claim))[-100:])


def _failures(view: ClusterView) -> Iterator[tuple[str | None, Failure]]:
    for event in view.snapshot.events:
        if event.about.kind == "NodeClaim" and event.reason in FAILURE_EVENTS:
            yield (
                view.pool_of_claim(event.about.name),
                Failure(event.about.name, event.last, event.reason, event.message),
            )
    for claim in view.snapshot.claims:
        launched = claim.condition("Launched")
        if launched and launched.status != "True" and launched.reason not in ("", "AwaitingReconciliation"):
            yield (
                claim.pool,
                Failure(
                    claim.name, launched.since or claim.created, launched.reason, launched.message, is_retried=True
                ),
            )
    for instance in view.snapshot.listing.values():
        why = instance.state_reason
        is_ours = view.cluster_name in (None, *instance.clusters)
        # EC2 gets the claim's tag only once the node has registered.
        if why and is_ours and instance.is_ending_or_ended and not instance.claim and not _ORDINARY_ENDS.match(why):
            yield (
                instance.pool,
                Failure(instance.id.name, instance.launched or view.now, DIED, why, own_code=why.partition(":")[0]),
            )
    booting = {claim.name for claim in view.snapshot.claims if view.now - claim.created < JOINING_TAKES_UP_TO}
    for join in failed_joins(view):
        if _is_a_verdict(join.fault):
            yield join.pool, Failure(join.claim, join.at, NEVER_JOINED, "", own_code=join.fault, is_certain=True)
        elif join.claim not in booting:  # metal and Windows take that long
            yield join.pool, Failure(join.claim, join.at, NEVER_JOINED, "", own_code=join.fault)


@once_per_view
def failures_by_pool(view: ClusterView) -> dict[str | None, list[Failure]]:
    """The last hour's, the oldest first."""
    by_pool: dict[str | None, dict[str, Failure]] = {}
    for name, failure in sorted(_failures(view), key=lambda pair: (pair[1].at, pair[1].claim, pair[1].reason)):
        if view.now - failure.at < HOUR:
            by_pool.setdefault(name, {})[failure.claim] = failure
    return {name: sorted(own.values(), key=lambda each: (each.at, each.claim)) for name, own in by_pool.items()}


def launch_loops(view: ClusterView) -> dict[str, list[Failure]]:
    """The looping pools, each with its failures."""
    by_pool = failures_by_pool(view)
    loops = {}
    for name, pool in view.pools.items():
        failures = by_pool.get(name, [])
        if pool.is_foreign:
            continue
        if _fails_to_register(view, pool, failures):
            healthy = pool.condition("NodeRegistrationHealthy")
            assert healthy is not None
            said = Failure(
                "NodeRegistrationHealthy=False", healthy.since or pool.created, healthy.reason, healthy.message
            )
            loops[name] = failures or [said]
        elif _keeps_failing(view, name, failures) or _has_a_stuck_claim(view, pool, failures):
            loops[name] = failures
        elif not any(failure.is_retried for failure in failures) and (in_vain := _launched_in_vain(view, pool)):
            loops[name] = in_vain
    return loops


def _fails_to_register(view: ClusterView, pool: NodePool, failures: list[Failure]) -> bool:
    """The condition never expires, so something must show that the trouble goes on."""
    healthy = pool.condition("NodeRegistrationHealthy")
    if healthy is None or healthy.status != "False":
        return False
    since = healthy.since or pool.created
    if view.now - since < HOUR and not view.has_launched_since(pool.name, since):
        return True
    claims = (claim for machine in view.by_pool.get(pool.name, ()) for claim in machine.claims)
    waits = [claim.created for claim in claims if not claim.is_true("Registered")]
    waits += [pod.since for pod in view.waiting_for(pool)] if waits else []
    is_failing = bool(failures) and not view.has_launched_since(pool.name, failures[-1].at)
    return is_failing or any(view.now - began >= JOINING_TAKES_UP_TO for began in waits)


def _keeps_failing(view: ClusterView, pool: str, failures: list[Failure]) -> bool:
    cloud = cloud_of_class(view.pools[pool].node_class.kind)
    is_certain = any(each.is_certain or error_codes.will_not_mend(each.code(cloud), cloud) for each in failures)
    if (len(failures) < _FAILURES_IN_A_LOOP and not is_certain) or view.now - failures[-1].at > _STILL_GOING_WITHIN:
        return False
    # Falling back to another instance type after a few refusals is Karpenter working as it should.
    return not view.has_launched_since(pool, failures[-1].at)


def _has_a_stuck_claim(view: ClusterView, pool: NodePool, failures: list[Failure]) -> bool:
    """Karpenter retries it with no Event, and swaps it for another every five minutes while the same pods wait."""
    cloud = cloud_of_class(pool.node_class.kind)
    retried = [
        failure for failure in failures if failure.is_retried and error_codes.is_known(failure.code(cloud), cloud)
    ]
    if not retried:
        return False
    claims = {each.claim for each in retried}
    # A pod that was promised an earlier claim of this pool, and still waits, shows that this is no first failure.
    promised = [at for _, _, at in view.nominations.get(pool.name, ())]
    made = [claim.created for claim in view.snapshot.claims if claim.name in claims]
    return view.now - min([*made, *promised]) >= _STUCK_AFTER


def undeclared_taints(view: ClusterView, pool: NodePool) -> list[Taint]:
    """Return the taints that the pool does not declare, on those of its nodes that have never run a pod."""
    declared = {taint.key for taint in (*pool.taints, *pool.startup_taints)}
    unused = [
        machine for machine in view.by_pool.get(pool.name, ()) if machine.claim and not machine.claim.last_pod_event
    ]
    taints = {taint.key: taint for machine in unused for node in machine.nodes for taint in node.taints}
    return [
        taint
        for key, taint in sorted(taints.items())
        if key not in declared and not key.startswith(_KUBERNETES_OWN) and taint.effect != "PreferNoSchedule"
    ]


def _launched_in_vain(view: ClusterView, pool: NodePool) -> list[Failure]:
    """No claim fails, and a pod waits all the same while one machine after another is launched for it."""
    taints = tuple(undeclared_taints(view, pool))
    launches: dict[str, datetime] = {}
    waiting = view.waiting_for(pool) if taints else []
    waiting = [pod for pod in waiting if view.now - pod.since >= _SLOW_TO_JOIN]
    if kept_off := [pod.since for pod in waiting if pod.placement.untolerated(taints)]:
        own = (each for each in view.snapshot.listing.values() if each.pool == pool.name)
        launches = {each.id.name: each.launched for each in own if each.launched and each.launched >= min(kept_off)}
    promised: dict[str, dict[str, datetime]] = {}
    for pod, claim, at in view.nominations.get(pool.name, ()):
        if view.now - pod.since >= _SLOW_TO_JOIN:
            promised.setdefault(pod.uid, {})[claim] = at
    launches = max([launches, *promised.values()], key=len)
    recent = sorted((at, name) for name, at in launches.items() if view.now - at < HOUR)
    if len(recent) < _FAILURES_IN_A_LOOP or view.now - recent[-1][0] > _STILL_GOING_WITHIN:
        return []
    return [Failure(name, at, NEVER_USED, "") for at, name in recent]
