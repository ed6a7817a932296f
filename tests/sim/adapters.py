"""In-memory stand-ins for healer's adapters. Each call takes a moment, in which the world moves on."""

import asyncio

from healer.errors import ConflictError, ServiceError
from healer.kube.api import Home, Listing
from healer.kube.state import Stored
from healer.model import names
from healer.model.crds import Crd
from healer.model.machines import Machine, MachineState
from healer.model.objects import ClassRef, Condition, Controller, NodeClass, NodePool, PoolBudget
from healer.model.state import State

from .clock import DAY, HOUR, at, clock, later, now
from .world import Box, World

OLD = {"created": at(-90 * DAY)}
READY = (Condition("Ready", "True", OLD["created"]),)
SHAPE = {"versions": ("v1",), "served": ("v1",), "storage": "v1", "stored": ("v1",), "fields": ("spec.*", "status.*")}
CRDS = {
    name: Crd(name=name, uid=name, conditions=(Condition("Established", "True"),), **SHAPE, **OLD)
    for name in (names.POOL_CRD, names.CLAIM_CRD, names.EC2_CLASS_CRD)
}
STATES = {"stopped": MachineState.STOPPED, "terminated": MachineState.GONE}


class Killed(BaseException):
    """Nothing that healer asks for happens any more."""


class Adapter:
    def __init__(self, world: World):
        self.world = world

    async def call(self, source: str) -> None:
        await asyncio.sleep(0.05)
        if clock() > self.world.healer_dies_at:
            raise Killed
        if source in self.world.faults or (source != "cloud" and "control plane" in self.world.faults):
            raise ServiceError(f"{source} cannot be reached")

    def find(self, **wanted) -> Box | None:
        ((key, value),) = wanted.items()
        return next((box for box in self.world.boxes if getattr(box, key) == value), None)


class Reader(Adapter):
    now = property(lambda self: now())
    api = property(lambda self: self)
    home = Home()

    async def _list(self, source, read) -> Listing:
        await self.call(source)
        return Listing([item for item in map(read, self.world.boxes) if item])

    async def cluster_uid(self):
        await self.call("control plane")
        return "simulated"

    async def nodes(self, sample=False):
        return await self._list("nodes", lambda box: box.node)

    async def node(self, name):
        await self.call("nodes")
        return self.find(name=name).node

    async def heartbeats(self):
        return await self._list("leases", lambda box: box.node and (box.name, _heartbeat(box)))

    async def heartbeat(self, name):
        await self.call("leases")
        box = self.find(name=name)
        return box.node and _heartbeat(box)

    async def claim(self, name):
        await self.call("nodeclaims")
        return self.find(name=name.replace("claim", "node")).claim

    async def custom(self, name, crd, decode, sample=False):
        if name == names.CLAIM_CRD and "dropped version" in self.world.faults:
            raise ServiceError("request to convert CR from an invalid group/version: karpenter.sh/v1beta1")
        if name == names.CLAIM_CRD:
            return await self._list("nodeclaims", lambda box: box.claim)
        if name == names.EC2_CLASS_CRD:
            return Listing([self._class(pool) for pool in self._pools()])
        await self.call("nodepools")
        return Listing([self._pool(pool) for pool in self._pools()])

    def _pools(self):
        return sorted({box.pool for box in self.world.boxes if box.is_karpenters})

    def _class(self, pool):
        since = self.world.cannot_launch.get(pool)
        conditions = READY if since is None else (Condition("Ready", "False", at(since), "AMINotFound"),)
        return NodeClass(name=pool, uid=pool, kind="EC2NodeClass", conditions=conditions, **OLD)

    async def warnings(self):
        return Listing([each for each in self.world.events if each.last > at(clock() - HOUR)])

    def _pool(self, name):
        budgets = (PoolBudget("0"),) if name in self.world.frozen_pools else ()
        own = {"annotations": self.world.pool_marks.get(name, {}), "node_class": ClassRef(name, "EC2NodeClass")}
        return NodePool(name=name, uid=name, budgets=budgets, **own, **OLD)

    async def pods_on(self, name, exact):
        await self.call("pods")
        return list(self.find(name=name).pods)

    async def bound_volumes(self):
        return await self._list("volumes", lambda box: box.volume)

    async def controllers(self, selector):
        await self.call("deployments")
        found = {
            "name": "karpenter",
            "uid": "karpenter",
            "namespace": "kube-system",
            "settings": {"CLUSTER_NAME": "prod"},
        }
        return Listing([Controller(ready=int("karpenter" not in self.world.faults), **found, **OLD)])

    async def leader(self, namespace):
        return None

    async def with_pods_counted(self, controller):
        return controller

    async def crd(self, name):
        return None if name == names.CLAIM_CRD and "missing crd" in self.world.faults else CRDS.get(name)

    async def _nothing(self, *args):
        return Listing()

    async def attachments(self, keep):
        return Listing([each for box in self.world.boxes for each in box.attachments if keep(each)])

    budgets = events_for = endpoints = pending_pods = _nothing

    async def webhooks(self):
        return []


