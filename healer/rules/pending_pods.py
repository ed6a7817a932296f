"""pending-pods: pods that wait for a node that is not coming. One finding a cause, not a pod."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta

from healer.diagnosis.skew import refused_pools
from healer.diagnosis.why_pods_wait import UNEXPLAINED, why_daemon_waits, why_no_pool, why_pod_waits
from healer.model import names
from healer.model.causes import Cause, CauseCode
from healer.model.findings import Finding, Harm, Impact
from healer.model.machines import JOINING_TAKES_UP_TO
from healer.model.objects import NodePool, Ref
from healer.model.quotes import excerpt
from healer.model.scheduling import PendingPod, count_of
from healer.model.snapshot import Kind
from healer.model.text import pluralize
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule

_OWN_NAMES = re.compile(r"\S+ \(\S+/\S+\)|(?<=PersistentVolumeClaim )\S+")
_WILL_NOT_MEND = (CauseCode.TAINT, CauseCode.NO_MATCHING_POOL, CauseCode.TOO_LARGE)


@dataclass
class _Group:
    pool: NodePool | None
    cause: Cause
    usable: list[NodePool]
    pods: list[PendingPod] = field(default_factory=list)


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    groups: dict[tuple[str | None, str, str], _Group] = {}
    if view.karpenter.installed or view.pools:
        for found in _explained(view):
            # Pods of one pool share a finding, unless healer has worked out a cause of its own for each.
            is_the_pools = found.pool is not None and not found.cause.is_worked_out and not found.cause.node
            key = (
                found.pool.name if found.pool else None,
                found.cause.code,
                "" if is_the_pools else _gist(found.cause),
            )
            groups.setdefault(key, _Group(found.pool, found.cause, found.usable)).pods += found.pods
    told: Counter[tuple[str | None, str]] = Counter()
    for (pool, code, gist), group in groups.items():
        if not (group.cause.code in UNEXPLAINED and _node_is_coming(view, group)):
            finding = _waiting(view, group)
            yield replace(finding, subkey=f"{finding.subkey}/{gist}") if pool and told[pool, code] else finding
            told[pool, code] += 1


def _gist(cause: Cause) -> str:
    """Causes that differ only in the name of a volume or a claim are alike."""
    return cause.node or _OWN_NAMES.sub("", cause.text)


def _explained(view: ClusterView) -> Iterator[_Group]:
    for pod in view.snapshot.pending_pods:
        if pod.daemon_set and not pod.node:
            yield _Group(None, why_daemon_waits(view, pod), [], [pod])
    for placement, pods in view.unscheduled.items():
        choice = view.pool_chooser.choose(placement)
        if choice.is_foreign:
            continue
        if not choice.usable:
            yield _Group(*why_no_pool(view, pods[0], choice), [], pods)
            continue
        # Pods that ask for the same wait for the same reason, and not each of them gets an Event.
        alike: dict[tuple[str, str, tuple[str, ...]], list[PendingPod]] = {}
        for pod in pods:
            alike.setdefault((pod.namespace, pod.requests, pod.volume_claims), []).append(pod)
        for same in alike.values():
            heard_of = next(
                (pod for pod in same if view.events_about("Pod", pod.full_name, "FailedScheduling")), same[0]
            )
            yield _Group(*why_pod_waits(view, heard_of, choice), choice.usable, same)


def _node_is_coming(view: ClusterView, group: _Group) -> bool:
    """The first machine launched for them is still within its time to join."""
    since = min(pod.since for pod in group.pods)
    claims = (claim for pool in group.usable for machine in view.by_pool.get(pool.name, ()) for claim in machine.claims)
    is_joining = any(claim.provider_id and not claim.is_true("Initialized") and not claim.deleted for claim in claims)
    return is_joining and view.now - since < JOINING_TAKES_UP_TO


def _waiting(view: ClusterView, group: _Group) -> Finding:
    first = min(group.pods, key=lambda pod: pod.since)
    cause = group.cause
    pool = group.pool
    depends_on = tuple(_needed_by(view, group.usable)) if cause.code in UNEXPLAINED else ()
    if cause.node:
        depends_on = (view.nodes[cause.node].ref,)
    down = tuple(pod.ref for pod in group.pods)
    return Finding(
        object=pool.ref if pool else first.ref,
        subkey=f"/{cause.code}",
        summary=cause.after(
            f"{pluralize(count_of(group.pods), 'pod')} waited for a node for up to {view.ago(first.since)}"
        ),
        evidence=(
            *cause.evidence,
            *([f"The scheduler says: {excerpt(first.message, 400)}"] if first.message not in ("", cause.quote) else []),
            f"The first is {first.full_name}" + (f", which requests {first.requests}" if first.requests else ""),
        ),
        since=first.since,
        advice=cause.advice,
        cause=cause.code,
        pods=tuple(ref.name for ref in down),  # the same strings, since a flood has thousands
        impact=Impact(pods=count_of(group.pods), pools=int(pool is not None)),
        harm=Harm(down=down, is_for_want_of_a_node=True),
        grace_period=timedelta(0) if cause.code in _WILL_NOT_MEND else timedelta.max,
        depends_on=depends_on,
        is_symptom=bool(depends_on),
    )


def _needed_by(view: ClusterView, pools: list[NodePool]) -> Iterator[Ref]:
    yield from view.karpenter_refs
    if pools and {pool.name for pool in pools} <= set(refused_pools(view)):
        yield view.snapshot.crds[names.CLAIM_CRD].ref
    # One claim with no providerID stops every pool.
    yield from (view.pools[c.pool].ref for c in view.snapshot.claims if not c.provider_id and c.pool in view.pools)
    yield from (node_class.ref for pool in pools if (node_class := view.class_of(pool)))
    yield from (pool.ref for pool in pools)
    for machine in (machine for pool in pools for machine in view.by_pool.get(pool.name, ())):
        if machine.claim and not machine.claim.is_true("Initialized"):
            yield from (item.ref for item in machine.objects)
    yield from (claim.ref for claim in view.snapshot.claims if not claim.provider_id)


RULE = Rule(name="pending-pods", after="10m", about=Kind.PENDING, needs=(Kind.PENDING, Kind.POOLS), find=find)
