"""What a guard is asked about."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from healer.model.drills import DrillMachine
from healer.model.findings import Step
from healer.model.machines import Machine
from healer.model.reasons import Blocker
from healer.model.state import State
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.policy.schema import Policy


class Override(StrEnum):
    """All that a person may set aside, and only for one machine."""

    PAUSE = "pause"
    BREAKER = "breaker"
    BUDGET = "budget"


@dataclass(frozen=True, kw_only=True)
class StepContext:
    """The terms on which a step is proposed."""

    policy: Policy
    settings: RuleSettings
    since: datetime  # when the fault began
    fault: str | None = None
    is_hurried: bool = False
    by_hand: bool = False  # a person asks in this pass
    requested_by_user: bool = False  # or asked in an earlier one, about this same fault
    despite: frozenset[Override] = frozenset()
    drill: DrillMachine | None = None
    earlier: tuple[Step, ...] = ()  # for the planner: the steps that will have been taken by then


@dataclass(frozen=True)
class GuardInput:
    step: Step
    view: ClusterView
    state: State
    context: StepContext

    @property
    def machine(self) -> Machine:
        """The machine of the step's own target. `check` has refused a step whose target is no machine's."""
        machine = self.view.machine_of(self.step.target)
        assert machine is not None
        return machine


Guard = Callable[[GuardInput], Blocker | None]
