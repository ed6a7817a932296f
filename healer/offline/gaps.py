"""What a set of dumps lacks, and the command that supplies it."""

from collections.abc import Iterator

from healer.model.objects import Node, NodeClaim
from healer.model.providers import provider_of
from healer.model.snapshot import Kind, Snapshot
from healer.model.text import join_names, pluralize
from healer.offline.kubectl import Objects

_RESOURCES = {
    Kind.LEASES: "leases",
    Kind.PODS: "pods",
    Kind.ATTACHMENTS: "volumeattachments",
    Kind.VOLUMES: "pv",
    Kind.PDBS: "pdb",
    Kind.POOLS: "nodepools",
    Kind.EVENTS: "events",
    Kind.CONTROLLERS: "deployments",
    Kind.CRDS: "crds",
}
_OFTEN_NONE = {Kind.ATTACHMENTS, Kind.VOLUMES, Kind.PDBS, Kind.EVENTS}


def warnings(objects: Objects, snapshot: Snapshot, has_all_pods: bool) -> Iterator[str]:
    for kind, noun, unsaid in (
        (Kind.NODES, "Node", "a ghost, orphaned, stranded or leaked"),
        (Kind.CLAIMS, "NodeClaim", "unclaimed or leaked"),
    ):
        command = f"`kubectl get {kind} -o json`"
        if kind not in objects.given:
            yield f"No {noun}s were given, so nothing is called {unsaid}. Add {command}."
        elif kind not in objects.listed and len(objects.of(kind)) == 1:
            yield f"One {noun} was given, and is taken to be the only one. If there are more, add {command}."
    yield from _machines(snapshot)
    if Kind.PODS in objects.given and Kind.PODS not in objects.faults and not has_all_pods:
        yield "The pods given seem to be only some, so no node counts as empty. Add `kubectl get pods -A -o json`."
    if Kind.CRDS in objects.given and Kind.CRDS not in objects.faults and not snapshot.has(Kind.CRDS):
        yield "Only some CRDs were given, so none is called missing. Add `kubectl get crds -o json`."
    if lacking := _lacking(objects, snapshot):
        yield f"Some kinds were not given, so findings may be missed or held. Add `kubectl get {lacking} -A -o json`."


def _owners(snapshot: Snapshot) -> list[Node | NodeClaim]:
    owners: list[Node | NodeClaim] = [*snapshot.nodes, *snapshot.claims]
    return [item for item in owners if not item.is_foreign]


def _lacking(objects: Objects, snapshot: Snapshot) -> str:
    absent = [kind for kind in _RESOURCES if kind not in objects.given]
    clouds = {item.machine.cloud for item in _owners(snapshot) if item.machine and Kind.CLASSES not in objects.given}
    # A cluster may have none of these, and then no command could end the warning.
    if objects.has_open_list and not clouds and _OFTEN_NONE.issuperset(absent):
        return ""
    resources = [
        *(_RESOURCES[kind] for kind in absent),
        *sorted(provider_of(cloud).class_crd.partition(".")[0] for cloud in clouds),
    ]
    # Asking kubectl for a kind that the cluster lacks fails the whole command.
    if Kind.OVERLAYS not in objects.given and resources and "nodeoverlays.karpenter.sh" in snapshot.crds:
        resources.append("nodeoverlays")
    return ",".join(resources)


def _machines(snapshot: Snapshot) -> Iterator[str]:
    omitted: dict[str, set[str]] = {}
    for item in _owners(snapshot):
        if (instance := item.machine) and instance.key not in snapshot.listing:
            command = provider_of(instance.scope).list_command(instance.scope.split("/")[1:], instance.scale_set)
            omitted.setdefault(command, set()).add(instance.name)
    if omitted:
        instances = set().union(*omitted.values())
        yield (
            f"No record was given of {pluralize(len(instances), 'machine')} ({join_names(instances, 2)}). "
            f"A machine that a dump omits is unknown, not gone. Add {join_names(omitted)}; "
            "if it is absent there too, only a live report can tell."
        )
