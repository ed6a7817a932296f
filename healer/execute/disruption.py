"""The ordinary steps: cordon, evict, delete, terminate. The gate has just read their objects afresh."""

from healer.execute.repair import Clients, Repair, StopRepair, wait_for
from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Outcome, Step
from healer.model.objects import VolumeAttachment
from healer.model.reasons import Blocker, Reason
from healer.model.text import join_names, pluralize, shorten
from healer.retries import Freshness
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
    if refused:
        repair.note = (
            f"A PodDisruptionBudget holds {join_names(refused, 5)} ({shorten(next(filter(None, refusals)), 200)})"
        )
    if refused and len(refused) == len(pods):
        if not repair.host.kubelet_alive:  # waiting is pointless there, and `escalateAfter` ends it
            raise StopRepair(Outcome.STARTED, note=repair.note)
        raise StopRepair.blocked(
            Blocker(Reason.PODS_REMAIN, repair.note or "", "Scale that workload up, or loosen its budget.")
        )
    return f"evicted {pluralize(len(pods) - len(refused), 'pod')}" if pods else None


async def delete_claim(clients: Clients, repair: Repair, step: Step) -> str:
    await clients.writer.delete(repair.host.claims[0])
    return "deleted, for Karpenter to drain and terminate"


async def terminate(clients: Clients, repair: Repair, step: Step) -> str:
    machine = repair.host.id
    assert machine is not None
    freshness = Freshness()

    def check_still_admitted() -> None:
        clients.check_lease()
        freshness.check(f"The cloud keeps delaying the termination of {machine.name}")

    await clients.cloud_writer.terminate(machine, check_still_admitted, force=True)
    return "the cloud is terminating it"


async def delete_attachment(clients: Clients, repair: Repair, step: Step) -> str | None:
    attachment = await _attachment(clients, repair)
    if attachment is None:
        return None
    await clients.writer.delete(attachment)
    repair.volumes_released = 1
    return "deleted, for the CSI driver to detach"


async def check_detached(clients: Clients, repair: Repair) -> None:
    async def is_gone() -> bool:
        return await _attachment(clients, repair) is None

    if not await wait_for(is_gone, 1.0):
        raise StopRepair(Outcome.STARTED, note="The CSI driver is to detach the volume")


async def _attachment(clients: Clients, repair: Repair) -> VolumeAttachment | None:
    return next((each for each in await clients.attachments.get() if each.ref == repair.finding.object), None)
