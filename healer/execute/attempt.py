"""One go at a finding's steps: what they are given, and how each action says how it is carried out."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from healer.clouds.base import Clouds
from healer.errors import ServiceError
from healer.execute.state_writer import StateWriter
from healer.execute.writer import Writer
from healer.kube.reader import Reader
from healer.model.findings import Action, Finding, Outcome, Step
from healer.model.instances import Instance
from healer.model.machines import Machine
from healer.model.objects import Node, Pod, VolumeAttachment
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Repair, TakenStep
from healer.model.view import ClusterView
from healer.policy.schema import Policy
from healer.tasks import SharedRead, clock

T = TypeVar("T")


class StopRepair(Exception):
    """Ends a repair early, for a reason that is no failure."""

    def __init__(self, outcome: Outcome, blocker: Blocker | None = None, note: str | None = None) -> None:
        self.outcome = outcome
        self.blocker = blocker
        self.note = note

    @classmethod
    def blocked(cls, blocker: Blocker) -> "StopRepair":
        return cls(Outcome.BLOCKED, blocker)

    @classmethod
    def changed(cls, what: str) -> "StopRepair":
        blocker = Blocker(Reason.CHANGED, f"{what}, so healer stopped", "Nothing: the next pass looks afresh.")
        return cls.blocked(blocker)


@dataclass(frozen=True)
class Reads:
    """All that a step has before the gate."""

    reader: Reader
    attachments: SharedRead[list[VolumeAttachment]]
    stop: asyncio.Event


@dataclass(frozen=True)
class Clients(Reads):
    """What the gate hands to a step that it lets through."""

    writer: Writer
    clouds: Clouds
    state: StateWriter
    check_lease: Callable[[], None]


@dataclass
class Attempt:
    planned: Finding
    finding: Finding  # the gate keeps it fresh
    view: ClusterView  # and this too, for a CRD
    policy: Policy
    was_admitted: bool = False
    is_seen_done: bool = False  # by the last step's `verify`
    answer: Instance | None = None  # the cloud's, from just before a clean-up
    record: Repair | None = None  # as the gate last stored it
    saving: asyncio.Future[bool] | None = None  # whether that of a clean-up could be
    announced: set[str] = field(default_factory=set)  # the actions that went into the record before they were taken
    admitted: dict[str, TakenStep] = field(default_factory=dict)  # by action
    note: str | None = None
    blocker: Blocker | None = None  # what holds the repair, though its steps were taken
    refusals: dict[str, str] = field(default_factory=dict)  # what admission refused, and what that costs
    follow_on: Step | None = None  # a step that the last one has made necessary
    pods_taken: list[Pod] = field(default_factory=list)  # force-deleted or evicted
    pods_listed: list[Pod] = field(default_factory=list)
    attachments_listed: list[VolumeAttachment] = field(default_factory=list)
    volumes_seen: frozenset[str] = frozenset()
    volumes_held: list[str] = field(default_factory=list)
    grace_ends: float | None = None  # Karpenter's time to finish by itself
    rewritten_as: str | None = None

    @property
    def machine(self) -> Machine:
        assert self.finding.machine is not None
        return self.finding.machine

    @property
    def node(self) -> Node:
        return self.machine.nodes[0]


# A step gives a few words on what it did, or None where there was nothing left to do.
Take = Callable[[Clients, Attempt, Step], Awaitable[str | None]]
Read = Callable[[Reads, Attempt, Step], Awaitable[None]]


@dataclass(frozen=True)
class Handler:
    take: Take
    prepare: Read | None  # slow reads and waits come before the gate, so that they do not age what it reads
    has_work: Callable[[Attempt], object] | None  # once prepared. If not, the gate's reads are spared
    # After the last step, this raises StopRepair unless it sees that nothing is left to do.
    # Without it the repair stays open, until a later pass finds that its stage is done.
    verify: Read | None


HANDLERS: dict[Action, Handler] = {}


def handles(
    *actions: Action,
    prepare: Read | None = None,
    has_work: Callable[[Attempt], object] | None = None,
    verify: Read | None = None,
) -> Callable[[Take], Take]:
    """Whether an action may be taken is for its declaration in `actions` and the gate."""

    def register(take: Take) -> Take:
        HANDLERS.update(dict.fromkeys(actions, Handler(take, prepare, has_work, verify)))
        return take

    return register


async def seen_by_the_step(reads: Reads, attempt: Attempt, step: Step) -> None:
    """The `verify` of a step that itself waits until its effect shows, and fails if it does not."""


async def wait_for(is_done: Callable[[], Awaitable[bool]], seconds: float, stop: asyncio.Event | None = None) -> bool:
    deadline = clock() + seconds
    pause = 0.1
    while not await is_done():
        left = deadline - clock()
        if left <= 0 or (stop and stop.is_set()):
            return False
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 2, 1.0)
    return True


async def wait_until_none(read: Callable[[], Awaitable[list[T]]], seconds: float) -> list[T]:
    """Read again and again for so long, and return what is still left."""
    left: list[T] = []

    async def is_empty() -> bool:
        nonlocal left
        left = await read()
        return not left

    await wait_for(is_empty, seconds)
    return left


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
