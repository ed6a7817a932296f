"""A sick node against its healthy neighbours: their conditions, labels, software and DaemonSets' pods."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from shlex import quote

from healer.model import names
from healer.model.machines import Machine
from healer.model.objects import Condition, Node, Pod
from healer.model.text import join_names
from healer.model.view import ClusterView, once_per_view

_MOST_NEIGHBOURS = 3
_MOST_LABELS = 3
_SETTLES_IN = timedelta(minutes=5)  # a new node's agents are not there, or not Ready, for a while
_KUBERNETES_OWN = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_NAMES_A_FAULT = re.compile(
    r"Error|Problem|Pressure|Fail|Fault|Missing|Deadlock|Frequent|Corrupt|Degraded|Unhealthy|Unavailable|NotReady|Down$"
)
_NAMES_A_VIRTUE = re.compile(r"(Ready|Healthy|Available|Up|OK|Ok)$")
# These differ between sound machines of one pool, or follow from how far a node has come.
_OWN_TO_A_MACHINE = re.compile(
    r"hostname|zone|region|instance|sku-|capacity-|karpenter\.sh/|nodeclass|nodegroup|agentpool|/mode$|/role$"
    r"|/arch$|launchtemplate|version|image|k8s\.io/cloud-provider",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Difference:
    fact: str
    advice: str | None = None


@dataclass(frozen=True)
class _Health:
    odd: dict[str, list[Condition]]  # by node name
    sick: list[Machine]  # with a live kubelet, so that its pods' states mean something
    healthy: dict[str | None, list[Node]]  # by pool, the newest first


@once_per_view
def _health(view: ClusterView) -> _Health:
    pools: dict[str | None, list[Machine]] = {}
    for machine in view.machines:
        if machine.node and not machine.deleted and view.now - machine.node.created >= _SETTLES_IN:
            pools.setdefault(machine.pool, []).append(machine)
    health = _Health({}, [], {})
    for pool, members in pools.items():
        if pool:
            health.odd.update(_odd_conditions([each.nodes[0] for each in members if each.nodes[0].is_ready]))
        for machine in members:
            if not _is_sick(machine, view, health):
                health.healthy.setdefault(pool, []).append(machine.nodes[0])
            elif machine.kubelet_alive:
                health.sick.append(machine)
    for nodes in health.healthy.values():
        nodes.sort(key=lambda node: node.created, reverse=True)
    return health


def _is_sick(machine: Machine, view: ClusterView, health: _Health) -> bool:
    node = machine.nodes[0]
    stage = machine.claim.condition("Initialized") if machine.claim else None
    is_uninitialized = stage is not None and stage.status != "True"
    return not node.is_ready or is_uninitialized or node.name in view.start_failures or node.name in health.odd


def _odd_conditions(nodes: Sequence[Node]) -> dict[str, list[Condition]]:
    own = [(node, each) for node in nodes for each in node.conditions if each.type not in _KUBERNETES_OWN]
    tally = Counter((condition.type, condition.status) for _, condition in own)
    found: dict[str, list[Condition]] = {}
    for node, condition in own:
        if _is_odd(condition, tally, len(nodes)):
            found.setdefault(node.name, []).append(condition)
    return found


def _is_odd(condition: Condition, tally: Counter[tuple[str, str]], size: int) -> bool:
    """Its name says which status is the sound one. Where it does not, most of the pool does."""
    alike = tally[condition.type, condition.status]
    if _NAMES_A_FAULT.search(condition.type):
        return condition.status != "False" and alike < size
    if _NAMES_A_VIRTUE.search(condition.type):
        return condition.status != "True" and alike < size
    return any(tally[condition.type, status] > max(alike, size // 2) for status in ("True", "False"))


def odd_conditions(node: Node, view: ClusterView) -> list[Condition]:
    """Return the conditions in which a Ready node differs from its pool's healthy ones."""
    if all(each.type in _KUBERNETES_OWN for each in node.conditions):
        return []
    return _health(view).odd.get(node.name, [])


