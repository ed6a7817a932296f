"""From what the dumps held to a Snapshot. What they leave out never becomes proof of anything."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from healer.errors import InputError
from healer.kube import sources
from healer.model.durations import LATEST
from healer.model.instances import CloudView, Instance, InstanceState
from healer.model.objects import Controller, Node, NodeClaim, Object, Pod
from healer.model.providers import CRD_KINDS
from healer.model.selectors import selects
from healer.model.snapshot import Cluster, Kind, Snapshot, Source
from healer.model.state import State
from healer.model.text import join_names
from healer.model.vanished import left_something, vanished_nodes
from healer.offline import gaps
from healer.offline.contents import Contents
from healer.offline.kubectl import Objects

# A replay takes these for empty where the files leave them out, and warns of it. No rule that needs one runs.
_MAY_BE_LEFT_OUT = {
    Kind.POOLS,
    Kind.OVERLAYS,
    Kind.BUFFERS,
    Kind.LEASES,
    Kind.PODS,
    Kind.ATTACHMENTS,
    Kind.PDBS,
    Kind.EVENTS,
    Kind.CRDS,
    Kind.CONTROLLERS,
    Kind.ENDPOINTS,
    Kind.LEADERS,
    Kind.VOLUMES,
    Kind.STATEFUL_SETS,
    Kind.STATE,
}
_NO_TIME = datetime.fromtimestamp(0, UTC)


def assemble(contents: Contents) -> Snapshot:
    objects = contents.objects
    if len(objects.cluster_uids) > 1 or len(objects.of(Kind.STATE)) > 1:
        raise InputError(
            f"{join_names(contents.dumps)}: these hold more than one cluster or installation. Replay each alone."
        )
    state, damage, is_illegible = next(iter(objects.of(Kind.STATE)), (State(), None, False))
    # One that is left out of the dump is not uninstalled.
    state = replace(state, controllers=tuple(n for n in state.controllers if n.split("/")[0] in objects.deployed_in))
    has_all_pods = _has_all_pods(objects)
    snapshot = Snapshot(
        now=_NO_TIME,
        cluster=Cluster(
            state.installation.cluster_name if state.installation else None, min(objects.cluster_uids, default=None)
        ),
        read=frozenset(_read_whole(objects)),
        unreadable=frozenset(objects.faults),
        assumed_empty=frozenset(_assumed_empty(objects)),
        heartbeats={name: renewed for name, renewed in objects.of(Kind.LEASES) if renewed},
        pods=_pods_by_node(objects, has_all_pods),
        pending_pods=tuple(filter(None, objects.of(Kind.PENDING))),
        webhooks=sum(objects.of(Kind.WEBHOOKS), ()),
        endpoints=objects.of(Kind.ENDPOINTS),
        buffers=len(objects.of(Kind.BUFFERS)) if Kind.BUFFERS in objects.given else None,
        attachments=objects.of(Kind.ATTACHMENTS),
        events=objects.of(Kind.EVENTS),
        controllers=_controllers(objects, has_all_pods),
        leaders={leader.namespace: leader for leader in objects.of(Kind.LEADERS)},
        crds={crd.name: crd for crd in objects.of(Kind.CRDS)},
        state=state,
        state_damage=damage,
        state_is_illegible=is_illegible,
    )
    snapshot = replace(snapshot, **{each.field: objects.of(each.kind) for each in sources.ALL if each.field})
    snapshot = _with_other_pods(snapshot, objects.of(Kind.PODS), has_all_pods)
    snapshot = _with_machines(snapshot, contents.instances.by_key)
    now, doubt = _time_of(snapshot, objects.status_heartbeats)
    snapshot = _with_vanished(replace(snapshot, now=now.astimezone(UTC).replace(microsecond=0)))
    return replace(
        snapshot,
        sources=_sources(contents, snapshot),
        warnings=(*gaps.warnings(objects, snapshot, has_all_pods), *filter(None, [doubt])),
    )


def _read_whole(objects: Objects) -> set[Kind]:
    # A machine that the files omit is unknown by itself, so the machines always count as read.
    kinds = {Kind.INSTANCES, *objects.given} - objects.faults.keys()
    if Kind.PODS in kinds:
        kinds.add(Kind.PENDING)
    if Kind.EVENTS in kinds:
        kinds.add(Kind.POD_EVENTS)
    if Kind.ENDPOINTS not in kinds:
        kinds.discard(Kind.WEBHOOKS)
    if _lacks_some_crds(objects):
        kinds.discard(Kind.CRDS)
    return kinds


def _assumed_empty(objects: Objects) -> set[Kind]:
    kinds = _MAY_BE_LEFT_OUT - objects.given - objects.faults.keys()
    if _lacks_some_crds(objects):
        kinds.discard(Kind.CRDS)
    return kinds


def _lacks_some_crds(objects: Objects) -> bool:
    """With neither CRDs nor a controller no CRD is looked for, and calling them unread would hold every disruption."""
    return bool(objects.crd_names or objects.of(Kind.CONTROLLERS)) and not _has_all_crds(objects)


def _has_all_crds(objects: Objects) -> bool:
    """Not where one was fetched by name, nor where an object is here without the CRD that it must have."""
    custom = (item for kind in (Kind.CLAIMS, Kind.POOLS, Kind.CLASSES, Kind.OVERLAYS) for item in objects.of(kind))
    defined = {CRD_KINDS.get(name) for name in objects.crd_names}
    return len(objects.crd_names) > 1 and all(item.ref.kind in defined for item in custom)


def _has_all_pods(objects: Objects) -> bool:
    """Without -A, or with a field selector, kubectl lists the pods of one namespace or one node."""
    pods: tuple[Pod, ...] = objects.of(Kind.PODS)
    is_broad = len({pod.namespace for pod in pods}) > 1 and len({pod.node for pod in pods if pod.node}) > 1
    return is_broad and Kind.PODS not in objects.faults


def _pods_by_node(objects: Objects, has_all: bool) -> dict[str, tuple[Pod, ...]]:
    if Kind.PODS in objects.faults:  # the skipped one could be on any node, and could protect it
        return {}
    places = [*(node.name for node in objects.of(Kind.NODES)), *(each.node for each in objects.of(Kind.ATTACHMENTS))]
    by_node: dict[str, list[Pod]] = {name: [] for name in places}
    for pod in objects.of(Kind.PODS):
        if pod.node in by_node:
            by_node[pod.node].append(pod)
    return {name: tuple(pods) for name, pods in by_node.items() if has_all or any(pod.is_workload for pod in pods)}


def _with_other_pods(snapshot: Snapshot, pods: tuple[Pod, ...], has_all: bool) -> Snapshot:
    """Add what a live pass would read on demand: the pods with no node, and those that an affinity selects."""
    terms = {term.peers_key: term for pod in snapshot.pending_pods for term in pod.placement.pod_terms}
    running: dict[str, list[Pod]] = {}
    for pod in pods:
        if pod.node and not pod.finished:
            running.setdefault(pod.namespace, []).append(pod)
    peers = {}
    for key, term in terms.items():
        if has_all and term.namespace:
            selected = (pod for pod in running.get(term.namespace, ()) if selects(term.selector, pod.labels))
            peers[key] = tuple(sorted({pod.node for pod in selected}))
    return replace(snapshot, peers=peers, asked_pods=tuple(pod for pod in pods if not pod.node and pod.is_pending))


def _controllers(objects: Objects, has_all_pods: bool) -> tuple[Controller, ...]:
    def counted(controller: Controller) -> Controller:
        near = [pod for pod in objects.of(Kind.PODS) if pod.namespace == controller.namespace and not pod.finished]
        try:
            found = controller.with_pods(pod for pod in near if selects(controller.selector, pod.labels))
        except ValueError:  # not a selector, so its pods stay uncounted
            return controller
        return found if has_all_pods else replace(found, pods=None)

    return tuple(each if each.replicas and each.ready != 0 else counted(each) for each in objects.of(Kind.CONTROLLERS))


def _with_machines(snapshot: Snapshot, instances: dict[str, Instance]) -> Snapshot:
    """A record in a dump is as good as a look-up. No record is no answer, so it leaves the machine unknown."""
    owners: list[Node | NodeClaim] = [*snapshot.nodes, *snapshot.claims]
    named = {item.machine.key: item.machine for item in owners if item.machine}
    scopes = {instance.id.scope for instance in instances.values()} | {
        named[key].scope for key in instances.keys() & named
    }
    vanished = {attachment.node for attachment in snapshot.attachments} - {node.name for node in snapshot.nodes}
    existing = (
        [instance for instance in instances.values() if instance.state is not InstanceState.GONE]
        if snapshot.nodes
        else []
    )
    same_name = {name: sorted(instance.id.name for instance in existing if instance.bears(name)) for name in vanished}
    return replace(
        snapshot,
        views=dict.fromkeys(sorted(scopes), CloudView()),
        listing=instances,
        lookups=instances,
        instances_by_node_name={name: tuple(found) for name, found in same_name.items() if found},
    )


def _with_vanished(snapshot: Snapshot) -> Snapshot:
    left = tuple(node for node in vanished_nodes(snapshot) if left_something(node, snapshot))
    return replace(snapshot, vanished_nodes=left)


def _time_of(snapshot: Snapshot, status_heartbeats: list[datetime]) -> tuple[datetime, str | None]:
    heartbeats = [each for each in (*snapshot.heartbeats.values(), *status_heartbeats) if each < LATEST]
    if heartbeats and (not snapshot.nodes or any(node.is_ready for node in snapshot.nodes)):
        return max(heartbeats), None
    # A dead kubelet's last heartbeat is older than the fault, which would then lie in the future.
    newest = max([*heartbeats, *_past_times(snapshot)], default=_NO_TIME)
    return (
        newest,
        "No live kubelet's heartbeat dates these files. Their newest timestamp does, so ages may be too short.",
    )


def _past_times(snapshot: Snapshot) -> Iterator[datetime]:
    groups: list[Iterable[Object]] = [snapshot.nodes, snapshot.claims, snapshot.pools, snapshot.classes]
    groups += [snapshot.overlays, snapshot.attachments, snapshot.budgets, snapshot.controllers, snapshot.crds.values()]
    times: list[Any] = [snapshot.state.observed_at]
    for item in (item for group in groups for item in group):
        times += [item.created, item.deleted, *(condition.since for condition in item.conditions)]
    # A pod's deletionTimestamp is the end of its grace period, which can be a day ahead.
    times += [moment for pods in snapshot.pods.values() for pod in pods for moment in (pod.created, pod.started)]
    times += [event.last for event in snapshot.events] + [instance.launched for instance in snapshot.listing.values()]
    return (each for each in times if each and each < LATEST)


def _sources(contents: Contents, snapshot: Snapshot) -> tuple[Source, ...]:
    errors: dict[str, str | None] = dict.fromkeys(
        [*(f"kubernetes/{k}" for k in contents.objects.given), *snapshot.views]
    )
    faults = {f"kubernetes/{kind}": found for kind, found in contents.objects.faults.items()}
    for name, found in (faults | contents.instances.faults).items():
        errors[name] = found[0] + (f" (and {len(found) - 1} more)" if found[1:] else "")
    errors |= {name: f"The command that wrote it failed: {said}" for name, said in contents.failed_commands.items()}
    if snapshot.state_damage:
        errors[f"kubernetes/{Kind.STATE}"] = snapshot.state_damage
    return tuple(Source(name, error is None, error) for name, error in sorted(errors.items()))
