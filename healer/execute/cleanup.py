"""Clearing away a dead machine's pods, volumes, Node and claim. Force is used here and nowhere else."""

import time
from datetime import datetime, timedelta

from healer.errors import ServiceError
from healer.execute.repair import Clients, Repair, StopRepair, wait_for
from healer.model import names, proof
from healer.model.durations import format_time, parse_time
from healer.model.findings import Action, Outcome, Step, StepResult
from healer.model.hosts import is_kubelet_alive
from healer.model.machines import MachineState
from healer.model.objects import Node, NodeClaim, Taint
from healer.model.reasons import Blocker, Reason
from healer.model.text import join_names, pluralize
from healer.plan.guards import ignored
from healer.rules.shared.evidence import foreign_finalizers
from healer.tasks import all_of

_VOLUME_WAIT = 30.0
_VOLUMES_MAY_HOLD_FOR = timedelta(minutes=10)
_KARPENTERS_GRACE = 2.0


async def confirm_gone(clients: Clients, repair: Repair, step: Step) -> str:
    """Safety rule 2."""
    host = repair.host
    assert host.id is not None
    answer = await clients.clouds.look_up_one(host.id)
    state, unknown_reason = proof.state_from_lookup(
        host, answer, clients.reader.api.now, repair.view.distrust_for(host)
    )
    if state is MachineState.UNKNOWN:
        raise ServiceError(unknown_reason or answer.describe())
    if state is not MachineState.GONE:
        raise StopRepair.changed(answer.describe())
    for claim in host.claims:
        await _same_claim(clients, claim)
    return answer.describe()


async def _dead_node(clients: Clients, repair: Repair) -> Node | None:
    """Safety rule 3, from fresh reads. None where the Node has gone meanwhile."""
    host, reader = repair.host, clients.reader
    for name in () if host.nodes else {claim.node_name for claim in host.claims if claim.node_name}:
        found = await reader.node(name)
        if found and (found.machine is None or found.machine.key == host.key):
            raise StopRepair.changed(f"The Node {name} has appeared")
    fresh: list[Node | None] = []
    for known in host.nodes:
        heartbeat, node = await reader.heartbeat(known.name), await reader.node(known.name)
        if node and node.uid != known.uid:
            raise StopRepair.changed(f"Another Node is now named {known.name}")
        if is_kubelet_alive(node or known, heartbeat, reader.api.now):
            if node and await untaint(clients, node):
                repair.undone = Step(Action.REMOVE_TAINT, node.ref, StepResult.DONE, "the kubelet is back")
            raise StopRepair.blocked(
                Blocker(Reason.KUBELET_ALIVE, f"The kubelet of {known.name} is back, so healer stopped")
            )
        if node and node.is_ignored:
            raise StopRepair.blocked(ignored(node.ref))
        fresh.append(node)
    return fresh[0] if fresh else None


async def _same_claim(clients: Clients, known: NodeClaim) -> NodeClaim | None:
    claim = await clients.reader.claim(known.name)
    if claim and (claim.uid, claim.provider_id) != (known.uid, known.provider_id):
        raise StopRepair.changed(f"The claim {known.name} is now another machine's")
    if claim and claim.is_ignored:
        raise StopRepair.blocked(ignored(claim.ref))
    return claim


async def _target(clients: Clients, repair: Repair, step: Step) -> Node | NodeClaim | None:
    node = await _dead_node(clients, repair)
    claim = next((claim for claim in repair.host.claims if claim.ref == step.target), None)
    return await _same_claim(clients, claim) if claim else node


async def taint(clients: Clients, repair: Repair, step: Step) -> str | None:
    node = await _dead_node(clients, repair)
    repair.volumes_seen = frozenset(attachment.name for attachment in repair.host.volumes)
    if node is None or _out_of_service_since(node):
        return None
    now = clients.reader.api.now
    taints = list(node.taints)
    if not any(each.key == names.OUT_OF_SERVICE and each.effect == "NoExecute" for each in taints):
        taints.append(Taint(names.OUT_OF_SERVICE, "NoExecute", names.OUR_TAINT_VALUE, now))
    await clients.writer.change_node(node, {names.OUT_OF_SERVICE_SINCE: format_time(now)}, taints=taints)
    return "added the out-of-service taint"