def _heartbeat(box: Box):
    return at(clock() - 5 if box.silent_since is None else box.silent_since)


class Cloud(Adapter):
    def __getitem__(self, scope):
        return self

    def _describe(self, box: Box) -> Machine:
        is_forgotten = box.power == "terminated" and clock() - box.power_since > HOUR
        if f"failing {box.zone}" in self.world.faults:
            return Machine(box.id, MachineState.UNKNOWN, "the zone does not answer")
        if is_forgotten or box.other_account or f"omitting {box.zone}" in self.world.faults:
            return Machine(box.id, MachineState.NOT_FOUND, "InvalidInstanceID.NotFound")
        return Machine(
            box.id,
            STATES.get(box.power, MachineState.RUNNING),
            box.power,
            ending=box.power == "shutting-down",
            launched=at(box.started),
            stopped=at(box.power_since) if box.power == "stopped" else None,
            zone=box.zone,
            hostname=None if box.power == "terminated" else box.name,
            karpenter=box.is_karpenters,
            clusters=(box.cluster,),
            pool=box.pool,
        )

    def join_checks(self, machine, cluster):
        return {}

    async def confirm_account(self, scope):
        return False

    async def machines(self, scope):
        await self.call("cloud")
        found = [self._describe(box) for box in self.world.boxes]
        if any(machine.state is MachineState.UNKNOWN for machine in found):
            raise ServiceError("a zone does not answer")
        return [machine for machine in found if machine.exists]

    async def named(self, scope, node_names, *, listed):
        return await self.machines(scope)

    async def look_up(self, ids):
        try:
            await self.call("cloud")
        except ServiceError as error:
            return [Machine(each, MachineState.UNKNOWN, str(error)) for each in ids]
        return [self._describe(self.find(id=each)) for each in ids]

    async def look_up_one(self, machine):
        return (await self.look_up([machine]))[0]


class Store(Adapter):
    state = State()

    async def load(self):
        await self.call("state")
        return Stored(self.state)

    async def update(self, change):
        await self.call("state")
        self.state = change(self.state)
        return self.state


class Writer(Adapter):
    """Tells the judge of every write before it takes effect."""

    def __init__(self, world, judge):
        super().__init__(world)
        self.judge = judge
        self.writes = []
        self.before_write = lambda what: None  # for a test to change the world, or to refuse

    async def _write(self, what: str, source="control plane") -> None:
        await self.call(source)
        self.before_write(what)
        self.writes.append(what)

    async def _current(self, item, verb: str) -> tuple[Box, str | None]:
        await self._write(f"{verb} {item.name}")
        box, kind = self.find(id=item.machine), "node" if item.ref.kind == "Node" else "claim"
        if (stored := getattr(box, kind)) and stored.revision != item.revision:
            raise ConflictError(f"{item.ref} has changed")
        self.world.note_change()
        return box, kind if stored else None

    async def change_node(self, node, annotations, *, taints=None, unschedulable=None):
        box, kind = await self._current(node, "patch")
        if kind is None:
            return
        if any(taint.is_ours for taint in taints or ()):
            self.judge.forced(box, "tainted")
        if unschedulable:
            self.judge.disrupted(box, "cordoned")
        box.edit(
            kind,
            annotations={key: value for key, value in (node.annotations | annotations).items() if value},
            taints=node.taints if taints is None else tuple(taints),
            unschedulable=node.unschedulable if unschedulable is None else unschedulable,
        )
        self.world.detach_if_out_of_service(box)

    async def delete(self, item):
        if item.ref.kind == "VolumeAttachment":
            await self._write(f"delete {item.name}")
            self.judge.forced(box := self.find(name=item.node), "had a volume taken")
            self.judge.seen["freed a volume"] += 1
            box.attachments.clear()
            return
        box, kind = await self._current(item, "delete")
        if kind:
            (self.judge.forced if kind == "node" else self.judge.disrupted)(box, f"had its {kind} deleted")
            box.edit(kind, deleted=now())
            later(1, self.world.karpenter, box)

    async def remove_finalizer(self, item):
        box, kind = await self._current(item, "release")
        if kind:
            self.judge.forced(box, "lost a finalizer")
            box.edit(kind, finalizers=())

    async def force_delete(self, pod):
        await self._write(f"force-delete {pod.name}")
        box = self.find(number=int(pod.name.rpartition("-")[2]))
        self.judge.forced(box, "had a pod force-deleted")
        box.pods = [each for each in box.pods if each.uid != pod.uid]
        self.world.detach_if_out_of_service(box)
        self.world.replace(box)

    async def evict(self, pod):
        await self._write(f"evict {pod.name}")
        box = self.find(number=int(pod.name.rpartition("-")[2]))
        self.judge.disrupted(box, "was drained")
        self.world.evict(box, [pod])

    async def terminate(self, machine, before_attempt, *, force):
        await self._write(f"terminate {self.find(id=machine).name}", "cloud")
        before_attempt()
        box = self.find(id=machine)
        self.judge.disrupted(box, "was terminated")
        self.world.set_power(box, "shutting-down")
