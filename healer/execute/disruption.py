"""The ordinary steps: cordon, evict, delete, terminate. The gate has just read their objects afresh."""

import contextlib
from collections.abc import Callable

from msgspec.structs import replace

from healer.clouds import writing
from healer.errors import AdmissionError, HealerError, RefusedError, ServiceError, StaleError
from healer.execute.attempt import Attempt, Clients, StopRepair, Take, handles, seen_by_the_step
from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Action, Outcome, Step
from healer.model.objects import Pod
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Kind
from healer.model.state import State
from healer.model.text import join_names, pluralize, shorten
from healer.retries import Freshness
from healer.safety import reboots
from healer.tasks import all_of


def _disrupts(action: Action) -> Callable[[Take], Take]:
    return lambda take: handles(action)(_giving_way_if_refused(take))


def _giving_way_if_refused(take: Take) -> Take:
    """A machine whose repair is refused must not keep its neighbours waiting."""

    async def guarded(clients: Clients, attempt: Attempt, step: Step) -> str | None:
        try:
            return await take(clients, attempt, step)
        except RefusedError as error:
            refusal = shorten(str(error), 200)
            await _note(clients, attempt, gives_way=True, asked_cloud=clients.reader.api.now, refusal=refusal)
            raise
        except ServiceError as error:
            if isinstance(error, AdmissionError) or error.status in (400, 403, 422):
                await _note(clients, attempt, gives_way=True)
            raise

    return guarded


@_disrupts(Action.CORDON)
async def cordon(clients: Clients, attempt: Attempt, step: Step) -> str:
    marks = {names.DRAINING: attempt.finding.rule, names.DRAINING_SINCE: format_time(clients.reader.api.now)}
    if not attempt.node.unschedulable:
        marks[names.CORDONED] = "true"
    await clients.writer.change_node(attempt.node, marks, unschedulable=True)
    return "it was cordoned already" if attempt.node.unschedulable else "cordoned"


@handles(Action.UNCORDON, verify=seen_by_the_step)
async def uncordon(clients: Clients, attempt: Attempt, step: Step) -> str:
    is_ours = names.CORDONED in attempt.node.annotations
    marks = dict.fromkeys((names.DRAINING, names.DRAINING_SINCE, names.CORDONED))
    await clients.writer.change_node(attempt.node, marks, unschedulable=False if is_ours else None)
    return "uncordoned" if is_ours else "removed healer's marks; the cordon is someone else's"


@_disrupts(Action.EVICT_PODS)
async def evict_pods(clients: Clients, attempt: Attempt, step: Step) -> str | None:
    pods = [pod for pod in attempt.machine.workloads if not pod.deleted]
    answers = await all_of(map(clients.writer.evict, pods))
    refusals = {pod.full_name: refusal for pod, refusal in zip(pods, answers, strict=True) if refusal}
    evicted = [pod for pod in pods if pod.full_name not in refusals]
    attempt.pods_taken += evicted
    if refusals:
        await _note_refusals(clients, attempt, refusals, evicted)
    return f"evicted {pluralize(len(evicted), 'pod')}" if evicted else None


async def _note_refusals(clients: Clients, attempt: Attempt, refusals: dict[str, str], evicted: list[Pod]) -> None:
    machine = attempt.machine
    held = f"A PodDisruptionBudget holds {join_names(refusals, 5)} ({shorten(next(iter(refusals.values())), 200)})"
    if machine.claims and machine.kubelet_alive:
        attempt.blocker = Blocker(Reason.STILL_SERVING, held)
        await _note(clients, attempt, gives_way=True)  # its neighbours need not wait for that budget
        return
    attempt.note = held
    if evicted:
        return
    if not machine.kubelet_alive:  # waiting is pointless there, and `escalateAfter` ends it
        raise StopRepair(Outcome.STARTED, note=held)
    raise StopRepair.blocked(
        Blocker(Reason.PODS_REMAIN, held, "Scale that workload up, or loosen its PodDisruptionBudget.")
    )


@_disrupts(Action.DELETE_CLAIM)
async def delete_claim(clients: Clients, attempt: Attempt, step: Step) -> str:
    await clients.writer.delete(attempt.machine.claims[0])
    return "deleted, for Karpenter to drain and terminate"


@_disrupts(Action.TERMINATE)
async def terminate(clients: Clients, attempt: Attempt, step: Step) -> str:
    instance = attempt.machine.id
    record = attempt.machine.instance
    assert instance is not None and record is not None
    # Forcing skips the shutdown that leaves disks fit to be used again.
    may_hold_volumes = attempt.machine.volumes or record.data_disks or not attempt.view.snapshot.has(Kind.ATTACHMENTS)
    is_second_try = bool(attempt.record and attempt.record.asked_cloud and not attempt.record.refusal)
    check = _while_admitted(clients, f"termination of {instance.name}")
    await writing.terminate(clients.clouds, instance, check, force=is_second_try or not may_hold_volumes)
    await _note(clients, attempt, asked_cloud=clients.reader.api.now, refusal=None)
    return "the cloud is terminating it"


@handles(Action.END_DRILL_MACHINE)
async def end_drill_machine(clients: Clients, attempt: Attempt, step: Step) -> str:
    """It is forced where the cloud allows that, since a machine that fails does not shut down first either."""
    instance = attempt.machine.id
    assert instance is not None
    check = _while_admitted(clients, f"termination of {instance.name}")
    await writing.terminate(clients.clouds, instance, check, force=True)
    return "the cloud is terminating it"


@handles(Action.REBOOT)
async def reboot(clients: Clients, attempt: Attempt, step: Step) -> str:
    """The gate has recorded it already, so whatever goes wrong here, nobody asks a second time."""
    assert attempt.machine.id is not None
    try:
        await writing.reboot(clients.clouds, attempt.machine.id, _while_admitted(clients, "reboot"))
    except (ServiceError, StaleError) as error:
        await _note(clients, attempt, gives_way=True, refusal=shorten(str(error), 200))
        raise StopRepair.blocked(reboots.refused(attempt.machine, shorten(str(error), 200))) from None
    attempt.note = "It is healed once its Node is Ready again, and holds no pod"
    return "the cloud is rebooting it"


def _while_admitted(clients: Clients, what: str) -> Callable[[], None]:
    freshness = Freshness()

    def check() -> None:
        clients.check_lease()
        freshness.check(f"The cloud keeps delaying the {what}")

    return check


async def _note(clients: Clients, attempt: Attempt, **changes: object) -> None:
    def change(state: State) -> State:
        repair = state.open_repair(attempt.finding.key, attempt.finding.uids)
        return state.with_repair(replace(repair, **changes)) if repair else state

    with contextlib.suppress(HealerError):  # then the next pass merely asks again
        await clients.state.update(change)