def _out_of_service_since(node: Node) -> datetime | None:
    """A taint that someone else added may have no time of its own."""
    taints = [each for each in node.taints if each.key == names.OUT_OF_SERVICE and each.effect == "NoExecute"]
    return (taints[0].added or parse_time(node.annotations.get(names.OUT_OF_SERVICE_SINCE))) if taints else None


async def untaint(clients: Clients, node: Node) -> bool:
    others = [each for each in node.taints if not each.is_ours]
    if len(others) == len(node.taints):
        return False
    await clients.writer.change_node(node, {names.OUT_OF_SERVICE_SINCE: None}, taints=others)
    return True


async def remove_taint(clients: Clients, repair: Repair, step: Step) -> str | None:
    node = next(node for node in repair.host.nodes if node.ref == step.target)
    return "took healer's taint off" if await untaint(clients, node) else None


async def force_delete_pods(clients: Clients, repair: Repair, step: Step) -> str | None:
    # Listed before the Node is checked, so that none can belong to a successor of the same name.
    # One that the cache misses is left to the pod garbage collector, which the taint has set going.
    pods = await clients.reader.pods_on(repair.node.name, exact=False)
    await _dead_node(clients, repair)
    repair.pods_seen |= {pod.uid: pod for pod in pods}
    await all_of(map(clients.writer.force_delete, pods))
    repair.pods_released = sum(pod.is_workload for pod in repair.pods_seen.values())
    return f"force-deleted {pluralize(len(repair.pods_seen), 'pod')}" if repair.pods_seen else None


async def wait_for_volumes(clients: Clients, repair: Repair, step: Step) -> str | None:
    node, held = await _dead_node(clients, repair), list[str]()
    if node is None:
        return None

    async def all_released() -> bool:
        attached = [each for each in await clients.attachments.get() if each.node == node.name]
        repair.volumes_seen |= {each.name for each in attached}
        held[:] = [each.volume or each.name for each in attached if not each.deleted]
        return not held

    since = _out_of_service_since(node)
    is_overdue = since is not None and clients.reader.api.now - since >= _VOLUMES_MAY_HOLD_FOR
    await wait_for(all_released, 0 if is_overdue else _VOLUME_WAIT, clients.stop)
    if held and not is_overdue:
        await _dead_node(clients, repair)  # the taint must not stay on a node that came back meanwhile
        raise StopRepair(
            Outcome.STARTED, note=f"The Node stays until its volumes detach, 10 minutes at most: {join_names(held)}"
        )
    if held:
        repair.note = f"{join_names(held)} had not detached after 10 minutes, so healer went on without it"
    repair.volumes_released = len(repair.volumes_seen) - len(held)
    return repair.note or (f"{pluralize(repair.volumes_released, 'volume')} released" if repair.volumes_seen else None)


async def delete(clients: Clients, repair: Repair, step: Step) -> str | None:
    item = await _target(clients, repair, step)
    if item is None or item.deleted:
        return None
    await clients.writer.delete(item)
    return "deleted"


async def remove_finalizer(clients: Clients, repair: Repair, step: Step) -> str | None:
    async def is_released() -> bool:
        read = clients.reader.node if step.target.kind == "Node" else clients.reader.claim
        item = await read(step.target.name)
        return item is None or names.FINALIZER not in item.finalizers

    repair.grace_ends = repair.grace_ends or time.monotonic() + _KARPENTERS_GRACE
    if repair.grace_ends > time.monotonic():
        await wait_for(is_released, repair.grace_ends - time.monotonic())
    item = await _target(clients, repair, step)
    if item is None or names.FINALIZER not in item.finalizers:
        return None
    await clients.writer.remove_finalizer(item)
    return f"removed {names.FINALIZER}"


async def check_cleared(clients: Clients, repair: Repair) -> None:
    """`healed` means done, and checked."""
    left: list[Node | NodeClaim] = []

    async def are_gone() -> bool:
        found = [await clients.reader.node(node.name) for node in repair.host.nodes[:1]]
        found_claims = [await clients.reader.claim(claim.name) for claim in repair.host.claims]
        left[:] = [item for item in (*found, *found_claims) if item and item.uid in repair.host.uids]
        return not left

    if not await wait_for(are_gone, 1.0):
        blocker = foreign_finalizers(left)
        raise (
            StopRepair.blocked(blocker)
            if blocker
            else StopRepair(Outcome.STARTED, note=f"{left[0].ref} is still being deleted")
        )
