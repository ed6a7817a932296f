"""The one gate. No step gets the means to write without passing it: the Lease, the pause, fresh proof, the budget."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from msgspec.structs import replace

from healer.errors import StateError
from healer.kube.state import StateStore
from healer.model.findings import Finding, Outcome, Remedy, Step
from healer.model.fleet import Fleet
from healer.model.ledger import Ledger
from healer.model.reasons import Hold, Reason
from healer.model.snapshot import Snapshot
from healer.plan import budget
from healer.plan.guards import pause_hold
from healer.plan.planner import Plan, reconsider
from healer.remedies.job import Halt, Job, Tools
from healer.retries import Freshness
from healer.rules.crd_holds import state_damaged

Refresh = Callable[[Finding], AbstractAsyncContextManager[Snapshot]]
INTERRUPTED = Hold(
    Reason.INTERRUPTED, "healer was asked to stop, or ran out of time", "Nothing: the next pass goes on."
)


class Gate:
    def __init__(self, plan: Plan, tools: Tools, store: StateStore, refresh: Refresh) -> None:
        self._plan, self._tools, self._store, self._refresh = plan, tools, store, refresh
        # Clean-ups queue here, so that each proof is made just before its own steps and not minutes ahead.
        self.proving = asyncio.Semaphore(8)

    async def admit(self, job: Job, step: Step) -> Tools | None:
        """None where the step is no longer needed. Raises Halt where it may not be taken."""
        self._check_may_go_on()
        stored = await self._store.load()
        self._obey_pause(stored.ledger)
        if job.finding.proves_itself:
            return self._tools
        async with self._refresh(job.finding) as snapshot:
            self._check_may_go_on()
            fleet = self._plan.policy.fleet(replace(snapshot, ledger=stored.ledger, state_damage=stored.damage))
            self._decide_again(job, fleet)
            if step not in job.finding.steps:
                return None
            if job.finding.remedy is Remedy.DISRUPTION:
                freshness = Freshness()
                await self._charge(job, fleet)
                freshness.check("The API server is slow to read or save healer's state")
        return self._tools

    def _check_may_go_on(self) -> None:
        self._tools.check_lease()
        if self._tools.stop.is_set():
            raise Halt.blocked(INTERRUPTED)

    def _obey_pause(self, ledger: Ledger) -> None:
        if hold := pause_hold(ledger, self._plan.policy, self._tools.reader.api.now):
            raise Halt.blocked(hold)

    def _decide_again(self, job: Job, fleet: Fleet) -> None:
        """The same rules and guards, over what is true now."""
        decision = reconsider(job.finding, fleet, self._plan.policy, self._plan.request)
        if decision is None:
            raise Halt.changed("It is no longer so")
        if decision.outcome is not Outcome.PLANNED:
            raise Halt(decision.outcome, decision.hold, decision.note)
        job.finding = decision.finding
        if job.finding.remedy is Remedy.CRD:  # no other step reads it, and a large fleet for each job adds up
            job.fleet = fleet

    async def _charge(self, job: Job, fleet: Fleet) -> None:
        """Before the disruption, so that a kill in between can waste budget but never escape it."""

        def charge(ledger: Ledger) -> Ledger:
            self._obey_pause(ledger)
            now = self._tools.reader.api.now
            if hold := budget.brake(ledger, job.finding, job.host, self._plan.policy.limits, now):
                raise Halt.blocked(hold)
            return budget.with_charge(ledger, job.finding, job.host, fleet, now, self._plan.request.asked_by)

        try:
            await self._store.update(charge)
        except StateError as error:
            raise Halt.blocked(state_damaged(str(error))) from None

    async def hold_off(self, job: Job, why: str) -> None:
        """Keeps the next passes from asking the cloud the same thing again at once."""

        def note(ledger: Ledger) -> Ledger:
            now = self._tools.reader.api.now
            charge = budget.standing_charge(ledger, job.finding, now)
            return (
                budget.with_change(ledger, charge, replace(charge, refused_at=now, refusal=why)) if charge else ledger
            )

        await self._store.update(note)