def healthy_neighbours(machine: Machine, view: ClusterView) -> list[Node]:
    """Where its whole pool is sick, the cluster's other nodes stand in."""
    healthy = _health(view).healthy
    near = healthy.get(machine.pool) or [node for nodes in healthy.values() for node in nodes[:_MOST_NEIGHBOURS]]
    return [node for node in near[: _MOST_NEIGHBOURS + 1] if node is not machine.node][:_MOST_NEIGHBOURS]


def has_healthy_pool(machine: Machine, view: ClusterView) -> bool:
    return any(node is not machine.node for node in _health(view).healthy.get(machine.pool, ())[:2])


def nodes_to_compare(view: ClusterView, suspects: Sequence[Machine]) -> Iterator[Node]:
    if not any(machine.kubelet_alive and not machine.deleted for machine in suspects):
        return  # no sick node's own pods are read, so there is nothing to compare with
    for machine in {each.pool: each for each in _health(view).sick}.values():
        yield from healthy_neighbours(machine, view)


def failing_agents(machine: Machine, view: ClusterView) -> list[Pod]:
    """Return its DaemonSets' pods that have a fault of their own. Those that only wait for the network are left out."""
    pods = view.pods_on(machine.node) if machine.node and machine.kubelet_alive else None
    agents = (pod for pod in pods or () if pod.daemon_set and not pod.is_ready and not pod.deleted)
    return [pod for pod in agents if pod.problem and not pod.problem.startswith(names.NOT_CREATED)]


def differences(machine: Machine, view: ClusterView) -> list[Difference]:
    node = machine.node
    if node is None or not machine.kubelet_alive or view.now - node.created < _SETTLES_IN:
        return []
    found = [
        Difference(
            f"Its pod of the DaemonSet {pod.daemon_set} is not Ready: {pod.problem}",
            f"Read why with `kubectl -n {quote(pod.namespace)} logs {quote(pod.name)} --all-containers --tail=30`.",
        )
        for pod in failing_agents(machine, view)[:_MOST_LABELS]
    ]
    others = healthy_neighbours(machine, view)
    if others:
        absent = list(_absent_agents(node, others, view))
        found += absent
        if absent or has_healthy_pool(machine, view):
            found += _other_labels(node, others)
        if has_healthy_pool(machine, view):
            found += _other_software(node, others)
    return found


def _absent_agents(node: Node, others: list[Node], view: ClusterView) -> Iterator[Difference]:
    own = view.pods_on(node)
    read = {other.name: pods for other in others if (pods := view.pods_on(other)) is not None}
    if own is None or not read:
        return
    everywhere = set.intersection(*({pod.daemon_set for pod in pods} for pods in read.values()))
    for agent in sorted(filter(None, everywhere - {pod.daemon_set for pod in own}))[:_MOST_LABELS]:
        namespace, _, name = agent.partition("/")
        describe = f"kubectl -n {quote(namespace)} describe daemonset {quote(name)}"
        yield Difference(
            f"It has no pod of the DaemonSet {agent}, which runs on the healthy {join_names(read)}",
            f"See which nodeSelector, affinity or missing toleration keeps that DaemonSet off it: `{describe}`.",
        )


def _other_labels(node: Node, others: list[Node]) -> Iterator[Difference]:
    shared = set.intersection(*(set(other.labels.items()) for other in others))
    differing = sorted(shared - set(node.labels.items()))
    for key, value in [each for each in differing if not _OWN_TO_A_MACHINE.search(each[0])][:_MOST_LABELS]:
        own = f"{key}={node.labels[key]}" if key in node.labels else "no such label"
        yield Difference(f"Its healthy neighbours have {key}={value}, and it has {own}")


def _other_software(node: Node, others: list[Node]) -> Iterator[Difference]:
    theirs = {other.software for other in others}
    if node.software and all(theirs) and node.software not in theirs:
        yield Difference(f"It runs {node.software}, and its healthy neighbours {join_names(theirs)}")
