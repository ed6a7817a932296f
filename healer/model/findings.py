"""What a rule found, what would repair it, and what was decided."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto

from healer.model.hosts import Host
from healer.model.objects import Ref
from healer.model.reasons import Blocker


class Action(StrEnum):
    CONFIRM_GONE = "confirm-gone"
    TAINT = "taint-out-of-service"
    FORCE_DELETE_PODS = "force-delete-pods"
    WAIT_FOR_VOLUMES = "wait-for-volumes"
    DELETE_NODE = "delete-node"
    DELETE_CLAIM = "delete-nodeclaim"
    REMOVE_FINALIZER = "remove-finalizer"
    REMOVE_TAINT = "remove-taint"
    CORDON = "cordon"
    UNCORDON = "uncordon"
    EVICT_PODS = "evict-pods"
    TERMINATE = "terminate-instance"
    DELETE_ATTACHMENT = "delete-volumeattachment"
    CREATE_CRD = "create-crd"
    UPDATE_CRD = "update-crd"
    SERVE_OLD_VERSION = "serve-old-version"
    SAVE_ORIGINALS = "save-originals"
    CONVERT_CLAIMS = "convert-nodeclaims"
    DROP_OLD_VERSION = "drop-old-version"
    REWRITE_OBJECTS = "rewrite-objects"
    TRIM_STORED_VERSIONS = "trim-stored-versions"


READ_ONLY_ACTIONS = (Action.CONFIRM_GONE, Action.WAIT_FOR_VOLUMES)


class StepResult(StrEnum):
    PLANNED = "planned"
    DONE = "done"
    SKIPPED = "skipped"  # not reached, or no longer needed
    PENDING = "pending"
    FAILED = "failed"


@dataclass(frozen=True)
class Step:
    action: Action
    target: Ref
    result: StepResult = StepResult.PLANNED
    detail: str | None = None


class Remedy(Enum):
    """Decides which brakes apply."""

    NONE = auto()
    CLEANUP = auto()  # after a dead machine
    DISRUPTION = auto()  # ends a machine that still exists
    CRD = auto()
    UNDO = auto()  # takes back healer's own taint or cordon


@dataclass(frozen=True)
class Impact:
    pods: int = 0
    volumes: int = 0
    pools: int = 0
    machines: int = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    object: Ref
    summary: str
    evidence: tuple[str, ...]
    since: datetime
    advice: str  # the next thing that a person can do
    rule: str = ""  # the registry fills it in
    host: Host | None = None
    labels: dict[str, str] = field(default_factory=dict)
    impact: Impact = Impact()
    hints: tuple[str, ...] = ()

    remedy: Remedy = Remedy.NONE
    steps: tuple[Step, ...] = ()
    blocker: Blocker | None = None  # a safety rule that the rule itself can see
    progress: str | None = None  # what is under way, where there is no step to take yet
    begun: bool = False  # its repair has visibly started
    must_finish: bool = False  # leaving it half done is worse than going on, whatever the mode

    after: timedelta | None = None  # where a condition has its own
    ordinary_at_first: bool = False  # every healthy machine passes through this state
    first_seen: dict[str, datetime] = field(default_factory=dict)  # for the next pass to remember
    needs_second_sight: bool = False
    fault: str | None = None  # how an unhealthy machine failed, for the loop guard

    @property
    def identity(self) -> tuple[str, str]:
        return self.rule, self.object.uid or self.object.name

    @property
    def proves_itself(self) -> bool:
        """A clean-up after a dead machine makes its own few reads, so that hundreds can run at once."""
        return bool(self.steps) and self.steps[0].action is Action.CONFIRM_GONE


class Outcome(StrEnum):
    PLANNED = "planned"
    HEALED = "healed"
    STARTED = "started"
    WAITING = "waiting"
    BLOCKED = "blocked"
    REPORTED = "reported"
    FAILED = "failed"


@dataclass(frozen=True)
class Decision:
    finding: Finding
    outcome: Outcome
    blocker: Blocker | None = None
    note: str | None = None
    due: datetime | None = None
    steps: tuple[Step, ...] = ()
    pods_released: int = 0
    volumes_released: int = 0

    @property
    def message(self) -> str | None:
        return self.blocker.message if self.blocker else self.note

    @property
    def done(self) -> list[Step]:
        """The steps that changed something."""
        return [step for step in self.steps if step.result is StepResult.DONE and step.action not in READ_ONLY_ACTIONS]
