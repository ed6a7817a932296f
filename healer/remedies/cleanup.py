"""Clearing away a dead machine's pods, volumes, Node and claim. Force is used here and nowhere else."""

import time
from datetime import datetime, timedelta

from healer.errors import ServiceError
from healer.model import names, proof
from healer.model.durations import parse_stamp, stamp
from healer.model.findings import Action, Outcome, Step, StepResult
from healer.model.hosts import is_kubelet_alive
from healer.model.machines import State
from healer.model.objects import Node, NodeClaim, Taint
from healer.model.reasons import Hold, Reason
from healer.model.text import count, some
from healer.plan.guards import ignored
from healer.remedies.job import Halt, Job, Tools, wait_for
from healer.rules.evidence import foreign_finalizers
from healer.tasks import all_of

_VOLUME_WAIT = 30.0
_VOLUMES_MAY_HOLD_FOR = timedelta(minutes=10)
_KARPENTERS_GRACE = 2.0


async def confirm_gone(tools: Tools, job: Job, step: Step) -> str:
    """Safety rule 2."""
    host = job.host
    assert host.id is not None
    answer = await tools.clouds.look_up_one(host.id)
    state, doubt = proof.judge(host, answer, tools.reader.api.now, job.fleet.distrust_for(host))
    if state is State.UNKNOWN:
        raise ServiceError(doubt or answer.describe())
    if state is not State.GONE:
        raise Halt.changed(answer.describe())
    for claim in host.claims:
        await _same_claim(tools, claim)
    return answer.describe()


async def _dead_node(tools: Tools, job: Job) -> Node | None:
    """Safety rule 3, from fresh reads. None where the Node has gone meanwhile."""
    host, reader = job.host, tools.reader
    for name in () if host.nodes else {claim.node_name for claim in host.claims if claim.node_name}:
        found = await reader.node(name)
        if found and (found.machine is None or found.machine.key == host.key):
            raise Halt.changed(f"The Node {name} has appeared")
    fresh: list[Node | None] = []
    for known in host.nodes:
        heartbeat, node = await reader.heartbeat(known.name), await reader.node(known.name)
        if node and node.uid != known.uid:
            raise Halt.changed(f"Another Node is now named {known.name}")
        if is_kubelet_alive(node or known, heartbeat, reader.api.now):
            if node and await untaint(tools, node):
                job.undone = Step(Action.REMOVE_TAINT, node.ref, StepResult.DONE, "the kubelet is back")
            raise Halt.blocked(Hold(Reason.KUBELET_ALIVE, f"The kubelet of {known.name} is back, so healer stopped"))
        if node and node.is_ignored:
            raise Halt.blocked(ignored(node.ref))
        fresh.append(node)
    return fresh[0] if fresh else None


async def _same_claim(tools: Tools, known: NodeClaim) -> NodeClaim | None:
    claim = await tools.reader.claim(known.name)
    if claim and (claim.uid, claim.provider_id) != (known.uid, known.provider_id):
        raise Halt.changed(f"The claim {known.name} is now another machine's")
    if claim and claim.is_ignored:
        raise Halt.blocked(ignored(claim.ref))
    return claim


async def _target(tools: Tools, job: Job, step: Step) -> Node | NodeClaim | None:
    node = await _dead_node(tools, job)
    claim = next((claim for claim in job.host.claims if claim.ref == step.target), None)
    return await _same_claim(tools, claim) if claim else node


async def taint(tools: Tools, job: Job, step: Step) -> str | None:
    node = await _dead_node(tools, job)
    job.volumes_seen = frozenset(attachment.name for attachment in job.host.volumes)
    if node is None or _out_of_service_since(node):
        return None
    now = tools.reader.api.now
    taints = list(node.taints)
    if not any(each.key == names.OUT_OF_SERVICE and each.effect == "NoExecute" for each in taints):
        taints.append(Taint(names.OUT_OF_SERVICE, "NoExecute", names.OUR_TAINT_VALUE, now))
    await tools.writer.change_node(node, {names.OUT_OF_SERVICE_SINCE: stamp(now)}, taints=taints)
    return "added the out-of-service taint"


