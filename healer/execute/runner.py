"""Taking one finding's steps in order, each through the gate, and saying how it went."""

import contextlib
from dataclasses import replace

import structlog

from healer.actions.consequences import loss_sentences
from healer.actions.declaration import ACTIONS
from healer.errors import AdmissionError, ConflictError, HealerError, RefusedError, StaleError
from healer.execute.attempt import HANDLERS, Attempt, StopRepair
from healer.execute.audit_log import AuditLog
from healer.execute.gate import Gate
from healer.execute.lease import LeaseLostError
from healer.model.findings import Decision, Outcome, Step, StepResult
from healer.model.reasons import Blocker, Reason
from healer.model.text import shorten
from healer.plan.planner import Plan
from healer.telemetry.tracing import span

log = structlog.get_logger()

_FRESH_STARTS = 4


class Runner:
    def __init__(self, decision: Decision, plan: Plan, gate: Gate, audit_log: AuditLog) -> None:
        self.attempt = Attempt(decision.finding, decision.finding, plan.view, plan.policy)
        self._decision = decision
        self._finding = decision.finding
        self._steps = list(decision.steps)
        self._gate = gate
        self._audit_log = audit_log
        self._is_reviewed = plan.request.review is not None and plan.request.name is None
        self._taken: list[Step] = []

    async def run(self) -> Decision:
        """Take the steps. Whether that has healed anything is for the repair's record to say.

        This never raises for one finding's trouble, which must not stop the others.
        """
        finding = self._finding
        attempt = self.attempt
        with span(f"heal {finding.rule}", rule=finding.rule, object=str(finding.object)):
            try:
                await self._take_all()
                end = self._after_the_last_step()
            except StopRepair as stop:
                end = stop
                self._record(StepResult.PENDING if stop.outcome is Outcome.STARTED else StepResult.SKIPPED, None)
            except AdmissionError as error:
                end = StopRepair.blocked(Blocker(Reason.ADMISSION_REFUSED, f"Admission refused a step: {error}"))
            except LeaseLostError as error:
                end = StopRepair.blocked(Blocker(Reason.LEASE_LOST, str(error), "Nothing: the next pass goes on."))
            except Exception as error:
                end = self._fail(error)
            undone = await self._undo(end.blocker.reason) if end.blocker else []
        untaken = [replace(step, result=StepResult.SKIPPED) for step in self._steps[len(self._taken) :]]
        self._audit_log.record_pods(finding, attempt.pods_taken)
        note = ". ".join(dict.fromkeys(filter(None, [end.note, attempt.note, *attempt.refusals.values()]))) or None
        steps = (*self._taken, *untaken, *undone)
        return replace(self._decision, outcome=end.outcome, blocker=end.blocker, note=note, steps=steps)

    async def _take_all(self) -> None:
        for number, step in enumerate(self._steps):
            with span(f"step {step.action}", action=str(step.action), target=str(step.target)):
                detail = await self._take(step)
                self._record(StepResult.DONE if detail else StepResult.SKIPPED, detail)
            # A reviewed plan allows only its own steps, and leaves this one to the next pass.
            if self.attempt.follow_on and not self._is_reviewed:
                self._steps.insert(number + 1, self.attempt.follow_on)
            self.attempt.follow_on = None
        if verify := HANDLERS[self._steps[-1].action].verify:
            await verify(self._gate.reads, self.attempt, self._steps[-1])
            self.attempt.is_seen_done = True

    def _after_the_last_step(self) -> StopRepair:
        if self.attempt.blocker:
            return StopRepair.blocked(self.attempt.blocker)
        loss = loss_sentences(self._finding.harm.lost).rstrip(".") if self.attempt.is_seen_done else None
        return StopRepair(Outcome.STARTED, note=loss)

    async def _take(self, step: Step) -> str | None:
        """A step whose object changed under it, or whose write was held up, passes the gate again."""
        for _ in range(_FRESH_STARTS):
            with contextlib.suppress(ConflictError, StaleError):
                return await self._try(step)
        return await self._try(step)

    async def _try(self, step: Step) -> str | None:
        handler = HANDLERS[step.action]
        if handler.prepare:
            await handler.prepare(self._gate.reads, self.attempt, step)
        if handler.has_work and not handler.has_work(self.attempt):
            return None
        clients = await self._gate.admit(self.attempt, step)
        return await handler.take(clients, self.attempt, step) if clients else None

    async def _undo(self, reason: Reason) -> list[Step]:
        """Take back each step whose declaration says that it must not stay once a repair stops for this reason."""
        undone = []
        for step in self._steps:
            when, action = ACTIONS[step.action].undo or (None, None)
            if when is not reason or action is None:
                continue
            with contextlib.suppress(StopRepair, HealerError):  # then the next pass finds what is left
                if detail := await self._take(Step(action, step.target)):
                    undone.append(Step(action, step.target, StepResult.DONE, detail))
                    self._audit_log.record(self._finding, undone[-1])
        return undone

    def _record(self, result: StepResult, detail: str | None) -> None:
        if len(self._taken) < len(self._steps):
            self._taken.append(replace(self._steps[len(self._taken)], result=result, detail=detail))
            self._audit_log.record(self._finding, self._taken[-1])

    def _fail(self, error: Exception) -> StopRepair:
        message = str(error) if isinstance(error, HealerError) else f"A bug in healer: {error!r}"
        if not isinstance(error, HealerError):
            log.error("step crashed", exc_info=error)
        self._record(StepResult.FAILED, shorten(message, 500))
        if isinstance(error, RefusedError):
            return StopRepair(Outcome.FAILED, Blocker(Reason.CLOUD_REFUSED, message))
        fix = "The next pass tries again. Run `healer doctor`."
        return StopRepair(Outcome.FAILED, Blocker(Reason.STEP_FAILED, message, fix))
