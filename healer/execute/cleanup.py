"""Clearing away a dead machine's pods, volumes, Node and claim. The gate has just read its objects afresh."""

from datetime import datetime, timedelta

from healer.errors import AdmissionError
from healer.execute.dry_runs import POD_COST, TAINT_COST
from healer.execute.repair import Clients, Reads, Repair, StopRepair, wait_for
from healer.model import names
from healer.model.durations import format_time, parse_time
from healer.model.findings import Action, Outcome, Step
from healer.model.objects import Node, NodeClaim, Pod, Taint, VolumeAttachment
from healer.model.text import join_names, pluralize
from healer.rules.shared.evidence import foreign_finalizers
from healer.tasks import all_of, clock

_VOLUME_WAIT = 30.0
_VOLUMES_MAY_HOLD_FOR = timedelta(minutes=10)
_KARPENTERS_GRACE = 2.0


def _target(repair: Repair, step: Step) -> Node | NodeClaim | None:
    """None where it has gone meanwhile."""
    return next((item for item in repair.host.objects if item.ref == step.target), None)


async def confirm_gone(clients: Clients, repair: Repair, step: Step) -> str:
    """Before the first step of any clean-up, the gate looks the machine up again, unless it was seen terminated."""
    return repair.host.describe_machine()


async def taint(clients: Clients, repair: Repair, step: Step) -> str | None:
    node = _target(repair, step)
    repair.volumes_seen = frozenset(attachment.name for attachment in repair.host.volumes)
    if not isinstance(node, Node) or _out_of_service_since(node):
        return None
    now = clients.reader.api.now
    taints = list(node.taints)
    if not any(each.key == names.OUT_OF_SERVICE and each.effect == "NoExecute" for each in taints):
        taints.append(Taint(names.OUT_OF_SERVICE, "NoExecute", names.OUR_TAINT_VALUE, now))
    try:
        await clients.writer.change_node(node, {names.OUT_OF_SERVICE_SINCE: format_time(now)}, taints=taints)
    except AdmissionError as error:
        repair.refusals["taint"] = f"Admission refused the taint ({error}); {TAINT_COST}"
        return None
    return "added the out-of-service taint"


def _out_of_service_since(node: Node) -> datetime | None:
    """A taint that someone else added may have no time of its own."""
    taints = [each for each in node.taints if each.key == names.OUT_OF_SERVICE and each.effect == "NoExecute"]
    return (taints[0].added or parse_time(node.annotations.get(names.OUT_OF_SERVICE_SINCE))) if taints else None


async def remove_taint(clients: Clients, repair: Repair, step: Step) -> str | None:
    node = _target(repair, step)
    if not isinstance(node, Node) or not any(each.is_ours for each in node.taints):
        return None
    others = [each for each in node.taints if not each.is_ours]
    await clients.writer.change_node(node, {names.OUT_OF_SERVICE_SINCE: None}, taints=others)
    return "took healer's taint off"


async def list_pods(reads: Reads, repair: Repair, step: Step) -> None:
    # Listed before the gate reads the Node, so that none can belong to a successor of the same name.
    # One that the cache misses is left to the pod garbage collector, which the taint has set going.
    repair.pods_listed = [pod for pod in await reads.reader.pods_on(step.target.name, exact=False) if not pod.is_forced]


async def force_delete_pods(clients: Clients, repair: Repair, step: Step) -> str | None:
    async def force_delete(pod: Pod) -> None:
        try:
            await clients.writer.force_delete(pod)
        except AdmissionError as error:
            repair.refusals["pods"] = f"Admission refused to delete {pod.full_name} ({error}); {POD_COST}"
        else:
            repair.pods_taken.append(pod)

    await all_of(map(force_delete, repair.pods_listed))
    taken = repair.pods_taken
    repair.pods_released = sum(pod.is_workload for pod in taken)
    held = [f"{pod.full_name} is still held by its finalizer {pod.finalizers[0]}" for pod in taken if pod.finalizers]
    repair.note = join_names(held) or repair.note
    return f"force-deleted {pluralize(len(taken), 'pod')}" if taken else None


def _volumes_are_overdue(reads: Reads, node: Node) -> bool:
    since = _out_of_service_since(node)
    return since is not None and reads.reader.api.now - since >= _VOLUMES_MAY_HOLD_FOR


async def wait_for_volumes(reads: Reads, repair: Repair, step: Step) -> None:
    async def all_released() -> bool:
        attached = [each for each in await reads.attachments.get() if each.node == step.target.name]
        repair.volumes_seen |= {each.name for each in attached}
        repair.volumes_held = [each.volume or each.name for each in attached if not each.deleted]
        return not repair.volumes_held

    node = _target(repair, step)
    is_worth_waiting = (
        isinstance(node, Node) and "taint" not in repair.refusals and not _volumes_are_overdue(reads, node)
    )
    await wait_for(all_released, _VOLUME_WAIT * is_worth_waiting, reads.stop)


