"""The one gate. No step gets the means to write without passing it: the Lease, fresh reads, `check`, the budget."""

import asyncio
import contextlib
from dataclasses import replace

from msgspec import structs

from healer.actions.check import check
from healer.actions.declaration import ACTIONS, ActionClass, class_of
from healer.errors import HealerError, StateError
from healer.execute.attempt import Attempt, Clients, Reads, StopRepair
from healer.model.findings import READ_ONLY_ACTIONS, Action, Outcome, Step
from healer.model.instances import Instance, InstanceState
from healer.model.machines import Machine
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Repair, TakenStep
from healer.model.state import State
from healer.model.view import ClusterView
from healer.observe.refresh import Refresher
from healer.plan.planner import Plan, reconsider
from healer.plan.steps import context_of
from healer.repair.budget import with_charge
from healer.repair.records import with_step
from healer.retries import Freshness
from healer.safety.view import view_of

INTERRUPTED = Blocker(
    Reason.INTERRUPTED, "healer was asked to stop, or ran out of time", "Nothing: the next pass goes on."
)


_RECORD_TAKES_UP_TO = 1.5  # seconds, by which it may age the reads behind a step


class Gate:
    def __init__(self, plan: Plan, clients: Clients, refresh: Refresher) -> None:
        self._plan = plan
        self._clients = clients
        self._refresh = refresh
        self._asker = plan.request.asker
        self.reads = Reads(clients.reader, clients.attachments, clients.stop)

    async def admit(self, attempt: Attempt, step: Step) -> Clients | None:
        """Return the means to write, or None where the step is no longer needed. Raises StopRepair."""
        self._check_may_go_on()
        declared = ACTIONS[step.action]
        machine = attempt.planned.machine
        was_seen_terminated = machine and machine.instance and machine.instance.state is InstanceState.GONE
        if step.action is Action.CONFIRM_GONE and was_seen_terminated:
            return self._clients  # `terminated` is final, and this step writes nothing

        needs_no_proof = declared.kind in (ActionClass.UNDO, ActionClass.DEFENCE)
        # A clean-up reads only its own machine, so that hundreds can run at once.
        is_a_machines_cleanup = declared.kind is ActionClass.CLEAN_UP and machine is not None and machine.id is not None
        reads_one_machine = needs_no_proof or is_a_machines_cleanup
        by_name = reads_one_machine and declared.by_name
        if reads_one_machine:
            answer = _last_answer(machine) if machine and needs_no_proof else attempt.answer
            reading = self._refresh.machine(machine, answer, by_name)
        else:
            reading = self._refresh.cluster(attempt.finding)

        async with reading as snapshot:
            self._check_may_go_on()
            if reads_one_machine:
                view = view_of(snapshot, self._plan.policy, self._plan.view)
                is_needed = self._is_the_same_machine(attempt, step, view)
            else:
                view = view_of(snapshot, self._plan.policy)
                # No rule plans a drill's fault, so its guards alone decide.
                is_the_same = (
                    self._is_the_same_machine if declared.kind is ActionClass.DRILL else self._is_still_planned
                )
                is_needed = is_the_same(attempt, step, view)
            if not is_needed:
                return None
            self._check(attempt, step, view, view.state)
            if declared.kind is ActionClass.DISRUPTION:
                await self._charge(attempt, step, view)

        has_a_target = machine is None or attempt.machine.objects or by_name
        writes = step.action not in READ_ONLY_ACTIONS and has_a_target
        is_on_record = declared.kind is ActionClass.DISRUPTION  # by its charge
        if writes and declared.is_a_repair and not is_on_record:
            await self._open_record(attempt, step, view)
        attempt.was_admitted = True
        taken = TakenStep(str(step.action), self._clients.reader.api.now.replace(microsecond=0), self._asker)
        attempt.admitted.setdefault(taken.action, taken)
        return self._clients

    def _check_may_go_on(self) -> None:
        self._clients.check_lease()
        if self._clients.stop.is_set():
            raise StopRepair.blocked(INTERRUPTED)

    def _check(self, attempt: Attempt, step: Step, view: ClusterView, state: State) -> None:
        context = context_of(attempt.finding, state, view.now, self._plan.policy, self._plan.request)
        if blocker := check(step, view, state, context):
            raise StopRepair.blocked(blocker)

    def _is_the_same_machine(self, attempt: Attempt, step: Step, view: ClusterView) -> bool:
        """Stop the repair if its objects are now another machine's. Return whether the step's target is still there."""
        if (planned := attempt.planned.machine) is None:
            return True
        fresh = view.by_key.get(planned.key) or Machine(planned.key, planned.id)
        known = {str(item.ref): (item.uid, planned.key) for item in planned.objects}
        for machine in view.by_key.values():
            for item in machine.objects:
                concerns_it = machine is fresh or str(item.ref) in known
                if concerns_it and known.get(str(item.ref)) != (item.uid, machine.key):
                    raise StopRepair.changed(f"{item.ref} is new, or now another machine's")
        if planned.state is InstanceState.GONE and fresh.exists:
            raise StopRepair.changed(fresh.describe_instance())
        attempt.finding = replace(attempt.finding, machine=fresh)
        attempt.answer = fresh.instance or attempt.answer
        return view.machine_of(step.target) is not None

    def _is_still_planned(self, attempt: Attempt, step: Step, view: ClusterView) -> bool:
        """The same rules and planner, over what is true now."""
        decision = reconsider(attempt.finding, view, self._plan.policy, self._plan.request)
        if decision is None:
            raise StopRepair.changed("It is no longer so")
        if decision.outcome is not Outcome.PLANNED:
            raise StopRepair(decision.outcome, decision.blocker, decision.note)
        if class_of(decision.steps[0].action) is ActionClass.UNDO:
            raise StopRepair.changed("It recovered")
        if not attempt.was_admitted and set(decision.steps).isdisjoint(attempt.planned.steps):
            raise StopRepair.changed("It now needs other steps")
        attempt.finding = decision.finding
        if decision.finding.machine is None:  # no step on a machine reads it, and a large cluster for each adds up
            attempt.view = view
        return step in decision.steps

    async def _open_record(self, attempt: Attempt, step: Step, view: ClusterView) -> None:
        """Store the record first, so that a kill loses no history. A state that is slow or broken stops no step."""

        def note(state: State) -> State:
            return self._announce(attempt, step, state, with_step(state, attempt.planned, step, view, self._asker))

        async def save() -> bool:
            with contextlib.suppress(HealerError):
                await self._clients.state.update(note)
                return True
            note(State())  # for the attempt's end to store
            return False

        attempt.saving = attempt.saving or asyncio.ensure_future(save())
        await asyncio.wait([attempt.saving], timeout=_RECORD_TAKES_UP_TO)

    async def _charge(self, attempt: Attempt, step: Step, view: ClusterView) -> None:
        """Before the disruption, so that a kill in between can waste budget but never escape it."""

        def charge(state: State) -> State:
            self._clients.check_lease()
            self._check(attempt, step, view, state)  # another process may have spent the budget, or paused
            state = with_charge(state, attempt.finding, step, view, self._asker)
            return self._announce(attempt, step, state, state.repairs[-1])

        freshness = Freshness()
        try:
            await self._clients.state.update(charge)
        except StateError as error:
            raise StopRepair.blocked(Blocker(Reason.STATE_DAMAGED, str(error))) from None
        freshness.check("The API server is slow to read or save healer's state")

    def _announce(self, attempt: Attempt, step: Step, state: State, record: Repair) -> State:
        """A kill may follow the step, so it counts as taken until the attempt says that it was not."""
        if str(step.action) not in record.actions:
            attempt.announced.add(str(step.action))
            record = structs.replace(record, actions=(*record.actions, str(step.action)))
        selected = attempt.policy.selected_labels & attempt.planned.labels.keys()
        labels = tuple((key, attempt.planned.labels[key]) for key in sorted(selected))
        attempt.record = record = structs.replace(record, labels=record.labels or labels)
        return state.with_repair(record)


def _last_answer(machine: Machine) -> Instance | None:
    """What the plan knew of a machine, so that a cloud that is down holds up no step that needs no proof."""
    if machine.instance or machine.id is None:
        return machine.instance
    return Instance(machine.id, InstanceState.UNKNOWN, "it was not asked")
