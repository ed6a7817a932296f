"""The fields of a pod that healer reads, as the API server spells them."""

from msgspec import field

from healer.kube import wire
from healer.model.durations import Time


class ClaimSource(wire.Wire, frozen=True):
    claim_name: str = ""


class EmptyDir(wire.Wire, frozen=True):
    medium: str = ""


class Volume(wire.Wire, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    host_path: wire.HostPath | None = None
    empty_dir: EmptyDir | None = None
    ephemeral: wire.Wire | None = None


class Mount(wire.Wire, frozen=True):
    name: str = ""
    sub_path: str = ""
    read_only: bool = False


class Toleration(wire.Wire, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class NodeAffinity(wire.Wire, frozen=True):
    required: wire.NodeTerms = field(default=wire.NodeTerms(), name="requiredDuringSchedulingIgnoredDuringExecution")


class PodAffinityTerm(wire.Wire, frozen=True):
    topology_key: str = ""
    label_selector: wire.Selector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: wire.Selector | None = None


class PodAffinity(wire.Wire, frozen=True):
    required: tuple[PodAffinityTerm, ...] | None = field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(wire.Wire, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Spread(wire.Wire, frozen=True):
    topology_key: str = ""
    when_unsatisfiable: str = ""


class Container(wire.Wire, frozen=True):
    resources: wire.Resources = wire.Resources()
    volume_mounts: tuple[Mount, ...] | None = None
    restart_policy: str = ""


class Spec(wire.Wire, frozen=True):
    node_name: str = ""
    volumes: tuple[Volume, ...] | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    containers: tuple[Container, ...] | None = None
    init_containers: tuple[Container, ...] | None = None
    topology_spread_constraints: tuple[Spread, ...] | None = None
    overhead: dict[str, str | int | float] | None = None
    resources: wire.Resources = wire.Resources()


class Why(wire.Wire, frozen=True):
    reason: str = ""
    exit_code: int | None = None


class State(wire.Wire, frozen=True):
    waiting: Why | None = None
    running: wire.Wire | None = None
    terminated: Why | None = None


class ContainerStatus(wire.Wire, frozen=True):
    restart_count: int = 0
    state: State = State()
    last_state: State = State()


class Status(wire.Status, frozen=True):
    phase: str = ""
    reason: str = ""
    start_time: Time | None = None
    nominated_node_name: str = ""
    container_statuses: tuple[ContainerStatus, ...] | None = None
    init_container_statuses: tuple[ContainerStatus, ...] | None = None


class Pod(wire.Wire, frozen=True):
    metadata: wire.Metadata
    spec: Spec = Spec()
    status: Status = Status()
