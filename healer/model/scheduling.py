"""Pods that wait for a node, and which pools could give them one."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec import Struct

from healer.model import names
from healer.model.instance_ids import short_name
from healer.model.objects import NodePool, Ref, Taint, Term
from healer.model.quantities import thousandths

NAME_KEYS = (names.HOSTNAME_LABEL, "metadata.name")
_WELL_KNOWN = re.compile(r"([a-z0-9.-]+\.)?(kubernetes\.io|k8s\.io|karpenter\.(sh|k8s\.aws|azure\.com)|k8s\.aws)/.*")
_ZONES_OF_DRIVERS = re.compile(r"topology\.[a-z.]+/zone")


class Toleration(Struct, frozen=True, omit_defaults=True):
    key: str = ""  # empty means any, as does an empty effect
    value: str | None = None  # None means any
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.effect in ("", taint.effect) and self.value in (None, taint.value)


class PodTerm(Struct, frozen=True, omit_defaults=True):
    """A required pod affinity or anti-affinity."""

    topology_key: str
    selector: str  # in kubectl's syntax
    namespace: str | None  # None where it names several, or selects them
    is_anti: bool = False
    matches_itself: bool = False

    @property
    def peers_key(self) -> str:
        return f"{self.namespace}/{self.selector}"


class Placement(Struct, frozen=True, omit_defaults=True):
    """Where a pod may run. The pods of one workload share it."""

    choices: tuple[tuple[Term, ...], ...] = ((),)  # a node must meet all the terms of any one
    tolerations: tuple[Toleration, ...] = ()
    pod_terms: tuple[PodTerm, ...] = ()
    spread_keys: tuple[str, ...] = ()  # of its topology spread constraints that bind

    @property
    def avoids_karpenter(self) -> bool:
        return all(Term(names.POOL_LABEL, "DoesNotExist") in terms for terms in self.choices)

    @property
    def node_names(self) -> set[str]:
        """The only nodes that it may run on, where it asks for them by name."""
        named = [term for terms in self.choices for term in terms if term.key in NAME_KEYS and term.operator == "In"]
        if not all(set(terms).intersection(named) for terms in self.choices):
            return set()
        return {short_name(name) for term in named for name in term.values}

    def untolerated(self, taints: tuple[Taint, ...]) -> list[Taint]:
        binding = (taint for taint in taints if taint.effect != "PreferNoSchedule")
        return [taint for taint in binding if not any(toleration.tolerates(taint) for toleration in self.tolerations)]


class PendingPod(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One that no node fits, or one that its node has not started."""

    name: str
    namespace: str
    uid: str
    since: datetime
    node: str = ""
    message: str = ""  # the scheduler's
    placement: Placement = Placement()
    requests: str = ""
    daemon_set: str = ""  # which made it, for one node alone
    volume_claims: tuple[str, ...] = ()
    stands_for: int = 1  # in a flood, also like pods that are only counted
    needs: tuple[tuple[str, int], ...] = ()  # what the scheduler must set aside for it, in thousandths
    owner: str = ""  # as Kind/name
    has_started: bool = False  # its volumes and its sandbox are there, so the rest is the workload's own affair

    @property
    def may_wait_for_a_machine(self) -> bool:
        """Whether it could be tied to one machine, by a volume or by name."""
        return bool(self.volume_claims or (not self.daemon_set and self.placement.node_names))

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def ref(self) -> Ref:
        return Ref("Pod", self.full_name, self.uid)


def count_of(pods: Iterable[PendingPod]) -> int:
    return sum(pod.stands_for for pod in pods)


def is_zonal(term: Term) -> bool:
    """Each CSI driver has a key of its own for the zone."""
    return term.key.endswith(("zone", "zone-id", "region"))


def can_meet(pool: NodePool, *terms: Term) -> bool:
    """Whether one node of the pool could meet all these terms on one label.

    Where that depends on instance types, which healer does not know, it could.
    """
    key = terms[0].key
    own = requirements_on(pool, key)
    is_absent_enough = all(term.allows(None) for term in terms)
    if not own and not _is_well_known(key):
        return is_absent_enough
    if any(term.operator == "DoesNotExist" for term in terms):
        return is_absent_enough and all(each.allows(None) for each in own)
    values = next((each.values for each in (*terms, *own) if each.operator == "In"), None)
    return values is None or any(all(each.allows(value) for each in (*terms, *own)) for value in values)


def requirements_on(pool: NodePool, key: str) -> list[Term]:
    return [each for each in (Term(names.POOL_LABEL, "In", (pool.name,)), *pool.requirements) if each.key == key]


def _is_well_known(key: str) -> bool:
    return bool(_WELL_KNOWN.fullmatch(key) or _ZONES_OF_DRIVERS.fullmatch(key) or "azure.com/" in key)


def limits_reached(pool: NodePool) -> list[str]:
    return [
        f"{name} {pool.usage[name]} of {limit}"
        for name, limit in sorted(pool.limits.items())
        if (most := _amount(pool.limits, name)) is not None and (used := _amount(pool.usage, name)) is not None
        if used >= most
    ]


def limits_exceeded(pool: NodePool) -> list[str]:
    """Name the limits under which one of the pool's machines could not be launched again once it has gone."""
    exceeded = []
    for name, limit in sorted(pool.limits.items()):
        most = _amount(pool.limits, name)
        used = _amount(pool.usage, name) or 0
        is_shut = most == 0 and name in ("cpu", "memory", "nodes")
        if most is not None and (used > most or is_shut):
            exceeded.append(f"{name} {pool.usage.get(name, 0)} of {limit}")
    return exceeded


def _amount(amounts: Mapping[str, str], name: str) -> int | None:
    return thousandths(amounts.get(name, ""))
