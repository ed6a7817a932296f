"""stuck-volume: a VolumeAttachment to a Node that no longer exists."""

from collections.abc import Iterator

from healer.model.findings import Action, Finding, Impact, Remedy, Step
from healer.model.fleet import Fleet
from healer.model.objects import VolumeAttachment
from healer.model.reasons import Hold, Reason, unknown, unread
from healer.model.snapshot import Kind
from healer.model.text import shorten, some
from healer.policy.rules import RulePolicy


def find(fleet: Fleet, rule: RulePolicy) -> Iterator[Finding]:
    if not fleet.snapshot.has(Kind.NODES):
        return
    for attachment in fleet.snapshot.attachments:
        if attachment.node in fleet.nodes:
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
            hold=_hold(fleet, attachment),
        )


def _hold(fleet: Fleet, attachment: VolumeAttachment) -> Hold | None:
    if attachment.deleted:
        return Hold(Reason.FOREIGN_FINALIZER, f"It is being deleted, and waits for {some(attachment.finalizers)}")
    return name_in_use(fleet, attachment.node)


def name_in_use(fleet: Fleet, node_name: str) -> Hold | None:
    """A machine that has only lost its Node may still be writing to the disk."""
    snapshot = fleet.snapshot
    pods, machines = snapshot.pods.get(node_name), snapshot.namesakes.get(node_name)
    if pods is None or not snapshot.has(Kind.NODES, Kind.CLAIMS):
        return unread("Its pods and the claims were not all read")
    users = [
        *([f"Node/{node_name}"] if node_name in fleet.nodes else []),
        *(f"Pod/{pod.full_name}" for pod in pods),
        *(str(claim.ref) for claim in snapshot.claims if claim.node_name == node_name),
        *(f"the machine {name}" for name in machines or ()),
    ]
    if users:
        return Hold(Reason.NAME_IN_USE, f"{some(users)} still bears the name {node_name}", "Clear that away first.")
    distrust = next((text for _, text in sorted(fleet.distrust.items()) if text), None)
    if machines is None or distrust:
        why = distrust or "no cloud could be asked"
        return unknown(f"A machine named {node_name} may exist: {why}")
    return None
