"""stuck-volume: a VolumeAttachment to a Node that no longer exists."""

from collections.abc import Iterator

from healer.model.findings import Action, Finding, Impact, Step
from healer.model.objects import VolumeAttachment
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Kind
from healer.model.text import join_names, shorten
from healer.model.vanished import gone_key
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared.rule import Rule


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for attachment in view.snapshot.attachments:
        if attachment.node in view.nodes:
            continue
        driver_error = [f"The driver says: {shorten(attachment.error)}"] if attachment.error else []
        gone = view.first_seen(gone_key(attachment.node))
        yield Finding(
            object=attachment.ref,
            labels=attachment.labels,
            summary=f"Volume {attachment.volume or '(inline)'} is attached to {attachment.node}, which is gone",
            evidence=(f"No Node is named {attachment.node}", *driver_error),
            since=attachment.deleted or gone,
            first_seen={gone_key(attachment.node): gone},
            advice="Check the CSI driver's log. Never remove the finalizer: the disk would stay attached.",
            impact=Impact(volumes=1),
            steps=() if attachment.deleted else (Step(Action.DELETE_ATTACHMENT, attachment.ref),),
            blocker=_held_by_the_driver(attachment) if attachment.deleted else None,
        )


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
