"""The one gate. No step gets the means to write without passing it: the Lease, fresh reads, `check`, the budget."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Protocol

from healer.errors import StateError
from healer.execute.repair import Clients, Reads, Repair, StopRepair
from healer.model.findings import Finding, Outcome, Step
from healer.model.hosts import Host
from healer.model.machines import Machine, MachineState
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Snapshot
from healer.model.state import State
from healer.model.view import ClusterView
from healer.plan.planner import Plan, reconsider, terms_of
from healer.retries import Freshness
from healer.safety.actions import ACTIONS, ActionClass, class_of
from healer.safety.check import check
from healer.safety.view import view_of
from healer.state.budget import with_charge
from healer.state.repairs import with_open_repair

INTERRUPTED = Blocker(
    Reason.INTERRUPTED, "healer was asked to stop, or ran out of time", "Nothing: the next pass goes on."
)


class Refresh(Protocol):
    def cluster(self, finding: Finding) -> AbstractAsyncContextManager[Snapshot]: ...

    def machine(
        self, host: Host | None, answer: Machine | None, by_name: bool
    ) -> AbstractAsyncContextManager[Snapshot]: ...


class Gate:
    def __init__(self, plan: Plan, clients: Clients, refresh: Refresh) -> None:
        self._plan, self._clients, self._refresh = plan, clients, refresh
        self.reads = Reads(clients.reader, clients.attachments, clients.stop)

    async def admit(self, repair: Repair, step: Step) -> Clients | None:
        """None where the step is no longer needed. Raises StopRepair where it may not be taken."""
        self._check_may_go_on()
        kind, host = class_of(step.action), repair.planned.host
        # A clean-up reads only its own machine, so that hundreds can run at once.
        alone = kind is ActionClass.UNDO or (kind is ActionClass.FORCE and host is not None and host.id is not None)
        answer = host.machine if host and kind is ActionClass.UNDO else repair.answer
        by_name = alone and ACTIONS[step.action].by_name
        reading = self._refresh.machine(host, answer, by_name) if alone else self._refresh.cluster(repair.finding)
        async with reading as snapshot:
            self._check_may_go_on()
            view = view_of(snapshot, self._plan.policy, self._plan.view if alone else None)
            if not (self._is_the_same_machine if alone else self._is_still_planned)(repair, step, view):
                return None
            self._check(repair, step, view, view.state)
            if kind is ActionClass.DISRUPTION:
                await self._charge(repair, step, view)
        repair.was_admitted = True
        return self._clients

    def _check_may_go_on(self) -> None:
        self._clients.check_lease()
        if self._clients.stop.is_set():
            raise StopRepair.blocked(INTERRUPTED)

    def _check(self, repair: Repair, step: Step, view: ClusterView, state: State) -> None:
        terms = terms_of(repair.finding, state, view.now, self._plan.policy, self._plan.request)
        if blocker := check(step, view, state, terms):
            raise StopRepair.blocked(blocker)

    def _is_the_same_machine(self, repair: Repair, step: Step, view: ClusterView) -> bool:
        """False where the step's target has gone meanwhile."""
        if (planned := repair.planned.host) is None:
            return True
        fresh = view.by_key.get(planned.key) or Host(planned.key, planned.id)
        known = {str(item.ref): (item.uid, planned.key) for item in planned.objects}
        for host in view.by_key.values():
            for item in host.objects:
                if known.get(str(item.ref)) != (item.uid, host.key) and (host is fresh or str(item.ref) in known):
                    raise StopRepair.changed(f"{item.ref} is new, or now another machine's")
        if planned.state is MachineState.GONE and fresh.exists:
            raise StopRepair.changed(fresh.describe_machine())
        repair.finding, repair.answer = replace(repair.finding, host=fresh), fresh.machine or repair.answer
        return view.host_of(step.target) is not None

    def _is_still_planned(self, repair: Repair, step: Step, view: ClusterView) -> bool:
        """The same rules and planner, over what is true now."""
        decision = reconsider(repair.finding, view, self._plan.policy, self._plan.request)
        if decision is None:
            raise StopRepair.changed("It is no longer so")
        if decision.outcome is not Outcome.PLANNED:
            raise StopRepair(decision.outcome, decision.blocker, decision.note)
        if class_of(decision.steps[0].action) is ActionClass.UNDO:
            raise StopRepair.changed("It recovered")
        if not repair.was_admitted and set(decision.steps).isdisjoint(repair.planned.steps):
            raise StopRepair.changed("It now needs other steps")
        repair.finding = decision.finding
        if decision.finding.host is None:  # no step on a machine reads it, and a large cluster for each adds up
            repair.view = view
        return step in decision.steps

    async def _charge(self, repair: Repair, step: Step, view: ClusterView) -> None:
        """Before the disruption, so that a kill in between can waste budget but never escape it."""

        def charge(state: State) -> State:
            self._check(repair, step, view, state)  # another process may have spent the budget, or paused
            state = with_open_repair(state, repair.finding, view.now)
            return with_charge(state, repair.finding, repair.host, view, self._plan.request.asked_by)

        freshness = Freshness()
        try:
            state = await self._clients.state.update(charge)
        except StateError as error:
            raise StopRepair.blocked(Blocker(Reason.STATE_DAMAGED, str(error))) from None
        repair.charge = state.charge_for(repair.host.key, repair.host.uids)
        freshness.check("The API server is slow to read or save healer's state")
