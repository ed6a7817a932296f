"""Reading the cluster's objects into a snapshot."""

import asyncio
from collections.abc import Awaitable, Collection, Iterable
from typing import TypeVar

from healer.errors import NotServedError, ServiceError
from healer.kube import sources
from healer.kube.api import Listing
from healer.kube.reader import Reader, list_failure
from healer.kube.sources import Resource
from healer.model.events import OF_BOUND_PODS, OF_UNBOUND_PODS, is_evidence, is_evidence_of_a_node
from healer.model.findings import BRIEFLY
from healer.model.objects import Event
from healer.model.providers import CRD_KINDS
from healer.model.scheduling import PendingPod
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.observe.builder import SnapshotBuilder, source_of
from healer.store.state import StateStore
from healer.tasks import all_of

T = TypeVar("T")


class ClusterReads:
    def __init__(self, builder: SnapshotBuilder, reader: Reader) -> None:
        self._builder = builder
        self._reader = reader

    async def read(self, *kinds: Kind, **query: str) -> None:
        """List these kinds whole, side by side. Karpenter's kinds need `crds` to have run first."""
        await all_of(self._read(kind, query) for kind in sorted(kinds))

    async def _read(self, kind: Kind, query: dict[str, str]) -> None:
        with_own_shape = {
            Kind.LEASES: self._heartbeats,
            Kind.BUFFERS: self._buffers,
            Kind.EVENTS: self._events,
            Kind.WEBHOOKS: self._webhooks,
        }
        with self._builder.reading(kind):
            if kind in with_own_shape:
                await with_own_shape[kind]()
            else:
                await self._as_listed(kind, query)

    async def _as_listed(self, kind: Kind, query: dict[str, str]) -> None:
        resources = [resource for resource in sources.ALL if resource.kind is kind]
        found: list[object] = []
        for resource in resources:
            if resource.name in CRD_KINDS:
                found += await self._custom(resource, query)
            else:
                found += await self._builder.items(kind, self._reader.read(resource, None, **query))
        self._builder.set(**{resources[0].field: tuple(found)})

    async def _heartbeats(self) -> None:
        leases = await self._builder.items(Kind.LEASES, self._reader.read(sources.HEARTBEATS))
        self._builder.set(heartbeats={name: renewed for name, renewed in leases if renewed})

    async def _buffers(self) -> None:
        buffers = len(await self._custom(sources.BUFFERS, {}))
        self._builder.set(buffers=None if self._builder.snapshot.failed(Kind.BUFFERS) else buffers)

    async def _events(self) -> None:
        listing = self._reader.events("involvedObject.kind!=Pod", is_evidence_of_a_node)
        found = await self._builder.items(Kind.EVENTS, listing)
        self._builder.set(
            events=(*(event for event in self._builder.snapshot.events if event.about.kind == "Pod"), *found)
        )

    async def events_about(self, objects: Iterable[str]) -> None:
        await self._add_events(self._reader.events(f"involvedObject.name={name}", lambda _: True) for name in objects)

    async def state(self, store: StateStore) -> None:
        with self._builder.reading(Kind.STATE):
            stored = await self._builder.attempt(Kind.STATE, store.load())
        if stored:
            self._builder.set(state=stored.state, state_damage=stored.damage, state_is_illegible=stored.is_illegible)
            if stored.damage:
                self._builder.fail(source_of(Kind.STATE), stored.damage)
            if others := {*stored.other_installations, *self._reader.api.home.conflicts}:
                self._builder.warn(
                    f"healer is also installed in {join_names(others)}. The installations share one pause and "
                    "one hourly limit, and each follows its own policy: keep one."
                )

    async def crds(self) -> None:
        with self._builder.reading(Kind.CRDS):
            found = await all_of(self._builder.attempt(Kind.CRDS, self._reader.crd(name)) for name in sources.CRDS.only)
        self._builder.set(crds={crd.name: crd for crd in found if crd})

    async def controllers(self, selector: str) -> None:
        builder = self._builder
        counted = []
        with builder.reading(Kind.CONTROLLERS):
            for controller in await builder.items(Kind.CONTROLLERS, self._reader.controllers(selector)):
                with_pods = await builder.attempt(Kind.CONTROLLERS, self._reader.with_pods_counted(controller))
                counted.append(with_pods or controller)
        builder.set(controllers=tuple(counted))

    async def by_name(self, node_names: Collection[str], claim_names: Collection[str]) -> None:
        """The Nodes last, so that the least time passes between that read and a write. Raises ServiceError."""
        reader = self._reader
        snapshot = self._builder.snapshot
        # Leases that the pass could not read stay unread. That blocks the steps which need them, and no defence.
        leased = () if snapshot.failed(Kind.LEASES) else node_names
        claims, beats = await asyncio.gather(
            all_of(map(reader.claim, claim_names)), all_of(map(reader.heartbeat, leased))
        )
        nodes = await all_of(map(reader.node, node_names))
        self._builder.set(
            nodes=(*(node for node in snapshot.nodes if node.name not in node_names), *filter(None, nodes)),
            claims=(*(claim for claim in snapshot.claims if claim.name not in claim_names), *filter(None, claims)),
            heartbeats=snapshot.heartbeats | {name: beat for name, beat in zip(leased, beats, strict=True) if beat},
        )

    async def pending_pods(self, *, any_age: bool) -> None:
        """Read them, and their Events. A new pod is kept only if it may wait for a volume or a machine."""
        builder = self._builder
        before = self._builder.snapshot.now - BRIEFLY

        def is_wanted(pod: PendingPod) -> bool:
            return any_age or pod.since <= before or pod.may_wait_for_a_machine

        listing = self._reader.pending_pods(is_wanted)
        with builder.reading(Kind.PENDING):
            builder.set(pending_pods=await builder.items(Kind.PENDING, listing))
        pods = [pod for pod in builder.snapshot.pending_pods if any_age or pod.since <= before]
        selectors: dict[str, str] = {}
        wanted: dict[tuple[str, str], Collection[str]] = {}
        for pod in pods:
            reasons = OF_BOUND_PODS if pod.node else OF_UNBOUND_PODS
            selectors |= reasons
            wanted[pod.namespace, pod.name] = reasons

        def is_about_them(event: Event) -> bool:
            namespace, _, name = event.about.name.partition("/")
            return event.reason in wanted.get((namespace, name), ()) and is_evidence(event)

        with builder.reading(Kind.POD_EVENTS):
            if wanted:
                await self._add_events([self._reader.pod_events(selectors.values(), is_about_them)], Kind.POD_EVENTS)

    async def _webhooks(self) -> None:
        async def read() -> None:
            found = await self._reader.webhooks()
            slices = await all_of(map(self._reader.endpoints, {each.service for each in found}))
            with self._builder.reading(Kind.ENDPOINTS):
                self._builder.set(webhooks=tuple(found), endpoints=tuple(each for own in slices for each in own))

        await self._builder.attempt(Kind.WEBHOOKS, read())

    async def _add_events(self, reads: Iterable[Awaitable[Listing[Event]]], kind: Kind = Kind.EVENTS) -> None:
        found = await all_of(self._builder.items(kind, read) for read in reads)
        self._builder.set(events=tuple(dict.fromkeys(sum(found, self._builder.snapshot.events))))

    async def leaders(self) -> None:
        reads = map(self._reader.leader, {controller.namespace for controller in self._builder.snapshot.controllers})
        with self._builder.reading(Kind.LEADERS, afresh=False):
            found = await all_of(self._builder.attempt(Kind.LEADERS, read) for read in reads)
        self._builder.set(leaders={leader.namespace: leader for leader in found if leader})

    async def attachments(self, suspects: set[str], *, only: bool = False) -> None:
        """Unless `only`, also those that are not attached, are being deleted, or whose Nodes have gone."""
        present = {node.name for node in self._builder.snapshot.nodes}
        listing = self._reader.read(
            sources.ATTACHMENTS,
            lambda each: (
                each.node in suspects
                or (not only and (each.node not in present or bool(each.deleted) or not each.is_attached))
            ),
        )
        with self._builder.reading(Kind.ATTACHMENTS, afresh=False):
            self._builder.set(attachments=await self._builder.items(Kind.ATTACHMENTS, listing))

    async def pods(self, node_names: Iterable[str], *, exact: bool = False) -> None:
        wanted = sorted(node_names)
        reads = (self._reader.pods_on(name, exact=exact) for name in wanted)
        with self._builder.reading(Kind.PODS, afresh=False):
            found = await all_of(self._builder.attempt(Kind.PODS, read) for read in reads)
        known = {name: pods for name, pods in self._builder.snapshot.pods.items() if name not in wanted}
        self._builder.set(
            pods=known | {name: tuple(pods) for name, pods in zip(wanted, found, strict=True) if pods is not None}
        )

    async def _custom(self, resource: Resource[T], query: dict[str, str]) -> tuple[T, ...]:
        builder = self._builder
        kind = resource.kind
        name = resource.name
        crd = builder.snapshot.crds.get(name)
        builder.set(list_failures={key: value for key, value in builder.snapshot.list_failures.items() if key != name})

        def note_failure(error: ServiceError) -> None:
            if failure := list_failure(error):
                builder.set(list_failures={**builder.snapshot.list_failures, name: failure})

        async def read() -> Listing[T]:
            try:
                return await self._reader.custom(resource, crd, **query)
            except NotServedError:
                if crd:
                    raise
                no_crd()
                return Listing()

        def no_crd() -> None:
            # Without their CRD there are no objects, but machines may well have had claims.
            if kind is Kind.CLAIMS:
                builder.mark_unreadable(kind)

        if crd is None and builder.snapshot.has(Kind.CRDS):
            no_crd()
            return ()
        if crd and crd.is_under_repair:
            builder.fail(kind, "They are half way through a repair")
            return ()
        return await builder.items(kind, read(), note_failure)
