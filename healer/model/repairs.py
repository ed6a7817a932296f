"""The one record of a repair. The budget, the history, notices, metrics and `status` all follow from it."""

from datetime import datetime
from enum import StrEnum

from msgspec import field

from healer.model.durations import HOUR, Time
from healer.model.objects import Ref
from healer.model.pod_names import NamesPods
from healer.model.record import Record


class Stage(StrEnum):
    """A repair's stages, in the order in which a machine passes through them. The last two each stand alone."""

    DEFEND = "defend"
    REBOOT = "reboot"
    DRAIN = "drain"
    SHUTDOWN = "shutdown"
    CLEAN_UP = "clean-up"
    DETACH = "detach"
    DATA_LOST = "data-lost"
    CRD = "crd"
    CHANGE = "change"


class Ending(StrEnum):
    HEALED = "healed"
    RECOVERED = "recovered"  # by itself
    REMOVED = "removed"  # by someone else
    OPEN = "open"


class Toll(Record, frozen=True, kw_only=True):
    """The most that a repair's fault was seen to cost."""

    pods_held: int = 0  # when the machine was gone, as are the volumes
    volumes_held: int = 0
    pods_down: int = 0
    down_since: Time | None = None
    lost: tuple[str, ...] = ()
    lost_volumes: tuple[str, ...] = ()  # whose claims must be deleted before their pods can start


class TakenStep(Record, frozen=True):
    action: str
    at: Time
    by: str | None = None  # who asked for it, where healer did not act by itself


class Course(Record, frozen=True, kw_only=True):
    """The times of an incident, for its timeline. No decision reads them."""

    heartbeat: Time | None = None  # the kubelet's last
    not_ready: Time | None = None
    steps: tuple[TakenStep, ...] = ()
    down: tuple[str, ...] = ()  # the first few pods
    served: tuple[tuple[str, Time], ...] = ()  # when each of those was Ready again


class Repair(NamesPods, frozen=True, kw_only=True):
    key: str  # the machine's, or else the object's uid
    object: Ref
    rule: str  # the one that began it
    began: Time  # the fault
    opened: Time
    stage: Stage
    since: Time  # in that stage, or healer's latest step in it
    summary: str = ""
    asked_by: str | None = None
    actions: tuple[str, ...] = ()
    ending: Ending = Ending.OPEN
    ended: Time | None = None
    is_filed: bool = False  # its ending is in the history, and has been told

    uids: tuple[str, ...] = ()
    attachments: tuple[str, ...] = ()  # their uids
    scope: str | None = None
    pool: str | None = None
    zone: str | None = None
    labels: tuple[tuple[str, str], ...] = ()  # only those that the policy selects by
    machine: str | None = None
    machine_type: str | None = None
    toll: Toll = Toll()
    course: Course = Course()
    has_unlisted_steps: bool = False  # an earlier release took them, and only the history may name them

    # Of a disruption:
    charged: Time | None = None  # to the budget
    failed_at: Time | None = None  # where the machine was down, for the circuit breaker
    requested: str | None = None  # the rule under which a person asked, for as long as that fault lasts
    asked_cloud: Time | None = None
    refusal: str | None = None  # in the cloud's own words; None where it agreed
    rebooted: Time | None = None  # saved before the cloud is asked, as is the next
    boot_id: str = ""
    workloads: tuple[str, ...] = ()  # of a reboot: those whose other machines must wait for it
    gives_way: bool = field(default=False, name="setAside")  # it cannot go on for now, so a neighbour gets its turn

    @property
    def is_open(self) -> bool:
        return self.ending is Ending.OPEN

    @property
    def seconds(self) -> float:
        """How long it took from the fault to the repair's ending."""
        return max(0.0, ((self.ended or self.since) - self.began).total_seconds())

    def spends_budget(self, now: datetime) -> bool:
        return self.charged is not None and now - self.charged < HOUR

    def takes_a_turn(self, now: datetime) -> bool:
        return self.is_open and self.stage is not Stage.DETACH and not self.gives_way and self.spends_budget(now)

    def is_of(self, key: str, uids: tuple[str, ...]) -> bool:
        """An Azure VM's name can come back, so its objects must be the same too."""
        return self.key == key and not (self.uids and uids and set(self.uids).isdisjoint(uids))
