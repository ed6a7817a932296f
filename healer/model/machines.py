"""One machine's three views, joined on the parsed providerID."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import attrgetter

from healer.model import names
from healer.model.drills import drill_that_made
from healer.model.durations import parse_time
from healer.model.instance_ids import InstanceId, can_be_listed, short_name
from healer.model.instances import NO_STATE_GIVEN, Instance, InstanceState
from healer.model.objects import Node, NodeClaim, Pod, Ref, VolumeAttachment
from healer.model.providers import cloud_of_class, parse_provider_id, provider_of, zone_in
from healer.model.repairs import Repair, Stage
from healer.model.snapshot import Snapshot
from healer.model.state import State

HEARTBEAT_LASTS = timedelta(minutes=1)
_FAR_AHEAD = timedelta(minutes=5)  # longer than any pass reads
JOINING_TAKES_UP_TO = timedelta(minutes=15)
_YOUNG_FOR = timedelta(minutes=10)  # providerIDs precede machines, and both clouds are only eventually consistent
_MINUTE = timedelta(minutes=1)


def last_heartbeat(node: Node, snapshot: Snapshot) -> datetime | None:
    """A kubelet dates its Lease by its own clock. Where that is far ahead, Kubernetes' verdict on it counts."""
    renewed = snapshot.heartbeats.get(node.name)
    if renewed and renewed - snapshot.latest > _FAR_AHEAD and node.readiness.status == "Unknown":
        return node.readiness.since or renewed
    return renewed


def is_kubelet_alive(node: Node, heartbeat: datetime | None, now: datetime) -> bool:
    return node.is_ready or (heartbeat is not None and now - heartbeat <= HEARTBEAT_LASTS)


