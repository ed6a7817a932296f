"""What healer remembers between passes. The stored names are format version 1 of the state ConfigMap."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from healer.model.durations import LATEST, Time, format_time
from healer.model.faults import code_of
from healer.model.machines import MachineId
from healer.model.objects import Condition, Node, Ref

if TYPE_CHECKING:  # a host is joined from a snapshot, which holds the state
    from healer.model.hosts import Host

STATE_VERSION = 1
HOUR = timedelta(hours=1)
_IN_TURN = "healer replaces them one at a time"
EVERYTHING = "*"  # in place of a list that would be too long to keep


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    pass


class Pause(Record, frozen=True, kw_only=True):
    reason: str
    by: str
    at: Time
    until: Time | None = None


class Disruption(Record, frozen=True, kw_only=True):
    key: str
    name: str
    rule: str
    at: Time
    uids: tuple[str, ...] = ()
    pool: str | None = None
    zone: str | None = None
    unhealthy: bool = False
    finished: bool = False
    asked_by: str | None = None
    failed_at: Time | None = None
    refused_at: Time | None = None  # when the cloud was last asked to end it
    refusal: str | None = None  # in the cloud's own words; None where it agreed
    set_aside: bool = False  # its last step was refused, so it gives its turn to a neighbour

    def is_recent(self, now: datetime) -> bool:
        return now - self.at < HOUR

    def is_under_way(self, now: datetime) -> bool:
        return not self.finished and not self.set_aside and self.is_recent(now)

    def covers(self, key: str, uids: tuple[str, ...]) -> bool:
        """An Azure VM's name can come back, so the objects must be the same too."""
        return not self.finished and self.key == key and (not self.uids or not set(self.uids).isdisjoint(uids))


class OpenRepair(Record, frozen=True, kw_only=True):
    """One that healer began, and whose effect it has not seen yet."""

    rule: str
    object: Ref
    key: str  # the machine's, or else the object's uid
    since: Time  # when the fault began
    at: Time  # of healer's latest step
    scope: str | None = None
    uids: tuple[str, ...] = ()
    pool: str | None = None


class LastSeen(Record, frozen=True, kw_only=True):
    """A troubled Node, in case it goes and leaves its pods or volumes behind."""

    name: str
    uid: str
    machine: MachineId
    created: Time
    silent_since: Time
    labels: dict[str, str] = {}  # only those that a decision reads

    def as_node(self) -> Node:
        ready = Condition("Ready", "Unknown", self.silent_since)
        return Node(
            name=self.name,
            uid=self.uid,
            created=self.created,
            labels=self.labels,
            conditions=(ready,),
            machine=self.machine,
        )


class Boot(Record, frozen=True, kw_only=True):
    id: str = ""
    rebooted: Time | None = None  # when that was first seen, during this fault


def place_of(pool: str | None, zone: str | None) -> str:
    return f"{pool}/{zone}"


def scopes_of(pool: str | None, zone: str | None) -> list[str]:
    """The circuit breakers that a machine is under."""
    return [*([f"pool {pool}"] if pool else []), *([f"zone {zone}"] if zone else []), "cluster"]


class BreakerCause(StrEnum):
    TOO_MANY = "TooMany"
    ALL_DOWN = "AllDown"
    MANY_SCOPES = "ManyScopes"


class Breaker(Record, frozen=True, kw_only=True):
    cause: str  # a BreakerCause; an earlier healer stored a sentence
    opened: Time
    cleared: Time | None = None
    failed: int = 0
    total: int = 0
    spared: tuple[str, ...] = ()  # machines that failed days apart from the outage
    replaced: tuple[str, ...] = ()  # each pool/zone whose replacements have been healthy for an hour
    is_half_open: bool = False  # that is so wherever Karpenter's machines failed

    def describe(self, scope: str, cooldown: timedelta) -> str:
        causes: dict[str, str] = {
            BreakerCause.TOO_MANY: f"{self.failed} of {self.total} machines failed together",
            BreakerCause.ALL_DOWN: f"all {self.failed} of its nodes went NotReady together",
            BreakerCause.MANY_SCOPES: f"{self.failed} pools and zones are unhealthy",
        }
        where, cause = "the cluster" if scope == "cluster" else scope, causes.get(self.cause, self.cause)
        if self.is_half_open:
            return (
                f"The circuit breaker is half open for {where}: {cause}, and their replacements are healthy. {_IN_TURN}"
            )
        if self.cleared:
            until = format_time(self.cleared + cooldown)
            return f"The circuit breaker is open for {where}, cooling down until {until}, after {cause}"
        return f"The circuit breaker is open for {where}: {cause}"


class FailedTogether(Record, frozen=True, kw_only=True):
    """Machines that failed within two minutes of each other, and are too few to open a circuit breaker."""

    first: Time
    last: Time
    count: int
    waiting: str  # the names of those that are still there

    def describe(self) -> str:
        failed = f"{self.count} machines failed together at {format_time(self.first)}"
        return f"The circuit breaker is half open for {self.waiting}: {failed}. {_IN_TURN}"


