"""Everything that healer reads from a cluster, declared once.

Observing, watching, the gate's fresh reads, dumps, `doctor` and the chart's roles all follow from this.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from healer.kube import pods, records, webhooks
from healer.model import names
from healer.model.crds import CRD
from healer.model.permissions import ATTACHMENTS as ATTACHMENTS_NAME
from healer.model.permissions import CRDS as CRDS_NAME
from healer.model.providers import CLASS_CRDS
from healer.model.snapshot import Kind

T = TypeVar("T")


@dataclass(frozen=True)
class Resource(Generic[T]):
    kind: Kind
    name: str  # plural.group
    object_kind: str
    decode: Callable[[records.Data], T]
    verbs: str = "list"
    namespace: str = ""
    only: tuple[str, ...] = ("",)  # the objects that healer may read
    field: str = ""  # of the snapshot, where the list goes into it as it is
    is_watched: bool = False  # by the loop. The rest is small, or changes too often, and is read in each survey
    at_the_gate: bool = False  # read again before a disruption

    @property
    def group(self) -> str:
        return self.name.partition(".")[2]

    @property
    def path(self) -> str:
        place = f"/namespaces/{self.namespace}" if self.namespace else ""
        return f"{f'/apis/{self.group}' if self.group else '/api'}/v1{place}/{self.name.partition('.')[0]}"


def _custom(kind: Kind, crd: str, decode: Callable[[records.Data], T], **more: Any) -> Resource[T]:
    return Resource(kind, crd, names.CRD_KINDS[crd], decode, at_the_gate=True, **more)


_LEASES, _BOTH = "leases.coordination.k8s.io", dict[str, Any](is_watched=True, at_the_gate=True)

NODES = Resource(Kind.NODES, "nodes", "Node", records.node, "get list", field="nodes", **_BOTH)
CLAIMS = _custom(Kind.CLAIMS, names.CLAIM_CRD, records.claim, verbs="get list", field="claims", is_watched=True)
POOLS = _custom(Kind.POOLS, names.POOL_CRD, records.pool, field="pools")
OVERLAYS = _custom(Kind.OVERLAYS, names.OVERLAY_CRD, records.overlay, field="overlays")
CLASSES = [_custom(Kind.CLASSES, crd, records.node_class, field="classes") for crd in CLASS_CRDS]
BUFFERS = _custom(Kind.BUFFERS, names.BUFFER_CRD, records.uid)
HEARTBEATS = Resource(Kind.LEASES, _LEASES, "Lease", records.heartbeat, "get list", "kube-node-lease", at_the_gate=True)
LEADERS = Resource(Kind.LEADERS, _LEASES, "Lease", records.leader, "get", only=(names.LEADER_LEASE,))
PODS = Resource(Kind.PODS, "pods", "Pod", pods.pod)
PENDING = Resource(Kind.PENDING, "pods", "Pod", pods.pending_pod, is_watched=True)
ATTACHMENTS = Resource(Kind.ATTACHMENTS, ATTACHMENTS_NAME, "VolumeAttachment", records.attachment, is_watched=True)
VOLUMES = Resource(Kind.VOLUMES, "persistentvolumes", "PersistentVolume", records.volume, field="volumes", **_BOTH)
PDBS = Resource(
    Kind.PDBS, "poddisruptionbudgets.policy", "PodDisruptionBudget", records.budget, field="budgets", **_BOTH
)
EVENTS = Resource(Kind.EVENTS, "events", "Event", records.event, **_BOTH)
CONTROLLERS = Resource(Kind.CONTROLLERS, "deployments.apps", "Deployment", records.controller)
CRDS = Resource(Kind.CRDS, CRDS_NAME, CRD, records.crd, "get", only=(*names.CRD_KINDS, names.AUTO_MODE_CRD))
ENDPOINTS = Resource(Kind.ENDPOINTS, "endpointslices.discovery.k8s.io", "EndpointSlice", webhooks.endpoints)
WEBHOOKS = [
    Resource(
        Kind.WEBHOOKS,
        f"{kind.lower()}s.admissionregistration.k8s.io",
        kind,
        partial(webhooks.webhooks, kind),
        at_the_gate=True,
    )
    for kind in webhooks.KINDS
]

ALL: tuple[Resource[Any], ...] = (
    NODES, CLAIMS, POOLS, OVERLAYS, *CLASSES, BUFFERS, HEARTBEATS, LEADERS, PODS, PENDING,
    ATTACHMENTS, VOLUMES, PDBS, EVENTS, CONTROLLERS, CRDS, ENDPOINTS, *WEBHOOKS,
)  # fmt: skip
