"""Reading again, just before a step, everything that the decision on one finding rests on."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from healer.errors import ServiceError
from healer.model import names
from healer.model.findings import Finding, Remedy
from healer.model.hosts import Host
from healer.model.snapshot import Kind, Snapshot
from healer.observe.builder import SnapshotBuilder
from healer.observe.cluster import ClusterReads
from healer.observe.machines import CloudReads
from healer.observe.observer import Observer
from healer.policy.schema import Policy
from healer.retries import Freshness
from healer.tasks import SharedRead, all_of

_LISTS_LAST = 2.0  # seconds; the finding's own objects are read after them, each time
_LISTS_HOLD_FOR = 20.0  # while it waits for those reads, and for its turn


class Refresher:
    def __init__(self, observer: Observer, snapshot: Snapshot, policy: Policy) -> None:
        self._observer, self._snapshot, self._policy = observer, snapshot, policy
        self._lists = SharedRead(self._read_lists, _LISTS_LAST)
        self._turn = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def __call__(self, finding: Finding) -> AsyncIterator[Snapshot]:
        """Raises ServiceError where a source that worked a moment ago has failed.

        Findings take turns. Deciding on a large fleet is slow, and many decisions in a row would age each other's
        reads and keep the Lease from being renewed.
        """
        host = finding.host
        is_about_absence = finding.object.name == names.CLAIM_CRD or (host is not None and host.id is None)
        if finding.remedy is Remedy.CRD or is_about_absence:
            builder = self._builder(await self._read_lists(with_clouds=is_about_absence))
        else:
            builder = self._builder(await self._lists.get())
        lists = Freshness(_LISTS_HOLD_FOR)
        cluster, cloud = ClusterReads(builder, self._observer.reader), CloudReads(builder, self._observer.clouds)
        vanished = [each.node for each in self._snapshot.attachments if each.ref == finding.object]
        # Before its turn, so that one slow cloud does not hold up every other finding.
        await all_of([cloud.look_up([host.id] if host and host.id else []), cloud.instances_by_node_name(vanished)])
        async with self._turn:
            await cluster.pods([node.name for node in host.nodes] if host else vanished, exact=True)
            if host:
                await self._read_own_objects(builder, host)
            snapshot = self._finish(builder)
            lists.check("The API server or the cloud is slow to answer")
            yield snapshot

    def _builder(self, snapshot: Snapshot) -> SnapshotBuilder:
        return SnapshotBuilder(snapshot, self._observer.config.timeout)

    def _finish(self, builder: SnapshotBuilder) -> Snapshot:
        broken = {source.name for source in self._snapshot.sources if not source.ok}
        for name, error in builder.errors.items():
            if error and name not in broken:
                raise ServiceError(f"{name} could not be read again: {error}")
        return builder.snapshot

    async def _read_lists(self, *, with_clouds: bool = False) -> Snapshot:
        builder = self._builder(self._snapshot)
        cluster = ClusterReads(builder, self._observer.reader)
        await cluster.crds()
        builder.set(now=self._observer.reader.api.now)
        builder.reread(Kind.LEASES)
        if with_clouds:
            await CloudReads(builder, self._observer.clouds).listings(self._snapshot.views)
        await all_of(
            [cluster.nodes_and_claims(), cluster.heartbeats(), cluster.pools(), cluster.classes_and_overlays()]
        )
        await cluster.controllers(self._policy.karpenter.selector)
        return self._finish(builder)

    async def _read_own_objects(self, builder: SnapshotBuilder, host: Host) -> None:
        """Last of all, so that the least time passes between this read and the write."""
        reader, snapshot = self._observer.reader, builder.snapshot
        node_names = {node.name for node in host.nodes} | {claim.node_name for claim in host.claims if claim.node_name}
        claim_names = {claim.name for claim in host.claims}
        claims = await all_of(map(reader.claim, claim_names))
        beats = {name: await reader.heartbeat(name) for name in node_names}
        nodes = await all_of(map(reader.node, node_names))
        builder.set(
            nodes=(*(node for node in snapshot.nodes if node.name not in node_names), *filter(None, nodes)),
            claims=(*(claim for claim in snapshot.claims if claim.name not in claim_names), *filter(None, claims)),
            heartbeats=snapshot.heartbeats | {name: beat for name, beat in beats.items() if beat},
        )
