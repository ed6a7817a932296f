"""Taking one finding's steps in order, each through the gate, and saying how it went."""

import contextlib
from dataclasses import replace

import structlog

from healer.errors import ConflictError, HealerError, RefusedError, StaleError
from healer.execute import claim_repair, cleanup, crds, disruption
from healer.execute.audit_log import AuditLog
from healer.execute.gate import Gate
from healer.execute.lease import LeaseLostError
from healer.execute.repair import Clients, Handler, Repair, StopRepair
from healer.model.findings import Action, Decision, Outcome, Remedy, Step, StepResult
from healer.model.reasons import Blocker, Reason
from healer.model.text import shorten
from healer.plan.planner import Plan
from healer.telemetry.tracing import span

log = structlog.get_logger()

_HANDLERS: dict[Action, Handler] = {
    Action.CONFIRM_GONE: cleanup.confirm_gone,
    Action.TAINT: cleanup.taint,
    Action.FORCE_DELETE_PODS: cleanup.force_delete_pods,
    Action.WAIT_FOR_VOLUMES: cleanup.wait_for_volumes,
    Action.DELETE_NODE: cleanup.delete,
    Action.REMOVE_FINALIZER: cleanup.remove_finalizer,
    Action.REMOVE_TAINT: cleanup.remove_taint,
    Action.DELETE_CLAIM: disruption.delete_claim,
    Action.CORDON: disruption.cordon,
    Action.UNCORDON: disruption.uncordon,
    Action.EVICT_PODS: disruption.evict_pods,
    Action.TERMINATE: disruption.terminate,
    Action.DELETE_ATTACHMENT: disruption.delete_attachment,
    Action.CREATE_CRD: crds.create_crd,
    Action.UPDATE_CRD: crds.update_crd,
    Action.REWRITE_OBJECTS: crds.rewrite_objects,
    Action.TRIM_STORED_VERSIONS: crds.trim_stored_versions,
    Action.SERVE_OLD_VERSION: claim_repair.serve_old_version,
    Action.SAVE_ORIGINALS: claim_repair.save_originals,
    Action.CONVERT_CLAIMS: claim_repair.convert_claims,
    Action.DROP_OLD_VERSION: claim_repair.drop_old_version,
}
_FRESH_STARTS = 4


class Runner:
    def __init__(self, decision: Decision, plan: Plan, gate: Gate, audit_log: AuditLog) -> None:
        self._planned, self._gate, self._audit_log = decision, gate, audit_log
        self._repair = Repair(decision.finding, plan.view, plan.policy)
        self._taken: list[Step] = []
        self._clients: Clients | None = None  # once the gate has let a step through

    async def run(self) -> Decision:
        """Never raises for one finding's trouble, which must not stop the others."""
        finding, repair = self._planned.finding, self._repair
        with span(f"heal {finding.rule}", rule=finding.rule, object=str(finding.object)):
            try:
                ending = await self._take_all()
            except StopRepair as halt:
                ending = halt
                await self._end_early(
                    StepResult.PENDING if halt.outcome is Outcome.STARTED else StepResult.SKIPPED, halt
                )
            except LeaseLostError as error:
                ending = StopRepair.blocked(Blocker(Reason.LEASE_LOST, str(error), "Nothing: the next pass goes on."))
            except Exception as error:
                ending = await self._fail(error)
            if repair.undone:
                await self._audit_log.record(finding, repair.undone)
        untaken = [replace(step, result=StepResult.SKIPPED) for step in self._planned.steps[len(self._taken) :]]
        steps = (*self._taken, *untaken, *filter(None, [repair.undone]))
        return Decision(
            finding,
            ending.outcome,
            ending.blocker,
            ending.note,
            None,
            steps,
            repair.pods_released,
            repair.volumes_released,
        )

    async def _take_all(self) -> StopRepair:
        repair, remedy = self._repair, self._planned.finding.remedy
        for step in self._planned.steps:
            with span(f"step {step.action}", action=str(step.action), target=str(step.target)):
                async with (
                    self._gate.proving if remedy is Remedy.CLEANUP and not self._taken else contextlib.nullcontext()
                ):
                    detail = await self._take(step)
                await self._record(StepResult.DONE if detail else StepResult.SKIPPED, detail)
            if detail and step.action is Action.TERMINATE:
                await self._gate.hold_off(repair, "The cloud agreed to end the machine, but it is still there")
        if self._clients is None:
            raise StopRepair.changed("It now needs other steps")
        if remedy is Remedy.CLEANUP:
            await (cleanup.check_cleared if repair.finding.host else disruption.check_detached)(self._clients, repair)
        return StopRepair(Outcome.STARTED if remedy is Remedy.DISRUPTION else Outcome.HEALED, note=repair.note)

    async def _take(self, step: Step) -> str | None:
        """A step whose object changed under it, or whose write was held up, passes the gate again."""
        for _ in range(_FRESH_STARTS):
            with contextlib.suppress(ConflictError, StaleError):
                return await self._attempt(step)
        return await self._attempt(step)

    async def _attempt(self, step: Step) -> str | None:
        repair = self._repair
        clients = await self._gate.admit(repair, step)
        if repair.finding.remedy is Remedy.UNDO and self._planned.finding.remedy is not Remedy.UNDO:
            undo = repair.finding.steps[0]
            if clients := await self._gate.admit(repair, undo):
                repair.undone = replace(
                    undo, result=StepResult.DONE, detail=await _HANDLERS[undo.action](clients, repair, undo)
                )
            raise StopRepair.changed("It recovered")
        if clients is None:
            return None
        self._clients = clients
        is_cleanup = step.action is Action.DELETE_CLAIM and repair.finding.proves_itself
        return await (cleanup.delete if is_cleanup else _HANDLERS[step.action])(clients, repair, step)

    async def _record(self, result: StepResult, detail: str | None) -> None:
        if len(self._taken) < len(self._planned.steps):
            self._taken.append(replace(self._planned.steps[len(self._taken)], result=result, detail=detail))
            await self._audit_log.record(self._planned.finding, self._taken[-1])

    async def _end_early(self, result: StepResult, halt: StopRepair) -> None:
        await self._record(result, None)
        if self._clients and halt.blocker and halt.blocker.reason is Reason.KARPENTER_RUNNING:
            with contextlib.suppress(HealerError):  # the report warns of the unfinished repair either way
                if await claim_repair.withdraw_old_version(self._clients):
                    detail = "withdrawn early, because Karpenter is starting"
                    self._repair.undone = Step(
                        Action.DROP_OLD_VERSION, self._repair.finding.object, StepResult.DONE, detail
                    )

    async def _fail(self, error: Exception) -> StopRepair:
        message = str(error) if isinstance(error, HealerError) else f"A bug in healer: {error!r}"
        if not isinstance(error, HealerError):
            log.error("step crashed", exc_info=error)
        await self._record(StepResult.FAILED, shorten(message, 500))
        if not isinstance(error, RefusedError):
            return StopRepair(
                Outcome.FAILED, Blocker(Reason.STEP_FAILED, message, "The next pass tries again. Run `healer doctor`.")
            )
        with contextlib.suppress(HealerError):  # then the next pass merely asks again
            await self._gate.hold_off(self._repair, shorten(message, 200))
        fix = f"Lift the cloud's protection, then run `healer heal {self._repair.finding.object.name}`."
        return StopRepair(Outcome.FAILED, Blocker(Reason.CLOUD_REFUSED, message, fix))