class FailedReplacements(Record, frozen=True, kw_only=True):
    """Disruptions in one pool, each of a machine that came after the one before and failed alike."""

    fault: str
    length: int
    at: Time
    newest: Time  # the pool's youngest machine at that time; anything younger is a replacement

    @property
    def code(self) -> str:
        return code_of(self.fault)

    @property
    def is_a_loop(self) -> bool:
        return self.length >= 3

    def is_replacement(self, host: "Host") -> bool:
        return bool(host.objects) and min(item.created for item in host.objects) > self.newest


class FailedJoin(Record, frozen=True, kw_only=True):
    pool: str
    claim: str
    at: Time
    fault: str | None = None  # a JoinFault


class Standing(IntEnum):
    """Whose policy the state keeps: a higher one is never replaced by a lower."""

    VISITOR = 0  # outside a pod, with no namespace set
    NAMED = 1  # outside a pod, with the namespace set
    POD = 2


class Installation(Record, frozen=True, kw_only=True):
    standing: Standing
    healer_version: str
    policy: str | None  # JSON; None where it is too large to keep
    cluster_name: str | None = None
    aws_account_id: str | None = None
    notifies: bool = False


class Entry(Record, frozen=True, kw_only=True):
    at: Time
    rule: str
    object: Ref
    outcome: str
    actions: tuple[str, ...] = ()
    message: str | None = None
    asked_by: str | None = None


class Notice(Record, frozen=True, kw_only=True):
    at: Time
    type: str
    text: str
    rule: str | None = None
    object: Ref | None = None
    outcome: str | None = None
    pool: str | None = None
    zone: str | None = None
    count: int = 1  # of like findings that it stands for


class State(Record, frozen=True, kw_only=True):
    observed_at: Time | None = None
    pause: Pause | None = None
    installation: Installation | None = None
    controller: str | None = None  # Karpenter's Deployment, once seen
    other_controllers: tuple[str, ...] = ()
    disruptions: tuple[Disruption, ...] = ()
    # The faults that the last pass saw, and when each began.
    first_seen: dict[str, Time] = field(default_factory=dict, name="sightings")
    breakers: dict[str, Breaker] = {}
    failed_together: tuple[FailedTogether, ...] = ()
    failed_replacements: dict[str, FailedReplacements] = field(default_factory=dict, name="streaks")
    failed_joins: tuple[FailedJoin, ...] = ()
    ignored: tuple[str, ...] = ()  # pools and machines with healer/ignore, for when they cannot be read
    invisible: tuple[str, ...] = ()  # machines that the cloud did not know while their kubelets were alive
    seen_ending: tuple[str, ...] = ()
    seen_terminated: tuple[str, ...] = ()
    host_directories: dict[str, tuple[str, ...]] = {}  # by machine: what its pods wrote to, in words
    boots: dict[str, Boot] = {}  # by the Node's uid
    shifted_zones: dict[str, Time] = {}
    last_seen: tuple[LastSeen, ...] = ()
    repairs: tuple[OpenRepair, ...] = ()
    dry_run: "State | None" = None  # a recorded dry run's own clocks, which make nothing due for a healing pass
    taken_over: tuple[Time, ...] = ()  # the pauses of other states that this one has adopted
    overlays_woken: Time | None = None
    history: tuple[Entry, ...] = ()
    announced: tuple[str, ...] = ()
    outbox: tuple[Notice, ...] = ()

    @property
    def controllers(self) -> tuple[str, ...]:
        return (self.controller, *self.other_controllers) if self.controller else ()

    def with_controllers(self, names: Sequence[str]) -> "State":
        return replace(self, controller=names[0] if names else None, other_controllers=tuple(names[1:]))

    def taking_over(self, other: "State") -> "State":
        """Its spent budget, what it could not see, and its pause: once, so that resuming here lifts it."""
        own = {(each.key, each.at) for each in self.disruptions}
        spent = (each for each in other.disruptions if self.observed_at is None or each.is_recent(self.observed_at))
        charges = (replace(each, asked_by=None) for each in spent if (each.key, each.at) not in own)
        invisible = tuple(sorted({*self.invisible, *other.invisible}))
        state = replace(self, disruptions=(*charges, *self.disruptions), invisible=invisible)
        if other.pause is None or other.pause.at in self.taken_over:
            return state
        longer_pause = max(filter(None, (self.pause, other.pause)), key=lambda pause: pause.until or LATEST)
        return replace(state, pause=longer_pause, taken_over=(*self.taken_over[-9:], other.pause.at))

    def pause_at(self, now: datetime) -> Pause | None:
        return self.pause if self.pause and (self.pause.until is None or now < self.pause.until) else None

    def charge_for(self, key: str, uids: tuple[str, ...]) -> Disruption | None:
        return next((charge for charge in reversed(self.disruptions) if charge.covers(key, uids)), None)

    def standing_charge(self, host: "Host", since: datetime, now: datetime) -> Disruption | None:
        """A machine is charged once. After its hour, a charge stands only for a drain under the same fault."""
        charge = self.charge_for(host.key, host.uids)
        goes_on = charge and (host.drain_began or host.is_ending) and since <= charge.at
        return charge if charge and (goes_on or charge.is_recent(now)) else None