@dataclass(slots=True, eq=False)
class Machine:
    """Filled in while a ClusterView is built, and only read after that."""

    key: str
    id: InstanceId | None
    nodes: list[Node] = field(default_factory=list)
    claims: list[NodeClaim] = field(default_factory=list)
    vanished: list[Node] = field(default_factory=list)  # its Nodes that have gone, as they were last seen
    instance: Instance | None = None  # the cloud's best answer
    state: InstanceState = InstanceState.UNKNOWN
    unknown_reason: str | None = None  # why the state is unknown
    heartbeat: datetime | None = None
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
        return next((item.ref for item in (*self.objects, *self.vanished)), self.instance_ref)

    @property
    def instance_ref(self) -> Ref:
        return Ref("Instance", self.id.name if self.id else "unknown", self.key)

    @property
    def scope(self) -> str | None:
        return self.id.scope if self.id else None

    @property
    def exists(self) -> bool:
        return self.state in (InstanceState.RUNNING, InstanceState.STOPPED)

    @property
    def is_ending(self) -> bool:
        return self.exists and self.instance is not None and self.instance.ending

    @property
    def cloud_state(self) -> str:
        """In the cloud's own word, where it has one."""
        has_word = self.exists and self.instance is not None and self.instance.detail != NO_STATE_GIVEN
        return self.instance.detail if has_word and self.instance else str(self.state)

    @property
    def ending_since(self) -> datetime | None:
        """When it began to shut down: by the cloud's word, else by the latest sign of that in the cluster."""
        if not self.is_ending or self.instance is None:
            return None
        asked = [found.since for claim in self.claims if (found := claim.condition("InstanceTerminating"))]
        signs = [*asked, self.deleted, *(node.readiness.since for node in self.nodes if not node.is_ready)]
        return self.instance.stopped or max(filter(None, signs), default=None)

    @property
    def is_karpenters(self) -> bool:
        if self.is_foreign:
            return False
        if not self.objects:
            return self.instance is not None and self.instance.karpenter
        return bool(self.claims) or any(node.is_karpenters for node in self.nodes)

    @property
    def is_a_drills(self) -> bool:
        """Its NodeClaim decides, because a kubelet can put any label on its Node."""
        return any(drill_that_made(claim.pool, claim.labels) for claim in self.claims if names.DRILL in claim.labels)

    @property
    def deleted(self) -> datetime | None:
        times = [item.deleted for item in self.objects if item.deleted]
        return min(times) if times else None

    @property
    def born(self) -> datetime | None:
        """When its youngest object was made."""
        made = (item.created for item in (*self.objects, *self.vanished))
        return max(made, default=self.instance.launched if self.instance else None)

    def came_after(self, moment: datetime) -> bool:
        return bool(self.objects) and min(item.created for item in self.objects) > moment

    def active_disruption(self, state: State, since: datetime, now: datetime) -> Repair | None:
        """A machine is charged once. After its hour, a charge stands only for a drain under the same fault."""
        repair = state.open_repair(self.key, self.uids)
        if repair is None or repair.charged is None or repair.stage is Stage.REBOOT:  # ending it is a new decision
            return None
        goes_on = (self.drain_began or self.is_ending) and since <= repair.charged
        return repair if goes_on or repair.spends_budget(now) else None

    def is_young(self, now: datetime) -> bool:
        return self.born is None or now - self.born < _YOUNG_FOR

    def is_booting(self, now: datetime) -> bool:
        """Its Node has not been Ready yet, and is not overdue."""
        node = self.node
        if node is None or node.is_ready or now - node.created >= JOINING_TAKES_UP_TO:
            return False
        initialized = self.claim.is_true("Initialized") if self.claim else None
        return initialized is False or (initialized is None and (node.readiness.since or now) - node.created < _MINUTE)

    @property
    def recovered(self) -> datetime | None:
        """When its Node came back. Becoming Ready for the first time is no recovery."""
        if self.node is None or not self.node.is_ready or (since := self.node.readiness.since) is None:
            return None
        initialized = self.claim.condition("Initialized") if self.claim and self.claim.is_true("Initialized") else None
        first = (
            initialized.since + _MINUTE
            if initialized and initialized.since
            else self.node.created + JOINING_TAKES_UP_TO
        )
        return since if since > first else None

    @property
    def last_sign_of_life(self) -> datetime:
        """When its kubelet was last heard of. With no Node, when its claim was made."""
        signs = [self.born, self.heartbeat, *(node.readiness.since for node in (*self.nodes, *self.vanished))]
        return max(filter(None, signs))

    @property
    def silent_since(self) -> datetime | None:
        """When Kubernetes lost its kubelet, which may be long after its Node turned NotReady."""
        if self.node is None or self.kubelet_alive:
            return None
        return self.last_sign_of_life

    @property
    def has_lost_contact(self) -> bool:
        """Whether Kubernetes hears nothing from its kubelet. The guards count that as alive for a minute yet."""
        if self.node is None or self.node.readiness.status != "Unknown":
            return False
        return self.heartbeat is None or self.heartbeat <= (self.node.readiness.since or self.node.created)

    @property
    def is_not_ready(self) -> bool:
        return self.node is not None and not self.node.is_ready

    @property
    def is_defended(self) -> bool:
        return self.node is not None and names.DEFENDED in self.node.annotations

    @property
    def is_bare_metal(self) -> bool:
        return ".metal" in (self.size or "")

    @property
    def short_names(self) -> set[str]:
        """Each name by which a pod or a volume may ask for it."""
        known = {*self.node_names, self.labels.get(names.HOSTNAME_LABEL, self.ref.name)}
        return {*map(short_name, known), *(self.instance.names if self.instance else ())}

    @property
    def drain_began(self) -> datetime | None:
        """With a claim, Karpenter drains once something is deleted; a cordon alone starts nothing."""
        # Whoever uncordoned the node has ended the drain, and the next one gets its full time.
        node = self.node if self.node and self.node.unschedulable and not self.claims else None
        cordoned = parse_time(node.annotations.get(names.DRAINING_SINCE)) if node else None
        return min(filter(None, (self.deleted, cordoned)), default=None)

    @property
    def may_be_stopped_on_purpose(self) -> bool:
        """EC2 gives a reason that begins with `Server.` when it stops a machine itself."""
        why = (self.instance and self.instance.state_reason) or ""
        return self.state is InstanceState.STOPPED and not why.startswith("Server.")

    @property
    def has_registered(self) -> bool:
        return bool(self.nodes or self.vanished) or any(claim.is_true("Registered") for claim in self.claims)

    @property
    def stop_key(self) -> str:
        return f"stopped/{self.key}"

    def stopped_since(self, first_seen: Mapping[str, datetime], now: datetime) -> datetime:
        """Return when it was stopped: by the cloud's word, else by first sight, but after its last heartbeat."""
        since = (self.instance.stopped if self.instance else None) or first_seen.get(self.stop_key, now)
        return max(since, self.heartbeat or since)

    @property
    def node_names(self) -> set[str]:
        of_claims = (claim.node_name for claim in self.claims if claim.node_name)
        return {*(node.name for node in (*self.nodes, *self.vanished)), *of_claims}

    @property
    def pool(self) -> str | None:
        return self._label(names.POOL_LABEL) or (self.instance.pool if self.instance else None)

    @property
    def zone(self) -> str | None:
        known = self._label(names.ZONE_LABEL) or (self.instance.zone if self.instance else None)
        return known or next((zone_in(item.provider_id) for item in self.objects), None)

    @property
    def size(self) -> str | None:
        return (self.instance and self.instance.size) or self._label("node.kubernetes.io/instance-type")

    @property
    def capacity_type(self) -> str | None:
        return self._label("karpenter.sh/capacity-type")

    @property
    def labels(self) -> dict[str, str]:
        """What a policy's selector sees."""
        labels = {key: value for key, value in ((names.POOL_LABEL, self.pool), (names.ZONE_LABEL, self.zone)) if value}
        for item in reversed([*self.objects, *self.vanished]):
            labels |= item.labels
        return labels

    @property
    def workloads(self) -> list[Pod]:
        return [pod for pod in self.pods or () if pod.is_workload]

    @property
    def unforced_pods(self) -> list[Pod]:
        """The pods that force-deleting would free."""
        return [pod for pod in self.workloads if not pod.is_forced]

    @property
    def stuck_pods(self) -> list[Pod]:
        """Force-deleted, but a finalizer keeps the name that their StatefulSet needs."""
        return [pod for pod in self.workloads if pod.is_stuck]

    @property
    def is_known_empty(self) -> bool:
        return self.pods is not None and not self.workloads

    def answers_to(self, name: str) -> bool:
        """A Node's or claim's name, with or without its kind; an instance ID or VM name; or a providerID."""
        if any(name == item.name or name.lower() == str(item.ref).lower() for item in (*self.objects, *self.vanished)):
            return True
        parsed = parse_provider_id(name)
        if parsed:
            return parsed.key == self.key
        return self.id is not None and name.lower().removeprefix("instance/") == self.id.name.lower()

    def describe_instance(self) -> str:
        return self.unknown_reason or (self.instance.describe() if self.instance else "No machine is known")

    def _label(self, key: str) -> str | None:
        for item in (*self.nodes, *self.claims, *self.vanished):
            if key in item.labels:
                return item.labels[key]
        return None


