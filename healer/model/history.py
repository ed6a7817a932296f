"""What people need to know of the past. The stored names are format version 1 of the history ConfigMap."""

from msgspec import field

from healer.model.durations import Time
from healer.model.instance_ids import short_name
from healer.model.objects import Ref
from healer.model.pod_names import NamesPods
from healer.model.record import Record
from healer.model.repairs import Course, Ending
from healer.model.typed_names import TypedName, bare_name

HISTORY_VERSION = 1


class Episode(NamesPods, frozen=True, kw_only=True):
    """One fault that healer acted on, or would have."""

    rule: str
    object: Ref
    key: str  # the machine's, or else the object's
    machine: str | None = None
    machine_type: str | None = None
    began: Time
    due: Time  # when healer first acted, or would have
    ended: Time | None = None
    dry_run: bool = False
    disrupts: bool = False  # it ends a machine that still exists
    actions: tuple[str, ...] = ()
    asked_by: str | None = None
    ending: Ending = Ending.OPEN
    pods_down: int = 0
    down_since: Time | None = None
    lost: tuple[str, ...] = ()
    course: Course = Course()
    pool: str | None = None

    def concerns(self, name: str, namespace: str | None = None) -> bool:
        own = {self.rule, self.machine, self.pool, self.object.name}
        own |= {short_name(self.object.name)} if self.object.kind == "Node" else set()
        is_its_own = name == str(self.object) or bare_name(name) in own
        return is_its_own or any(map(TypedName.of(name, namespace).covers_pod, (*self.pods, *self.course.down)))


class Blip(Record, frozen=True, order=True):
    """A node with a stateful pod that fell silent, and came back by itself."""

    at: Time
    seconds: int  # for which it was NotReady
    pool: str = ""


class Day(Record, frozen=True, kw_only=True):
    repairs: int = 0
    nodes_repaired: int = 0
    seconds_to_heal: int = 0  # summed over the repairs
    pods_freed: int = 0
    volumes_freed: int = 0
    would_have_acted: int = 0
    recovered: int = 0  # of those
    without_room: int = 0  # the most that a dry run planned at once, and had no room to follow


class PauseRecord(Record, frozen=True, kw_only=True):
    at: Time
    by: str
    reason: str
    until: Time | None = None
    lifted_by: str | None = None
    replacements_only: bool = False


class History(Record, frozen=True, kw_only=True):
    episodes: tuple[Episode, ...] = ()
    days: dict[str, Day] = field(default_factory=dict)  # by UTC date
    pauses: tuple[PauseRecord, ...] = ()
    blips: tuple[Blip, ...] = ()
    filed: tuple[str, ...] = ()  # the latest repairs that the days count, so that none counts twice
