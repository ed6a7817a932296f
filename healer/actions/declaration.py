"""The declaration of an action, and of a stage of a repair.

The gate, the repair's record, the chart's roles, `doctor` and the manual's tables all follow from these.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from healer.model.findings import Action, Finding, Step
from healer.model.machines import Machine
from healer.model.permissions import Permission
from healer.model.reasons import Reason
from healer.model.repairs import Repair, Stage
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.safety.guard_input import Guard


class ActionClass(Enum):
    CLEAN_UP = auto()  # clears away after a dead machine
    DISRUPTION = auto()  # ends or restarts a machine that still exists, so it is charged to the limits
    DEFENCE = auto()  # keeps Karpenter from ending a machine
    CHANGE = auto()  # changes an object, and ends no machine
    DRILL = auto()  # ends a sound machine that `healer drill` made for that. It is no repair, and is charged to nothing
    UNDO = auto()  # takes back a step of another repair, and so is no repair of its own


@dataclass(frozen=True)
class Prospect:
    """What is known when a person is told what a repair would come to."""

    finding: Finding
    view: ClusterView
    settings: RuleSettings
    is_planned: bool
    start: datetime  # when the first step would be taken
    rule_may_terminate: bool

    @property
    def machine(self) -> Machine:
        assert self.finding.machine is not None
        return self.finding.machine

    @property
    def will(self) -> str:
        return "will" if self.is_planned else "would"


@dataclass(frozen=True, kw_only=True)
class Declaration:
    kind: ActionClass
    target: str  # the kind of object
    guards: tuple[Guard, ...]  # in the order in which a person would want to hear of them
    consequence: str | Callable[[Prospect], str]  # of a whole repair that begins with this action
    rights: list[Permission]
    cloud_right: str | None = None  # the method of `Cloud` that it calls
    stage: Stage = Stage.CHANGE  # which holds its test for done
    needs: frozenset[Kind] = frozenset()  # read whole
    is_enabled: Callable[[RuleSettings], bool] = lambda settings: True
    promise: str = "repair it"  # what healer says that it will do once the wait is over
    keeps_the_machine: bool = False  # so a machine that goes all the same was not healed by it
    # What else the repair's record must hold before the step is taken.
    save_first: Callable[[Repair, Machine, ClusterView], Repair] = lambda repair, machine, view: repair
    by_name: bool = False  # it acts on objects that know their Node by name alone
    undo: tuple[Reason, Action] | None = None  # for when the repair stops for that reason

    @property
    def is_a_repair(self) -> bool:
        return self.kind not in (ActionClass.UNDO, ActionClass.DRILL)


@dataclass(frozen=True, kw_only=True)
class StageDeclaration:
    # The test for done says in words what is still to happen to the machine.
    # A stage without one stands alone, and is done once its rule finds no more fault.
    remains: Callable[[Repair, Machine, ClusterView], str | None] | None = None
    needs: tuple[Kind, ...] = ()  # for a stage that stands alone: what must have been read to tell
    timeout: timedelta = timedelta(minutes=30)
    own_timeout: Callable[[RuleSettings], timedelta] = lambda settings: settings.drain_may_last  # where it is longer
    # What a person is asked to do once that has passed.
    then: str = "Look at `healer explain {name}`, and at the machine in the cloud's console."


ACTIONS: dict[Action, Declaration] = {}
STAGES = {Stage.CHANGE: StageDeclaration(then="Look at it with `healer explain {name}`.")}


def takes(steps: Iterable[Step], kind: ActionClass) -> bool:
    """Whether any of the steps is of that class."""
    return any(class_of(step.action) is kind for step in steps)


def class_of(action: Action) -> ActionClass | None:
    return ACTIONS[action].kind if action in ACTIONS else None


def keeps_the_machine(action_name: str) -> bool:
    """Whether an action, by the name under which it is recorded, is one that keeps the machine."""
    return any(declared.keeps_the_machine for action, declared in ACTIONS.items() if str(action) == action_name)
