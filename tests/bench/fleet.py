"""A healthy fleet in a control plane and a cloud of its own. What a benchmark breaks is put back for the next one."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Self

from tests.lab import identity, objects
from tests.lab.clock import wait_until
from tests.lab.kube import etcd_key
from tests.lab.services import Services
from tests.lab.world import STATE_NAME, Lab

from . import manifests
from .cloud import AzureCloud, Cloud
from .figures import note
from .member import POOLS, Member
from .pod import Pod

PODS_PER_GHOST = 10
_BATCH = 500


class Fleet:
    def __init__(self, size: int, cloud: str = "aws"):
        began = time.monotonic()
        self.members = [Member(number, cloud) for number in range(size)]
        with ExitStack() as stack:
            self.lab = stack.enter_context(Lab(stack.enter_context(Services())))
            self.kube = self.lab.kube
            self.cloud = stack.enter_context(closing(Cloud() if cloud == "aws" else AzureCloud(self.lab)))
            self.pod = Pod(
                self.lab, {"AWS_ENDPOINT_URL" if cloud == "aws" else "HEALER_AZURE_ENDPOINT": self.cloud.url}
            )
            release = {"aws": "1.14.1", "azure": "1.7.1"}[cloud]
            if cloud == "azure":
                self.lab.install_crds(f"azure-v{release}")
            self._pools = {name: self.lab.pool(name, cloud) for name in POOLS}
            self.lab.karpenter(release, cloud)
            self.lab.namespace(manifests.STUCK_NAMESPACE)
            self.store(self.members)
            self.cloud.set(self.members, "running")
            self._stack = stack.pop_all()
        note(f"  loaded {size:,} nodes in {time.monotonic() - began:.0f} s")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception) -> None:
        self._stack.close()

    def some(self, count: int) -> list[Member]:
        """Spread over the pages, pools and zones."""
        spacing = len(self.members) // count
        return [self.members[place * spacing + place % spacing] for place in range(count)]

    @contextmanager
    def lent(self, members: Sequence[Member]) -> Iterator[Sequence[Member]]:
        """Afterwards they are healthy again, and nothing that healer wrote is left."""
        try:
            yield members
        finally:
            etcd = self.kube.etcd
            etcd.delete_all("/registry/events/")
            etcd.delete(etcd.revisions(f"/registry/pods/{manifests.STUCK_NAMESPACE}/"))
            etcd.delete(etcd.revisions(f"/registry/leases/{identity.NAMESPACE}/{identity.RELEASE}"))
            self.kube.delete("ConfigMap", STATE_NAME, identity.NAMESPACE)
            self.store(members)
            self.cloud.set(members, "running")

    @contextmanager
    def ghosts(
        self, count: int, *, half_forgotten: bool = True, among: Sequence[Member] = ()
    ) -> Iterator[Sequence[Member]]:
        """Stuck deleting, with their pods. EC2 shows as terminated those that it has not forgotten."""
        with self.lent(among[:count] or self.some(count)) as ghosts:
            self.store(ghosts, ghost=True)
            self.cloud.set(ghosts, "terminated")
            self.cloud.set(ghosts[1::2] if half_forgotten else [], None)
            self.put([manifests.stuck_pod(each, n) for each in ghosts for n in range(PODS_PER_GHOST)])
            yield ghosts

    def add_pods(self, count: int, members: Sequence[Member]) -> None:
        """They stay."""
        for start in range(0, count, 10 * _BATCH):
            numbers = range(start, min(start + 10 * _BATCH, count))
            self.put([manifests.pod(members[n % len(members)], n // len(members)) for n in numbers])

    @contextmanager
    def pending(self, count: int, pool: str | None = POOLS[0], *, distinct=False) -> Iterator[None]:
        said = "Failed to schedule pod, all available instance types exceed limits for nodepool"
        pods = [
            objects.pending_pod(f"waiting-{n}", pool=pool, requests={"cpu": f"{100 + n * distinct}m"})
            for n in range(count)
        ]
        for number, pod in enumerate(pods if distinct else ()):
            pod["spec"]["tolerations"] = [{"key": f"job-{number}", "operator": "Exists"}]
            term = {"key": "node.kubernetes.io/instance-type", "operator": "NotIn", "values": [f"type-{number}"]}
            required = {"nodeSelectorTerms": [{"matchExpressions": [term]}]}
            pod["spec"]["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        for start in range(0, count, _BATCH):
            self.put(pods[start : start + _BATCH])
            self.kube.put_in_etcd(
                *(objects.event("FailedScheduling", pod, said) for pod in pods[start : start + _BATCH])
            )
        try:
            yield
        finally:
            self.kube.etcd.delete(map(etcd_key, pods))

    def count_pods(self) -> int:
        """Through the API server, because etcd's gateway refuses to send so many keys."""
        page = self.kube.request("GET", self.kube.path("Pod", None, "default") + "?limit=1")
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    def names(self, kind: str, namespace: str | None = None) -> set[str]:
        prefix = etcd_key({"kind": kind, "metadata": {"name": "", "namespace": namespace}}) + "/"
        return {key.removeprefix(prefix) for key in self.kube.etcd.revisions(prefix)}

    def store(self, members: Sequence[Member], *, ghost: bool = False) -> None:
        for start in range(0, len(members), _BATCH):
            batch = members[start : start + _BATCH]
            claims = [manifests.claim(each, self._pools[each.pool], ghost=ghost) for each in batch]
            nodes = [manifests.node(*pair, ghost=ghost) for pair in zip(batch, claims, strict=True)]
            leases = [manifests.lease(*pair, ghost=ghost) for pair in zip(batch, nodes, strict=True)]
            for one_kind in (claims, nodes, leases):
                self.put(one_kind)
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(self._store_as_protobuf, nodes))

    def _store_as_protobuf(self, node: dict) -> None:
        """Any write does it. Left as JSON, Nodes would slow the API server's lists, and so raise the floor."""
        self.kube.patch("Node", node["metadata"]["name"], {}, subresource="status")

    def put(self, objects: Sequence[dict]) -> None:
        """They are of one kind. Returns once the API server's cache has caught up, and so has gone quiet."""
        self.kube.put_in_etcd(*objects)
        kind, meta = objects[-1]["kind"], objects[-1]["metadata"]
        path = self.kube.path(kind, meta["name"], meta.get("namespace")) + "?resourceVersion=0"
        wait_until(lambda: meta["uid"].encode() in self.kube.send("GET", path).data, 300, "the API server's cache")
