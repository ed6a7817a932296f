"""The ordinary steps: cordon, evict, delete, terminate. The gate has just read their objects afresh."""

from healer.model import names
from healer.model.durations import stamp
from healer.model.findings import Outcome, Step
from healer.model.objects import VolumeAttachment
from healer.model.reasons import Hold, Reason
from healer.model.text import count, shorten, some
from healer.remedies.job import Halt, Job, Tools, wait_for
from healer.retries import Freshness
from healer.tasks import all_of


async def cordon(tools: Tools, job: Job, step: Step) -> str:
    marks = {names.DRAINING: job.finding.rule, names.DRAINING_SINCE: stamp(tools.reader.api.now)}
    if not job.node.unschedulable:
        marks[names.CORDONED] = "true"
    await tools.writer.change_node(job.node, marks, unschedulable=True)
    return "it was cordoned already" if job.node.unschedulable else "cordoned"


async def uncordon(tools: Tools, job: Job, step: Step) -> str:
    is_ours = names.CORDONED in job.node.annotations
    marks = dict.fromkeys((names.DRAINING, names.DRAINING_SINCE, names.CORDONED))
    await tools.writer.change_node(job.node, marks, unschedulable=False if is_ours else None)
    return "uncordoned" if is_ours else "removed healer's marks; the cordon is someone else's"


async def evict_pods(tools: Tools, job: Job, step: Step) -> str | None:
    pods = [pod for pod in job.host.workloads if not pod.deleted]
    refusals = await all_of(map(tools.writer.evict, pods))
    refused = [pod.full_name for pod, refusal in zip(pods, refusals, strict=True) if refusal]
    if refused:
        job.note = f"A PodDisruptionBudget holds {some(refused, 5)} ({shorten(next(filter(None, refusals)), 200)})"
    if refused and len(refused) == len(pods):
        if not job.host.kubelet_alive:  # waiting is pointless there, and `escalateAfter` ends it
            raise Halt(Outcome.STARTED, note=job.note)
        raise Halt.blocked(Hold(Reason.PODS_REMAIN, job.note or "", "Scale that workload up, or loosen its budget."))
    return f"evicted {count(len(pods) - len(refused), 'pod')}" if pods else None


async def delete_claim(tools: Tools, job: Job, step: Step) -> str:
    await tools.writer.delete(job.host.claims[0])
    return "deleted, for Karpenter to drain and terminate"


async def terminate(tools: Tools, job: Job, step: Step) -> str:
    machine = job.host.id
    assert machine is not None
    freshness = Freshness()

    def check_still_admitted() -> None:
        tools.check_lease()
        freshness.check(f"The cloud keeps delaying the termination of {machine.name}")

    await tools.clouds[machine.scope].terminate(machine, check_still_admitted)
    return "the cloud is terminating it"


async def delete_attachment(tools: Tools, job: Job, step: Step) -> str | None:
    attachment = await _attachment(tools, job)
    if attachment is None:
        return None
    await tools.writer.delete(attachment)
    job.volumes_released = 1
    return "deleted, for the CSI driver to detach"


async def check_detached(tools: Tools, job: Job) -> None:
    async def is_gone() -> bool:
        return await _attachment(tools, job) is None

    if not await wait_for(is_gone, 1.0):
        raise Halt(Outcome.STARTED, note="The CSI driver is to detach the volume")


async def _attachment(tools: Tools, job: Job) -> VolumeAttachment | None:
    return next((each for each in await tools.attachments.get() if each.ref == job.finding.object), None)
