"""stalled-nodepool: a pool that cannot provision at all."""

from collections.abc import Iterator
from datetime import timedelta

from healer.model import names
from healer.model.findings import Finding, Impact
from healer.model.objects import Event, NodePool
from healer.model.snapshot import Kind
from healer.model.text import shorten
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared import evidence
from healer.rules.shared.launch_causes import Cause, missing_crd_cause, node_class_cause
from healer.rules.shared.rule import Rule

NO_TYPES_EVENT = "NoCompatibleInstanceTypes"
_EVENT_IS_CURRENT = timedelta(minutes=15)


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for name, pool in view.pools.items():
        if pool.is_foreign or pool.deleted:
            continue
        ready = pool.condition("Ready")
        unready = ready if ready and ready.status != "True" else None
        no_types = _no_types_events(view, pool)
        cause = node_class_cause(view, pool)
        if cause is None and no_types:
            cause = Cause("no instance type meets its requirements", "Loosen the pool's requirements or minValues.")
        cause = cause or missing_crd_cause(view)
        if cause is None and unready:
            cause = Cause(f"it is {shorten(str(unready), 200)}", f"Look at {evidence.describe_command(pool)}.")
        if cause is None:
            continue
        sighting = f"stalled/{pool.uid}"
        first_sight = view.first_seen(sighting)
        starts = [event.first for event in no_types] + ([unready.since or pool.created] if unready else [])
        yield Finding(
            object=pool.ref,
            labels={names.POOL_LABEL: name, **pool.labels},
            summary=f"It cannot provision, because {cause.text}",
            evidence=(
                evidence.condition(view, pool, "Ready"),
                *sorted({f"Karpenter says: {shorten(event.message)}" for event in no_types}),
            ),
            since=min(starts, default=first_sight),
            advice=cause.advice,
            impact=Impact(pools=1),
            # A new pool is briefly unready, and a missing CRD has a finding of its own.
            ordinary_at_first=bool(starts or view.missing_crds),
            first_seen={sighting: first_sight},
        )


def _no_types_events(view: ClusterView, pool: NodePool) -> list[Event]:
    members = view.by_pool.get(pool.name, ())
    events = [
        event
        for event in view.snapshot.events
        if event.reason == NO_TYPES_EVENT and (event.about.kind, event.about.name) == ("NodePool", pool.name)
        if not any(claim.created > event.last for host in members for claim in host.claims)
    ]
    return events if any(view.now - event.last < _EVENT_IS_CURRENT for event in events) else []


RULE = Rule(name="stalled-nodepool", after="10m", about=Kind.POOLS, find=find)
