"""The truth about each machine, and what kubelets, Kubernetes, Karpenter and the cloud make of it.

The delays are those measured beside Karpenter's AWS provider 1.12 and Azure provider 1.7.1.
"""

import asyncio
import itertools
from dataclasses import dataclass, field

from msgspec.structs import replace

from healer.model import names
from healer.model.objects import (
    ClassRef,
    Condition,
    Event,
    Node,
    NodeClaim,
    PersistentVolume,
    Pod,
    Taint,
    Term,
    VolumeAttachment,
)
from healer.model.providers import parse_provider_id, provider_of

from .clock import DAY, at, clock, later, now

BOOTS_IN, SHUTS_DOWN_IN, UNKNOWN_AFTER, TOLERATES_FOR, POD_GRACE = 25, 40, 50, 300, 30
STARTS_IN = 8  # after a reboot, a kubelet says for that long that it is not ready
COLLECTS_PODS_IN, DETACHES_BY_FORCE_IN = 71, 360
CONSOLIDATES_EVERY, SUCCESSOR_STARTS_IN = 45, 100
DISRUPTION_BUDGET = 2  # the default 10%, in a pool of 11 to 20 nodes. Each NotReady node takes one
STORAGE_DRIVER = "linstor.csi.linbit.com"


@dataclass(eq=False)
class Box:
    """One machine, as it really is."""

    number: int
    pool: str
    zone: str
    started: float
    cluster: str = "prod"
    other_account: bool = False  # healer's credentials cannot see it
    is_karpenters: bool = True  # else a node group's
    protection: str | None = None
    data: str | None = None  # how it keeps the only copy of something on its own disks
    workload: str = ""  # whose data that is
    data_pod: Pod | None = None
    tolerates: bool = True  # that pod, a NotReady node
    is_asked_for: bool = False  # by name, by that pod's successor
    was_seen_sick: bool = False  # healer has had a whole pass since its Node failed
    together: object = None  # shared by the few machines that failed in the same second
    is_written_off: bool = False  # cut off for an hour, while its replacement worked
    cut_off_with: tuple = ()  # those that the same outage caught, where replacements work
    power: str = "running"
    power_since: float = 0
    broken_since: float | None = None  # by a fault of its own, for good
    troubles: dict[object, str] = field(default_factory=dict)  # what ails it, each with the Ready status it gives
    silent_since: float | None = None
    is_replaced: bool = False
    is_cured_by_a_reboot: bool = False
    reboots: int = 0  # that healer asked for
    node: Node | None = None
    claim: NodeClaim | None = None
    pods: list[Pod] = field(default_factory=list)
    agents: list[Pod] = field(default_factory=list)  # the DaemonSets' pods
    waiting: list[Pod] = field(default_factory=list)  # Pending, for this machine or for its disk
    drivers: list[str] = field(default_factory=list)
    attachments: list[VolumeAttachment] = field(default_factory=list)
    volumes: list[PersistentVolume] = field(default_factory=list)
    cloud: str = "aws"

    def __post_init__(self):
        self.name, self.provider_id = f"node-{self.number}", f"aws:///{self.zone}/i-{self.number:08x}"
        if self.cloud == "azure":
            self.name = f"aks-{self.name}"
            self.provider_id = (
                f"azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines/{self.name}"
            )
        self.id = parse_provider_id(self.provider_id)

    @property
    def heartbeat(self):
        return at(clock() - 5 if self.silent_since is None else self.silent_since)

    @property
    def held_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.is_stateful and pod.deleted and self.status == "Unknown"]

    @property
    def pending(self) -> list[Pod]:
        """A pod that is bound to another node waits only for as long as this one has the disk."""
        return [pod for pod in self.waiting if not pod.node or self.attachments]

    @property
    def status(self) -> str:
        statuses = set(self.troubles.values())
        return "Unknown" if self.power != "running" or "Unknown" in statuses else "False" if statuses else "True"

    def edit(self, kind: str, **changes) -> None:
        item = replace(getattr(self, kind), **changes)
        item = replace(item, revision=str(int(item.revision) + 1))
        setattr(self, kind, None if item.deleted and not item.finalizers else item)


def _pod(app: str, box: Box, created, **fields) -> Pod:
    name = f"{app}-{box.number}"
    return Pod(name=name, uid=name, created=created, namespace=app, **{"owner": name} | fields)


