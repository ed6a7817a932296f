"""What a rule found, what would repair it, and what was decided."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, StrEnum
from shlex import quote

from healer.model.causes import CauseCode
from healer.model.machines import Machine
from healer.model.names import POOL_LABEL
from healer.model.objects import Ref
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Stage
from healer.model.sickness import DataKind


class Action(Enum):
    """Actions with different guards may share one name in reports: the part before the colon."""

    CONFIRM_GONE = "confirm-gone"
    TAINT = "taint-out-of-service"
    FORCE_DELETE_PODS = "force-delete-pods"
    WAIT_FOR_VOLUMES = "wait-for-volumes"
    DELETE_NODE = "delete-node"
    DELETE_CLAIM = "delete-nodeclaim"
    DELETE_DEAD_CLAIM = "delete-nodeclaim:dead"
    REMOVE_NODE_FINALIZER = "remove-finalizer:node"
    REMOVE_CLAIM_FINALIZER = "remove-finalizer:nodeclaim"
    REMOVE_TAINT = "remove-taint"
    DEFEND = "defend-node"
    RELEASE = "release-node"
    RELEASE_GIVEN_UP = "release-node:given-up"
    CORDON = "cordon"
    UNCORDON = "uncordon"
    EVICT_PODS = "evict-pods"
    TERMINATE = "terminate-instance"
    END_DRILL_MACHINE = "terminate-instance:drill"
    REBOOT = "reboot-instance"
    DELETE_ATTACHMENT = "delete-volumeattachment"
    DELETE_LEFT_ATTACHMENTS = "delete-volumeattachment:left"
    WAKE_OVERLAYS = "wake-overlays"
    CREATE_CRD = "create-crd"
    UPDATE_CRD = "update-crd"
    SERVE_OLD_VERSION = "serve-old-version"
    SAVE_ORIGINALS = "save-originals"
    CONVERT_CLAIMS = "convert-nodeclaims"
    DROP_OLD_VERSION = "drop-old-version"
    WITHDRAW_OLD_VERSION = "drop-old-version:early"
    REWRITE_OBJECTS = "rewrite-objects"
    TRIM_STORED_VERSIONS = "trim-stored-versions"

    def __str__(self) -> str:
        return self.value.partition(":")[0]


HEAL = "healer heal"
BRIEFLY = timedelta(minutes=3)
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


@dataclass(frozen=True)
class Impact:
    pods: int = 0
    volumes: int = 0
    pools: int = 0
    machines: int = 0


class RiskKind(StrEnum):
    DATA = "Data"
    CAPACITY = "Capacity"
    SERVING = "Serving"


@dataclass(frozen=True)
class Risk:
    """Something that a machine's end would lose."""

    kind: RiskKind
    what: str
    data: DataKind | None = None


@dataclass(frozen=True)
class Defence:
    """Whether Karpenter leaves alone a machine that healer keeps for its data."""

    text: str
    fix: str = ""
    is_urgent: bool = False  # something may end the machine soon, and only a person can stop that


