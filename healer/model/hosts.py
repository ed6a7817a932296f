"""One machine's three views, joined on the parsed providerID."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from healer.model import names
from healer.model.machines import UNKNOWN_REGION, Machine, MachineId, MachineState, parse_provider_id
from healer.model.objects import Node, NodeClaim, Pod, Ref, VolumeAttachment
from healer.model.snapshot import Snapshot

HEARTBEAT_LASTS = timedelta(minutes=1)


def is_kubelet_alive(node: Node, heartbeat: datetime | None, now: datetime) -> bool:
    return node.is_ready or (heartbeat is not None and now - heartbeat <= HEARTBEAT_LASTS)


@dataclass(slots=True, eq=False)
class Host:
    """Filled in while a Fleet is built, and only read after that."""

    key: str
    id: MachineId | None
    nodes: list[Node] = field(default_factory=list)
    claims: list[NodeClaim] = field(default_factory=list)
    machine: Machine | None = None  # the cloud's best answer
    state: MachineState = MachineState.UNKNOWN
    unknown_reason: str | None = None  # why the state is unknown
    kubelet_alive: bool = False
    is_foreign: bool = False
    pods: tuple[Pod, ...] | None = None  # None where they were not read
    volumes: tuple[VolumeAttachment, ...] = ()

    @property
    def node(self) -> Node | None:
        return self.nodes[0] if self.nodes else None

    @property
    def claim(self) -> NodeClaim | None:
        return self.claims[0] if self.claims else None

    @property
    def objects(self) -> list[Node | NodeClaim]:
        return [*self.nodes, *self.claims]

    @property
    def uids(self) -> tuple[str, ...]:
        return tuple(item.uid for item in self.objects)

    @property
    def ref(self) -> Ref:
        return self.objects[0].ref if self.objects else self.machine_ref

    @property
    def machine_ref(self) -> Ref:
        return Ref("Instance", self.id.name if self.id else "unknown", self.key)

    @property
    def exists(self) -> bool:
        return self.state in (MachineState.RUNNING, MachineState.STOPPED)

    @property
    def is_ending(self) -> bool:
        return self.exists and self.machine is not None and self.machine.ending

    @property
    def is_karpenters(self) -> bool:
        if self.is_foreign:
            return False
        if not self.objects:
            return self.machine is not None and self.machine.karpenter
        return bool(self.claims) or any(node.is_karpenters for node in self.nodes)

    @property
    def deleted(self) -> datetime | None:
        return min((item.deleted for item in self.objects if item.deleted), default=None)

    @property
    def born(self) -> datetime | None:
        """When its youngest object was made."""
        return max((item.created for item in self.objects), default=self.machine.launched if self.machine else None)

    @property
    def pool(self) -> str | None:
        return self._label(names.POOL_LABEL) or (self.machine.pool if self.machine else None)

    @property
    def zone(self) -> str | None:
        return self._label(names.ZONE_LABEL) or (self.machine.zone if self.machine else None)

    @property
    def labels(self) -> dict[str, str]:
        """What a policy's selector sees."""
        labels = {key: value for key, value in ((names.POOL_LABEL, self.pool), (names.ZONE_LABEL, self.zone)) if value}
        for item in reversed(self.objects):
            labels |= item.labels
        return labels

    @property
    def workloads(self) -> list[Pod]:
        return [pod for pod in self.pods or () if pod.is_workload]

    @property
    def is_known_empty(self) -> bool:
        return self.pods is not None and not self.workloads

    def answers_to(self, name: str) -> bool:
        """A Node's or claim's name, with or without its kind; an instance ID or VM name; or a providerID."""
        if any(name == item.name or name.lower() == str(item.ref).lower() for item in self.objects):
            return True
        parsed = parse_provider_id(name)
        if parsed:
            return parsed.key == self.key
        return self.id is not None and name.lower().removeprefix("instance/") == self.id.name.lower()

    def describe_machine(self) -> str:
        return self.unknown_reason or (self.machine.describe() if self.machine else "No machine is known")

    def _label(self, key: str) -> str | None:
        return next((item.labels[key] for item in self.objects if key in item.labels), None)


def _by_name(item: Node | NodeClaim) -> str:
    return item.name


def join(snapshot: Snapshot) -> dict[str, Host]:
    hosts: dict[str, Host] = {}

    def host_of(machine: MachineId | None, fallback_key: str) -> Host:
        key = machine.key if machine else fallback_key
        host = hosts.get(key)
        if host is None:
            host = hosts[key] = Host(key, machine)
        elif host.id and host.id.scope == UNKNOWN_REGION:
            host.id = machine
        return host

    for node in sorted(snapshot.nodes, key=_by_name):
        host = host_of(node.machine, f"node/{node.uid}")
        host.nodes.append(node)
        host.is_foreign |= node.is_foreign
        host.kubelet_alive |= is_kubelet_alive(node, snapshot.heartbeats.get(node.name), snapshot.now)
    for claim in sorted(snapshot.claims, key=_by_name):
        host = host_of(claim.machine, f"claim/{claim.uid}")
        host.claims.append(claim)
        host.is_foreign |= claim.is_foreign
    for key, machine in sorted(snapshot.listing.items()):
        if key in hosts or (machine.karpenter and machine.exists):
            host_of(machine.id, key).is_foreign |= machine.auto_mode
    _add_contents(hosts.values(), snapshot)
    return hosts


def _add_contents(hosts: Iterable[Host], snapshot: Snapshot) -> None:
    volumes: dict[str, list[VolumeAttachment]] = {}
    for attachment in sorted(snapshot.attachments, key=lambda attachment: attachment.name):
        volumes.setdefault(attachment.node, []).append(attachment)
    for host in hosts:
        if host.node:
            host.pods = snapshot.pods.get(host.node.name)
            host.volumes = tuple(volumes.get(host.node.name, ()))
