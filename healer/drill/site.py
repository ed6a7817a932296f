"""The cluster in which a drill runs, and the few things that the drill asks of it."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field, replace
from typing import TypeVar

from healer.errors import HealerError, ServiceError
from healer.execute.drill import take_steps
from healer.execute.lease import Lease
from healer.kube import paths
from healer.kube.api import Api
from healer.kube.leases import ACTOR
from healer.kube.wire import Json, as_json
from healer.model import names
from healer.model.drills import Drill
from healer.model.findings import Decision, Finding
from healer.model.objects import Node
from healer.model.view import ClusterView
from healer.observe.observer import ExtraReads, Observer
from healer.plan.planner import Plan
from healer.plan.request import Request
from healer.policy.schema import Policy
from healer.reconciler import Reconciler
from healer.tasks import StoppedError, clock, unless_stopped

T = TypeVar("T")

NAMESPACES = "/api/v1/namespaces"
POOLS = paths.custom(names.POOL_CRD, "v1")
CLAIMS = paths.custom(names.CLAIM_CRD, "v1")
VOLUMES = "/api/v1/persistentvolumes"
CLEAN_UPS = frozenset({"ghost-node", "orphaned-nodeclaim"})
_LOOKS_EVERY = 2.0  # seconds


class DrillError(HealerError):
    """A step of the drill could not be taken. The text says why, and what to do."""


def stateful_sets(drill: Drill) -> str:
    return f"/apis/apps/v1/namespaces/{drill.namespace}/statefulsets"


@dataclass
class Site:
    observer: Observer
    policy: Policy
    identity: str
    person: str
    stop: asyncio.Event
    tell: Callable[[str], None]  # a line that stays on the screen
    show: Callable[[str], None]  # what is being waited for
    nodes: dict[str, Node] = field(default_factory=dict)  # the drill's, which may go and leave their pods behind

    @property
    def api(self) -> Api:
        return self.observer.reader.api

    async def listed(self, path: str, keep: Callable[[Json], bool] | None = None, **query: str) -> list[Json]:
        return (await self.api.list(path, as_json, keep, **query)).whole()

    async def look(self, request: Request | None = None, about: str | None = None) -> Plan:
        """Make a pass that changes nothing."""
        extra = ExtraReads(asked_about=about, removed=self.nodes)
        reconciler = Reconciler(lambda policy: self.observer.observe(policy, extra))
        return (await unless_stopped(reconciler.run_pass(self.policy, request), self.stop)).plan

    async def take(self, drill: Drill, plan: Plan, planned: list[Decision]) -> list[Decision]:
        lease = Lease(self.api, drill.namespace, ACTOR, self.identity)
        return await take_steps(plan, planned, self.observer, lease, self.stop)

    async def clear_dead_machines(self, drill: Drill, pools: Collection[str]) -> list[Decision]:
        """Clean up after those pools' dead machines, as an installation would. Returns all that concerns them."""
        plan = await self.look(Request(rules=CLEAN_UPS, follows=True))
        own = [decision for decision in plan.decisions if _is_the_drills(decision.finding, drill, pools, plan.view)]
        planned = [decision for decision in plan.planned if decision in own]
        plan = replace(plan, request=replace(plan.request, asked_by=self.person))
        return [*await self.take(drill, plan, planned), *(decision for decision in own if decision not in planned)]

    async def wait_for(self, what: str, read: Callable[[], Awaitable[T | None]], seconds: float) -> T | None:
        """Return what `read` finds, or None once the time is up. A passing failure to read only costs a turn."""
        began = clock()
        while True:
            self.show(f"Waiting for {what} ({clock() - began:.0f} s)")
            is_last = clock() - began >= seconds
            try:
                if (found := await read()) or is_last:
                    return found
            except ServiceError as error:
                if is_last or not error.transient:
                    raise
            await unless_stopped(asyncio.sleep(_LOOKS_EVERY), self.stop)
            if self.stop.is_set():
                raise StoppedError("healer was asked to stop")


def _is_the_drills(finding: Finding, drill: Drill, pools: Collection[str], view: ClusterView) -> bool:
    """A Node that has gone took its pool's name along. Then only what it has left behind says whose it was."""
    if finding.pool or finding.machine is None:
        return finding.pool in pools
    volumes = (view.volumes.get(attachment.volume) for attachment in finding.machine.volumes)
    namespaces = {volume.claim.partition("/")[0] if volume else None for volume in volumes}
    return namespaces | {pod.namespace for pod in finding.machine.workloads} == {drill.namespace}
