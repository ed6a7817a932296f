"""From the pod or volume that a person asks about to the nodes that it depends on."""

import asyncio

from healer.errors import HealerError, ServiceError
from healer.kube.reader import Reader
from healer.kube.sources import ATTACHMENTS
from healer.model.events import names_a_pods_node
from healer.model.history import History
from healer.model.objects import Pod, Ref
from healer.model.snapshot import Kind, Past
from healer.model.typed_names import WORKLOAD_KINDS, TypedName
from healer.observe.builder import SnapshotBuilder
from healer.observe.cluster import ClusterReads
from healer.store.departures import Kept, load_departures
from healer.store.history import load_history


async def read_subjects(builder: SnapshotBuilder, reader: Reader, asked: str) -> set[str]:
    """Return the names of those nodes."""
    typed = TypedName.of(asked, builder.snapshot.asker.namespace)
    name = typed.name
    pods: tuple[Pod, ...] = ()
    if typed.kind in (None, "pod"):
        pods = await builder.items(Kind.PODS, reader.pods_named(name, typed.namespace))
    if not pods:
        pods = await _pods_of_workloads(builder, reader, typed)
    claims = {f"{pod.namespace}/{claim}" for pod in pods for claim in pod.volume_claims}
    await ClusterReads(builder, reader).read(Kind.VOLUMES)
    volumes = {
        each.name
        for each in builder.snapshot.volumes
        if name in (each.name, each.claim.split("/")[-1]) or each.claim in claims
    }
    attached = await builder.items(Kind.ATTACHMENTS, reader.read(ATTACHMENTS, lambda each: each.volume in volumes))
    builder.set(asked_pods=pods)
    return {*(pod.node for pod in pods), *(each.node for each in attached)} - {""}


async def _pods_of_workloads(builder: SnapshotBuilder, reader: Reader, typed: TypedName) -> tuple[Pod, ...]:
    pods: list[Pod] = []
    for kind in (kind for kind in WORKLOAD_KINDS if typed.kind in (None, kind)):
        try:
            for workload in await reader.workloads_named(kind, typed.name, typed.namespace):
                ref = Ref(kind, f"{workload.namespace}/{workload.name}")
                pods += await reader.pods_selected(workload.namespace, workload.selector, lambda pod: not pod.finished)
                builder.set(asked_workloads=(*builder.snapshot.asked_workloads, ref))
        except ServiceError as error:
            # The name may be a volume's, and then nothing is missed.
            if typed.kind:
                builder.errors[f"kubernetes/{kind.lower()}s"] = str(error)
    return tuple(pods)


async def read_the_past(builder: SnapshotBuilder, reader: Reader, name: str | None, *, is_present: bool) -> Kept:
    """The history, the stored departures, and the Events that say which pods ran where."""
    kept = Kept()
    history = History()
    try:
        if name:
            history, _ = await load_history(reader.api, reader.api.home.namespace)
        kept = await load_departures(reader.api, name)
    except HealerError as error:
        if not is_present:
            builder.warn(f"healer's records could not be read, so only the last hour's Events count: {error}")
    for problem in kept.problems:
        builder.warn(problem)
    builder.set(past=Past(episodes=history.episodes, departures=tuple(kept.departures), departures_since=kept.since))
    if not is_present and not (name and kept.departures):
        try:
            async with asyncio.timeout(builder.seconds_for(Kind.POD_EVENTS)):
                found = await reader.pod_events([""], names_a_pods_node)
        except (ServiceError, TimeoutError):
            return kept
        builder.set(events=(*builder.snapshot.events, *found.items))
        if found.left_out:
            builder.set(thinned=builder.snapshot.thinned | {Kind.POD_EVENTS: found.left_out})
    return kept
