"""unhealthy-node: what `not-ready-node` leaves alone. It only ever reports."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from shlex import quote

from healer.diagnosis import evidence, neighbours
from healer.diagnosis.flapping import flaps
from healer.diagnosis.start_causes import start_cause
from healer.model import names
from healer.model.causes import CauseCode
from healer.model.events import SANDBOX_FAILED
from healer.model.findings import Finding
from healer.model.instances import InstanceState
from healer.model.machines import JOINING_TAKES_UP_TO, Machine
from healer.model.objects import Condition, Node
from healer.model.snapshot import Kind
from healer.model.starting import REPEATS_FOR, StartFailure
from healer.model.text import pluralize
from healer.model.view import ClusterView, once_per_view
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule


@dataclass(frozen=True)
class _Trouble:
    cause: CauseCode
    summary: str
    since: datetime
    advice: str
    facts: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for machine, node, trouble in _troubled(view):
        yield Finding(
            object=node.ref,
            machine=machine,
            summary=trouble.summary,
            evidence=(*trouble.facts, machine.describe_instance()),
            since=trouble.since,
            advice=trouble.advice,
            cause=trouble.cause,
            pods=trouble.pods,
            is_serving=node.is_ready,
            grace_period=timedelta(0) if trouble.cause == CauseCode.FLAPPING else REPEATS_FOR,
        )


def _troubled(view: ClusterView) -> Iterator[tuple[Machine, Node, _Trouble]]:
    for machine in view.machines:
        node = machine.node
        if node is None or machine.state is InstanceState.GONE or machine.deleted or machine.is_booting(view.now):
            continue
        if not node.is_ready:
            trouble = None if machine.is_karpenters else _not_ready(view, machine, node)
        else:
            trouble = _bad_condition(view, machine, node) or _cannot_start_pods(view, machine)
            trouble = trouble or _flapping(view, machine, node)
        if trouble:
            yield machine, node, trouble


def _not_ready(view: ClusterView, machine: Machine, node: Node) -> _Trouble | None:
    since = node.readiness.since or node.created
    if machine.is_ending and view.now - since < JOINING_TAKES_UP_TO:
        return None
    return _Trouble(
        CauseCode.NOT_READY,
        f"It has been Ready={node.readiness.status} for {view.ago(since)}, and is not Karpenter's; "
        f"its machine is {machine.cloud_state} and {evidence.holdings(machine)}",
        since,
        "Reboot or replace the machine through its node group or agent pool. healer replaces only Karpenter's nodes.",
        (evidence.condition(view, node, "Ready"), evidence.kubelet(view, node)),
    )


def _flapping(view: ClusterView, machine: Machine, node: Node) -> _Trouble | None:
    if not (found := flaps(machine, node, view)):
        return None
    times, since = found
    summary = f"It is Ready now, but has turned NotReady {times} times in {view.ago(since)}"
    fix = f"Read its kubelet's log. {_replace(machine, node)}"
    return _Trouble(CauseCode.FLAPPING, summary, since, fix, (evidence.condition(view, node, "Ready"),))


def _is_bad(condition: Condition) -> bool:
    return condition.type in {"False": names.BAD_IF_FALSE, "True": names.BAD_IF_TRUE}.get(condition.status, ())


def _bad_condition(view: ClusterView, machine: Machine, node: Node) -> _Trouble | None:
    odd = neighbours.odd_conditions(node, view)
    bad = [each for each in node.conditions if _is_bad(each) or each in odd]
    bad.sort(key=lambda each: each.since or node.created)
    if not bad:
        return None
    fix = _replace(machine, node)
    if _is_bad_on_every_node(view, machine.pool, bad[0].type):
        fix = "Every node of its pool reports that, so a replacement would too. Correct the node class, or the agent."
    elif machine.claim:
        fix += f" To have healer do that, add {bad[0].type} to the conditions of not-ready-node."
    return _Trouble(
        CauseCode.NODE_CONDITION,
        f"It is Ready, but reports {bad[0].quoted(200)}"
        + (", unlike its pool's healthy nodes" if bad[0] in odd else ""),
        bad[0].since or node.created,
        fix,
        tuple(evidence.condition(view, node, each.type) for each in bad),
    )


@once_per_view
def _nodes_of(view: ClusterView, pool: str | None) -> list[Node]:
    return [machine.node for machine in view.by_pool.get(pool, ()) if machine.node]


@once_per_view
def _is_bad_on_every_node(view: ClusterView, pool: str | None, condition_type: str) -> bool:
    conditions = [node.condition(condition_type) for node in _nodes_of(view, pool)]
    return len(conditions) > 1 and all(each and _is_bad(each) for each in conditions)


@once_per_view
def _no_node_makes_sandboxes(view: ClusterView, pool: str | None) -> bool:
    nodes = _nodes_of(view, pool)
    return len(nodes) > 1 and all(_without_sandboxes(view, node) for node in nodes)


def _without_sandboxes(view: ClusterView, node: Node) -> list[StartFailure]:
    return [each for each in view.start_failures.get(node.name, ()) if each.event.reason == SANDBOX_FAILED]


def _cannot_start_pods(view: ClusterView, machine: Machine) -> _Trouble | None:
    failures = _without_sandboxes(view, machine.nodes[0])
    if not failures:
        return None
    cause = start_cause(max(failures, key=lambda each: each.event.last).event)
    pods = tuple(sorted(each.pod.full_name for each in failures))
    summary = cause.after(f"It is Ready, but cannot start {pluralize(len(pods), 'pod')}")
    if _no_node_makes_sandboxes(view, machine.pool):
        summary += f". It is so on all {len(_nodes_of(view, machine.pool))} nodes of its pool"
    since = min(each.since for each in failures)
    return _Trouble(cause.code, summary, since, cause.advice, cause.evidence, pods)


def _replace(machine: Machine, node: Node) -> str:
    if machine.claim:
        return f"Replace it with `kubectl delete nodeclaim {quote(machine.claim.name)}`."
    return f"Drain it with `kubectl drain {quote(node.name)} --ignore-daemonsets`, then replace its machine."


RULE = Rule(
    name="unhealthy-node",
    after="10m",
    about=Kind.NODES,
    suspects=lambda view, rule: (machine for machine, _, _ in _troubled(view)),
    find=find,
)
