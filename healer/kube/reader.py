"""Everything that healer reads from a cluster, as records."""

import re
from collections.abc import Callable, Container
from datetime import datetime
from functools import partial
from typing import TypeVar

from healer.errors import NotServedError, ServiceError
from healer.kube import paths, pods, records, webhooks
from healer.kube.api import Api, Decode, Json, Listing, as_json
from healer.model import names
from healer.model.crds import Crd, ListFailure, ListFault
from healer.model.objects import (
    Controller,
    DisruptionBudget,
    Event,
    Leader,
    Node,
    NodeClaim,
    PersistentVolume,
    Pod,
    VolumeAttachment,
)
from healer.model.scheduling import PendingPod
from healer.model.webhooks import Endpoints, Webhook
from healer.tasks import all_of

T = TypeVar("T")

_PREFERRED_VERSIONS = ("v1", "v1beta1", "v1alpha2", "v1alpha1")
_SAMPLE_SIZE = 20


def list_failure(error: ServiceError) -> ListFailure | None:
    """Whether the CRD itself is at fault. A plain 403 or time-out is not."""
    if "from an invalid group/version" in str(error):
        return ListFailure(ListFault.DROPPED_VERSION, str(error))
    return ListFailure(ListFault.DEAD_WEBHOOK, str(error)) if "conversion webhook" in str(error) else None


