"""Everything that healer reads from a cluster, declared once.

Reading, watching, the gate's fresh reads, dumps, `doctor` and the chart's roles all follow from this.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from healer.kube import pods, records, webhooks
from healer.kube.shelf import MIB, Bound, Detail
from healer.model import events, names
from healer.model.crds import CRD
from healer.model.objects import Event
from healer.model.permissions import ATTACHMENTS as ATTACHMENTS_NAME
from healer.model.permissions import CRDS as CRDS_NAME
from healer.model.providers import CLASS_CRDS, CRD_KINDS, HOSTED_CLASS_CRDS
from healer.model.scheduling import PendingPod
from healer.model.snapshot import Kind

T = TypeVar("T")


class When(Enum):
    """When a pass lists a resource. A rule that `needs` it has it listed in every pass, unless it has its own step."""

    IF_NEEDED = auto()
    WITH_SUSPECTS = auto()  # the guards need it, once a machine is in trouble
    ALWAYS = auto()
    OWN_STEP = auto()  # the order matters, or only some of its objects are read


@dataclass(frozen=True)
class Resource(Generic[T]):
    kind: Kind
    name: str  # plural.group
    object_kind: str
    decode: Callable[[records.Data], T]
    bound: Bound[T]
    field: str = ""  # of the snapshot, where the list goes into it as it is
    when: When = When.IF_NEEDED
    verbs: str = "list"
    namespace: str = ""
    only: tuple[str, ...] = ("",)  # the objects that healer may read
    is_watched: bool = False  # by the loop. The rest is small, or changes too often, and is listed in each pass
    at_the_gate: bool = False  # the guards need it, so it is read again before a disruption
    # Of a pass's time for reading. Below 1, a slow list fails alone, and blocks only the guards that rest on it.
    share_of_the_time: float = 1
    is_optional: bool = False  # no guard reads it. Unread, it leaves a rule unchecked, and the pass complete
    is_read_from_etcd: bool = False  # the API server has no cache of it, so the loop lists it as rarely as it can
    is_part_of: Kind | None = None  # whose watch sees every change that this one's does
    watch_skips: str = ""  # a field selector for the watch alone: with it, a page of the list would be slow to fill

    @property
    def can_wait(self) -> bool:
        """Whether a dead machine is cleared without it."""
        return self.share_of_the_time < 1

    @property
    def group(self) -> str:
        return self.name.partition(".")[2]

    @property
    def path(self) -> str:
        root = f"/apis/{self.group}" if self.group else "/api"
        place = f"/namespaces/{self.namespace}" if self.namespace else ""
        return f"{root}/v1{place}/{self.name.partition('.')[0]}"


ALL: list[Resource[Any]] = []


def _declare(
    kind: Kind, name: str, object_kind: str, decode: Callable[[records.Data], T], bound: Bound[Any], **more: Any
) -> Resource[T]:
    resource = Resource(kind, name, object_kind, decode, bound, **more)
    ALL.append(resource)
    return resource


def _declare_karpenters(
    kind: Kind, crd: str, decode: Callable[[records.Data], T], bound: Bound[Any], **more: Any
) -> Resource[T]:
    usual = {"when": When.ALWAYS, "at_the_gate": True}
    return _declare(kind, crd, CRD_KINDS[crd], decode, bound, **usual | more)


def listed(when: When) -> set[Kind]:
    return {resource.kind for resource in ALL if resource.when is when}


def listed_for(needs: Collection[Kind]) -> set[Kind]:
    """Return those of the rules' needs that no step of their own reads."""
    return {resource.kind for resource in ALL if resource.kind in needs and resource.when is not When.OWN_STEP}


def share_of_the_time(kind: Kind) -> float:
    return min((resource.share_of_the_time for resource in ALL if resource.kind is kind), default=1)


def is_optional(kind: Kind) -> bool:
    return any(resource.is_optional for resource in ALL if resource.kind is kind)


SMALL: Bound[Any] = Bound(16 * MIB)
LARGE: Bound[Any] = Bound(64 * MIB)
_LEASES = "leases.coordination.k8s.io"

