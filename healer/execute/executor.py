"""Acting on a plan: take the Lease, run the repairs side by side, record what was done."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import structlog
from msgspec import structs

from healer.actions.declaration import ACTIONS
from healer.errors import HealerError
from healer.execute.attempt import Attempt, StopRepair
from healer.execute.audit_log import AuditLog
from healer.execute.backup_writer import back_up_crds
from healer.execute.event_queue import EventQueue
from healer.execute.gate import INTERRUPTED
from healer.execute.lease import Lease, LeaseHeldError
from healer.execute.notify import send_outbox, webhooks_of
from healer.execute.owners import remove_owners
from healer.execute.recorder import Recorder
from healer.execute.runner import Runner
from healer.execute.state_writer import StateWriter
from healer.execute.wiring import gate_for
from healer.model.findings import Action, Decision, Outcome
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Ending
from healer.model.snapshot import Source
from healer.model.state import Installation
from healer.observe.observer import Observer
from healer.plan.follow_up import ended, is_worth_telling
from healer.plan.planner import Plan, with_defences
from healer.plan.result import PassResult
from healer.policy.schema import Limits
from healer.tasks import StoppedError, all_of, clock, unless_stopped

_LEASE_TIMEOUT = 20.0
_REPAIRS_AT_ONCE = 100  # with more, each write would queue for seconds behind the others' reads
_A_FEW = 20  # more clean-ups than this give way to a look at a new ghost
_LARGEST_STORED_POLICY = 50_000


@dataclass
class PlanExecutor:
    """One process may carry out several plans side by side. A machine is in the hands of one of them."""

    observer: Observer
    lease: Lease
    webhook: str | None
    installation: Installation | None  # what a healing pass records of itself
    installed_limits: Limits | None  # for a guest, whose own policy must not close the installation's circuit breakers
    _busy: set[str] = field(default_factory=set)
    _sending: asyncio.Lock = field(default_factory=asyncio.Lock)
    _has_no_owners: bool = False

    async def act(self, plan: Plan, stop: asyncio.Event) -> PassResult:
        """Carry out the plan of a whole pass, and keep its records."""
        recorder = self._recorder(plan)
        async with recorder.events.writing(stop):
            async with self._lease_for([*plan.planned, *plan.planned_defences], stop) as refusal:
                if isinstance(refusal, LeaseHeldError):  # its holder sees the same, and keeps the records
                    refused = tuple(_refused(decision, refusal) for decision in plan.decisions)
                    return PassResult(plan, refused, plan.state, False)
                await recorder.note_pass(self._installation(plan), self.installed_limits, self._busy)
                defences = await self._take(plan.planned_defences, plan, stop, recorder, refusal)
                plan = with_defences(plan, defences)
                decisions = await self._repair(plan, stop, recorder, refusal)
            await self._back_up_crds(plan, stop, recorder)
            await recorder.file(plan)
            await self._notify(plan, recorder)
            if plan.request.name is None:  # after the notices, which must not wait for an Event
                await recorder.warn_owners(decisions)
        return self._result(plan, decisions, recorder)

    async def repair(self, plan: Plan, stop: asyncio.Event) -> PassResult:
        """Carry out the plan of a quick pass, which saw some machines and learnt nothing about the others."""
        recorder = self._recorder(plan)
        async with recorder.events.writing(stop):
            async with self._lease_for(plan.planned, stop) as refusal:
                decisions = await self._repair(plan, stop, recorder, refusal)
            await recorder.file()
            await self._notify(plan, recorder)
        return self._result(plan, decisions, recorder)

    async def record(self, plan: Plan, stop: asyncio.Event) -> PassResult:
        """A dry run that changes no user's object, and keeps healer's own records."""
        recorder = self._recorder(plan)
        await recorder.note_dry_run(self._installation(plan))
        await recorder.note_outcomes(plan.decisions)
        await recorder.file(plan, dry_run=True)
        await self._notify(plan, recorder)
        result = self._result(plan, plan.decisions, recorder)
        state = structs.replace(plan.state, outbox=result.state.outbox)
        return replace(result, decisions=plan.decisions, state=state, dry_run=True)

    @cached_property
    def _store(self) -> StateWriter:
        return StateWriter(self.observer.reader.api)

    def _recorder(self, plan: Plan) -> Recorder:
        api = self.observer.reader.api
        events = EventQueue(api, can_wait=_is_a_mass(plan.planned))
        return Recorder(plan, api, self._store, events, notifies=self.webhook is not None)

    async def _back_up_crds(self, plan: Plan, stop: asyncio.Event, recorder: Recorder) -> None:
        if plan.policy.crds.uses("backup") and plan.request.name is None and not stop.is_set():
            try:
                await back_up_crds(self.observer.reader, plan.view)
            except (HealerError, ValueError) as error:
                recorder.failures.append(Source("kubernetes/crd-backups", False, str(error)))

    def _installation(self, plan: Plan) -> Installation | None:
        if self.installation is None:
            return None
        stored = plan.policy.as_stored()
        fits = len(stored) <= _LARGEST_STORED_POLICY
        return structs.replace(self.installation, policy=stored if fits else None, last_pass=plan.view.now)

    async def _notify(self, plan: Plan, recorder: Recorder) -> None:
        api = self.observer.reader.api
        if not self._has_no_owners:
            with_backups = plan.policy.crds.uses("backup")
            self._has_no_owners = await remove_owners(api, api.home.namespace, with_backups=with_backups)
        webhooks = webhooks_of(self.webhook, plan.policy)
        if (
            unset := {name for notice in recorder.state.outbox for name in notice.to if self.installation}
            - webhooks.keys()
        ):
            structlog.get_logger().warning(
                "could not notify, because these variables are not set", webhooks=sorted(unset)
            )
        if webhooks and recorder.state.outbox and not self._sending.locked():
            async with self._sending:
                cluster = structs.replace(plan.view.snapshot.cluster, name=plan.view.cluster_name)
                recorder.state = await send_outbox(webhooks, self._store, cluster, api.now) or recorder.state

    def _result(self, plan: Plan, decisions: tuple[Decision, ...], recorder: Recorder) -> PassResult:
        shown = {decision.finding.key for decision in decisions} | self._busy
        over = (ended(repair) for repair in recorder.filed if is_worth_telling(repair) and repair.key not in shown)
        decisions += tuple(each for each in over if plan.request.wants(each.finding))
        return PassResult(
            plan,
            decisions,
            recorder.state,
            dry_run=False,
            failures=tuple(recorder.failures),
            filed=tuple(recorder.filed),
            warnings=recorder.events.warnings,
        )

    async def _repair(
        self, plan: Plan, stop: asyncio.Event, recorder: Recorder, refusal: HealerError | None
    ) -> tuple[Decision, ...]:
        done = await self._take(plan.planned, plan, stop, recorder, refusal)
        taken = {decision.finding: decision for decision in done}
        decisions = tuple(taken.get(decision.finding) or _unless_in_hand(decision) for decision in plan.decisions)
        # The end of a repair is told when its record is filed.
        await recorder.note_outcomes(
            [decision for decision in decisions if decision.outcome is not Outcome.HEALED or not _is_a_repair(decision)]
        )
        return decisions

    async def _take(
        self, planned: list[Decision], plan: Plan, stop: asyncio.Event, recorder: Recorder, refusal: HealerError | None
    ) -> list[Decision]:
        """Take the planned steps, but for machines that another plan has in hand."""
        own = [decision for decision in planned if decision.finding.key not in self._busy]
        if refusal:
            return [_refused(decision, refusal) for decision in own]
        if not own:
            return []
        keys = {decision.finding.key for decision in own}
        self._busy |= keys
        try:
            return await self._run_all(own, plan, stop, recorder)
        finally:
            self._busy -= keys

    @contextlib.asynccontextmanager
    async def _lease_for(self, planned: list[Decision], stop: asyncio.Event) -> AsyncIterator[HealerError | None]:
        """Hold the actor Lease if anything is planned. Yields why it could not be taken, or None."""
        refusal = None
        async with contextlib.AsyncExitStack() as held:
            try:
                if planned:
                    self.observer.progress("Taking the actor Lease")
                    await unless_stopped(held.enter_async_context(self.lease.shared(_LEASE_TIMEOUT)), stop)
            except HealerError as error:
                refusal = error
            yield refusal

    async def _run_all(
        self, planned: list[Decision], plan: Plan, stop: asyncio.Event, recorder: Recorder
    ) -> list[Decision]:
        is_a_mass = _is_a_mass(planned)
        gate = gate_for(plan, planned, self.observer, self.lease, self._store, stop, can_wait=is_a_mass)
        audit_log = AuditLog(recorder.events, plan.request.asker)
        room = asyncio.Semaphore(_REPAIRS_AT_ONCE)
        finished = 0

        async def run(decision: Decision) -> Decision:
            nonlocal finished
            async with room:
                runner = Runner(replace(decision, asked_by=plan.request.asker), plan, gate, audit_log)
                result = await runner.run()
                if is_a_mass:  # so that many records end, and the next begin, in one write of the state
                    await asyncio.sleep(-clock() % 1)
            result = await _settled(result, runner.attempt, recorder)
            finished += 1
            self.observer.progress(f"Healing: {finished} of {len(planned)}")
            return result

        self.observer.progress(f"Healing: 0 of {len(planned)}")
        return await all_of(map(run, planned))


async def _settled(result: Decision, attempt: Attempt, recorder: Recorder) -> Decision:
    """Record the attempt, and give it the outcome that its repair's record now shows."""
    if not _is_a_repair(result):
        return replace(result, outcome=Outcome.HEALED) if attempt.is_seen_done else result
    record = await recorder.note_attempt(attempt, result)
    if record and record.is_open:
        return replace(result, stage=record.stage)
    if not attempt.is_seen_done:
        return replace(result, stage=None)
    if record and record.ending is Ending.HEALED:
        return replace(result, outcome=Outcome.HEALED, stage=None)
    return replace(result, outcome=Outcome.BLOCKED, blocker=StopRepair.changed("It has gone already").blocker)


def _is_a_mass(planned: list[Decision]) -> bool:
    return sum(decision.steps[0].action is Action.CONFIRM_GONE for decision in planned) > _A_FEW


def _is_a_repair(decision: Decision) -> bool:
    return any(ACTIONS[step.action].is_a_repair for step in decision.finding.steps)


def _refused(decision: Decision, refusal: HealerError) -> Decision:
    if decision.outcome is not Outcome.PLANNED:
        return decision
    taken = Blocker(Reason.LEASE_HELD, str(refusal), "Try again; `healer status` shows who is acting.")
    blocker = INTERRUPTED if isinstance(refusal, StoppedError) else taken
    return replace(decision, outcome=Outcome.BLOCKED, blocker=blocker, steps=())


def _unless_in_hand(decision: Decision) -> Decision:
    if decision.outcome is not Outcome.PLANNED:
        return decision
    return replace(decision, outcome=Outcome.STARTED, note="healer is taking its steps", steps=())
