"""From the pod or volume that a person asks about to the nodes that it depends on."""

import contextlib

from healer.errors import HealerError
from healer.kube.history import load_history
from healer.kube.reader import Reader
from healer.kube.sources import ATTACHMENTS
from healer.model.snapshot import Kind
from healer.model.subjects import split_name
from healer.observe.builder import SnapshotBuilder
from healer.observe.cluster import ClusterReads


async def read_subjects(builder: SnapshotBuilder, reader: Reader, asked: str) -> set[str]:
    """The names of those nodes."""
    kind, namespace, name = split_name(asked)
    pods = await builder.items(Kind.PODS, reader.pods_named(name, namespace)) if kind in (None, "pod") else ()
    claims = {f"{pod.namespace}/{claim}" for pod in pods for claim in pod.volume_claims}
    await ClusterReads(builder, reader).read(Kind.VOLUMES)
    volumes = {
        each.name
        for each in builder.snapshot.volumes
        if name in (each.name, each.claim.split("/")[-1]) or each.claim in claims
    }
    attached = await builder.items(Kind.ATTACHMENTS, reader.read(ATTACHMENTS, lambda each: each.volume in volumes))
    with contextlib.suppress(HealerError):  # it may be something that healer has removed
        builder.set(episodes=(await load_history(reader.api, reader.api.home.namespace))[0].episodes)
    builder.set(asked_pods=pods)
    return {*(pod.node for pod in pods), *(each.node for each in attached)} - {""}
