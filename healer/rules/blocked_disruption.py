"""blocked-disruption: drifted nodes that Karpenter cannot replace, and empty ones that it does not remove."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from shlex import quote

from healer.diagnosis import advice, empty_nodes
from healer.diagnosis.obstacles import FIXES, pod_obstacles
from healer.diagnosis.promises import no_room_for_drift
from healer.diagnosis.why_pods_wait import telling_clause
from healer.model import names
from healer.model.causes import Cause, CauseCode
from healer.model.durations import HOUR
from healer.model.findings import Finding, Impact
from healer.model.machines import Machine
from healer.model.objects import NodePool
from healer.model.pool_budgets import allowed_for
from healer.model.quotes import excerpt
from healer.model.snapshot import Kind
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule
from healer.safety.others import do_not_disrupt

_MOST_EXAMINED = 50
_NO_ROOM = "Make room for that pod elsewhere: loosen its affinity or topology spread, or raise the pool's limits."
# What DisruptionBlocked says, in Karpenter's own order. What it also says of every healthy new node is left out.
_SAID = (
    ("do-not-disrupt", CauseCode.DO_NOT_DISRUPT, FIXES[CauseCode.DO_NOT_DISRUPT]),
    ("multiple pdbs", CauseCode.SEVERAL_BUDGETS, FIXES[CauseCode.SEVERAL_BUDGETS]),
    ("pdb", CauseCode.POD_DISRUPTION_BUDGET, FIXES[CauseCode.POD_DISRUPTION_BUDGET]),
    ("not all pods would schedule", CauseCode.PODS_FIT_NOWHERE, _NO_ROOM),
)


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    yield from empty_nodes.find(view)
    for name, pool in view.pools.items():
        drifted = {machine: since for machine in view.by_pool.get(name, ()) if (since := _drifted_since(machine))}
        if not drifted:
            continue
        groups: dict[str | None, list[tuple[Machine, Cause]]] = {}
        of_pool = _budget(view, pool) or no_room_for_drift(pool) or _unknown(view, pool)
        for machine in sorted(drifted, key=drifted.__getitem__):
            if cause := _own_obstacle(view, machine, pool) or of_pool:
                groups.setdefault(cause.code, []).append((machine, cause))
        if groups:
            yield _blocked(view, pool, sorted(groups.values(), key=len, reverse=True), drifted)


def _blocked(
    view: ClusterView, pool: NodePool, groups: list[list[tuple[Machine, Cause]]], drifted: dict[Machine, datetime]
) -> Finding:
    machines = [machine for group in groups for machine, _ in group]
    main = groups[0][0][1]
    since = min(drifted[machine] for machine in machines)
    node_class = view.class_of(pool)
    needed = (*view.karpenter_refs, *([node_class.ref] if node_class else []), pool.ref)
    return Finding(
        object=pool.ref,
        subkey="/drift",
        summary=f"Karpenter has not replaced {pluralize(len(machines), 'drifted node')} for {view.ago(since)}. "
        + main.text,
        evidence=tuple(
            f"{join_names(machine.ref.name for machine, _ in group)} ({group[0][1].code}): {group[0][1].text}"
            for group in groups
        ),
        since=since,
        advice=" ".join(dict.fromkeys(group[0][1].advice for group in groups)),
        cause=main.code,
        pods=tuple(pod.full_name for machine in machines for pod in machine.workloads),
        impact=Impact(machines=len(machines)),
        grace_period=timedelta.max,
        depends_on=needed if main.code is CauseCode.UNKNOWN else (),
    )


def _drifted_since(machine: Machine) -> datetime | None:
    drift = machine.claim.condition("Drifted") if machine.claim and machine.node and not machine.deleted else None
    return drift.since if drift and drift.status == "True" else None


def _own_obstacle(view: ClusterView, machine: Machine, pool: NodePool) -> Cause | None:
    """What healer can see for itself, else what Karpenter says."""
    if blocker := do_not_disrupt([*machine.objects], view):
        return Cause(blocker.message, "Remove the annotation.", code=CauseCode.DO_NOT_DISRUPT)
    if not machine.claims[0].grace_seconds and (obstacle := next(pod_obstacles(view, machine), None)):
        return obstacle
    said = [
        event.message
        for item in machine.objects
        for event in view.events_about(item.ref.kind, item.name, names.DISRUPTION_BLOCKED)
        if view.now - event.last < HOUR / 2
    ]
    for sign, code, fix in _SAID:
        if message := next((each for each in said if sign in each.lower()), None):
            pod, arrow, clauses = message.partition(" => ")
            quoted = f"{pod}{arrow}{telling_clause(clauses, [pool.name]) or clauses}"
            return Cause(f"Karpenter says: {excerpt(quoted)}", fix, code=code)
    return None


def _budget(view: ClusterView, pool: NodePool) -> Cause | None:
    members = [machine for machine in view.by_pool[pool.name] if machine.node]
    allowed = allowed_for("Drifted", pool.budgets, len(members), view.now)
    if allowed <= 0:
        fix = f"If that is not on purpose, raise its disruption budget: `kubectl edit nodepool {quote(pool.name)}`."
        return Cause("The pool's disruption budget allows none", fix, code=CauseCode.POOL_BUDGET)
    using = [machine for machine in members if machine.deleted or not machine.nodes[0].is_ready]
    stuck = [machine.ref.name for machine in using if view.now - (machine.deleted or machine.last_sign_of_life) > HOUR]
    if len(stuck) >= allowed:
        text = f"The pool's disruption budget of {allowed} is used up by the NotReady or deleting {join_names(stuck)}"
        return Cause(
            text, f"Clear those first: start with `healer explain {quote(min(stuck))}`.", code=CauseCode.BUDGET_USED_UP
        )
    return None


def _unknown(view: ClusterView, pool: NodePool) -> Cause | None:
    """Nothing, for a large pool that is still rolling."""
    if any(view.now - claim.created < HOUR for machine in view.by_pool[pool.name] for claim in machine.claims):
        return None
    return Cause("healer sees nothing that blocks it", advice.search_log(view, pool.name), code=CauseCode.UNKNOWN)


def suspects(view: ClusterView, rule: RulePolicy) -> list[Machine]:
    after = min(settings.after for settings in rule.variants)
    overdue = {
        machine: since for machine in view.managed if (since := _drifted_since(machine)) and view.now - since >= after
    }
    return [*sorted(overdue, key=overdue.__getitem__)[:_MOST_EXAMINED], *empty_nodes.suspects(view, after)]


RULE = Rule(
    name="blocked-disruption", after="24h", about=Kind.POOLS, needs=(Kind.CLAIMS,), suspects=suspects, find=find
)
