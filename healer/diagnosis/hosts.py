"""What a pod is compared with: a node as it is, or a pool as its next node could be."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

from healer.model import names
from healer.model.causes import CauseCode
from healer.model.objects import Node, NodePool, Taint, Term
from healer.model.quantities import show, thousandths
from healer.model.scheduling import can_meet, requirements_on
from healer.model.text import pluralize
from healer.model.view import ClusterView

_OF_KUBERNETES = ("node.kubernetes.io/", "karpenter.sh/")


@dataclass(frozen=True)
class Room:
    left: int  # in thousandths
    text: str  # it follows the host's title
    advice: str
    code: CauseCode = CauseCode.TOO_LARGE


class Host:
    """Any node at all. Only terms that contradict each other fail on it."""

    title = "a node"
    taints: tuple[Taint, ...] = ()
    is_new = True

    def key_of(self, term: Term) -> str:
        """Each CSI driver has a key of its own for the zone, with the same values."""
        return names.ZONE_LABEL if term.key.endswith("/zone") and term.key.startswith("topology.") else term.key

    def can_meet(self, terms: Sequence[Term]) -> bool:
        """Whether it meets all these terms on one label."""
        values = next((term.values for term in terms if term.operator == "In"), None)
        return values is None or any(all(term.allows(value) for term in terms) for value in values)

    def value_of(self, term: Term) -> str:
        return f"any {term.key}"

    def room_for(self, resource: str) -> Room | None:
        """Return None where that is not known."""
        return None

    def advice_on(self, taint: Taint) -> str:
        return f"Add to the pod: `tolerations: [{{key: {taint.key}, operator: Exists, effect: {taint.effect}}}]`."


def host_of(place: Node | NodePool, view: ClusterView) -> Host:
    return _NodeHost(place, view) if isinstance(place, Node) else _PoolHost(place)


class _PoolHost(Host):
    def __init__(self, pool: NodePool) -> None:
        self._pool = pool
        self.title = f"the pool {pool.name}"
        self.taints = pool.taints

    def can_meet(self, terms: Sequence[Term]) -> bool:
        key = self.key_of(terms[0])
        if key == names.HOSTNAME_LABEL:
            return not any(term.operator == "In" for term in terms)
        return can_meet(self._pool, *(Term(key, term.operator, term.values) for term in terms))

    def value_of(self, term: Term) -> str:
        if term.key == names.HOSTNAME_LABEL:
            return "only new nodes to offer"
        own = requirements_on(self._pool, self.key_of(term))
        if own:
            return " and ".join(map(str, own))
        return "no such label" if not self.can_meet([Term(term.key, "Exists")]) else "only one value for each node"

    def room_for(self, resource: str) -> Room | None:
        limit = thousandths(self._pool.limits.get(resource, ""))
        if limit is None:
            return None
        left = max(0, limit - (thousandths(self._pool.usage.get(resource, "")) or 0))
        text = f"has {show(resource, left)} left of its limit of {self._pool.limits[resource]}"
        fix = f"Raise spec.limits with `kubectl edit nodepool {quote(self._pool.name)}`, or scale something down."
        return Room(left, text, fix, CauseCode.POOL_AT_LIMIT)


class _NodeHost(Host):
    is_new = False

    def __init__(self, node: Node, view: ClusterView) -> None:
        self._node = node
        self._pods = view.pods_on(node)
        machine = view.machine_of(node.ref)
        self._promised = machine.claim.allocatable if machine and machine.claim else {}
        self._pool = view.pools.get(node.labels.get(names.POOL_LABEL, ""))
        self.title = node.name
        self.taints = node.taints
        if node.unschedulable and not any(taint.key == names.CORDON_TAINT for taint in node.taints):
            self.taints += (Taint(names.CORDON_TAINT, "NoSchedule"),)

    def key_of(self, term: Term) -> str:
        return term.key

    def can_meet(self, terms: Sequence[Term]) -> bool:
        return all(term.allows(self._label(term.key)) for term in terms)

    def value_of(self, term: Term) -> str:
        value = self._label(term.key)
        return "no such label" if value is None else f"{term.key}={value}"

    def _label(self, key: str) -> str | None:
        return self._node.name if key == "metadata.name" else self._node.labels.get(key)

    def room_for(self, resource: str) -> Room | None:
        if not self._node.allocatable:
            return None
        whole = thousandths(self._node.allocatable.get(resource, "0"))
        if whole is None:
            return None
        pods = self._pods or ()
        if resource == "pods":
            text = f"runs {pluralize(len(pods), 'pod')}, of at most {whole // 1000}"
            return Room(whole - 1000 * len(pods), text, "Raise maxPods in the node class, or use larger machines.")
        used = sum(pod.needs.get(resource, 0) for pod in pods)
        text = f"has {show(resource, whole)} in all" if whole else "has none"
        if used:
            users = "its DaemonSets" if all(pod.belongs_to_node for pod in pods) else "its other pods"
            text = f"has {show(resource, max(0, whole - used))} left after {users}, of {show(resource, whole)}"
        fix = "Lower the pod's requests, or let the pool use larger instance types."
        if (thousandths(self._promised.get(resource, "")) or 0) > whole:
            text += f". Its NodeClaim promised {self._promised[resource]}"
            fix = _HOW_TO_PROMISE_LESS.get(resource, f"Make the nodes deliver {resource}, or stop promising it.")
        return Room(whole - used, text, fix)

    def advice_on(self, taint: Taint) -> str:
        if taint.key.startswith(_OF_KUBERNETES):
            return f"See why it has that taint with `healer explain {quote(self._node.name)}`."
        declared = {each.key for each in (*self._pool.taints, *self._pool.startup_taints)} if self._pool else None
        if declared is None or (self._pool and taint.key in {each.key for each in self._pool.taints}):
            return super().advice_on(taint)
        agent = f"Check the agent that should remove the taint {taint.key}."
        if taint.key in declared:
            return agent
        entry = f"`startupTaints: [{{key: {taint.key}, effect: {taint.effect}}}]`"
        return f"Add {entry} to the pool's spec.template.spec, so that Karpenter waits for it to go. {agent}"


_HOW_TO_PROMISE_LESS = {
    "memory": "Raise Karpenter's vmMemoryOverheadPercent, or state the kubelet's reservations in the node class.",
    "cpu": "State the kubelet's reservations in the node class, and not in its user data.",
    "ephemeral-storage": "Make the node class's disk settings agree with the disk that the kubelet uses.",
}
