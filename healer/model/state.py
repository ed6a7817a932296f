"""What healer remembers between passes. The stored names are format version 3 of the state ConfigMap."""

from datetime import datetime, timedelta
from enum import IntEnum, StrEnum

from msgspec import field
from msgspec.structs import replace

from healer.model.durations import LATEST, Time, format_time
from healer.model.instance_ids import InstanceId
from healer.model.objects import Condition, Node, Ref
from healer.model.record import Record
from healer.model.repairs import Repair
from healer.model.sickness import SickMachine, Sighting

STATE_VERSION = 3
_IN_TURN = "healer replaces them one at a time"
MAIN_WEBHOOK = "HEALER_WEBHOOK_URL"
EVERYTHING = "*"  # in place of a list that would be too long to keep


class Pause(Record, frozen=True, kw_only=True):
    reason: str
    by: str
    at: Time
    until: Time | None = None
    replacements_only: bool = False  # clean-ups and defences go on. An earlier healer takes it for a full pause

    def describe(self) -> str:
        what = "Terminations and reboots are paused" if self.replacements_only else "Paused"
        until = f" until {format_time(self.until)}" if self.until else ""
        return f"{what} by {self.by}{until}: {self.reason}"


class LastSeen(Record, frozen=True, kw_only=True):
    """A troubled Node, in case it goes and leaves its pods or volumes behind."""

    name: str
    uid: str
    machine: InstanceId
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


class Spells(Record, frozen=True, kw_only=True):
    """When a node turned NotReady, and when it came back, within the last hours."""

    failed: tuple[Time, ...] = ()
    recovered: tuple[Time, ...] = ()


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
    machines: str = ""  # the names of those that it counted
    exempt: tuple[str, ...] = field(default=(), name="spared")  # machines that failed days apart from the outage
    replaced: tuple[str, ...] = ()  # each pool/zone whose replacements have been healthy for an hour
    is_half_open: bool = False  # that is so wherever Karpenter's machines failed

    def describe(self, scope: str, cooldown: timedelta) -> str:
        causes: dict[str, str] = {
            BreakerCause.TOO_MANY: f"{self.failed} of {self.total} machines failed together",
            BreakerCause.ALL_DOWN: f"all {self.failed} of its nodes went NotReady together",
            BreakerCause.MANY_SCOPES: f"{self.failed} pools and zones are unhealthy",
        }
        where = "the cluster" if scope == "cluster" else scope
        cause = causes.get(self.cause, self.cause) + (f" ({self.machines})" if self.machines else "")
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
    def is_a_loop(self) -> bool:
        return self.length >= 3


class FailedJoin(Record, frozen=True, kw_only=True):
    pool: str
    claim: str
    at: Time
    fault: str | None = None  # a JoinFault


class InstallSource(IntEnum):
    """Whose policy the state keeps: a higher one is never replaced by a lower."""

    VISITOR = 0  # outside a pod, with no namespace set
    NAMED = 1  # outside a pod, with the namespace set
    POD = 2


class Installation(Record, frozen=True, kw_only=True):
    source: InstallSource = field(name="standing")
    healer_version: str
    policy: str | None  # JSON; None where it is too large to keep
    cluster_name: str | None = None
    aws_account_id: str | None = None
    notifies: bool = False
    dry_run: bool = False
    last_pass: Time | None = None  # its own, where `observed_at` may be a laptop's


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
    pods: tuple[str, ...] = ()
    next: str | None = None
    count: int = 1  # of like findings that it stands for
    id: str = ""  # the same on each attempt
    to: tuple[str, ...] = (MAIN_WEBHOOK,)  # the variables of the webhooks that have not accepted it yet


class FailedPosts(Record, frozen=True, kw_only=True):
    count: int  # of passes in a row
    next_try: Time


class State(Record, frozen=True, kw_only=True):
    observed_at: Time | None = None
    pause: Pause | None = None
    installation: Installation | None = None
    controllers: tuple[str, ...] = ()  # Karpenter's Deployments, once seen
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
    sick: dict[str, SickMachine] = {}  # by machine
    held_on: dict[str, tuple[Sighting, ...]] = {}  # by pod, for a day
    spells: dict[str, Spells] = {}  # by the Node's uid
    shifted_zones: dict[str, Time] = {}
    last_seen: tuple[LastSeen, ...] = ()
    repairs: tuple[Repair, ...] = ()
    dry_run: "State | None" = None  # a recorded dry run's own clocks, which make nothing due for a healing pass
    taken_over: tuple[Time, ...] = ()  # the pauses of other states that this one has adopted
    overlays_woken: Time | None = None
    history: tuple[Entry, ...] = ()
    announced: tuple[str, ...] = ()
    outbox: tuple[Notice, ...] = ()
    failed_posts: dict[str, FailedPosts] = {}  # by the webhook's variable
    shortened_at: Time | None = None  # when detail last gave way

    def taking_over(self, other: "State") -> "State":
        """Adopt another state's charges, unseen machines and pause: the pause once, so that resuming lifts it."""
        own = {(repair.key, repair.charged) for repair in self.repairs}
        spent = (repair for repair in other.repairs if repair.spends_budget(self.observed_at or repair.opened))
        theirs = (replace(each, requested=None, is_filed=True) for each in spent if (each.key, each.charged) not in own)
        invisible = tuple(sorted({*self.invisible, *other.invisible}))
        state = replace(self, repairs=(*theirs, *self.repairs), invisible=invisible)
        if other.pause is None or other.pause.at in self.taken_over:
            return state
        pauses = [pause for pause in (self.pause, other.pause) if pause]
        longer_pause = max(pauses, key=lambda pause: pause.until or LATEST)
        longer_pause = replace(longer_pause, replacements_only=all(pause.replacements_only for pause in pauses))
        return replace(state, pause=longer_pause, taken_over=(*self.taken_over[-9:], other.pause.at))

    @property
    def last_pass(self) -> datetime | None:
        """The installation's last pass. Where none is recorded, anyone's."""
        if self.installation and self.installation.last_pass:
            return self.installation.last_pass
        return max((each.observed_at for each in (self, self.dry_run) if each and each.observed_at), default=None)

    def pause_at(self, now: datetime) -> Pause | None:
        return self.pause if self.pause and (self.pause.until is None or now < self.pause.until) else None

    def open_repair(self, key: str, uids: tuple[str, ...] = ()) -> Repair | None:
        return next((repair for repair in reversed(self.repairs) if repair.is_open and repair.is_of(key, uids)), None)

    def with_repair(self, repair: Repair) -> "State":
        others = (each for each in self.repairs if (each.key, each.opened) != (repair.key, repair.opened))
        return replace(self, repairs=(*others, repair))
