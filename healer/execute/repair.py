"""The repair of one finding, as its steps see it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from healer.clouds.base import Clouds
from healer.clouds.writing import CloudWriter
from healer.errors import ServiceError
from healer.execute.backup_writer import BackupWriter
from healer.execute.writer import Writer
from healer.kube.reader import Reader
from healer.model.findings import Finding, Outcome, Step
from healer.model.hosts import Host
from healer.model.objects import Node, Pod, VolumeAttachment
from healer.model.reasons import Blocker, Reason
from healer.model.view import ClusterView
from healer.policy.schema import Policy
from healer.tasks import SharedRead


class StopRepair(Exception):
    """Ends a repair early, for a reason that is no failure."""

    def __init__(self, outcome: Outcome, blocker: Blocker | None = None, note: str | None = None) -> None:
        self.outcome, self.blocker, self.note = outcome, blocker, note

    @classmethod
    def blocked(cls, blocker: Blocker) -> "StopRepair":
        return cls(Outcome.BLOCKED, blocker)

    @classmethod
    def changed(cls, what: str) -> "StopRepair":
        return cls.blocked(
            Blocker(Reason.CHANGED, f"{what}, so healer stopped", "Nothing: the next pass looks afresh.")
        )


@dataclass(frozen=True)
class Clients:
    """What the gate hands to a step that it lets through."""

    reader: Reader
    writer: Writer
    backups: BackupWriter
    clouds: Clouds
    cloud_writer: CloudWriter
    check_lease: Callable[[], None]
    attachments: SharedRead[list[VolumeAttachment]]
    stop: asyncio.Event


@dataclass
class Repair:
    finding: Finding  # the gate keeps it fresh
    view: ClusterView  # and this too, for a CRD
    policy: Policy
    note: str | None = None
    pods_released: int = 0
    volumes_released: int = 0
    pods_seen: dict[str, Pod] = field(default_factory=dict)  # by uid, over every attempt at the step
    volumes_seen: frozenset[str] = frozenset()
    grace_ends: float | None = None  # Karpenter's time to finish by itself
    undone: Step | None = None
    rewritten_as: str | None = None

    @property
    def host(self) -> Host:
        assert self.finding.host is not None
        return self.finding.host

    @property
    def node(self) -> Node:
        return self.host.nodes[0]


# A step gives a few words on what it did, or None where there was nothing left to do.
Handler = Callable[[Clients, Repair, Step], Awaitable[str | None]]


async def wait_for(is_done: Callable[[], Awaitable[bool]], seconds: float, stop: asyncio.Event | None = None) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.1
    while not await is_done():
        left = deadline - time.monotonic()
        if left <= 0 or (stop and stop.is_set()):
            return False
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 2, 1.0)
    return True


async def wait_until_it_works(read: Callable[[], Awaitable[object]], seconds: float) -> None:
    """The API server takes a moment to serve a changed CRD. The last attempt raises its own error."""

    async def works() -> bool:
        try:
            await read()
        except ServiceError:
            return False
        return True

    if not await wait_for(works, seconds):
        await read()