def live_nodes(machines: Iterable[Machine]) -> list[Machine]:
    return [machine for machine in machines if machine.kubelet_alive and not machine.is_foreign]


def names_claim(instance: Instance, claim: NodeClaim) -> bool:
    prefix = provider_of(instance.id.scope).node_name_prefix
    return claim.name == instance.claim or (prefix is not None and instance.id.name.lower() == prefix + claim.name)


def could_own(claim: NodeClaim, instance: Instance) -> bool:
    """An instance that never registered has no claim tag, so its pool is all there is to go by."""
    if cloud_of_class(claim.node_class.kind) not in (None, instance.id.cloud):
        return False
    return names_claim(instance, claim) or (instance.claim is None and instance.pool == claim.pool)


def join(snapshot: Snapshot) -> dict[str, Machine]:
    machines: dict[str, Machine] = {}

    def machine_of(instance: InstanceId | None, fallback_key: str) -> Machine:
        key = instance.key if instance else fallback_key
        machine = machines.get(key)
        if machine is None:
            machine = machines[key] = Machine(key, instance)
        elif machine.id and not can_be_listed(machine.id.scope):
            machine.id = instance
        return machine

    for node in sorted(snapshot.nodes, key=attrgetter("name")):
        machine = machine_of(node.machine, f"node/{node.uid}")
        machine.nodes.append(node)
        machine.is_foreign |= node.is_foreign
        heartbeat = last_heartbeat(node, snapshot)
        machine.kubelet_alive |= is_kubelet_alive(node, heartbeat, snapshot.now)
        machine.heartbeat = _later(machine.heartbeat, heartbeat)
    for node in sorted(snapshot.vanished_nodes, key=attrgetter("name")):
        machine = machine_of(node.machine, f"node/{node.uid}")
        machine.vanished.append(node)
        if not machine.nodes:
            machine.heartbeat = _later(machine.heartbeat, last_heartbeat(node, snapshot))
    for claim in sorted(snapshot.claims, key=attrgetter("name")):
        machine = machine_of(claim.machine, f"claim/{claim.uid}")
        machine.claims.append(claim)
        machine.is_foreign |= claim.is_foreign
    for key, instance in sorted(snapshot.listing.items()):
        if key in machines or (instance.karpenter and instance.exists):
            machine_of(instance.id, key).is_foreign |= instance.auto_mode
    _add_contents(machines.values(), snapshot)
    return machines


def _later(one: datetime | None, other: datetime | None) -> datetime | None:
    return max(one, other) if one and other else one or other


def _add_contents(machines: Iterable[Machine], snapshot: Snapshot) -> None:
    volumes: dict[str, list[VolumeAttachment]] = {}
    for attachment in sorted(snapshot.attachments, key=lambda attachment: attachment.name):
        volumes.setdefault(attachment.node, []).append(attachment)
    for machine in machines:
        machine.instance = snapshot.lookups.get(machine.key) or snapshot.listing.get(machine.key)
        if nodes := machine.nodes or machine.vanished:
            machine.pods = snapshot.pods.get(nodes[0].name)
            machine.volumes = tuple(volumes.get(nodes[0].name, ()))
