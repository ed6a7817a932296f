"""Everything that one pass observed. These field names are format version 1 of a snapshot file."""

from datetime import datetime
from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType, field

from healer.model.crds import Crd, CrdCandidate, ListFailure
from healer.model.departures import Departure
from healer.model.history import Episode
from healer.model.instances import CloudView, Instance
from healer.model.karpenter_log import LogError
from healer.model.objects import (
    Controller,
    DisruptionBudget,
    Event,
    Leader,
    Node,
    NodeClaim,
    NodeClass,
    NodeOverlay,
    NodePool,
    PersistentVolume,
    Pod,
    Ref,
    VolumeAttachment,
    Workload,
)
from healer.model.scheduling import PendingPod
from healer.model.state import State
from healer.model.webhooks import Endpoints, Webhook


class Kind(StrEnum):
    """What healer can read. Each kind of Kubernetes object is declared in `kube/sources.py`."""

    NODES = "nodes"
    CLAIMS = "nodeclaims"
    POOLS = "nodepools"
    CLASSES = "nodeclasses"
    OVERLAYS = "nodeoverlays"
    BUFFERS = "capacitybuffers"
    LEASES = "leases"
    PODS = "pods"
    ATTACHMENTS = "volumeattachments"
    PDBS = "poddisruptionbudgets"
    EVENTS = "events"
    CRDS = "customresourcedefinitions"
    CONTROLLERS = "deployments"
    PENDING = "pending-pods"
    POD_EVENTS = "pod-events"
    WEBHOOKS = "webhooks"
    INSTANCES = "instances"
    ENDPOINTS = "endpointslices"
    LEADERS = "leader-leases"
    VOLUMES = "persistentvolumes"
    STATEFUL_SETS = "statefulsets"
    STATE = "state"


class Source(Struct, frozen=True):
    name: str
    ok: bool = True
    error: str | None = None
    forbidden: bool | UnsetType = UNSET  # by Kubernetes, for want of a permission


class Cluster(Struct, frozen=True):
    name: str | None = None
    uid: str | None = None
    context: str | None = None

    @property
    def title(self) -> str:
        return self.name or self.context or "cluster"


class Past(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What healer's own records say of the name that `explain` or `history` was asked about."""

    episodes: tuple[Episode, ...] = ()
    departures: tuple[Departure, ...] = ()
    departures_since: datetime | None = None


class Standpoint(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where this healer runs, and as what."""

    own_node: str | None = None
    own_pod: str | None = None  # namespace/name
    is_dry_run: bool | None = None  # of the installation, where this process or the chart says
    is_installations_pass: bool = False  # so the installation runs, however long ago its last pass was


class Asker(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person typed beside a command. It is never saved."""

    namespace: str | None = None  # of the pod or workload that they named
    flags: tuple[tuple[str, str], ...] = ()  # those that lead a further command to the same cluster, or files


class Snapshot(Struct, frozen=True, kw_only=True, omit_defaults=True):
    now: datetime  # when the reading began
    read_until: datetime | None = None  # and ended, where that is known
    cluster: Cluster = Cluster()
    sources: tuple[Source, ...] = ()
    warnings: tuple[str, ...] = ()
    # Only of these kinds can anything be called absent. Of any other, the snapshot may hold some objects or none.
    read: frozenset[Kind] = frozenset()
    unreadable: frozenset[Kind] = frozenset()  # healer tried, and failed
    assumed_empty: frozenset[Kind] = frozenset()  # saved files leave them out, as kubectl does where there are none
    thinned: dict[Kind, int] = {}  # how many objects gave way in a flood. No guard reads such a one

    nodes: tuple[Node, ...] = ()
    vanished_nodes: tuple[Node, ...] = ()  # as they were last seen
    claims: tuple[NodeClaim, ...] = ()
    pools: tuple[NodePool, ...] = ()
    classes: tuple[NodeClass, ...] = ()
    overlays: tuple[NodeOverlay, ...] = ()
    heartbeats: dict[str, datetime] = {}  # by node name, from the node Leases
    pods: dict[str, tuple[Pod, ...]] = {}  # by node name, for suspects alone
    pending_pods: tuple[PendingPod, ...] = ()
    asked_pods: tuple[Pod, ...] = ()  # those that `explain` was asked about
    asked_workloads: tuple[Ref, ...] = ()  # by namespace/name. One may have no pod at all
    stateful_sets: tuple[Workload, ...] = ()
    terminating_pods: tuple[Pod, ...] = ()  # of workloads that are short of pods
    # These three only explain, so what could not be read is simply absent.
    compared_pods: dict[str, tuple[Pod, ...]] = {}  # by node name, for nodes that are only compared with
    peers: dict[str, tuple[str, ...]] = {}  # by a pod affinity's `peers_key`: the nodes of the pods that it selects
    log: tuple[LogError, ...] | None = None  # Karpenter's, the latest first. It is never saved
    past: Past = Past()
    webhooks: tuple[Webhook, ...] = ()
    endpoints: tuple[Endpoints, ...] = ()  # of those webhooks
    buffers: int | None = None  # how many CapacityBuffers there are
    attachments: tuple[VolumeAttachment, ...] = ()
    volumes: tuple[PersistentVolume, ...] = ()
    budgets: tuple[DisruptionBudget, ...] = ()
    events: tuple[Event, ...] = ()
    controllers: tuple[Controller, ...] = ()
    leaders: dict[str, Leader] = {}  # by namespace

    crds: dict[str, Crd] = {}
    list_failures: dict[str, ListFailure] = {}  # by CRD, as are the next three
    offers: dict[str, CrdCandidate] = {}
    chart_versions: dict[str, str] = {}
    unconverted: dict[str, tuple[str, ...]] = {}  # objects that rewriting would damage

    views: dict[str, CloudView] = {}  # by scope
    listing: dict[str, Instance] = {}  # by machine key; only ever nominates suspects
    lookups: dict[str, Instance] = {}
    join_faults: dict[str, str] = {}  # by machine key: a JoinFault
    found_by_name: dict[str, Instance] = {}  # whoever launched them, under the names of Nodes whose machines seem gone
    # The machines that bear a vanished Node's name.
    instances_by_node_name: dict[str, tuple[str, ...]] = field(default_factory=dict, name="namesakes")

    state: State = field(default_factory=State, name="ledger")
    state_damage: str | None = None
    state_is_illegible: bool = False  # so badly damaged that a pause in it would not show
    standpoint: Standpoint = Standpoint()
    asker: Asker = Asker()

    @property
    def latest(self) -> datetime:
        """When the reading ended. Nothing acts on it any earlier, but heartbeats are judged by `now`."""
        return max(self.now, self.read_until or self.now)

    def has(self, *kinds: Kind) -> bool:
        """Whether these kinds were read whole, or a replay takes them for empty."""
        return all(kind in self.read or kind in self.assumed_empty for kind in kinds)

    def lacks(self, *kinds: Kind) -> set[Kind]:
        return {kind for kind in kinds if not self.has(kind)}

    def failed(self, *kinds: Kind) -> set[Kind]:
        """Return those of the kinds that healer tried to read, and could not."""
        return set(self.unreadable.intersection(kinds))
