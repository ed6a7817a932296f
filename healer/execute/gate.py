"""The one gate. No step gets the means to write without passing it: the Lease, the pause, fresh proof, the budget."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from msgspec.structs import replace

from healer.errors import StateError
from healer.execute.repair import Clients, Repair, StopRepair
from healer.execute.state_writer import StateWriter
from healer.model.findings import Finding, Outcome, Remedy, Step
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Snapshot
from healer.model.state import State
from healer.model.view import ClusterView
from healer.plan import budget
from healer.plan.guards import pause_hold
from healer.plan.planner import Plan, reconsider
from healer.retries import Freshness
from healer.rules.crd_holds import state_damaged

Refresh = Callable[[Finding], AbstractAsyncContextManager[Snapshot]]
INTERRUPTED = Blocker(
    Reason.INTERRUPTED, "healer was asked to stop, or ran out of time", "Nothing: the next pass goes on."
)


class Gate:
    def __init__(self, plan: Plan, clients: Clients, store: StateWriter, refresh: Refresh) -> None:
        self._plan, self._clients, self._store, self._refresh = plan, clients, store, refresh
        # Clean-ups queue here, so that each proof is made just before its own steps and not minutes ahead.
        self.proving = asyncio.Semaphore(8)

    async def admit(self, repair: Repair, step: Step) -> Clients | None:
        """None where the step is no longer needed. Raises Halt where it may not be taken."""
        self._check_may_go_on()
        stored = await self._store.load()
        self._obey_pause(stored.state)
        if repair.finding.proves_itself:
            return self._clients
        async with self._refresh(repair.finding) as snapshot:
            self._check_may_go_on()
            view = self._plan.policy.view(replace(snapshot, state=stored.state, state_damage=stored.damage))
            self._decide_again(repair, view)
            if step not in repair.finding.steps:
                return None
            if repair.finding.remedy is Remedy.DISRUPTION:
                freshness = Freshness()
                await self._charge(repair, view)
                freshness.check("The API server is slow to read or save healer's state")
        return self._clients

    def _check_may_go_on(self) -> None:
        self._clients.check_lease()
        if self._clients.stop.is_set():
            raise StopRepair.blocked(INTERRUPTED)

    def _obey_pause(self, state: State) -> None:
        if blocker := pause_hold(state, self._plan.policy, self._clients.reader.api.now):
            raise StopRepair.blocked(blocker)

    def _decide_again(self, repair: Repair, view: ClusterView) -> None:
        """The same rules and guards, over what is true now."""
        decision = reconsider(repair.finding, view, self._plan.policy, self._plan.request)
        if decision is None:
            raise StopRepair.changed("It is no longer so")
        if decision.outcome is not Outcome.PLANNED:
            raise StopRepair(decision.outcome, decision.blocker, decision.note)
        repair.finding = decision.finding
        if repair.finding.remedy is Remedy.CRD:  # no other step reads it, and a large fleet for each job adds up
            repair.view = view

    async def _charge(self, repair: Repair, view: ClusterView) -> None:
        """Before the disruption, so that a kill in between can waste budget but never escape it."""

        def charge(state: State) -> State:
            self._obey_pause(state)
            now = self._clients.reader.api.now
            if blocker := budget.check_limits(state, repair.finding, repair.host, self._plan.policy.limits, now):
                raise StopRepair.blocked(blocker)
            return budget.with_charge(state, repair.finding, repair.host, view, now, self._plan.request.asked_by)

        try:
            await self._store.update(charge)
        except StateError as error:
            raise StopRepair.blocked(state_damaged(str(error))) from None

    async def hold_off(self, repair: Repair, why: str) -> None:
        """Keeps the next passes from asking the cloud the same thing again at once."""

        def note(state: State) -> State:
            now = self._clients.reader.api.now
            charge = budget.standing_charge(state, repair.finding, now)
            return budget.with_change(state, charge, replace(charge, refused_at=now, refusal=why)) if charge else state

        await self._store.update(note)