async def count_volumes(clients: Clients, repair: Repair, step: Step) -> str | None:
    node, held = _target(repair, step), join_names(repair.volumes_held)
    if held and isinstance(node, Node) and "taint" not in repair.refusals:
        if not _volumes_are_overdue(clients, node):
            note = f"The Node stays until its volumes detach, 10 minutes at most: {held}"
            raise StopRepair(Outcome.STARTED, note=note)
        repair.note = f"{held} had not detached after 10 minutes, so healer went on"
    if held:  # Kubernetes will not detach them by itself for minutes
        repair.follow_on = Step(Action.DELETE_LEFT_ATTACHMENTS, step.target)
    repair.volumes_released = len(repair.volumes_seen) - len(repair.volumes_held)
    return f"{pluralize(repair.volumes_released, 'volume')} released" if repair.volumes_released else None


async def delete(clients: Clients, repair: Repair, step: Step) -> str | None:
    item = _target(repair, step)
    if item is None or item.deleted:
        return None
    await clients.writer.delete(item)
    return "deleted"


async def give_karpenter_time(reads: Reads, repair: Repair, step: Step) -> None:
    async def is_released() -> bool:
        read = reads.reader.node if step.target.kind == "Node" else reads.reader.claim
        item = await read(step.target.name)
        return item is None or names.FINALIZER not in item.finalizers

    repair.grace_ends = repair.grace_ends or clock() + _KARPENTERS_GRACE
    if repair.grace_ends > clock():
        await wait_for(is_released, repair.grace_ends - clock())


async def remove_finalizer(clients: Clients, repair: Repair, step: Step) -> str | None:
    item = _target(repair, step)
    if item is None or names.FINALIZER not in item.finalizers:
        return None
    await clients.writer.remove_finalizer(item)
    return f"removed {names.FINALIZER}"


async def check_cleared(reads: Reads, repair: Repair, step: Step) -> None:
    """`healed` means done, and checked."""
    host, left = repair.planned.host, list[Node | NodeClaim]()
    assert host is not None

    async def are_gone() -> bool:
        found = [await reads.reader.node(node.name) for node in host.nodes[:1]]
        found_claims = [await reads.reader.claim(claim.name) for claim in host.claims]
        left[:] = [item for item in (*found, *found_claims) if item and item.uid in host.uids]
        return not left

    async def are_detached() -> bool:
        await list_attachments(reads, repair, step)
        return not repair.attachments_listed

    if not await wait_for(are_gone, 1.0):
        if blocker := foreign_finalizers(left):
            raise StopRepair.blocked(blocker)
        raise StopRepair(Outcome.STARTED, note=f"{left[0].ref} is not gone yet")
    if repair.volumes_held or host.vanished:
        await wait_for(are_detached, 1.0)
    if any(not each.deleted for each in repair.attachments_listed):
        raise StopRepair(
            Outcome.STARTED,
            note="Its volumes are still attached; the next pass frees them",
        )
    if repair.attachments_listed:
        raise StopRepair(Outcome.STARTED, note="The CSI driver is to detach its volumes")


async def list_attachments(reads: Reads, repair: Repair, step: Step) -> None:
    """Only those that the plan saw: a later one under the same name would be another machine's."""
    planned = {each.uid for each in repair.planned.host.volumes} if repair.planned.host else set()
    repair.attachments_listed = (
        [each for each in await reads.attachments.get() if each.uid in planned] if planned else []
    )


async def delete_left_attachments(clients: Clients, repair: Repair, step: Step) -> str | None:
    """Their finalizers stay, so that the CSI driver still detaches each disk."""
    attached = [each for each in repair.attachments_listed if not each.deleted]
    await all_of(map(clients.writer.delete, attached))
    repair.volumes_released += len(attached)
    return f"deleted {pluralize(len(attached), 'attachment')}, for the CSI driver to detach" if attached else None


async def delete_attachment(clients: Clients, repair: Repair, step: Step) -> str | None:
    attachment = await _attachment(clients, step)
    if attachment is None:
        return None
    await clients.writer.delete(attachment)
    repair.volumes_released = 1
    return "deleted, for the CSI driver to detach"


async def check_detached(reads: Reads, repair: Repair, step: Step) -> None:
    async def is_gone() -> bool:
        return await _attachment(reads, step) is None

    if not await wait_for(is_gone, 1.0):
        raise StopRepair(Outcome.STARTED, note="The CSI driver is to detach the volume")


async def _attachment(reads: Reads, step: Step) -> VolumeAttachment | None:
    return next((each for each in await reads.attachments.get() if each.ref == step.target), None)
