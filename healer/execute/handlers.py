"""How each action is carried out. Whether it may be is for `safety` and the gate."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from healer.execute import claim_repair, cleanup, crds, disruption, overlays
from healer.execute.repair import Reads, Repair, Take
from healer.model.findings import Action, Step

Look = Callable[[Reads, Repair, Step], Awaitable[None]]
HasWork = Callable[[Repair], object]


def _always(repair: Repair) -> bool:
    return True


async def _nothing(reads: Reads, repair: Repair, step: Step) -> None:
    pass


@dataclass(frozen=True)
class Handler:
    take: Take
    prepare: Look = _nothing  # slow reads and waits come before the gate, so that they do not age what it reads
    verify: Look = _nothing  # after a repair's last step. Raises StopRepair unless the repair is healed
    has_work: HasWork = _always  # once prepared. If not, the gate's reads are spared


def _clearing(take: Take, prepare: Look = _nothing, has_work: HasWork = _always) -> Handler:
    return Handler(take, prepare, cleanup.check_cleared, has_work)


def _disrupting(take: Take) -> Handler:
    return Handler(disruption.giving_way_if_refused(take), verify=disruption.leave_to_later_passes)


HANDLERS: dict[Action, Handler] = {
    Action.CONFIRM_GONE: _clearing(cleanup.confirm_gone),
    Action.TAINT: _clearing(cleanup.taint),
    Action.FORCE_DELETE_PODS: _clearing(
        cleanup.force_delete_pods, cleanup.list_pods, lambda repair: repair.pods_listed
    ),
    Action.WAIT_FOR_VOLUMES: _clearing(
        cleanup.count_volumes, cleanup.wait_for_volumes, lambda repair: repair.volumes_seen
    ),
    Action.DELETE_NODE: _clearing(cleanup.delete),
    Action.DELETE_DEAD_CLAIM: _clearing(cleanup.delete),
    Action.REMOVE_NODE_FINALIZER: _clearing(cleanup.remove_finalizer, cleanup.give_karpenter_time),
    Action.REMOVE_CLAIM_FINALIZER: _clearing(cleanup.remove_finalizer, cleanup.give_karpenter_time),
    Action.DELETE_ATTACHMENT: Handler(cleanup.delete_attachment, verify=cleanup.check_detached),
    Action.DELETE_LEFT_ATTACHMENTS: _clearing(cleanup.delete_left_attachments, cleanup.list_attachments),
    Action.WAKE_OVERLAYS: Handler(overlays.wake),
    Action.CORDON: _disrupting(disruption.cordon),
    Action.EVICT_PODS: _disrupting(disruption.evict_pods),
    Action.DELETE_CLAIM: _disrupting(disruption.delete_claim),
    Action.TERMINATE: _disrupting(disruption.terminate),
    Action.CREATE_CRD: Handler(crds.create_crd),
    Action.UPDATE_CRD: Handler(crds.update_crd),
    Action.REWRITE_OBJECTS: Handler(crds.rewrite_objects),
    Action.TRIM_STORED_VERSIONS: Handler(crds.trim_stored_versions),
    Action.SERVE_OLD_VERSION: Handler(claim_repair.serve_old_version),
    Action.SAVE_ORIGINALS: Handler(claim_repair.save_originals),
    Action.CONVERT_CLAIMS: Handler(claim_repair.convert_claims),
    Action.DROP_OLD_VERSION: Handler(claim_repair.drop_old_version),
    Action.REMOVE_TAINT: Handler(cleanup.remove_taint),
    Action.UNCORDON: Handler(disruption.uncordon),
    Action.WITHDRAW_OLD_VERSION: Handler(claim_repair.withdraw_early),
}
