"""Acting on a plan: take the Lease, run the repairs side by side, record what was done."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from msgspec import structs

from healer.clouds.base import Clouds
from healer.clouds.writing import CloudWriter
from healer.errors import HealerError
from healer.execute.audit_log import AuditLog
from healer.execute.backup_writer import BackupWriter
from healer.execute.gate import INTERRUPTED, Gate, Refresh
from healer.execute.history_writer import update_history
from healer.execute.notify import send_outbox
from healer.execute.owners import remove_owners
from healer.execute.recorder import StateRecorder
from healer.execute.repair import Clients
from healer.execute.runner import Runner
from healer.execute.sharing import InHand, SharedLease
from healer.execute.state_writer import StateWriter
from healer.execute.writer import Writer
from healer.kube.reader import Reader
from healer.kube.writing import WritingApi
from healer.model.findings import Decision, Outcome
from healer.model.objects import VolumeAttachment
from healer.model.reasons import Blocker, Reason
from healer.model.state import Installation
from healer.plan.planner import Plan
from healer.plan.result import PassResult
from healer.policy.schema import Limits, Policy
from healer.state.episodes import with_pass
from healer.tasks import SharedRead, StoppedError, all_of, unless_stopped

_LEASE_TIMEOUT = 20.0
_REPAIRS_AT_ONCE = 100  # with more, each write would queue for seconds behind the others' reads
_LARGEST_STORED_POLICY = 50_000


@dataclass
class PlanExecutor:
    reader: Reader
    clouds: Clouds
    namespace: str
    lease: SharedLease
    webhook: str | None
    installation: Installation | None  # what a healing pass records of itself
    installed_limits: Limits | None  # for a guest, whose own policy must not close the installation's circuit breakers
    backs_up: bool
    refresh: Callable[[Plan], Refresh]
    progress: Callable[[str], None]
    in_hand: InHand = field(default_factory=InHand)
    _has_no_owners: bool = False

    async def act(self, plan: Plan, stop: asyncio.Event) -> PassResult:
        with self.in_hand.share_of(plan, lambda: self.reader.api.now) as own:
            result = await self._carry_out(own, stop, self._installation(plan.policy))
        lacked_the_lease = any(each.blocker and each.blocker.reason is Reason.LEASE_HELD for each in result.decisions)
        return result if lacked_the_lease else await self._tell(result)

    async def record(self, plan: Plan, stop: asyncio.Event) -> PassResult:
        """A dry run that changes no user's object, and keeps healer's own records."""
        recorder = StateRecorder(plan, StateWriter(WritingApi(self.reader.api), self.namespace))
        await recorder.note_dry_run(self._installation(plan.policy), notifies=self.webhook is not None)
        state = structs.replace(plan.state, outbox=recorder.state.outbox)
        return await self._tell(PassResult(plan, plan.decisions, state, failures=tuple(recorder.failures)))

    async def _tell(self, result: PassResult) -> PassResult:
        plan = result.plan
        decisions = (*result.decisions, *plan.finished) if result.dry_run else result.decisions
        await update_history(
            self.reader.api,
            self.namespace,
            lambda history: with_pass(history, plan, decisions, dry_run=result.dry_run),
        )
        if not self._has_no_owners:
            with_backups = plan.policy.crds.uses("backup")
            self._has_no_owners = await remove_owners(self.reader.api, self.namespace, with_backups=with_backups)
        if self.webhook and result.state.outbox:
            cluster = structs.replace(plan.view.snapshot.cluster, name=plan.view.cluster_name)
            await send_outbox(self.webhook, StateWriter(WritingApi(self.reader.api), self.namespace), cluster)
        return result

    def _installation(self, policy: Policy) -> Installation | None:
        stored = policy.as_stored()
        fits = len(stored) <= _LARGEST_STORED_POLICY
        return structs.replace(self.installation, policy=stored if fits else None) if self.installation else None

    async def _carry_out(self, plan: Plan, stop: asyncio.Event, installation: Installation | None) -> PassResult:
        api = WritingApi(self.reader.api)
        decisions, lease = (*plan.decisions, *plan.finished), self.lease
        if not plan.planned:
            recorder = StateRecorder(plan, StateWriter(api, self.namespace), self.installed_limits)
            await recorder.note_observations(installation)
            await recorder.note_outcomes(decisions, notifies=self.webhook is not None)
        elif blocker := await self._acquire(lease, stop):
            blocked = (replace(each, outcome=Outcome.BLOCKED, blocker=blocker, steps=()) for each in plan.planned)
            decisions = tuple(next(blocked) if each.outcome is Outcome.PLANNED else each for each in plan.decisions)
            return PassResult(plan, decisions, plan.state, dry_run=False)
        else:
            api = WritingApi(self.reader.api, lease.check)
            store = StateWriter(api, self.namespace)
            recorder = StateRecorder(plan, store, self.installed_limits)
            async with contextlib.AsyncExitStack() as held:
                held.push_async_callback(lease.leave)
                await recorder.note_observations(installation)
                gate = Gate(plan, self._clients(plan, lease, store, stop), self.refresh(plan))
                decisions = await self._run_all(plan, gate, AuditLog(api, plan.request.asker))
                decisions = (*decisions, *plan.finished)
                await recorder.note_outcomes(decisions, notifies=self.webhook is not None)
            if any(each.blocker and each.blocker.reason is Reason.LEASE_LOST for each in decisions):
                return PassResult(plan, decisions, recorder.state, dry_run=False)
        if self.backs_up and plan.is_full and not stop.is_set():
            await recorder.back_up_crds(self.reader, BackupWriter(WritingApi(self.reader.api), self.namespace))
        return PassResult(plan, decisions, recorder.state, dry_run=False, failures=tuple(recorder.failures))

    async def _acquire(self, lease: SharedLease, stop: asyncio.Event) -> Blocker | None:
        self.progress("Taking the actor Lease")
        try:
            await unless_stopped(lease.join(_LEASE_TIMEOUT), stop)
        except StoppedError:
            return INTERRUPTED
        except HealerError as error:
            return Blocker(Reason.LEASE_HELD, str(error), "Try again; `healer status` shows who is acting.")
        return None

    def _clients(self, plan: Plan, lease: SharedLease, store: StateWriter, stop: asyncio.Event) -> Clients:
        api = WritingApi(self.reader.api, lease.check)
        objects = {decision.finding.object.name for decision in plan.planned}

        async def attachments() -> list[VolumeAttachment]:
            return (await self.reader.attachments(lambda each: each.node in objects or each.name in objects)).whole()

        writer, backups = Writer(api, self.reader), BackupWriter(api, self.namespace)
        cloud = CloudWriter(self.clouds)
        return Clients(self.reader, SharedRead(attachments, 0.5), stop, writer, cloud, store, backups, lease.check)

    async def _run_all(self, plan: Plan, gate: Gate, audit_log: AuditLog) -> tuple[Decision, ...]:
        total, finished, room = len(plan.planned), 0, asyncio.Semaphore(_REPAIRS_AT_ONCE)
        self.progress(f"Healing: 0 of {total}")

        async def run(decision: Decision) -> Decision:
            nonlocal finished
            if decision.outcome is not Outcome.PLANNED:
                return decision
            async with room:
                result = await Runner(decision, plan, gate, audit_log).run()
            finished += 1
            self.progress(f"Healing: {finished} of {total}")
            return result

        return tuple(await all_of(map(run, plan.decisions)))