NODES = _declare(
    Kind.NODES,
    "nodes",
    "Node",
    records.node,
    LARGE,
    field="nodes",
    when=When.OWN_STEP,
    verbs="get list",
    is_watched=True,
    at_the_gate=True,
)
CLAIMS = _declare_karpenters(
    Kind.CLAIMS,
    names.CLAIM_CRD,
    records.claim,
    LARGE,
    field="claims",
    when=When.OWN_STEP,
    verbs="get list",
    is_watched=True,
)
POOLS = _declare_karpenters(Kind.POOLS, names.POOL_CRD, records.pool, SMALL, field="pools")
OVERLAYS = _declare_karpenters(Kind.OVERLAYS, names.OVERLAY_CRD, records.overlay, SMALL, field="overlays")
CLASSES = [_declare_karpenters(Kind.CLASSES, crd, records.node_class, SMALL, field="classes") for crd in CLASS_CRDS]
BUFFERS = _declare_karpenters(Kind.BUFFERS, names.BUFFER_CRD, records.uid, SMALL)
HEARTBEATS = _declare(
    Kind.LEASES,
    _LEASES,
    "Lease",
    records.heartbeat,
    SMALL,
    when=When.ALWAYS,
    verbs="get list",
    namespace="kube-node-lease",
    at_the_gate=True,
)
LEADERS = _declare(
    Kind.LEADERS, _LEASES, "Lease", records.leader, SMALL, when=When.OWN_STEP, verbs="get", only=(names.LEADER_LEASE,)
)
PODS = _declare(Kind.PODS, "pods", "Pod", pods.pod, LARGE, when=When.OWN_STEP)
PENDING = _declare(
    Kind.PENDING,
    "pods",
    "Pod",
    pods.pending_pod,
    Bound(
        64 * MIB,
        Detail[PendingPod](
            room=8 * MIB,
            is_needed=lambda pod: pod.may_wait_for_a_machine,
            likeness=lambda pod: (pod.namespace, pod.daemon_set, pod.node, pod.requests, pod.placement),
            rank=lambda pod: pod.since.timestamp(),
            owner=lambda pod: pod.namespace,
            standing_for=lambda pod, number: replace(pod, stands_for=number),
        ),
        is_streamed=True,
    ),
    when=When.OWN_STEP,
    is_watched=True,
    share_of_the_time=1 / 4,
)
ATTACHMENTS = _declare(
    Kind.ATTACHMENTS,
    ATTACHMENTS_NAME,
    "VolumeAttachment",
    records.attachment,
    LARGE,
    when=When.OWN_STEP,
    is_watched=True,
)
VOLUMES = _declare(
    Kind.VOLUMES,
    "persistentvolumes",
    "PersistentVolume",
    records.volume,
    LARGE,
    field="volumes",
    when=When.WITH_SUSPECTS,
    is_watched=True,
    at_the_gate=True,
)
PDBS = _declare(
    Kind.PDBS,
    "poddisruptionbudgets.policy",
    "PodDisruptionBudget",
    records.budget,
    LARGE,
    field="budgets",
    when=When.WITH_SUSPECTS,
    is_watched=True,
    at_the_gate=True,
)
STATEFUL_SETS = _declare(
    Kind.STATEFUL_SETS,
    "statefulsets.apps",
    "StatefulSet",
    records.stateful_set,
    SMALL,
    field="stateful_sets",
    when=When.OWN_STEP,
    is_watched=True,
    share_of_the_time=1 / 16,
    is_optional=True,
)
_OF_EVENTS = Bound(
    32 * MIB,
    Detail[Event](
        room=8 * MIB,
        is_needed=events.bears_on_a_repair,
        likeness=lambda event: event.message,
        rank=lambda event: -event.last.timestamp(),
    ),
)
EVENTS = _declare(
    Kind.EVENTS,
    "events",
    "Event",
    records.event,
    _OF_EVENTS,
    when=When.ALWAYS,
    is_watched=True,
    at_the_gate=True,
    share_of_the_time=1 / 8,
    is_read_from_etcd=True,
)
POD_EVENTS = _declare(
    Kind.POD_EVENTS,
    "events",
    "Event",
    records.event,
    _OF_EVENTS,
    when=When.OWN_STEP,
    is_watched=True,
    share_of_the_time=1 / 8,
    is_read_from_etcd=True,
    is_part_of=Kind.EVENTS,
    watch_skips=",".join(f"reason!={reason}" for reason in events.OF_ANY_PODS_LIFE),
)
CONTROLLERS = _declare(
    Kind.CONTROLLERS, "deployments.apps", "Deployment", records.controller, SMALL, when=When.OWN_STEP
)
CRDS = _declare(
    Kind.CRDS,
    CRDS_NAME,
    CRD,
    records.crd,
    SMALL,
    when=When.OWN_STEP,
    verbs="get",
    only=(*CRD_KINDS, *HOSTED_CLASS_CRDS),
)
ENDPOINTS = _declare(
    Kind.ENDPOINTS, "endpointslices.discovery.k8s.io", "EndpointSlice", webhooks.endpoints, SMALL, when=When.OWN_STEP
)
WEBHOOKS = [
    _declare(
        Kind.WEBHOOKS,
        f"{kind.lower()}s.admissionregistration.k8s.io",
        kind,
        partial(webhooks.webhooks, kind),
        SMALL,
        when=When.ALWAYS,
        at_the_gate=True,
    )
    for kind in webhooks.KINDS
]
