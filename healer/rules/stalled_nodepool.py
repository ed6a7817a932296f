"""stalled-nodepool: a pool that cannot provision at all."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from shlex import quote

from healer.diagnosis import advice, evidence
from healer.diagnosis.fit import contradiction
from healer.diagnosis.launch_causes import missing_crd_cause, node_class_cause, remembered_refusal
from healer.diagnosis.launches import launch_loops
from healer.diagnosis.overlays import WAKE, may_be_asleep, no_types_events
from healer.model.causes import Cause, CauseCode
from healer.model.findings import BRIEFLY, Action, Finding, Impact
from healer.model.objects import Condition, Event, NodeClass, NodePool
from healer.model.providers import CRD_KINDS
from healer.model.snapshot import Kind
from healer.model.text import join_names, shorten
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule

_EVENTS_LAG = timedelta(seconds=30)
_SETTLES_IN = timedelta(minutes=10)  # after a CRD has returned: Karpenter may be five minutes from its next start


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    stalled = list(_stalled_pools(view))
    yield from stalled
    for node_class in view.snapshot.classes:
        users = [each for each in stalled if each.cause == CauseCode.NODE_CLASS and node_class.ref in each.depends_on]
        if len(users) > 1:
            yield _stalling_class(view, node_class, users)


def _stalling_class(view: ClusterView, node_class: NodeClass, users: list[Finding]) -> Finding:
    first = min(users, key=lambda each: each.since)
    cause = node_class_cause(view, view.pools[first.object.name])
    assert cause is not None
    return replace(
        first,
        object=node_class.ref,
        labels=node_class.labels,
        summary=f"{len(users)} pools cannot provision, because this {node_class.kind} {cause.class_fault}",
        evidence=(f"It is the class of {join_names((each.object.name for each in users), 10)}",),
        impact=Impact(pools=len(users)),
        stops_launches=False,  # its pools' own findings say which
        depends_on=() if node_class.conditions else view.karpenter_refs,
    )


def _stalled_pools(view: ClusterView) -> Iterator[Finding]:
    looping = launch_loops(view)
    for name, pool in view.pools.items():
        if pool.is_foreign or pool.deleted:
            continue
        ready = pool.condition("Ready")
        unready = ready if ready and ready.status != "True" else None
        no_types = no_types_events(view, pool)
        cause = node_class_cause(view, pool) or missing_crd_cause(view) or _no_types_cause(view, pool, no_types)
        cause = cause or (None if name in looping else _static_cause(view, pool))
        if cause is None and unready:
            cause = _unready_cause(view, pool, unready)
        if cause is None:
            continue
        node_class = view.class_of(pool)
        is_karpenters_fault = cause.code in (CauseCode.MISSING_CRD, CauseCode.UNKNOWN) or bool(
            node_class and not node_class.conditions
        )
        of_karpenter = view.karpenter_refs if is_karpenters_fault else ()
        sighting = f"stalled/{pool.uid}"
        first_sight = view.first_seen(sighting)
        starts = [event.first for event in no_types] + ([unready.since or pool.created] if unready else [])
        starts += [cause.since] if cause.since else []
        waiting = view.waiting_for(pool)
        yield Finding(
            object=pool.ref,
            summary=cause.after("It cannot provision"),
            evidence=(
                evidence.condition(view, pool, "Ready"),
                *cause.evidence,
                *sorted({f"Karpenter says: {shorten(event.message)}" for event in no_types}),
            ),
            since=min(starts, default=first_sight),
            advice=cause.advice,
            cause=cause.code,
            steps=(WAKE,) if cause.code == CauseCode.OVERLAYS_NOT_EVALUATED else (),
            # Refused launches leave a pool without instance types too, and launch-loop knows their cause.
            stops_launches=not cause.spares_replacements and not (no_types and name in looping),
            impact=Impact(pools=1),
            # A new pool is briefly unready, and a missing CRD has a finding of its own.
            grace_period=BRIEFLY
            if starts or view.missing_crds or (pool.is_static and view.state.observed_at)
            else timedelta(0),
            pods=tuple(pod.full_name for pod in waiting),
            depends_on=(*of_karpenter, node_class.ref) if node_class else of_karpenter,
            first_seen={sighting: first_sight},
        )


def _unready_cause(view: ClusterView, pool: NodePool, ready: Condition) -> Cause:
    """Ready only sums up the other conditions, and one of those has the words."""
    validation = pool.condition("ValidationSucceeded")
    if validation and validation.status == "False" and validation.message:
        fix = f"Correct that with `kubectl edit nodepool {quote(pool.name)}`."
        return Cause("Karpenter finds it invalid", fix, CauseCode.REFUSED, quote=validation.message)
    return Cause(f"it is {ready.quoted(200)}", advice.search_log(view, pool.name), CauseCode.UNKNOWN)


def _static_cause(view: ClusterView, pool: NodePool) -> Cause | None:
    have = sum(bool(machine.claims) for machine in view.by_pool.get(pool.name, ()))
    if pool.replicas is None or have >= pool.replicas or not view.snapshot.has(Kind.CLAIMS):
        return None
    text = f"it is a static pool with {have} of its {pool.replicas} replicas"
    if view.karpenter.controller and "StaticCapacity" not in view.karpenter.gates:
        return Cause(
            f"{text}, and the feature gate StaticCapacity is off",
            "Turn it on in Karpenter's chart: settings.featureGates.staticCapacity=true.",
            CauseCode.STATIC_POOL,
            since=pool.created,
        )
    limit = pool.limits.get("nodes", "")
    if limit.isdecimal() and have >= int(limit):
        return Cause(
            f"{text}, and its limits allow only {limit} nodes",
            f"Raise spec.limits.nodes with `kubectl edit nodepool {quote(pool.name)}`.",
            CauseCode.STATIC_POOL,
            spares_replacements=True,
        )
    return Cause(text, advice.search_log(view, pool.name), CauseCode.STATIC_POOL)


def _no_types_cause(view: ClusterView, pool: NodePool, events: list[Event]) -> Cause | None:
    """The Event blames the pool's requirements whenever Karpenter has no instance types, for whatever reason."""
    woken = view.state.overlays_woken
    if not events or (woken and all(event.last <= woken + _EVENTS_LAG for event in events)):
        return None
    if may_be_asleep(view, events):
        return Cause(
            "the NodeOverlay CRD returned while Karpenter ran, and it has evaluated no overlay since",
            "Change any NodePool's spec" + ("." if view.karpenter.managed else ", or restart Karpenter."),
            code=CauseCode.OVERLAYS_NOT_EVALUATED,
        )
    crds = [crd for name, crd in view.snapshot.crds.items() if name in CRD_KINDS]
    if any(event.first < crd.created and view.now - crd.created < _SETTLES_IN for crd in crds for event in events):
        return None
    if conflict := contradiction(pool):
        fix = f"Correct them with `kubectl edit nodepool {quote(pool.name)}`."
        return Cause(f"its requirements contradict each other: {conflict}", fix, CauseCode.NO_INSTANCE_TYPE)
    if refusal := remembered_refusal(view, pool, min(event.first for event in events)):
        return refusal
    return Cause(
        "no instance type meets its requirements",
        "Loosen the pool's requirements or minValues.",
        facts=(f"It requires {'; '.join(map(str, pool.requirements[:12]))}",) if pool.requirements else (),
        code=CauseCode.NO_INSTANCE_TYPE,
    )


RULE = Rule(name="stalled-nodepool", after="10m", about=Kind.POOLS, actions=(Action.WAKE_OVERLAYS,), find=find)
