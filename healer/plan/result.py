"""How a pass ended."""

from dataclasses import dataclass

from healer.model.findings import Decision, Outcome
from healer.model.reasons import Reason
from healer.model.repairs import Repair
from healer.model.snapshot import Source
from healer.model.state import State
from healer.plan.planner import Plan

_LEAVE_A_PASS_INCOMPLETE = (Reason.LEASE_HELD, Reason.LEASE_LOST, Reason.INTERRUPTED)


@dataclass(frozen=True)
class PassResult:
    plan: Plan
    decisions: tuple[Decision, ...]
    state: State
    dry_run: bool = True
    failures: tuple[Source, ...] = ()  # of healer's own book-keeping
    filed: tuple[Repair, ...] = ()  # the repairs whose endings this pass was the one to file
    warnings: tuple[str, ...] = ()  # of detail that gave way while it acted

    @classmethod
    def of_dry_run(cls, plan: Plan) -> "PassResult":
        return cls(plan, plan.decisions, plan.state)

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple({source.name: source for source in (*self.plan.view.sources, *self.failures)}.values())

    @property
    def is_complete(self) -> bool:
        return all(source.ok for source in self.sources) and not any(
            decision.outcome is Outcome.FAILED
            or (decision.blocker and decision.blocker.reason in _LEAVE_A_PASS_INCOMPLETE)
            for decision in self.decisions
        )
