"""Acting on a plan: take the Lease, run the repairs side by side, keep the books."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from healer.clouds.base import Clouds
from healer.errors import HealerError
from healer.kube.backups import Backups
from healer.kube.lease import ACTOR, Lease
from healer.kube.reader import Reader
from healer.kube.state import StateStore
from healer.kube.writer import Writer
from healer.model.findings import Decision, Outcome
from healer.model.ledger import Installation
from healer.model.objects import VolumeAttachment
from healer.model.reasons import Hold, Reason
from healer.plan.planner import Plan
from healer.plan.result import PassResult
from healer.remedies.books import Books
from healer.remedies.gate import INTERRUPTED, Gate, Refresh
from healer.remedies.job import Tools
from healer.remedies.journal import Journal
from healer.remedies.runner import Runner
from healer.tasks import SharedRead, StoppedError, all_of, unless_stopped

_LEASE_PATIENCE = 20.0


@dataclass(frozen=True)
class Actor:
    reader: Reader
    clouds: Clouds
    namespace: str
    identity: str
    notifies: bool
    progress: Callable[[str], None]

    async def act(
        self, plan: Plan, refresh: Refresh, stop: asyncio.Event, installation: Installation | None
    ) -> PassResult:
        api = self.reader.api.writing()
        decisions, lease = plan.decisions, Lease(api, self.namespace, ACTOR, self.identity)
        if not plan.planned:
            books = Books(plan, StateStore(api, self.namespace))
            await books.note_observations(installation)
            await books.note_outcomes(decisions, notifies=self.notifies)
        elif hold := await self._acquire(lease, stop):
            blocked = (replace(each, outcome=Outcome.BLOCKED, hold=hold, steps=()) for each in plan.planned)
            decisions = tuple(next(blocked) if each.outcome is Outcome.PLANNED else each for each in decisions)
            return PassResult(plan, decisions, plan.ledger, dry_run=False)
        else:
            api = api.writing(lease.check)
            store = StateStore(api, self.namespace)
            books = Books(plan, store)
            async with lease.kept():
                await books.note_observations(installation)
                gate = Gate(plan, self._tools(plan, lease, stop), store, refresh)
                decisions = await self._run_all(plan, gate, Journal(api, plan.request.asked_by))
                await books.note_outcomes(decisions, notifies=self.notifies)
            if any(each.hold and each.hold.reason is Reason.LEASE_LOST for each in decisions):
                return PassResult(plan, decisions, books.ledger, dry_run=False)
        if installation and not stop.is_set():
            await books.back_up_crds(self.reader, Backups(self.reader.api.writing(), self.namespace))
        return PassResult(plan, decisions, books.ledger, dry_run=False, failures=tuple(books.failures))

    async def _acquire(self, lease: Lease, stop: asyncio.Event) -> Hold | None:
        self.progress("Taking the actor Lease")
        try:
            await unless_stopped(lease.acquire(_LEASE_PATIENCE), stop)
        except StoppedError:
            return INTERRUPTED
        except HealerError as error:
            return Hold(Reason.LEASE_HELD, str(error), "Try again; `healer status` shows who is acting.")
        return None

    def _tools(self, plan: Plan, lease: Lease, stop: asyncio.Event) -> Tools:
        api = self.reader.api.writing(lease.check)
        objects = {decision.finding.object.name for decision in plan.planned}

        async def attachments() -> list[VolumeAttachment]:
            return (await self.reader.attachments(lambda each: each.node in objects or each.name in objects)).whole()

        writer, backups = Writer(api, self.reader), Backups(api, self.namespace)
        return Tools(self.reader, writer, backups, self.clouds, lease.check, SharedRead(attachments, 0.5), stop)

    async def _run_all(self, plan: Plan, gate: Gate, journal: Journal) -> tuple[Decision, ...]:
        total, finished = len(plan.planned), 0
        self.progress(f"Healing: 0 of {total}")

        async def run(decision: Decision) -> Decision:
            nonlocal finished
            if decision.outcome is not Outcome.PLANNED:
                return decision
            result = await Runner(decision, plan, gate, journal).run()
            finished += 1
            self.progress(f"Healing: {finished} of {total}")
            return result

        return tuple(await all_of(map(run, plan.decisions)))
