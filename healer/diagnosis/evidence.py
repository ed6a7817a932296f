"""Sentences and figures that several rules share."""

from collections.abc import Iterable

from healer.model import names
from healer.model.machines import Machine
from healer.model.objects import Node, Object
from healer.model.reasons import Blocker, Reason
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView


def holdings(machine: Machine) -> str:
    if machine.pods is None:
        return "its pods are not known"
    held = [
        pluralize(len(items), noun)
        for items, noun in ((machine.workloads, "pod"), (machine.volumes, "volume"))
        if items
    ]
    return f"it holds {' and '.join(held)}" if held else "it holds no workload"


def kubelet(view: ClusterView, node: Node) -> str:
    heartbeat = view.snapshot.heartbeats.get(node.name)
    if heartbeat is None:
        return "No Lease of its kubelet was seen"
    return f"The kubelet's Lease was last renewed {view.ago(heartbeat)} ago"


def condition(view: ClusterView, item: Object, kind: str) -> str:
    found = item.condition(kind)
    if found is None:
        return f"The {item.ref.kind} has no {kind} condition"
    return f"The {item.ref.kind} has been {found.quoted()} for {view.ago(found.since or item.created)}"


def deletions(view: ClusterView, machine: Machine) -> list[str]:
    return [
        f"{item.ref} has been deleting for {view.ago(item.deleted)}"
        + (f", held by {', '.join(item.finalizers)}" if item.finalizers else "")
        for item in machine.objects
        if item.deleted
    ]


def foreign_finalizers(objects: Iterable[Object]) -> Blocker | None:
    """Safety rule 5: others' finalizers stay, and are named."""
    held = [f"{name} on {item.title}" for item in objects for name in item.finalizers if name != names.FINALIZER]
    if not held:
        return None
    return Blocker(
        Reason.FOREIGN_FINALIZER,
        f"Held by the finalizer {join_names(held)}, which is not healer's to remove",
        "Find out why the controller that owns this finalizer has not released it.",
    )
