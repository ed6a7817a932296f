"""Kubernetes objects, cut down to what healer reads. Snapshots store them under these field names.

Records that come by the thousand have `gc=False`: they are in no reference cycle, so Python need not search them.
"""

import operator
import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from healer.model import names
from healer.model.instance_ids import InstanceId
from healer.model.providers import KARPENTER_LABELS, is_foreign_provider_id
from healer.model.quotes import excerpt

_CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")

# Their pods get successors at once, or belong to a node. Any other owner is an operator.
_BUILT_IN_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job", "DaemonSet", "Node")
_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt, "Gte": operator.ge, "Lte": operator.le}
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")


class Ref(Struct, frozen=True, gc=False):
    kind: str
    name: str
    uid: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def in_words(self) -> str:
        return f"{self.short_kind} {self.name}"

    @property
    def short_kind(self) -> str:
        return "CRD" if self.kind == "CustomResourceDefinition" else self.kind


class Condition(Struct, frozen=True, omit_defaults=True, gc=False):
    type: str
    status: str
    since: datetime | None = None
    reason: str = ""
    message: str = ""

    def __str__(self) -> str:
        why = ": ".join(part for part in (self.reason, self.message) if part)
        return f"{self.type}={self.status}" + (f" ({why})" if why else "")

    def quoted(self, most: int = 300) -> str:
        return str(replace(self, message=excerpt(self.message, most)))


class Taint(Struct, frozen=True, omit_defaults=True, gc=False):
    key: str
    effect: str
    value: str = ""
    added: datetime | None = None

    def __str__(self) -> str:
        return f"{self.key}{f'={self.value}' if self.value else ''}:{self.effect}"

    @property
    def is_ours(self) -> bool:
        return self.key == names.OUT_OF_SERVICE and self.value == names.OUR_TAINT_VALUE


