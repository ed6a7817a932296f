"""One of a drill's two workloads, followed from its first start until it has found its data again."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from healer.drill.site import Site
from healer.kube import paths, pods
from healer.model.drills import Drill
from healer.model.objects import Pod


@dataclass(frozen=True)
class Started:
    """A pod that is Ready."""

    pod: Pod
    found: str  # the uid that it found on its disk


@dataclass
class Workload:
    drill: Drill
    name: str
    pool: str
    pool_uid: str = ""
    first: Started | None = None
    machine: str = ""  # the one that was ended
    claim: str = ""
    ended: datetime | None = None
    second: Started | None = None
    back: datetime | None = None

    @property
    def pod_name(self) -> str:
        return f"{self.name}-0"

    @property
    def full_name(self) -> str:
        return f"{self.drill.namespace}/{self.pod_name}"

    @property
    def down_seconds(self) -> int | None:
        return round((self.back - self.ended).total_seconds()) if self.back and self.ended else None

    @property
    def has_its_data(self) -> bool | None:
        return self.second.found == self.first.pod.uid if self.first and self.second else None

    async def started(self, site: Site) -> Started | None:
        """Return its pod if that is Ready, and is not the first, whose status a dead kubelet leaves as it was."""
        path = paths.core(self.drill.namespace, "pods")
        for manifest in await site.listed(path, fieldSelector=f"metadata.name={self.pod_name}"):
            pod = pods.pod(msgspec.json.encode(manifest))
            if pod.is_ready and not pod.deleted and not (self.first and pod.uid == self.first.pod.uid):
                statuses = manifest["status"].get("initContainerStatuses") or [{}]
                return Started(pod, statuses[0].get("state", {}).get("terminated", {}).get("message", "").strip())
        return None