class Reader:
    def __init__(self, api: Api) -> None:
        self.api = api
        self._versions: dict[str, str] = {}  # the version in which each CRD's objects were last listed

    async def cluster_uid(self) -> str:
        uid = await self.api.find("/api/v1/namespaces/kube-system", records.uid)
        if uid is None:
            raise ServiceError("The cluster has no kube-system namespace")
        return uid

    async def nodes(self, *, sample: bool = False) -> Listing[Node]:
        if sample:
            return await self.api.sample(paths.NODES, records.node, _SAMPLE_SIZE)
        return await self.api.list(paths.NODES, records.node)

    async def node(self, name: str) -> Node | None:
        return await self.api.find(f"{paths.NODES}/{name}", records.node)

    async def heartbeats(self) -> Listing[tuple[str, datetime | None]]:
        return await self.api.list(paths.NODE_LEASES, records.heartbeat)

    async def heartbeat(self, node: str) -> datetime | None:
        lease = await self.api.find(f"{paths.NODE_LEASES}/{node}", records.heartbeat)
        return lease[1] if lease else None

    async def custom(self, name: str, crd: Crd | None, decode: Decode[T], *, sample: bool = False) -> Listing[T]:
        """In the newest version that is served. Without the CRD in hand, each is tried in turn."""
        served = crd.served if crd else _PREFERRED_VERSIONS[:2]
        # Late 0.3x releases serve v1 but store v1beta1, often with no webhook to convert between them.
        preferred = (crd.storage,) if crd and crd.storage == "v1beta1" else _PREFERRED_VERSIONS
        candidates = [version for version in preferred if version in served] or served
        for version in candidates:
            path = paths.custom(name, version)
            try:
                listing = await (self.api.sample(path, decode, _SAMPLE_SIZE) if sample else self.api.list(path, decode))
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
        listing = await self.api.list(paths.PODS, pods.pod, None, fieldSelector=f"spec.nodeName={node}", **freshness)
        return sorted(listing.whole(), key=lambda pod: pod.full_name)

    async def with_pods_counted(self, controller: Controller) -> Controller:
        """Only where none is ready do they matter."""
        if controller.replicas != 0 and controller.ready != 0:
            return controller
        path = paths.core(controller.namespace, "pods")
        return controller.with_pods((await self.api.list(path, pods.pod, labelSelector=controller.selector)).whole())

    async def pending_pods(self, keep: Callable[[PendingPod], bool]) -> Listing[PendingPod]:
        """From the API server's cache, which spares etcd a scan of every pod."""
        query = {"fieldSelector": "status.phase=Pending", "resourceVersion": "0"}
        found = await self.api.list(paths.PODS, pods.pending_pod, lambda pod: pod is not None and keep(pod), **query)
        return Listing(list(filter(None, found.items)), found.malformed)

    async def pods_named(self, name: str, namespace: str | None) -> Listing[Pod]:
        if not all(re.fullmatch(r"[a-z0-9.-]+", part) for part in (name, namespace or name)):
            return Listing()
        selector = f"metadata.name={name}" + (f",metadata.namespace={namespace}" if namespace else "")
        return await self.api.list(paths.PODS, pods.pod, fieldSelector=selector, resourceVersion="0")

    async def volumes_of(self, name: str, claims: Container[str]) -> Listing[PersistentVolume]:
        """Those with that name, with a claim of that name, or with one of those claims."""

        def keep(volume: PersistentVolume) -> bool:
            return name in (volume.name, volume.claim.partition("/")[2]) or volume.claim in claims

        return await self.api.list(paths.VOLUMES, records.volume, keep)

    async def pod_events(self, selector: str, about: Container[str]) -> Listing[Event]:
        path = "/api/v1/events"
        return await self.api.list(path, records.event, lambda each: each.about.name in about, fieldSelector=selector)

    async def webhooks(self) -> list[Webhook]:
        lists = (
            self.api.list(f"{paths.ADMISSION}/{kind.lower()}s", partial(webhooks.webhooks, kind))
            for kind in webhooks.KINDS
        )
        return [each for listing in await all_of(lists) for found in listing.whole() for each in found]

    async def endpoints(self, service: str) -> list[Endpoints]:
        namespace, _, name = service.partition("/")
        path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        selector = f"{webhooks.SERVICE_LABEL}={name}"
        return (await self.api.list(path, webhooks.endpoints, labelSelector=selector)).whole()

    async def attachments(self, keep: Callable[[VolumeAttachment], bool]) -> Listing[VolumeAttachment]:
        return await self.api.list(paths.ATTACHMENTS, records.attachment, keep)

    async def bound_volumes(self) -> Listing[PersistentVolume]:
        return await self.api.list(paths.VOLUMES, records.volume, lambda volume: bool(volume.claim))

    async def budgets(self) -> Listing[DisruptionBudget]:
        return await self.api.list(paths.BUDGETS, records.budget)

    async def warnings(self) -> Listing[Event]:
        return await self.api.list(paths.EVENTS, records.event, is_evidence, fieldSelector="type=Warning")

    async def events_for(self, reason: str) -> Listing[Event]:
        return await self.api.list(paths.EVENTS, records.event, fieldSelector=f"reason={reason}")

    async def node_events(self, reasons: Container[str]) -> Listing[Event]:
        selector = "involvedObject.kind=Node"
        return await self.api.list(
            paths.EVENTS, records.event, lambda each: each.reason in reasons, fieldSelector=selector
        )

    async def events_about(self, name: str) -> Listing[Event]:
        return await self.api.list(paths.EVENTS, records.event, fieldSelector=f"involvedObject.name={name}")

    async def controllers(self, selector: str) -> Listing[Controller]:
        return await self.api.list(paths.DEPLOYMENTS, records.controller, labelSelector=selector)

    async def leader(self, namespace: str) -> Leader | None:
        return await self.api.find(f"{paths.leases(namespace)}/{names.LEADER_LEASE}", records.leader)

    async def crd(self, name: str) -> Crd | None:
        return await self.api.find(f"{paths.CRDS}/{name}", records.crd)

    async def crd_manifest(self, name: str) -> Json | None:
        return await self.api.find(f"{paths.CRDS}/{name}", as_json)

    async def manifests(self, crd: str, version: str) -> list[Json]:
        return (await self.api.list(paths.custom(crd, version), as_json)).whole()


def is_evidence(event: Event) -> bool:
    return event.about.kind in ("NodeClaim", "NodePool") or event.reason in (names.SHIFT_BEGAN, names.REBOOTED)
