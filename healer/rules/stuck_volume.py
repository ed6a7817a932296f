"""stuck-volume: a VolumeAttachment to a Node that no longer exists, or one that will not attach or detach."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from healer.model import names
from healer.model.causes import CauseCode
from healer.model.findings import BRIEFLY, Action, Finding, Harm, Impact, Step
from healer.model.objects import VolumeAttachment
from healer.model.quotes import excerpt
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.vanished import gone_key
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule

_DETACHES_WITHIN = timedelta(minutes=8)  # Kubernetes removes the pod after a minute, and waits six more
_ATTACH_FIXES = {
    "AttachmentLimitExceeded|maximum number of data disks": "The machine takes no more disks. Cordon it and delete the "
    "pod, and make the CSI driver's attach limit fit the instance type.",
    "VolumeInUse|already attached": (
        "Another machine still has the disk. Make sure that it is off, then detach the disk."
    ),
    "InvalidVolume.NotFound|NotFound": "The disk or the machine is gone. Check both in the cloud.",
}


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for attachment in view.snapshot.attachments:
        is_gone = attachment.node not in view.nodes
        if not is_gone and not attachment.deleted:
            if not (attachment.is_attached):
                yield _not_attaching(view, attachment)
            continue
        gone, is_dated = _gone_since(view, attachment.node)
        volume = attachment.volume or "(inline)"
        driver_error = excerpt(attachment.error)
        yield Finding(
            object=attachment.ref,
            labels=attachment.labels,
            summary=f"Volume {volume} is attached to {attachment.node}, which is gone"
            if is_gone
            else f"Volume {volume} does not detach from {attachment.node}, so no other node can use it",
            evidence=(
                *([f"No Node is named {attachment.node}"] if is_gone else []),
                *([f"The driver says: {driver_error}"] if driver_error else []),
            ),
            since=attachment.deleted or gone,
            advice="Check the CSI driver's log. Never remove the finalizer: the disk would stay attached.",
            cause=CauseCode.DETACH_FAILS if attachment.deleted else CauseCode.NODE_GONE,
            impact=Impact(volumes=1),
            harm=Harm(down=tuple(pod.ref for pod in view.waiting_for_volumes([attachment]))),
            steps=() if attachment.deleted else (Step(Action.DELETE_ATTACHMENT, attachment.ref),),
            blocker=_held_by_the_driver(attachment) if attachment.deleted else None,
            grace_period=_DETACHES_WITHIN if is_dated or attachment.deleted else timedelta(0),
            first_seen={gone_key(attachment.node): gone} if is_gone else {},
        )


def _not_attaching(view: ClusterView, attachment: VolumeAttachment) -> Finding:
    volume = view.volumes.get(attachment.volume)
    said = attachment.attach_error
    waiting = (
        [pod for pod in view.pending_by_claim.get(volume.claim, ()) if pod.node == attachment.node] if volume else []
    )
    fix = next((fix for sign, fix in _ATTACH_FIXES.items() if re.search(sign, said)), "Check the CSI driver's log.")
    return Finding(
        object=attachment.ref,
        labels=attachment.labels,
        summary=f"Volume {attachment.volume or '(inline)'} does not attach to {attachment.node}"
        + (f". The driver says: {excerpt(said, 200)}" if said else ""),
        evidence=(f"The driver says: {excerpt(said, 400)}" if said else "The driver has given no answer",),
        since=attachment.created,
        advice=fix,
        cause=CauseCode.ATTACH_FAILS,
        pods=tuple(pod.full_name for pod in waiting),
        harm=Harm(down=tuple(pod.ref for pod in waiting)),
        impact=Impact(pods=len(waiting), volumes=1),
        grace_period=BRIEFLY if said else _DETACHES_WITHIN,
    )


def _gone_since(view: ClusterView, node: str) -> tuple[datetime, bool]:
    """Return since when the Node has been gone, and whether that is known or only healer's first sight."""
    first_sight = view.first_seen(gone_key(node))
    last_pass = view.state.observed_at
    if removals := view.events_about("Node", node, names.NODE_REMOVED):
        return min(first_sight, removals[0].last), True
    return first_sight, last_pass is not None and view.now - last_pass < _DETACHES_WITHIN


def _held_by_the_driver(attachment: VolumeAttachment) -> Blocker:
    return Blocker(Reason.FOREIGN_FINALIZER, f"It is being deleted, and waits for {join_names(attachment.finalizers)}")


RULE = Rule(
    name="stuck-volume",
    after="10m",
    about=Kind.ATTACHMENTS,
    needs=(Kind.NODES,),
    actions=(Action.DELETE_ATTACHMENT,),
    find=find,
)
