"""launch-loop: a pool whose launches keep failing, or keep being in vain."""

from collections.abc import Iterator

from healer.diagnosis import evidence
from healer.diagnosis.launch_causes import failure_cause, node_class_cause
from healer.diagnosis.launches import NEVER_USED, Failure, launch_loops
from healer.model.causes import CauseCode
from healer.model.findings import Finding, Impact
from healer.model.objects import NodePool
from healer.model.scheduling import count_of
from healer.model.snapshot import Kind
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for name, failures in launch_loops(view).items():
        yield _looping(view, view.pools[name], failures)


def _looping(view: ClusterView, pool: NodePool, failures: list[Failure]) -> Finding:
    cause = node_class_cause(view, pool) or failure_cause(view, pool, failures)
    since = failures[0].at
    how = "went unused" if failures[0].reason == NEVER_USED else "failed"
    launches = f"{len(failures)} launches {how} in the last {view.ago(since)}"
    facts = list(cause.evidence)

    behind: list[NodePool] = []
    if stuck := [failure.claim for failure in failures if failure.is_retried]:
        behind = [other for other in view.pools.values() if other is not pool and view.waiting_for(other)]
        others = f": {join_names(other.name for other in behind)} waits too" if behind else ""
        facts.append(f"While {join_names(stuck)} is unlaunched, Karpenter provisions for no pool{others}")
    if waiting := view.waiting_for(pool):
        facts.append(f"{pluralize(count_of(waiting), 'pod')} could use it, and found no node")
    registration = pool.condition("NodeRegistrationHealthy")
    if registration and registration.status == "False":
        facts.append(evidence.condition(view, pool, "NodeRegistrationHealthy"))
        since = min(since, registration.since or since)

    held_up = {pod.uid: pod for pod in (*waiting, *view.waiting_for(*behind))}.values()
    depends_on = view.karpenter_refs if cause.code is CauseCode.MISSING_CRD else ()
    if node_class := view.class_of(pool):
        depends_on += (node_class.ref,)
    return Finding(
        object=pool.ref,
        summary=cause.after(launches if len(failures) > 1 else "It cannot launch"),
        evidence=tuple(facts),
        since=since,
        advice=cause.advice,
        hints=cause.hints,
        cause=cause.code,
        pods=tuple(pod.full_name for pod in held_up),
        stops_launches=not cause.spares_replacements,
        stopped_launches_at=failures[-1].at,
        impact=Impact(pools=1 + len(behind)),
        depends_on=depends_on,
    )


RULE = Rule(name="launch-loop", after="0s", about=Kind.POOLS, find=find)