def _out_of_service_since(node: Node) -> datetime | None:
    """A taint that someone else added may have no time of its own."""
    taints = [each for each in node.taints if each.key == names.OUT_OF_SERVICE and each.effect == "NoExecute"]
    return (taints[0].added or parse_stamp(node.annotations.get(names.OUT_OF_SERVICE_SINCE))) if taints else None


async def untaint(tools: Tools, node: Node) -> bool:
    others = [each for each in node.taints if not each.is_ours]
    if len(others) == len(node.taints):
        return False
    await tools.writer.change_node(node, {names.OUT_OF_SERVICE_SINCE: None}, taints=others)
    return True


async def remove_taint(tools: Tools, job: Job, step: Step) -> str | None:
    node = next(node for node in job.host.nodes if node.ref == step.target)
    return "took healer's taint off" if await untaint(tools, node) else None


async def force_delete_pods(tools: Tools, job: Job, step: Step) -> str | None:
    # Listed before the Node is checked, so that none can belong to a successor of the same name.
    # One that the cache misses is left to the pod garbage collector, which the taint has set going.
    pods = await tools.reader.pods_on(job.node.name, exact=False)
    await _dead_node(tools, job)
    job.pods_seen |= {pod.uid: pod for pod in pods}
    await all_of(map(tools.writer.force_delete, pods))
    job.pods_released = sum(pod.is_workload for pod in job.pods_seen.values())
    return f"force-deleted {count(len(job.pods_seen), 'pod')}" if job.pods_seen else None


async def wait_for_volumes(tools: Tools, job: Job, step: Step) -> str | None:
    node, held = await _dead_node(tools, job), list[str]()
    if node is None:
        return None

    async def all_released() -> bool:
        attached = [each for each in await tools.attachments.get() if each.node == node.name]
        job.volumes_seen |= {each.name for each in attached}
        held[:] = [each.volume or each.name for each in attached if not each.deleted]
        return not held

    since = _out_of_service_since(node)
    is_overdue = since is not None and tools.reader.api.now - since >= _VOLUMES_MAY_HOLD_FOR
    await wait_for(all_released, 0 if is_overdue else _VOLUME_WAIT, tools.stop)
    if held and not is_overdue:
        await _dead_node(tools, job)  # the taint must not stay on a node that came back meanwhile
        raise Halt(Outcome.STARTED, note=f"The Node stays until its volumes detach, 10 minutes at most: {some(held)}")
    if held:
        job.note = f"{some(held)} had not detached after 10 minutes, so healer went on without it"
    job.volumes_released = len(job.volumes_seen) - len(held)
    return job.note or (f"{count(job.volumes_released, 'volume')} released" if job.volumes_seen else None)


async def delete(tools: Tools, job: Job, step: Step) -> str | None:
    item = await _target(tools, job, step)
    if item is None or item.deleted:
        return None
    await tools.writer.delete(item)
    return "deleted"


async def remove_finalizer(tools: Tools, job: Job, step: Step) -> str | None:
    async def is_released() -> bool:
        read = tools.reader.node if step.target.kind == "Node" else tools.reader.claim
        item = await read(step.target.name)
        return item is None or names.FINALIZER not in item.finalizers

    job.grace_ends = job.grace_ends or time.monotonic() + _KARPENTERS_GRACE
    if job.grace_ends > time.monotonic():
        await wait_for(is_released, job.grace_ends - time.monotonic())
    item = await _target(tools, job, step)
    if item is None or names.FINALIZER not in item.finalizers:
        return None
    await tools.writer.remove_finalizer(item)
    return f"removed {names.FINALIZER}"


async def check_cleared(tools: Tools, job: Job) -> None:
    """`healed` means done, and checked."""
    left: list[Node | NodeClaim] = []

    async def are_gone() -> bool:
        found = [await tools.reader.node(node.name) for node in job.host.nodes[:1]]
        found_claims = [await tools.reader.claim(claim.name) for claim in job.host.claims]
        left[:] = [item for item in (*found, *found_claims) if item and item.uid in job.host.uids]
        return not left

    if not await wait_for(are_gone, 1.0):
        hold = foreign_finalizers(left)
        raise Halt.blocked(hold) if hold else Halt(Outcome.STARTED, note=f"{left[0].ref} is still being deleted")
