"""The fields that healer reads, as the API server spells them. msgspec skips the rest without building it."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field, json

from healer.model.durations import Time

Json = dict[str, Any]


def as_json(data: bytes | Raw) -> Json:
    return json.decode(data, type=Json)


class Wire(Struct, rename="camel", frozen=True, gc=False):
    pass


class Owner(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    controller: bool = False


class Manager(Wire, frozen=True):
    api_version: str = ""


class Metadata(Wire, frozen=True):
    name: str
    uid: str
    creation_timestamp: Time
    namespace: str = ""
    resource_version: str = ""
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: int | None = None
    finalizers: tuple[str, ...] | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[Owner, ...] | None = None
    managed_fields: tuple[Manager, ...] | None = None


class Object(Wire, frozen=True):
    metadata: Metadata


class Condition(Wire, frozen=True):
    type: str
    status: str
    last_transition_time: Time | None = None
    last_heartbeat_time: Time | None = None
    reason: str = ""
    message: str = ""


class Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] | None = None


class Taint(Wire, frozen=True):
    key: str
    effect: str
    value: str = ""
    time_added: Time | None = None


class NodeSpec(Wire, frozen=True):
    provider_id: str = field(default="", name="providerID")
    unschedulable: bool = False
    taints: tuple[Taint, ...] | None = None


class NodeInfo(Wire, frozen=True):
    boot_id: str = field(default="", name="bootID")
    os_image: str = ""
    kubelet_version: str = ""


class NodeStatus(Status, frozen=True):
    node_info: NodeInfo = NodeInfo()
    allocatable: dict[str, str | int | float] | None = None


class Node(Wire, frozen=True):
    metadata: Metadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class ClassRef(Wire, frozen=True):
    name: str = ""
    kind: str = ""
    group: str = ""
    api_version: str = ""


class Resources(Wire, frozen=True):
    requests: dict[str, str | int | float] | None = None


class Requirement(Wire, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] | None = None


class ClaimSpec(Wire, frozen=True):
    node_class_ref: ClassRef = ClassRef()
    resources: Resources = Resources()
    requirements: tuple[Requirement, ...] | None = None
    taints: tuple[Taint, ...] | None = None
    startup_taints: tuple[Taint, ...] | None = None
    termination_grace_period: str | None = None
    expire_after: str | None = None


class ClaimStatus(Status, frozen=True):
    provider_id: str = field(default="", name="providerID")
    node_name: str = ""
    image_id: str = field(default="", name="imageID")
    last_pod_event_time: Time | None = None
    allocatable: dict[str, str | int | float] | None = None


class NodeClaim(Wire, frozen=True):
    metadata: Metadata
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class Labelled(Wire, frozen=True):
    labels: dict[str, str] | None = None


class PoolTemplate(Wire, frozen=True):
    metadata: Labelled = Labelled()
    spec: ClaimSpec = ClaimSpec()


class PoolBudget(Wire, frozen=True):
    nodes: str | int = "10%"
    reasons: tuple[str, ...] | None = None
    schedule: str | None = None
    duration: str | None = None


class PoolDisruption(Wire, frozen=True):
    budgets: tuple[PoolBudget, ...] | None = None
    consolidate_after: str = ""


class PoolSpec(Wire, frozen=True):
    disruption: PoolDisruption = PoolDisruption()
    template: PoolTemplate = PoolTemplate()
    replicas: int | None = None
    limits: dict[str, str | int | float] | None = None


class PoolStatus(Status, frozen=True):
    resources: dict[str, str | int | float] | None = None


class NodePool(Wire, frozen=True):
    metadata: Metadata
    spec: PoolSpec = PoolSpec()
    status: PoolStatus = PoolStatus()


class ImageTerm(Wire, frozen=True):
    alias: str = ""


class ClassSpec(Wire, frozen=True):
    ami_family: str = ""
    ami_selector_terms: tuple[ImageTerm, ...] | None = None


class NodeClass(Wire, frozen=True):
    kind: str
    metadata: Metadata
    spec: ClassSpec = ClassSpec()
    status: Status = Status()


class OverlaySpec(Wire, frozen=True):
    capacity: dict[str, str | int | float] | None = None
    requirements: tuple[Requirement, ...] | None = None


class NodeOverlay(Wire, frozen=True):
    metadata: Metadata
    spec: OverlaySpec = OverlaySpec()
    status: Status = Status()


class Named(Wire, frozen=True):
    name: str
    namespace: str = ""


class LeaseSpec(Wire, frozen=True):
    holder_identity: str | None = None
    acquire_time: Time | None = None
    renew_time: Time | None = None


class Lease(Wire, frozen=True):
    metadata: Named
    spec: LeaseSpec = LeaseSpec()


class VolumeSource(Wire, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Wire, frozen=True):
    node_name: str
    attacher: str = ""
    source: VolumeSource = VolumeSource()


class VolumeError(Wire, frozen=True):
    message: str = ""


class AttachmentStatus(Wire, frozen=True):
    attached: bool = True
    attach_error: VolumeError | None = None
    detach_error: VolumeError | None = None


class VolumeAttachment(Wire, frozen=True):
    metadata: Metadata
    spec: AttachmentSpec
    status: AttachmentStatus = AttachmentStatus()


class NodeTerm(Wire, frozen=True):
    match_expressions: tuple[Requirement, ...] | None = None
    match_fields: tuple[Requirement, ...] | None = None


class NodeTerms(Wire, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] | None = None


class NodeAffinity(Wire, frozen=True):
    required: NodeTerms = NodeTerms()


class HostPath(Wire, frozen=True):
    path: str = ""
    type: str = ""


class Driven(Wire, frozen=True):
    driver: str = ""


class VolumeSpec(Wire, frozen=True):
    csi: Driven | None = None
    flex_volume: Driven | None = None
    portworx_volume: Wire | None = None
    rbd: Wire | None = None
    cephfs: Wire | None = None
    glusterfs: Wire | None = None
    access_modes: tuple[str, ...] | None = None
    local: HostPath | None = None
    host_path: HostPath | None = None
    node_affinity: NodeAffinity = NodeAffinity()
    claim_ref: Named | None = None


class VolumeStatus(Wire, frozen=True):
    phase: str = "Bound"


class PersistentVolume(Wire, frozen=True):
    metadata: Named
    spec: VolumeSpec = VolumeSpec()
    status: VolumeStatus = VolumeStatus()


class Selector(Wire, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Requirement, ...] | None = None


class BudgetSpec(Wire, frozen=True):
    selector: Selector | None = None


class BudgetStatus(Wire, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    expected_pods: int = 0


class DisruptionBudget(Wire, frozen=True):
    metadata: Metadata
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


class Involved(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    namespace: str = ""
    uid: str | None = None


class EventSource(Wire, frozen=True):
    component: str = ""
    host: str = ""


class Series(Wire, frozen=True):
    count: int = 1
    last_observed_time: Time | None = None


class Event(Wire, frozen=True):
    metadata: Metadata
    involved_object: Involved
    reason: str = ""
    message: str = ""
    type: str = ""
    count: int | None = None
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None
    event_time: Time | None = None
    series: Series | None = None
    source: EventSource = EventSource()
    reporting_component: str = ""


class Variable(Wire, frozen=True):
    name: str
    value: str = ""


class Container(Wire, frozen=True):
    name: str
    image: str = ""
    env: tuple[Variable, ...] | None = None


class Containers(Wire, frozen=True):
    containers: Annotated[tuple[Container, ...], Meta(min_length=1)]


class PodTemplate(Wire, frozen=True):
    spec: Containers


class DeploymentSpec(Wire, frozen=True):
    template: PodTemplate
    selector: Selector = Selector()
    replicas: int = 1


class DeploymentStatus(Status, frozen=True):
    ready_replicas: int = 0


class Deployment(Wire, frozen=True):
    metadata: Metadata
    spec: DeploymentSpec
    status: DeploymentStatus | None = None


class StatefulSetSpec(Wire, frozen=True):
    selector: Selector = Selector()
    replicas: int = 1


class StatefulSetStatus(Wire, frozen=True):
    ready_replicas: int = 0
    current_replicas: int = 0
    updated_replicas: int = 0


class StatefulSet(Wire, frozen=True):
    metadata: Named
    spec: StatefulSetSpec = StatefulSetSpec()
    status: StatefulSetStatus = StatefulSetStatus()


class CrdVersion(Wire, frozen=True):
    name: str
    served: bool = False
    storage: bool = False
    schema: dict[str, Any] | None = None


class CrdSpec(Wire, frozen=True):
    versions: Annotated[tuple[CrdVersion, ...], Meta(min_length=1)]
    conversion: dict[str, Any] | None = None


class CrdStatus(Status, frozen=True):
    stored_versions: tuple[str, ...] | None = None


class CrdManager(Manager, frozen=True):
    manager: str = ""
    fields_v1: dict[str, Any] | None = None


class CrdMetadata(Metadata, frozen=True):
    managed_fields: tuple[CrdManager, ...] | None = None


class Crd(Wire, frozen=True):
    metadata: CrdMetadata
    spec: CrdSpec
    status: CrdStatus = CrdStatus()
