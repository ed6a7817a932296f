"""stuck-volume: a VolumeAttachment to a Node that no longer exists."""

from collections.abc import Iterator

from healer.model.findings import Action, Finding, Impact, Remedy, Step
from healer.model.objects import VolumeAttachment
from healer.model.reasons import Blocker, Reason, unknown, unread
from healer.model.snapshot import Kind
from healer.model.text import join_names, shorten
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    if not view.snapshot.has(Kind.NODES):
        return
    for attachment in view.snapshot.attachments:
        if attachment.node in view.nodes:
            continue
        driver_error = [f"The driver says: {shorten(attachment.error)}"] if attachment.error else []
        yield Finding(
            object=attachment.ref,
            labels=attachment.labels,
            summary=f"Volume {attachment.volume or '(inline)'} is attached to {attachment.node}, which is gone",
            evidence=(f"No Node is named {attachment.node}", *driver_error),
            since=attachment.deleted or attachment.created,
            advice="Check the CSI driver's log. Never remove the finalizer: the disk would stay attached.",
            impact=Impact(volumes=1),
            remedy=Remedy.CLEANUP,
            steps=() if attachment.deleted else (Step(Action.DELETE_ATTACHMENT, attachment.ref),),
            blocker=_hold(view, attachment),
        )


def _hold(view: ClusterView, attachment: VolumeAttachment) -> Blocker | None:
    if attachment.deleted:
        return Blocker(
            Reason.FOREIGN_FINALIZER, f"It is being deleted, and waits for {join_names(attachment.finalizers)}"
        )
    return name_in_use(view, attachment.node)


def name_in_use(view: ClusterView, node_name: str) -> Blocker | None:
    """A machine that has only lost its Node may still be writing to the disk."""
    snapshot = view.snapshot
    pods, machines = snapshot.pods.get(node_name), snapshot.instances_by_node_name.get(node_name)
    if pods is None or not snapshot.has(Kind.NODES, Kind.CLAIMS):
        return unread("Its pods and the claims were not all read")
    users = [
        *([f"Node/{node_name}"] if node_name in view.nodes else []),
        *(f"Pod/{pod.full_name}" for pod in pods),
        *(str(claim.ref) for claim in snapshot.claims if claim.node_name == node_name),
        *(f"the machine {name}" for name in machines or ()),
    ]
    if users:
        return Blocker(
            Reason.NAME_IN_USE, f"{join_names(users)} still bears the name {node_name}", "Clear that away first."
        )
    distrust = next((text for _, text in sorted(view.distrust.items()) if text), None)
    if machines is None or distrust:
        why = distrust or "no cloud could be asked"
        return unknown(f"A machine named {node_name} may exist: {why}")
    return None
