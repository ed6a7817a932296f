"""What a guard is asked about."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from healer.model.findings import Step
from healer.model.hosts import Host
from healer.model.reasons import Blocker
from healer.model.state import State
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.policy.schema import Policy


class Despite(StrEnum):
    """All that a person may set aside, and only for one machine."""

    PAUSE = "pause"
    BREAKER = "breaker"
    BUDGET = "budget"


@dataclass(frozen=True, kw_only=True)
class Terms:
    """On what terms a step is proposed."""

    policy: Policy
    settings: RuleSettings
    since: datetime  # when the fault began
    fault: str | None = None
    is_hurried: bool = False
    by_hand: bool = False  # a person asks in this pass
    attended: bool = False  # or asked in an earlier one, about this same fault
    despite: frozenset[Despite] = frozenset()
    earlier: tuple[Step, ...] = ()  # for the planner: the steps that will have been taken by then


@dataclass(frozen=True)
class Case:
    step: Step
    view: ClusterView
    state: State
    terms: Terms

    @property
    def host(self) -> Host:
        """Found from the step's own target. `check` has refused a step whose target is no machine's."""
        host = self.view.host_of(self.step.target)
        assert host is not None
        return host


Guard = Callable[[Case], Blocker | None]