@dataclass(frozen=True, kw_only=True)
class Harm:
    """Who is down because of a fault, and what is lost or would be."""

    down: tuple[Ref, ...] = ()  # the pods that cannot run anywhere meanwhile, marked for deletion or not
    down_since: datetime | None = None
    held_pods: tuple[str, ...] = ()  # those of them that are marked, and cannot finish
    at_risk: tuple[Risk, ...] = ()
    lost: tuple[str, ...] = ()  # with a machine that is gone
    lost_volumes: tuple[str, ...] = ()
    is_for_want_of_a_node: bool = False  # its pods cannot be scheduled, and no machine holds them


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    object: Ref
    summary: str
    evidence: tuple[str, ...]
    since: datetime
    advice: str = ""  # the next thing that a person can do
    rule: str = ""  # the registry fills it in
    machine: Machine | None = None
    labels: dict[str, str] = field(default_factory=dict)
    impact: Impact = Impact()
    hints: tuple[str, ...] = ()
    cause: CauseCode | None = None
    subkey: str = ""  # tells apart findings that may stand beside the object's main one
    pods: tuple[str, ...] = ()  # those that it hurts, beyond its machine's
    depends_on: tuple[Ref, ...] = ()  # a finding on any of these would explain this one
    is_symptom: bool = False  # it then only adds its pods to that finding
    covers: tuple[Ref, ...] = ()  # objects that need no finding of their own beside this one

    steps: tuple[Step, ...] = ()
    blocker: Blocker | None = None  # a rule may add a reason to hold back, and never take one away
    progress: str | None = None  # what is under way, where there is no step to take yet
    must_finish: bool = False  # leaving it half done is worse than going on, whatever the mode

    only_reports: bool = False  # the policy says so of its condition, whatever the rule's mode
    after: timedelta | None = None  # where a condition has its own
    # Healthy clusters pass through this state, so it gets no line until it is due, or has lasted this long.
    grace_period: timedelta = timedelta(0)
    waits_since: datetime | None = None  # for `progress`, which must not last for ever
    escalates: bool = False  # `diagnose` gives it the steps that end a node, gentlest first
    first_seen: dict[str, datetime] = field(default_factory=dict)  # for the next pass to remember
    # For a fault that the cluster does not date: the key in `first_seen` of its first sighting.
    seen_as: str | None = None
    is_serving: bool = False  # its pods are running, not held
    fault: str | None = None  # how an unhealthy machine failed: a code from `faults`
    stops_launches: bool = False  # of its NodePool; on any other object, of every pool
    stopped_launches_at: datetime | None = None  # where a later launch that worked shows that it stops none
    is_hurried: bool = False  # `after` is then shortened by the policy's heldAfter
    short_wait_ends: datetime | None = None  # when it will probably be hurried, and due
    recheck_at: datetime | None = None  # when the cluster will change in a way that the loop does not watch
    harm: Harm = Harm()  # for a machine, `diagnose` fills it in

    @property
    def identity(self) -> tuple[str, str]:
        return self.rule, (self.object.uid or self.object.name) + self.subkey

    @property
    def key(self) -> str:
        """The key of its repair's record."""
        return self.machine.key if self.machine else self.object.uid or self.object.name

    @property
    def pool(self) -> str | None:
        return (self.machine and self.machine.pool) or self.labels.get(POOL_LABEL)

    @property
    def uids(self) -> tuple[str, ...]:
        return self.machine.uids if self.machine else ()

    @property
    def failed_at(self) -> datetime | None:
        """When the machine failed, for the circuit breaker. None where it is not unhealthy."""
        return None if self.fault is None else self.first_seen[self.seen_as] if self.seen_as else self.since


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
    asked_by: str | None = None
    earlier_actions: tuple[str, ...] = ()  # of the repair whose end it tells
    command: str | None = None  # with which a person can have it repaired now. It has passed the guards
    obstacle: Blocker | None = None  # what would refuse that person
    explained_by: Finding | None = None
    more_pods: tuple[str, ...] = ()  # of the findings that this one explains
    symptoms: tuple[Finding, ...] = ()  # those of them that get no line of their own
    # In a flood, a Pending pod may stand for like ones.
    stands_for: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)
    consequence: str | None = None
    stage: Stage | None = None  # of its open repair
    is_overdue: bool = False  # a person must hear of it, whatever holds it: safety rule 14
    defence: Defence | None = None
    idle: str | None = None  # why no pass will act on it by itself

    @property
    def pods(self) -> list[str]:
        machine = self.finding.machine
        own = self.finding.pods or [pod.full_name for pod in (machine.workloads if machine else ())]
        return list(dict.fromkeys([*own, *self.more_pods]))

    @property
    def down(self) -> list[str]:
        return [] if self.outcome is Outcome.HEALED else self.harmed

    @property
    def harmed(self) -> list[str]:
        """The pods that were down when the pass began."""
        return list(dict.fromkeys(pod.name for each in (self.finding, *self.symptoms) for pod in each.harm.down))

    def count(self, pods: Iterable[str]) -> int:
        """Count these pods, with those that they stand for."""
        return sum(self.stands_for.get(pod, 1) for pod in pods)

    @property
    def message(self) -> str | None:
        return self.blocker.message if self.blocker else self.note

    @property
    def done(self) -> list[Step]:
        """The steps that changed something."""
        return [step for step in self.steps if step.result is StepResult.DONE and step.action not in READ_ONLY_ACTIONS]

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.earlier_actions, *(str(step.action) for step in self.done)]))

    @property
    def reason(self) -> Reason | None:
        return self.blocker.reason if self.blocker else None

    @property
    def next(self) -> str | None:
        """What a person can do."""
        to_keep_it = self.defence.fix if self.defence else None
        return " ".join(filter(None, [to_keep_it, self._to_repair_it])) or None

    @property
    def to_get_it_back(self) -> str | None:
        if self.command:
            return f"Get it back now: `{self.command}`."
        return (self.obstacle.fix or self.finding.advice) if self.obstacle else None

    @property
    def _to_repair_it(self) -> str | None:
        finding = self.finding
        root = self.explained_by
        if root and self.outcome is Outcome.REPORTED:
            return f"Fix {root.object.in_words} first: this follows from it."
        if self.outcome in (Outcome.BLOCKED, Outcome.FAILED):
            fix = (self.blocker and self.blocker.fix) or finding.advice
            is_offered = self.command is None or f"`{HEAL} " in fix
            return fix if is_offered else f"{fix} Or go ahead with this one now: `{self.command}`."
        if self.outcome is Outcome.REPORTED:
            return finding.advice + (f" Or let healer repair it: `{self.command}`." if self.command else "")
        if self.outcome is Outcome.STARTED and (self.asked_by or self.idle):
            then = f"{self.idle}, so nothing goes on by itself" if self.idle else "The next passes go on with it"
            return f"{then}. Follow it to its end with `{HEAL} {quote(finding.object.name)} --wait`."
        if finding.harm.down and (self.outcome is Outcome.WAITING or (self.outcome is Outcome.PLANNED and self.idle)):
            return self.to_get_it_back
        if self.outcome is Outcome.PLANNED and self.idle and self.command:
            return f"Repair it now: `{self.command}`."
        return None
