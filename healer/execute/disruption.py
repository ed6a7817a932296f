"""The ordinary steps: cordon, evict, delete, terminate. The gate has just read their objects afresh."""

import contextlib

from healer.errors import AdmissionError, HealerError, RefusedError, ServiceError
from healer.execute.repair import Clients, Reads, Repair, StopRepair, Take
from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Outcome, Step
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Kind
from healer.model.text import join_names, pluralize, shorten
from healer.retries import Freshness
from healer.state.budget import with_change
from healer.tasks import all_of


async def cordon(clients: Clients, repair: Repair, step: Step) -> str:
    marks = {names.DRAINING: repair.finding.rule, names.DRAINING_SINCE: format_time(clients.reader.api.now)}
    if not repair.node.unschedulable:
        marks[names.CORDONED] = "true"
    await clients.writer.change_node(repair.node, marks, unschedulable=True)
    return "it was cordoned already" if repair.node.unschedulable else "cordoned"


async def uncordon(clients: Clients, repair: Repair, step: Step) -> str:
    is_ours = names.CORDONED in repair.node.annotations
    marks = dict.fromkeys((names.DRAINING, names.DRAINING_SINCE, names.CORDONED))
    await clients.writer.change_node(repair.node, marks, unschedulable=False if is_ours else None)
    return "uncordoned" if is_ours else "removed healer's marks; the cordon is someone else's"


async def evict_pods(clients: Clients, repair: Repair, step: Step) -> str | None:
    pods = [pod for pod in repair.host.workloads if not pod.deleted]
    refusals = await all_of(map(clients.writer.evict, pods))
    refused = [pod.full_name for pod, refusal in zip(pods, refusals, strict=True) if refusal]
    repair.pods_taken += [pod for pod, refusal in zip(pods, refusals, strict=True) if not refusal]
    if refused:
        repair.note = (
            f"A PodDisruptionBudget holds {join_names(refused, 5)} ({shorten(next(filter(None, refusals)), 200)})"
        )
    if refused and repair.host.claims and repair.host.kubelet_alive:
        repair.blocker, repair.note = Blocker(Reason.STILL_SERVING, repair.note or ""), None
        await _note(clients, repair, set_aside=True)  # its neighbours need not wait for that budget
    elif refused and len(refused) == len(pods):
        if not repair.host.kubelet_alive:  # waiting is pointless there, and `escalateAfter` ends it
            raise StopRepair(Outcome.STARTED, note=repair.note)
        raise StopRepair.blocked(
            Blocker(Reason.PODS_REMAIN, repair.note or "", "Scale that workload up, or loosen its budget.")
        )
    return f"evicted {pluralize(len(pods) - len(refused), 'pod')}" if len(pods) > len(refused) else None


async def delete_claim(clients: Clients, repair: Repair, step: Step) -> str:
    await clients.writer.delete(repair.host.claims[0])
    return "deleted, for Karpenter to drain and terminate"


async def terminate(clients: Clients, repair: Repair, step: Step) -> str:
    machine, record = repair.host.id, repair.host.machine
    assert machine is not None and record is not None
    freshness = Freshness()

    def check_still_admitted() -> None:
        clients.check_lease()
        freshness.check(f"The cloud keeps delaying the termination of {machine.name}")

    # Forcing skips the shutdown that leaves disks fit to be used again.
    may_hold_volumes = repair.host.volumes or record.data_disks or not repair.view.snapshot.has(Kind.ATTACHMENTS)
    is_second_try = bool(repair.charge and repair.charge.refused_at and not repair.charge.refusal)
    await clients.cloud.terminate(machine, check_still_admitted, force=is_second_try or not may_hold_volumes)
    await _note(clients, repair, refused_at=clients.reader.api.now, refusal=None)
    return "the cloud is terminating it"


def giving_way_if_refused(take: Take) -> Take:
    """A machine whose repair is refused must not keep its neighbours waiting."""

    async def guarded(clients: Clients, repair: Repair, step: Step) -> str | None:
        try:
            return await take(clients, repair, step)
        except RefusedError as error:
            refusal = shorten(str(error), 200)
            await _note(clients, repair, set_aside=True, refused_at=clients.reader.api.now, refusal=refusal)
            raise
        except ServiceError as error:
            if isinstance(error, AdmissionError) or error.status in (400, 403, 422):
                await _note(clients, repair, set_aside=True)
            raise

    return guarded


async def _note(clients: Clients, repair: Repair, **changes: object) -> None:
    now = clients.reader.api.now
    with contextlib.suppress(HealerError):  # then the next pass merely asks again
        await clients.state.update(lambda state: with_change(state, repair.finding, repair.host, now, **changes))


async def leave_to_later_passes(reads: Reads, repair: Repair, step: Step) -> None:
    raise StopRepair.blocked(repair.blocker) if repair.blocker else StopRepair(Outcome.STARTED, note=repair.note)
