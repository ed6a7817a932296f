"""node-churn: a pool whose machines join, work, and are replaced within minutes, again and again."""

import statistics
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from shlex import quote

from healer.diagnosis.leaving import departure_of, traces_in_events
from healer.model.causes import CauseCode
from healer.model.departures import Departure, Why
from healer.model.durations import HOUR, format_age
from healer.model.findings import Finding, Impact
from healer.model.objects import NodePool
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule

_CHURNS = (Why.DRIFTED, Why.UNDERUTILIZED, Why.SPOT_INTERRUPTION)
_SHORT_LIFE = timedelta(minutes=20)
_GENERATIONS = 4  # three edits of a pool in half an hour are still a person at work
_SUCCESSOR_WITHIN = timedelta(minutes=8)  # before or after: a drain can outlast the launch of its replacement
_OUTLASTS_A_ROLLOUT_BY = timedelta(minutes=5)
Life = tuple[datetime, datetime]


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    alike: dict[tuple[str, str], list[Life]] = {}
    for each in (departure_of(traces, view) for traces in traces_in_events(view)):
        if each.pool in view.pools and each.cause in _CHURNS and (life := _short_life(each, view)):
            alike.setdefault((each.pool or "", each.cause), []).append(life)
    told: set[str] = set()
    for (pool, cause), lives in sorted(alike.items(), key=lambda item: -len(item[1])):
        if pool not in told and _is_churn(sorted(lives), view.now):
            told.add(pool)
            yield _churning(view, view.pools[pool], cause, lives)


def _short_life(departure: Departure, view: ClusterView) -> Life | None:
    began = departure.began
    left = departure.left or departure.ended
    return (began, left) if began and left - began < _SHORT_LIFE and view.now - left < HOUR else None


def _is_churn(lives: list[Life], now: datetime) -> bool:
    """Whether each machine replaced the one before. One rollout replaces only those that were there already."""
    lines: list[tuple[int, datetime]] = []  # for each life: its generation, and when its first forebear left
    for began, left in lives:
        before = (line for line, life in zip(lines, lives, strict=False) if _follows(life, (began, left)))
        generation, first_left = max(before, default=(0, left), key=lambda line: (line[0], now - line[1]))
        lines.append((generation + 1, first_left))
        if generation + 1 >= _GENERATIONS and began - first_left >= _OUTLASTS_A_ROLLOUT_BY and now - left < _SHORT_LIFE:
            return True
    return False


def _follows(earlier: Life, later: Life) -> bool:
    """Two that served side by side for most of the shorter life are of one generation."""
    overlap = earlier[1] - later[0]
    shorter = min(left - began for began, left in (earlier, later))
    return earlier[0] < later[0] and abs(overlap) <= _SUCCESSOR_WITHIN and overlap < shorter / 2


def _churning(view: ClusterView, pool: NodePool, cause: str, lives: list[Life]) -> Finding:
    since = min(lives)[0]
    lifetime = timedelta(seconds=statistics.median((b - a).total_seconds() for a, b in lives))
    rate = round(len(lives) * (HOUR / max(view.now - since, _SHORT_LIFE)))
    why, fix = _cause(view, pool, cause)
    return Finding(
        object=pool.ref,
        subkey="/churn",
        summary=f"It replaces about {rate} machines an hour, each after about {format_age(lifetime)}, because {why}",
        evidence=(f"{len(lives)} short-lived machines left in the last {view.ago(since)}, as {cause}",),
        since=since,
        advice=fix,
        cause=CauseCode(cause),
        impact=Impact(machines=len(lives)),
    )


def _cause(view: ClusterView, pool: NodePool, cause: str) -> tuple[str, str]:
    edit = f"`kubectl edit nodepool {quote(pool.name)}`"
    if cause == Why.UNDERUTILIZED:
        now = f", now {pool.consolidate_after}," if pool.consolidate_after else ""
        fix = f"Raise its consolidateAfter{now} to 30m or more, or set consolidationPolicy: WhenEmpty, with {edit}."
        return "Karpenter consolidates one machine after another", fix
    if cause == Why.SPOT_INTERRUPTION:
        fix = f"Let it use more instance types and zones, or on-demand as its karpenter.sh/capacity-type, with {edit}."
        return "the cloud takes its spot machines back soon after they join", fix
    claims = (
        claim for machine in view.by_pool.get(pool.name, ()) for claim in machine.claims if claim.is_true("Drifted")
    )
    reasons = Counter(found.reason for claim in claims if (found := claim.condition("Drifted")))
    how = f" ({join_names(reasons)})" if reasons else ""
    fix = f'Stop it for now with a disruption budget of `nodes: "0"` for the reason Drifted, with {edit}. '
    fix += "Then make what new machines get, such as their image or version, agree with what the pool asks for."
    return f"its new machines have drifted{how} soon after they join, so replacing them never ends", fix


def _why_blind(view: ClusterView) -> str | None:
    controller = view.karpenter.controller
    if controller and controller.settings.get("DISABLE_CLUSTER_STATE_OBSERVABILITY", "").lower() == "true":
        return "Karpenter runs with disableClusterStateObservability, so no Event says when a machine was launched"
    return None


RULE = Rule(
    name="node-churn", after="0s", about=Kind.POOLS, needs=(Kind.CLAIMS, Kind.EVENTS), why_blind=_why_blind, find=find
)