class World:
    def __init__(self, *, has_ghost_bug: bool, cloud: str = "aws"):
        self.provider = provider_of(cloud)
        self.has_ghost_bug = has_ghost_bug and cloud == "aws"  # Karpenter never sees that a reclaimed instance is gone
        self.consolidates = False
        self.on_consolidation = lambda box: None
        self.boxes: list[Box] = []
        self.outages: dict[object, tuple] = {}  # each with whom it catches and their status, for new machines too
        self.faults: list[str] = []  # of healer, its sources, Karpenter and the control plane
        self.events: list[Event] = []
        self.cannot_launch: dict[str, float] = {}  # by pool: since when
        self.frozen_pools: set[str] = set()
        self.pool_marks: dict[str, dict[str, str]] = {}
        self.changed_at, self.changed = 0.0, asyncio.Event()
        self._numbers = itertools.count(1)

    def note_change(self) -> None:
        self.changed_at = clock()
        self.changed.set()

    def add(self, pool, zone, *, age=2 * DAY, claim=True, node=True, pods=("web",), **truth) -> Box:
        box = Box(next(self._numbers), pool, zone, clock() - age, cloud=self.provider.name, **truth)
        self.boxes.append(box)
        box.drivers.append(self.provider.disk_driver)
        born = at(box.started)
        common = {"created": born, "revision": "1", "provider_id": box.provider_id, "machine": box.id}
        common |= {"labels": {names.ZONE_LABEL: zone} | ({names.POOL_LABEL: pool} if box.is_karpenters else {})}
        if node:
            held = (names.FINALIZER,) if claim else ()
            ready = (Condition("Ready", "True", born),)
            box.node = Node(name=box.name, uid=box.name, finalizers=held, conditions=ready, boot_id="first", **common)
            box.pods = [_pod(app, box, born) for app in pods]
            if "runner" in pods:
                box.pods[-1] = replace(box.pods[-1], host_paths=("/var/run/docker.sock",))
            if "database" in pods:
                box.pods[-1] = replace(box.pods[-1], is_stateful=True, volume_claims=(f"data-{box.number}",))
                folders = ("/var/lib/kubelet/plugins", "/var/lib/fluent-bit", "/opt/datadog-agent/run")
                box.agents = [_pod("agent", box, born, belongs_to_node=True, host_paths=folders)]
                zonal = ((Term(names.ZONE_LABEL, "In", (zone,)),),)
                claim_name, driver = f"database/data-{box.number}", self.provider.disk_driver
                box.volumes.append(PersistentVolume(f"pv-{box.number}", claim_name, zonal, driver=driver))
                disk = {"node": box.name, "driver": self.provider.disk_driver, "node_id": box.id.name, "revision": "1"}
                disk["volume"] = f"pv-{box.number}"
                box.attachments = [
                    VolumeAttachment(name=f"disk-{box.number}", uid=box.name + "/disk", created=born, **disk)
                ]
        if claim:
            box.claim = NodeClaim(
                name=f"claim-{box.number}",
                uid=f"claim-{box.number}",
                finalizers=(names.FINALIZER,),
                conditions=(Condition("Registered", "True", born), Condition("Initialized", "True", born)),
                node_name=box.name,
                node_class=ClassRef("default", self.provider.class_kind),
                **common,
            )
        return box

    def store_data(self, box: Box, how: str, *, workload="", is_stateful=False) -> None:
        box.data, box.workload, box.was_seen_sick = how, workload or f"broker-{box.number}", False
        name = f"broker-{box.number}"
        if how == "served volume":  # whose pod runs on another node
            box.drivers.append(STORAGE_DRIVER)
            box.agents.append(_pod("satellite", box, now(), belongs_to_node=True, host_paths=("/var/lib/linstor.d",)))
            box.volumes.append(PersistentVolume(f"served-{box.number}", f"broker/{name}", driver=STORAGE_DRIVER))
            return
        keeps = {"host_paths": ("/mnt/nvme",)} if how == "host directory" else {"volume_claims": (name,)}
        box.data_pod = _pod("broker", box, now(), owner=box.workload, is_stateful=is_stateful, **keeps)
        box.pods.append(box.data_pod)
        if how == "local volume":
            pin = ((Term(names.HOSTNAME_LABEL, "In", (box.name,)),),)
            box.volumes.append(PersistentVolume(f"local-{box.number}", f"broker/{name}", pin, is_local=True))

    # People

    def cordon(self, box: Box, *, is_cordoned=True) -> None:
        if box.node:
            taints = [taint for taint in box.node.taints if taint.key != names.CORDON_TAINT]
            taints += [Taint(names.CORDON_TAINT, "NoSchedule", "", now())] * is_cordoned
            box.edit("node", unschedulable=is_cordoned, taints=tuple(taints))
            self.note_change()

    def force_delete_pods(self, box: Box) -> None:
        """A database's successor lands on another node, and waits there for the disk."""
        elsewhere = next((other.name for other in self.boxes if other.node and other.status == "True"), "")
        databases = [pod for pod in box.pods if pod.namespace == "database" and elsewhere]
        box.waiting += [
            replace(pod, uid=f"{pod.uid}+", created=now(), deleted=None, node=elsewhere) for pod in databases
        ]
        box.pods = []
        self._follow_data_pod(box)
        self.replace(box)
        self.note_change()

    # Machines and their kubelets

    def reboot(self, box: Box) -> None:
        """As the kubelet tells of it, once it is back."""
        box.edit("node", boot_id=f"boot at {clock()}")
        self.events.append(Event(about=box.node.ref, reason=names.REBOOTED, message="", first=now(), last=now()))

    def reboot_by_the_cloud(self, box: Box) -> None:
        box.reboots += 1
        if box.is_cured_by_a_reboot:
            later(SHUTS_DOWN_IN + BOOTS_IN, self._come_back, box)

    def _come_back(self, box: Box) -> None:
        if box.node and box.power == "running":
            self.reboot(box)
            box.broken_since = None
            self.afflict(box, "starting", "False")
            self.afflict(box, "crash", None)
            later(STARTS_IN, self.afflict, box, "starting", None)

    def afflict(self, box: Box, cause: object, status: str | None) -> None:
        box.troubles = {key: value for key, value in (box.troubles | {cause: status}).items() if value}
        self._kubelet_changed(box)

    def set_power(self, box: Box, power: str) -> None:
        if box.power in ("terminated", power) or (box.power == "shutting-down" and power != "terminated"):
            return
        box.power, box.power_since = power, clock()
        if power == "running":
            box.started = clock()
            self.afflict(box, "booting", "Unknown")
            later(BOOTS_IN, self.afflict, box, "booting", None)
        elif power == "shutting-down":
            later(SHUTS_DOWN_IN, self.set_power, box, "terminated")
        elif power == "terminated":
            later(3, self.karpenter, box)
        self._kubelet_changed(box)

    def _kubelet_changed(self, box: Box) -> None:
        self.note_change()
        if box.status != "Unknown":
            box.silent_since = None
            self.post_status(box)
        elif box.silent_since is None:
            box.silent_since = clock()
            later(UNKNOWN_AFTER + 1, self.post_status, box)

    def post_status(self, box: Box) -> None:
        """The kubelet's own report, or the node controller's verdict on its silence."""
        is_too_early = box.silent_since is not None and clock() - box.silent_since < UNKNOWN_AFTER
        if box.node is None or is_too_early or "control plane" in self.faults:
            return
        if box.status != "Unknown":
            box.pods = [pod for pod in box.pods if not pod.deleted]
            box.attachments = box.attachments if any(pod.namespace == "database" for pod in box.pods) else []
            self._follow_data_pod(box)
        if box.node.readiness.status != box.status:
            box.edit("node", conditions=(Condition("Ready", box.status, now()),))
            later(TOLERATES_FOR, self._evict_by_taint, box, now())
            # On AWS, when its cache forgets the instance. On Azure the cloud controller deletes the Node at once.
            later(1 + box.number * 17 % 60 if box.cloud == "aws" else 3, self.karpenter, box)

    def _follow_data_pod(self, box: Box) -> None:
        """Its successor goes back to the same machine, once that is Ready."""
        if box.data_pod is None:
            return
        if any(pod.namespace == "broker" for pod in box.pods):
            box.was_seen_sick = box.was_seen_sick and box.status != "True"
            return
        if box.data == "host directory" and not box.is_asked_for and not box.was_seen_sick:
            box.data = box.data_pod = None  # nothing in the cluster tells of that data any more
            return
        is_pinned = box.is_asked_for or box.data == "local volume"
        if is_pinned and not any(pod.namespace == "broker" for pod in box.waiting):
            box.waiting.append(replace(box.data_pod, uid=f"{box.data_pod.uid} at {clock()}", created=now()))
        later(SUCCESSOR_STARTS_IN, self._start_data_pod, box)

    def _start_data_pod(self, box: Box) -> None:
        if box.node and box.status == "True" and not any(pod.namespace == "broker" for pod in box.pods):
            box.waiting = [pod for pod in box.waiting if pod.namespace != "broker"]
            box.pods.append(replace(box.data_pod, uid=f"{box.data_pod.uid} at {clock()}", created=now()))
            box.was_seen_sick = False
            self.note_change()

    def _evict_by_taint(self, box: Box, since) -> None:
        if box.node and not box.node.is_ready and box.node.readiness.since == since:
            self.evict(box, [pod for pod in box.pods if pod.namespace != "broker" or not box.tolerates])
            if self.consolidates:
                later(CONSOLIDATES_EVERY, self.consolidate, box)

    def evict(self, box: Box, pods: list[Pod]) -> None:
        """Only a live kubelet ends a pod. Its successor needs a node at once."""
        going = {pod.uid for pod in pods if not pod.deleted}
        box.pods = [replace(pod, deleted=at(clock() + POD_GRACE)) if pod.uid in going else pod for pod in box.pods]
        later(POD_GRACE, self.post_status, box)
        if going:
            self.replace(box)

    # Karpenter

    def replace(self, box: Box) -> None:
        if box.is_replaced or not box.is_karpenters or len(self.boxes) > 45:
            return
        if {"karpenter", "control plane"} & set(self.faults) or box.pool in self.cannot_launch:
            later(600, self.replace, box)
            return
        box.is_replaced = True
        new = self.add(box.pool, box.zone, age=0)
        for cause, (catches, status) in self.outages.items():
            if catches(new):
                new.is_replaced = True  # or a bad rollout would launch machines without end
                self.afflict(new, cause, status)

    def consolidate(self, box: Box) -> None:
        """A node whose pods are all marked counts as empty. Only an annotation on the Node itself keeps it."""
        if not box.node or not box.claim or box.claim.deleted or any(not pod.deleted for pod in box.pods):
            return
        if box.node.is_ready and not box.data_pod:  # other pods soon fill it
            return
        not_ready = sum(other.pool == box.pool and bool(other.node) and not other.node.is_ready for other in self.boxes)
        is_held_back = not_ready >= DISRUPTION_BUDGET or box.pool in self.frozen_pools
        is_down = {"karpenter", "control plane"} & set(self.faults)
        if is_held_back or is_down or box.node.annotations.get(names.DO_NOT_DISRUPT) == "true":
            later(CONSOLIDATES_EVERY, self.consolidate, box)
            return
        self.on_consolidation(box)
        box.edit("claim", deleted=now())
        self.note_change()
        self.karpenter(box)

    def karpenter(self, box: Box) -> None:
        if box.claim is None:
            return
        if {"karpenter", "control plane"} & set(self.faults):
            later(600, self.karpenter, box)
        elif box.power == "terminated":
            self._clear_away(box)
        elif box.claim.deleted and box.power != "shutting-down":
            self._drain(box)

    def _drain(self, box: Box) -> None:
        if box.node and not box.node.deleted:
            box.edit("node", deleted=now())
        self.evict(box, box.pods)
        # It does not wait for a pod that is over a minute past its grace period.
        if any(pod.deleted > at(clock() - 60) for pod in box.pods):
            later(30, self.karpenter, box)
        else:
            later(6, self.set_power, box, "shutting-down")

    def _clear_away(self, box: Box) -> None:
        if box.node and box.node.is_ready and not box.claim.deleted:
            return
        was_reclaimed = "reclaim" in box.troubles
        for kind in ("node", "claim"):
            if item := getattr(box, kind):
                is_stuck = self.has_ghost_bug and was_reclaimed
                box.edit(kind, deleted=item.deleted or now(), finalizers=item.finalizers if is_stuck else ())
        self.replace(box)
        later(COLLECTS_PODS_IN, self.collect_pods, box)

    # Kubernetes, once a Node has gone or is out of service

    def collect_pods(self, box: Box) -> None:
        if box.node is None:
            box.pods, box.agents = [], []
            later(DETACHES_BY_FORCE_IN, box.attachments.clear)

    def detach_if_out_of_service(self, box: Box) -> None:
        if box.node and not box.pods and any(taint.is_ours for taint in box.node.taints):
            box.attachments.clear()