class Term(Struct, frozen=True, omit_defaults=True):
    """A requirement on a node's label."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {', '.join(self.values)}".strip()

    def allows(self, value: str | None) -> bool:
        """Whether a label with that value meets it. None stands for a label that is absent."""
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        if self.operator not in _COMPARISONS:
            return True
        numbers = [value or "", *self.values[:1]]
        if len(numbers) < 2 or not all(map(_WHOLE_NUMBER.fullmatch, numbers)):
            return False
        return bool(_COMPARISONS[self.operator](*map(int, numbers)))


class Object(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    name: str
    uid: str
    created: datetime
    revision: str = ""  # its resourceVersion
    deleted: datetime | None = None
    finalizers: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    conditions: tuple[Condition, ...] = ()
    written_as: tuple[str, ...] = ()  # the API versions that its managedFields name

    @property
    def ref(self) -> Ref:
        return Ref(type(self).__name__, self.name, self.uid or None)

    @property
    def title(self) -> str:
        return str(self.ref)

    def condition(self, kind: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == kind:
                return condition
        return None

    def is_true(self, kind: str) -> bool:
        condition = self.condition(kind)
        return condition is not None and condition.status == "True"


class Node(Object, frozen=True, kw_only=True):
    provider_id: str = ""
    machine: InstanceId | None = None
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    boot_id: str = ""
    volume_drivers: tuple[str, ...] | None = None  # the CSI drivers that run on it; None where it does not say
    allocatable: dict[str, str] = {}
    software: str = ""  # its operating system and its kubelet

    @property
    def is_ready(self) -> bool:
        return self.is_true("Ready")

    @property
    def readiness(self) -> Condition:
        """A kubelet that has never posted a status has been Unknown from the start."""
        return self.condition("Ready") or Condition("Ready", "Unknown", self.created)

    def tainted_since(self, condition: Condition) -> datetime | None:
        """When the control plane saw it turn NotReady. The condition's own time is by a kubelet's clock."""
        taints = self.taints if (condition.type, condition.status) == ("Ready", "False") else ()
        return min(
            (taint.added for taint in taints if taint.added and taint.key in names.READINESS_TAINTS), default=None
        )

    def fault_key(self, condition: str) -> str:
        return f"{condition}/{self.uid}"

    @property
    def is_karpenters(self) -> bool:
        return not self.labels.keys().isdisjoint(KARPENTER_LABELS)

    @property
    def is_foreign(self) -> bool:
        return (
            not self.labels.keys().isdisjoint(_CONTROL_PLANE_LABELS)
            or self.labels.get("eks.amazonaws.com/compute-type") in ("fargate", "hybrid", "auto")
            or self.labels.get("type") == "virtual-kubelet"
            or self.name.startswith("aks-hostedpool-")
            or any(taint.key == names.AKS_HOSTED for taint in self.taints)
            or (self.machine is None and is_foreign_provider_id(self.provider_id))
        )


class ClassRef(Struct, frozen=True, omit_defaults=True):
    name: str = ""
    kind: str = ""
    group: str = ""


class NodeClaim(Object, frozen=True, kw_only=True):
    provider_id: str = ""
    machine: InstanceId | None = None
    node_name: str = ""
    node_class: ClassRef = ClassRef()
    requests: dict[str, str] = {}
    last_pod_event: datetime | None = None
    grace_seconds: float | None = None  # its terminationGracePeriod
    expire_seconds: float | None = None
    image: str = ""
    allocatable: dict[str, str] = {}  # what Karpenter expects of its Node

    @property
    def drain_deadline(self) -> datetime | None:
        """When Karpenter stops waiting for its pods."""
        return self.deleted + timedelta(seconds=self.grace_seconds) if self.deleted and self.grace_seconds else None

    @property
    def pool(self) -> str | None:
        return self.labels.get(names.POOL_LABEL)

    @property
    def is_foreign(self) -> bool:
        return self.node_class.group == names.AUTO_MODE_GROUP or is_foreign_provider_id(self.provider_id)


class PoolBudget(Struct, frozen=True, omit_defaults=True):
    nodes: str = "10%"
    reasons: tuple[str, ...] | None = None  # None means every reason
    schedule: str | None = None
    duration: str | None = None


class NodePool(Object, frozen=True, kw_only=True):
    node_class: ClassRef = ClassRef()
    is_static: bool = False
    replicas: int | None = None
    consolidate_after: str = ""
    budgets: tuple[PoolBudget, ...] = ()
    requirements: tuple[Term, ...] = ()  # with its template's labels
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    limits: dict[str, str] = {}
    usage: dict[str, str] = {}

    @property
    def is_foreign(self) -> bool:
        return self.node_class.group == names.AUTO_MODE_GROUP


class NodeClass(Object, frozen=True, kw_only=True):
    kind: str
    image_family: str = ""
    pins_its_image: bool = False  # by id, name or tag, where an alias follows the version of Kubernetes

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.name, self.uid)


class NodeOverlay(Object, frozen=True, kw_only=True):
    capacity: dict[str, str] = {}
    pools: tuple[str, ...] = ()  # empty where its requirements do not name pools


class Pod(Object, frozen=True, kw_only=True):
    namespace: str
    node: str = ""
    finished: bool = False
    belongs_to_node: bool = False  # a DaemonSet's pod or a static one
    started: datetime | None = None
    volume_claims: tuple[str, ...] = ()
    is_forced: bool = False  # deleted with no grace, so that only a finalizer holds it
    problem: str = ""  # why it does not run
    is_unschedulable: bool = False
    marked: datetime | None = None  # for deletion. `deleted` is the end of its grace period
    is_ready: bool = False
    ready_since: datetime | None = None
    is_stateful: bool = False  # a StatefulSet's
    scratch_claims: tuple[str, ...] = ()  # of its ephemeral volumes, which end with it
    host_paths: tuple[str, ...] = ()  # what it may write to on the machine, but for sockets and devices
    owner: str = ""  # as Kind/name
    was_evicted: bool = False  # its kubelet ended it, as under disk pressure
    has_empty_dir: bool = False  # on the machine's disk
    needs: dict[str, int] = {}  # what the scheduler sets aside for it, in thousandths
    is_pending: bool = False

    @property
    def is_workload(self) -> bool:
        return not self.finished and not self.belongs_to_node

    @property
    def daemon_set(self) -> str | None:
        """The DaemonSet that made it, as namespace/name."""
        kind, _, name = self.owner.partition("/")
        return f"{self.namespace}/{name}" if kind == "DaemonSet" else None

    @property
    def is_an_operators(self) -> bool:
        return bool(self.owner) and self.owner.partition("/")[0] not in _BUILT_IN_OWNERS

    @property
    def claim_names(self) -> list[str]:
        """Its PersistentVolumeClaims, as namespace/name."""
        return [f"{self.namespace}/{claim}" for claim in self.volume_claims]

    @property
    def is_stuck(self) -> bool:
        return self.is_forced and self.is_stateful and bool(self.finalizers)

    @property
    def title(self) -> str:
        return f"Pod/{self.full_name}"

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


class VolumeAttachment(Object, frozen=True, kw_only=True):
    node: str
    volume: str = ""
    error: str = ""
    is_attached: bool = True
    attach_error: str = ""
    driver: str = ""
    node_id: str = ""  # the driver's own name for the machine


class PersistentVolume(Struct, frozen=True, omit_defaults=True):
    name: str
    claim: str = ""  # namespace/name, while it is bound
    affinity: tuple[tuple[Term, ...], ...] = ()  # a node must meet all the terms of any one
    is_local: bool = False  # its source is `local` or `hostPath`
    is_shared: bool = False  # several nodes may attach it at once
    driver: str = ""  # its CSI driver, or the like for a built-in type whose data may be on the cluster's machines

    def __str__(self) -> str:
        return f"{self.name} ({self.claim})"


class DisruptionBudget(Object, frozen=True, kw_only=True):
    namespace: str
    selector: str | None = None  # in kubectl's syntax; None selects no pod, and "" every pod
    allowed: int = 0
    healthy: int | None = None  # None in a snapshot that does not say
    expected: int = 0

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


class Workload(Struct, frozen=True, omit_defaults=True):
    """A StatefulSet or a Deployment."""

    namespace: str
    name: str
    selector: str
    is_short: bool = False  # of pods that are Ready and not being deleted


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    about: Ref
    reason: str
    message: str
    first: datetime
    last: datetime
    count: int = 1
    warning: bool = True
    source: str = ""
    host: str = ""  # of a kubelet


class Controller(Object, frozen=True, kw_only=True):
    """Karpenter's Deployment."""

    namespace: str
    image: str = ""
    container: str = "controller"
    replicas: int = 1
    ready: int | None = None  # None where a saved file does not say
    selector: str = ""
    settings: dict[str, str] = {}  # the few variables that healer reads, never the whole environment
    pods: int | None = None  # counted only where a repair depends on it
    problems: tuple[str, ...] = ()  # of its pods, while none is ready
    fits_no_node: bool = False  # that is the problem of each of them

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    def with_pods(self, pods: Iterable[Pod]) -> "Controller":
        alive = [pod for pod in pods if not pod.finished]
        troubled = [pod for pod in alive if pod.problem]
        return replace(
            self,
            pods=len(alive),
            problems=tuple(f"{pod.name}: {pod.problem}" for pod in troubled),
            fits_no_node=bool(troubled) and all(pod.is_unschedulable for pod in troubled),
        )

    @property
    def is_stopped(self) -> bool:
        return self.replicas == 0 or self.deleted is not None


class Leader(Struct, frozen=True, omit_defaults=True):
    """The Lease by which Karpenter's replicas elect the one that works."""

    namespace: str
    holder: str = ""
    acquired: datetime | None = None
    renewed: datetime | None = None
