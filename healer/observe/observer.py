"""Observing, in stages: find the clouds; list them; list the cluster; pick suspects; look closer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec import structs
from msgspec.structs import replace

from healer.clouds.base import Clouds
from healer.diagnosis.launches import slow_to_join
from healer.errors import ServiceError
from healer.kube import sources
from healer.kube.api import SAMPLE
from healer.kube.reader import Reader
from healer.kube.sources import When
from healer.model.crds import CrdCandidate
from healer.model.departures import Span
from healer.model.instance_ids import can_be_listed
from healer.model.instances import InstanceState
from healer.model.machines import join
from healer.model.objects import Node
from healer.model.providers import PROVIDERS, provider_of
from healer.model.snapshot import Asker, Cluster, Kind, Snapshot, Source, Standpoint
from healer.model.text import pluralize
from healer.model.vanished import left_something, vanished_nodes
from healer.observe.asked import read_subjects, read_the_past
from healer.observe.builder import SnapshotBuilder
from healer.observe.cluster import ClusterReads
from healer.observe.comparisons import read_terminating_pods, read_what_is_compared
from healer.observe.crds import read_crd_details
from healer.observe.instances import CloudReads, KeptListings, scope_of_last_resort, scopes_in
from healer.observe.karpenter_log import read_log
from healer.plan.suspects import needed_kinds, pick
from healer.policy.schema import Policy
from healer.safety.view import view_of
from healer.store.state import StateStore
from healer.tasks import all_of

_CLUSTER_ONLY = (
    "No cloud was read, so healer cannot tell a dead machine from one that is cut off, sees no leaked instance, "
    "and can plan no repair of a machine."
)


@dataclass(frozen=True)
class ObserverConfig:
    """Where healer stands, and what it has been told."""

    cluster: Cluster
    scopes: frozenset[str]
    standpoint: Standpoint
    timeout: float
    asker: Asker


@dataclass(frozen=True)
class ExtraReads:
    """What a command wants to see, beyond the suspects."""

    asked_about: str | None = None
    any_policy: bool = False
    cluster_only: bool = False
    with_the_log: bool = False  # Karpenter's, for a command that stores and posts nothing
    with_the_past: bool = False  # of the asked_about
    offers: Mapping[str, CrdCandidate] = field(default_factory=dict)
    removed: Mapping[str, Node] = field(default_factory=dict)  # Nodes that the loop saw go, by name


def unreachable(cluster: Cluster, error: str) -> Snapshot:
    """Return the snapshot of a cluster that gave no answer, and so no time either."""
    source = Source("kubernetes", False, error)
    return Snapshot(
        now=datetime.now(UTC).replace(microsecond=0), cluster=cluster, sources=(source,), unreadable=frozenset(Kind)
    )


@dataclass
class Observer:
    reader: Reader
    clouds: Clouds
    store: StateStore
    config: ObserverConfig
    progress: Callable[[str], None]
    kept: KeptListings | None = None
    _last_scopes: set[str] = field(default_factory=set)

    async def observe(self, policy: Policy, extra: ExtraReads | None = None) -> Snapshot:
        self.progress("Reaching the API server")
        config = self.config
        uid = None
        denied = None
        try:
            try:
                uid = await self.reader.cluster_uid()
            except ServiceError as error:
                if error.status != 403:
                    raise
                denied = str(error)
            # Taken before any Lease is read, so that a slow pass cannot make a live kubelet look dead.
            now = self.reader.api.now
        except ServiceError as error:
            return unreachable(config.cluster, str(error))
        cluster = Cluster(config.cluster.name, uid, config.cluster.context)
        builder = SnapshotBuilder(
            Snapshot(now=now, cluster=cluster, standpoint=config.standpoint, asker=config.asker), config.timeout
        )
        builder.errors["kubernetes"] = denied
        builder.forbidden.add("kubernetes")  # any other failure has ended the pass above
        extra = extra or ExtraReads()
        cloud = CloudReads(builder, self.clouds, self.kept)
        await self._list_everything(builder, cloud, policy, extra)
        await self._look_closer(builder, cloud, policy, extra)
        with_nodes = (*builder.snapshot.nodes, *builder.snapshot.vanished_nodes)
        await cloud.update_listings({node.machine.key for node in with_nodes if node.machine})
        await self._ask_who_bears_their_names(builder, cloud)
        builder.set(read_until=self.reader.api.now)
        return builder.finish()

    async def observe_the_past(self, policy: Policy, name: str | None) -> tuple[Snapshot, tuple[Span, ...]]:
        """Read healer's records of the past, and when it was watching. This reads no cloud."""
        config = self.config
        snapshot = Snapshot(
            now=self.reader.api.now, cluster=config.cluster, standpoint=config.standpoint, asker=config.asker
        )
        builder = SnapshotBuilder(snapshot, config.timeout)
        cluster = ClusterReads(builder, self.reader)
        await all_of([cluster.state(self.store), cluster.crds(), cluster.controllers(policy.karpenter.selector)])
        await cluster.read(Kind.NODES, Kind.CLAIMS, Kind.POOLS, Kind.EVENTS)
        kept = await read_the_past(builder, self.reader, name, is_present=False)
        return builder.finish(), kept.watched

    async def observe_machines(
        self, node_names: Sequence[str], claim_names: Sequence[str], removed: Sequence[Node]
    ) -> Snapshot:
        """Read only these machines, live. No list of Nodes or claims is whole, so nothing can be called absent."""
        config = self.config
        reader = self.reader
        places = {*node_names, *(node.name for node in removed)}
        cluster_now = replace(config.cluster, uid=await reader.cluster_uid())  # which also tells the time
        snapshot = Snapshot(now=reader.api.now, cluster=cluster_now)
        if reader.cache:  # only to name what a ghost took along
            snapshot = structs.replace(snapshot, volumes=tuple(reader.cache.last_seen(sources.VOLUMES)))
        builder = SnapshotBuilder(snapshot, config.timeout)
        cluster = ClusterReads(builder, reader)
        cloud = CloudReads(builder, self.clouds)
        objects = builder.attempt(Kind.NODES, cluster.by_name(node_names, claim_names))
        own = [objects, cluster.pods(places), cluster.attachments(places, only=True)]
        with builder.reading(Kind.LEASES):  # each of these Nodes' is read with it
            await all_of([*own, cluster.state(self.store), cluster.read(Kind.POOLS)])
        machines = [machine for machine in join(builder.snapshot).values() if machine.id and not machine.is_foreign]
        await cloud.listings(
            {machine.id.scope for machine in machines if machine.id and can_be_listed(machine.id.scope)},
            only_the_account=True,
        )
        await cloud.look_up(machines)
        # `terminated` is proof by itself. Not-found must not be contradicted by the listing.
        missed = {each.id.scope for each in builder.snapshot.lookups.values() if each.state is InstanceState.NOT_FOUND}
        await cloud.listings(scope for scope in missed if provider_of(scope).not_found_names_the_machine)
        await cloud.others_named_like(machines)
        left = tuple(node for node in removed if left_something(node, builder.snapshot))
        builder.set(vanished_nodes=left, read_until=reader.api.now)
        return builder.finish()

    async def _list_everything(
        self, builder: SnapshotBuilder, cloud: CloudReads, policy: Policy, extra: ExtraReads
    ) -> None:
        cluster = ClusterReads(builder, self.reader)
        await all_of([cluster.state(self.store), cluster.crds(), cluster.controllers(policy.karpenter.selector)])
        if not self._last_scopes:
            await ClusterReads(builder, self.reader.live()).read(Kind.NODES, Kind.CLAIMS, **SAMPLE)
        scopes = {*self.config.scopes, *self._last_scopes, *scopes_in(builder.snapshot)}

        async def machines_then_objects() -> None:
            # The cloud comes first, so that a launch in between cannot look like a leak. A region that only
            # the whole list of nodes reveals therefore costs a second list.
            pending = scopes
            if extra.cluster_only:
                builder.warn(_CLUSTER_ONLY)
                return await cluster.read(Kind.NODES, Kind.CLAIMS)
            while True:
                self.progress(f"Listing machines in {pluralize(len(pending), 'place')}")
                with builder.reading(Kind.INSTANCES):  # a cloud that fails is noted under its own name
                    await cloud.listings(pending)
                self.progress("Listing Nodes and NodeClaims")
                await cluster.read(Kind.NODES, Kind.CLAIMS)
                pending = scopes_in(builder.snapshot) - set(builder.snapshot.views)
                if not builder.snapshot.views and not pending:
                    pending = scope_of_last_resort(view_of(builder.snapshot, policy))
                if not pending:
                    return None

        needed = needed_kinds(policy, any_policy=extra.any_policy)
        lists = sources.listed(When.ALWAYS) | sources.listed_for(needed)
        others = [cluster.read(*lists), cluster.leaders(), cluster.pending_pods(any_age=extra.asked_about is not None)]
        if Kind.STATEFUL_SETS in needed:
            others.append(read_terminating_pods(builder, self.reader))
        await all_of([*others, machines_then_objects()])
        self._last_scopes = scopes_in(builder.snapshot)

    async def _look_closer(
        self, builder: SnapshotBuilder, cloud: CloudReads, policy: Policy, extra: ExtraReads
    ) -> None:
        cluster = ClusterReads(builder, self.reader)
        view = view_of(builder.snapshot, policy)
        asked_about = [extra.asked_about] if extra.asked_about else []
        if (
            extra.asked_about
            and extra.asked_about.partition(":")[0] not in PROVIDERS
            and not view.machine_named(extra.asked_about)
        ):
            asked_about += await read_subjects(builder, self.reader, extra.asked_about)
        if extra.with_the_past:
            await read_the_past(
                builder, self.reader, extra.asked_about, is_present=any(map(view.machine_named, asked_about))
            )
        suspects, unlisted = pick(view, policy, asked_about, any_policy=extra.any_policy)
        nodes = {node.name for machine in suspects for node in machine.nodes}
        asked = [*suspects, *unlisted]
        self.progress(f"Looking closer at {pluralize(len(asked), 'suspect')}")

        async def volumes() -> None:
            if builder.snapshot.has(Kind.NODES) or nodes:
                await cluster.attachments(nodes)
            if builder.snapshot.has(Kind.NODES):
                await self._follow_vanished(builder, policy, extra, {machine.key for machine in asked})

        async def instances() -> None:
            await cloud.look_up(asked)
            await cloud.others_named_like(asked)
            await cloud.why_not_joined(slow_to_join(view), view)

        async def log() -> None:
            if extra.with_the_log and view.karpenter.controller:
                await read_log(builder, self.reader, view.karpenter.controller)

        is_wanted = suspects or extra.any_policy or self.reader.cache or view.pending_by_claim or view.state.repairs
        for_the_guards = sources.listed(When.WITH_SUSPECTS) - view.snapshot.read if is_wanted else set()
        named = filter(None, map(view.machine_named, asked_about))
        chronicled = [item.name for machine in named for item in machine.objects]
        await all_of(
            [
                instances(),
                cluster.read(*for_the_guards),
                cluster.pods(nodes),
                read_crd_details(builder, self.reader, view, policy, extra.offers),
                volumes(),
                cluster.events_about(chronicled),
                read_what_is_compared(builder, self.reader, view, suspects),
                log(),
            ]
        )

    async def _follow_vanished(
        self, builder: SnapshotBuilder, policy: Policy, extra: ExtraReads, looked_up: set[str]
    ) -> None:
        """What Nodes that have gone left behind, and what became of their machines."""
        cluster = ClusterReads(builder, self.reader)
        cloud = CloudReads(builder, self.clouds)
        known = vanished_nodes(builder.snapshot, extra.removed.values())
        attached = {attachment.node for attachment in builder.snapshot.attachments} - {
            node.name for node in builder.snapshot.nodes
        }
        await cluster.pods({*attached, *(node.name for node in known)})
        left = tuple(node for node in known if left_something(node, builder.snapshot))
        builder.set(vanished_nodes=left)
        if left and not builder.snapshot.volumes:
            await cluster.read(Kind.VOLUMES)
        machines = view_of(builder.snapshot, policy).machines if left else []
        await cloud.look_up(machine for machine in machines if machine.vanished and machine.key not in looked_up)

    async def _ask_who_bears_their_names(self, builder: SnapshotBuilder, cloud: CloudReads) -> None:
        """Ask who bears the names of Nodes that have gone. This comes last: an earlier listing shows their own."""
        snapshot = builder.snapshot
        gone = {attachment.node for attachment in snapshot.attachments} - {node.name for node in snapshot.nodes}
        if snapshot.has(Kind.NODES):
            await cloud.instances_by_node_name(
                sorted({*gone, *(each.name for each in snapshot.vanished_nodes)}), listed=True
            )
