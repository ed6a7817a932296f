"""Everything that healer reads from a cluster, as records."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TypeVar

from healer.errors import NotServedError, ServiceError
from healer.kube import paths, pods, records, sources, webhooks
from healer.kube.api import Api, Listing
from healer.kube.cache import Cache
from healer.kube.records import Data
from healer.kube.shelf import MIB, Bound
from healer.kube.sources import Resource
from healer.kube.wire import Json, as_json
from healer.model import names
from healer.model.crds import Crd, ListFailure, ListFault
from healer.model.events import is_evidence, is_evidence_of_a_node
from healer.model.objects import (
    Controller,
    Event,
    Leader,
    Node,
    NodeClaim,
    Pod,
    Workload,
)
from healer.model.scheduling import PendingPod
from healer.model.webhooks import Endpoints, Webhook
from healer.tasks import all_of

T = TypeVar("T")

_PREFERRED_VERSIONS = ("v1", "v1beta1", "v1alpha2", "v1alpha1")
# etcd counts all that follow for each page, and a list must end within five minutes. Events are small.
_PAGES_OF_EVENTS = {"limit": "1000"}
_OF_ONE_WORKLOAD: Bound[Pod] = Bound(16 * MIB, is_streamed=True)


def list_failure(error: ServiceError) -> ListFailure | None:
    """Whether the CRD itself is at fault. A plain 403 or time-out is not."""
    if "from an invalid group/version" in str(error):
        return ListFailure(ListFault.DROPPED_VERSION, str(error))
    return ListFailure(ListFault.DEAD_WEBHOOK, str(error)) if "conversion webhook" in str(error) else None


@dataclass(frozen=True)
class Reader:
    api: Api
    cache: Cache | None = None
    is_live: bool = False  # then only Events come from the cache, since the API server has none for them
    _versions: dict[str, str] = field(default_factory=dict)  # in which each CRD's objects were last listed

    def live(self) -> "Reader":
        return replace(self, api=self.api.with_own_queue(), is_live=True)

    async def read(
        self, resource: Resource[T], keep: Callable[[T], bool] | None = None, path: str = "", **query: str
    ) -> Listing[T]:
        if not (self.cache and resource.is_watched) or self.is_live:
            return await self.api.list(path or resource.path, resource.decode, keep, resource.bound, **query)
        listing = await self.cache.read(resource, path or resource.path, query)
        return replace(listing, items=list(filter(keep, listing.items)))

    async def cluster_uid(self) -> str:
        uid = await self.api.find("/api/v1/namespaces/kube-system", records.uid)
        if uid is None:
            raise ServiceError("The cluster has no kube-system namespace")
        return uid

    async def node(self, name: str) -> Node | None:
        return await self.api.find(f"{sources.NODES.path}/{name}", records.node)

    async def heartbeat(self, node: str) -> datetime | None:
        lease = await self.api.find(f"{sources.HEARTBEATS.path}/{node}", records.heartbeat)
        return lease[1] if lease else None

    async def custom(self, resource: Resource[T], crd: Crd | None, **query: str) -> Listing[T]:
        """In the newest version that is served. Without the CRD in hand, each is tried in turn."""
        name = resource.name
        served = crd.served if crd else _PREFERRED_VERSIONS[:2]
        # Late 0.3x releases serve v1 but store v1beta1, often with no webhook to convert between them.
        preferred = (crd.storage,) if crd and crd.storage == "v1beta1" else _PREFERRED_VERSIONS
        candidates = [version for version in preferred if version in served] or served
        for version in candidates:
            try:
                listing = await self.read(resource, None, paths.custom(name, version), **query)
            except NotServedError:
                if crd:  # an older version would show the objects without their newer fields
                    raise
                continue
            self._versions[name] = version
            return listing
        raise NotServedError(f"The API server does not serve {name}")

    def claim_path(self, name: str) -> str:
        return f"{paths.custom(names.CLAIM_CRD, self._versions.get(names.CLAIM_CRD, 'v1'))}/{name}"

    async def claim(self, name: str) -> NodeClaim | None:
        return await self.api.find(self.claim_path(name), records.claim)

    async def pods_on(self, node: str, *, exact: bool) -> list[Pod]:
        """The cache has an index by node, but may lag. An exact read can make etcd scan every pod in the cluster."""
        freshness = {} if exact else {"resourceVersion": "0"}
        listing = await self.api.list(
            sources.PODS.path, pods.pod, None, fieldSelector=f"spec.nodeName={node}", **freshness
        )
        return sorted(listing.whole(), key=lambda pod: pod.full_name)

    async def with_pods_counted(self, controller: Controller) -> Controller:
        """Only where none is ready do they matter."""
        if controller.replicas != 0 and controller.ready != 0:
            return controller
        path = paths.core(controller.namespace, "pods")
        return controller.with_pods((await self.api.list(path, pods.pod, labelSelector=controller.selector)).whole())

    async def pending_pods(self, keep: Callable[[PendingPod], bool]) -> Listing[PendingPod]:
        """List them from the API server's cache, which spares etcd a scan of every pod."""
        query = {"fieldSelector": "status.phase=Pending", "resourceVersion": "0"}
        found = await self.read(sources.PENDING, lambda pod: pod is not None and keep(pod), **query)
        return Listing(list(filter(None, found.items)), found.malformed, found.left_out)

    async def pods_named(self, name: str, namespace: str | None) -> Listing[Pod]:
        return await self._named("/api/v1", "pods", pods.pod, name, namespace)

    async def workloads_named(self, kind: str, name: str, namespace: str | None) -> list[Workload]:
        return (await self._named("/apis/apps/v1", f"{kind.lower()}s", records.workload, name, namespace)).whole()

    async def _named(
        self, group: str, plural: str, decode: Callable[[Data], T], name: str, namespace: str | None
    ) -> Listing[T]:
        if not all(re.fullmatch(r"[a-z0-9][a-z0-9.-]*", part) for part in (name, namespace or name)):
            return Listing()
        path = f"{group}/namespaces/{namespace}/{plural}" if namespace else f"{group}/{plural}"
        return await self.api.list(path, decode, fieldSelector=f"metadata.name={name}", resourceVersion="0")

    async def pods_selected(
        self, namespace: str, selector: str, keep: Callable[[Pod], bool] | None = None
    ) -> list[Pod]:
        path = paths.core(namespace, "pods")
        query = {"labelSelector": selector, "resourceVersion": "0"}
        return (await self.api.list(path, pods.pod, keep, _OF_ONE_WORKLOAD, **query)).whole()

    async def webhooks(self) -> list[Webhook]:
        return [
            each
            for listing in await all_of(map(self.read, sources.WEBHOOKS))
            for found in listing.whole()
            for each in found
        ]

    async def endpoints(self, service: str) -> list[Endpoints]:
        namespace, _, name = service.partition("/")
        path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        selector = f"{webhooks.SERVICE_LABEL}={name}"
        return (await self.api.list(path, webhooks.endpoints, labelSelector=selector)).whole()

    async def events(self, selector: str, keep: Callable[[Event], bool]) -> Listing[Event]:
        """List Events of Nodes, NodeClaims and NodePools. `selector` only spares sending what `keep` would drop."""
        if self.cache is None:
            return await self.api.list(paths.EVENTS, records.event, keep, sources.EVENTS.bound, fieldSelector=selector)
        # With no selector each page is quick to fill, so the list gets on however many pods' Events lie between.
        listing = await self.cache.read(sources.EVENTS, paths.EVENTS, _PAGES_OF_EVENTS, is_evidence_of_a_node)
        return replace(listing, items=list(filter(keep, listing.items)))

    async def pod_events(self, selectors: Iterable[str], keep: Callable[[Event], bool]) -> Listing[Event]:
        resource = sources.POD_EVENTS
        if self.cache:
            # Karpenter repeats what it has to say every few minutes, so in a flood the watch brings the rest.
            query = {"fieldSelector": "involvedObject.kind=Pod,source!=default-scheduler", "pages": "30"}
            query |= _PAGES_OF_EVENTS
            listing = await self.cache.read(resource, resource.path, query, is_evidence, keep)
            return replace(listing, items=list(filter(keep, listing.items)))
        listings = await all_of(self.read(resource, keep, fieldSelector=selector) for selector in selectors)
        return Listing(
            [event for listing in listings for event in listing.items],
            [malformed for listing in listings for malformed in listing.malformed],
            sum(listing.left_out for listing in listings),
        )

    async def controllers(self, selector: str) -> Listing[Controller]:
        return await self.read(sources.CONTROLLERS, labelSelector=selector)

    async def leader(self, namespace: str) -> Leader | None:
        return await self.api.find(f"{paths.leases(namespace)}/{names.LEADER_LEASE}", records.leader)

    async def crd(self, name: str) -> Crd | None:
        return await self.api.find(f"{sources.CRDS.path}/{name}", records.crd)

    async def crd_manifest(self, name: str) -> Json | None:
        return await self.api.find(f"{sources.CRDS.path}/{name}", as_json)

    async def manifests(self, crd: str, version: str) -> list[Json]:
        return (await self.api.list(paths.custom(crd, version), as_json)).whole()
