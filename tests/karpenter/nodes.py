"""What runs on the machines, and beside them: kubelets, the CSI attacher and the cloud controller."""

import contextlib
import time

from tests.lab import objects
from tests.lab.background import Ticker
from tests.lab.clock import ago, ago_micro
from tests.lab.disks import Disks
from tests.lab.kube import Kube, KubeError

from .machines import POOL, Machine

HEARTBEAT = 10
STARTS_IN = 8  # a kubelet that has just started says that it is not ready
BOOT_EVENTS = (
    ("Normal", "Starting", "Starting kubelet."),
    ("Warning", "InvalidDiskCapacity", "invalid capacity 0 on image filesystem"),
    ("Normal", "NodeAllocatableEnforced", "Updated Node Allocatable limit across pods"),
    ("Normal", "NodeHasSufficientMemory", "Node status is now: NodeHasSufficientMemory"),
    ("Normal", "NodeHasNoDiskPressure", "Node status is now: NodeHasNoDiskPressure"),
    ("Normal", "NodeHasSufficientPID", "Node status is now: NodeHasSufficientPID"),
)
LOCAL = "local-"  # begins the name of a claim that needs no attachment


def ready_status(is_ready: bool) -> dict:
    container = {"name": "main", "image": "app", "imageID": "", "ready": is_ready, "restartCount": 0}
    return {
        "phase": "Running",
        "startTime": ago(),
        "conditions": [objects.condition("PodScheduled", True, 0), objects.condition("Ready", is_ready, 0)],
        "containerStatuses": [container | {"state": {"running": {"startedAt": ago()}}}],
    }


def is_ready(item: dict) -> bool:
    return any((each["type"], each["status"]) == ("Ready", "True") for each in item["status"].get("conditions", []))


def _volumes(pod: dict, driver: str) -> set[str]:
    """Each volume has its claim's name."""
    claims = (each.get("persistentVolumeClaim") for each in pod["spec"].get("volumes", []))
    return {
        f"kubernetes.io/csi/{driver}^{claim['claimName']}"
        for claim in claims
        if claim and not claim["claimName"].startswith(LOCAL)
    }


class Nodes:
    def __init__(self, kube: Kube, cloud, kubernetes_version: str, disks: Disks):
        self._provisioner = disks
        self._kube, self._cloud, self._version = kube, cloud, kubernetes_version
        self.is_ready = lambda pod: True  # for a pod that is a real process
        self.breaks_after: dict[str, float] = {}  # by pool: how long a kubelet lasts, as after a bad rollout
        self.serving: dict[str, Machine] = {}  # by pod name; only while a working machine runs it
        self._joined: dict[str, float] = {}
        self._booted: dict[str, float] = {}  # by machine: when its kubelet started again after a reboot
        self._beats: dict[str, float] = {}
        self._disks: dict[str, Machine] = {}
        self._ticker = Ticker(self._tick, 1)

    def stop(self) -> None:
        self._ticker.stop()

    def _tick(self) -> None:
        nodes = {node["metadata"]["name"]: node for node in self._kube.list("Node", resourceVersion="0")}
        pods, serving = self._kube.list("Pod", resourceVersion="0"), {}
        for instance in self._cloud.instances.values():
            node, lasts = nodes.get(instance.name), self.breaks_after.get(instance.pool)
            if lasts is not None and time.monotonic() - self._joined.get(instance.id, time.monotonic()) > lasts:
                instance.kubelet_works = False
            with contextlib.suppress(KubeError):  # an object has just changed or gone
                if instance.has_kubelet and instance.id not in self._joined:
                    self._register(instance)
                elif instance.has_kubelet and node:
                    own = [pod for pod in pods if pod["spec"].get("nodeName") == instance.name]
                    serving |= {pod["metadata"]["name"]: instance for pod in own if is_ready(pod)}
                    self._kubelet(instance, node, own)
                elif node and instance.state == "terminated" and not is_ready(node):
                    self._kube.delete("Node", instance.name)
        self.serving = serving
        with contextlib.suppress(KubeError):
            self._provisioner.sync()
        for attachment in self._kube.list("VolumeAttachment", resourceVersion="0"):
            with contextlib.suppress(KubeError):
                self._attacher(attachment)

    def _register(self, instance: Machine) -> None:
        labels = {"kubernetes.io/hostname": instance.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        labels |= instance.labels
        pool = instance.pool
        taint = {"key": "karpenter.sh/unregistered" if pool else "CriticalAddonsOnly", "effect": "NoExecute"}
        node = objects.node(
            instance.name,
            instance.provider_id,
            age=0,
            taints=[taint],
            labels=labels | ({POOL: pool} if pool else {}),
            annotations={"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        )
        for amounts in ("capacity", "allocatable"):
            node["status"][amounts]["ephemeral-storage"] = "20Gi"
        node["status"]["nodeInfo"] = {"kubeletVersion": self._version, "bootID": "0"}
        owner = objects.owned_by(self._kube.create(node) | {"kind": "Node"})
        self._kube.create(objects.lease(instance.name, ownerReferences=owner))
        self._joined[instance.id] = time.monotonic()
        self._tell_of_the_boot(instance)

    def _tell_of_the_boot(self, instance: Machine, *more: tuple[str, str, str]) -> None:
        # A kubelet gives its Node's name in place of the uid.
        about = {"kind": "Node", "name": instance.name, "uid": instance.name}
        for kind, reason, message in (*BOOT_EVENTS, *more):
            self._kube.create(objects.event(reason, about, message, age=0, kind=kind, source="kubelet"))

    def _start_again(self, instance: Machine) -> None:
        self._booted[instance.id] = time.monotonic()
        starting = {"conditions": [objects.ready_condition(False, 0)], "nodeInfo": {"bootID": str(instance.reboots)}}
        self._kube.patch("Node", instance.name, {"status": starting}, subresource="status")
        said = f"Node {instance.name} has been rebooted, boot id: {instance.reboots}"
        self._tell_of_the_boot(instance, ("Warning", "Rebooted", said))

    def _kubelet(self, instance: Machine, node: dict, pods: list[dict]) -> None:
        kube, status = self._kube, node["status"]
        if time.monotonic() - self._beats.get(instance.id, 0) >= HEARTBEAT:
            self._beats[instance.id] = time.monotonic()
            kube.patch("Lease", instance.name, {"spec": {"renewTime": ago_micro()}}, "kube-node-lease")
        if status["nodeInfo"]["bootID"] != str(instance.reboots):
            self._start_again(instance)
        if time.monotonic() - self._booted.get(instance.id, 0) < STARTS_IN:
            return
        if not is_ready(node):
            conditions = objects.node(instance.name, None, age=0)["status"]["conditions"]
            kube.patch("Node", instance.name, {"status": {"conditions": conditions}}, subresource="status")
        in_use = sorted({volume for pod in pods for volume in _volumes(pod, self._cloud.driver)})
        if in_use != status.get("volumesInUse", []):
            kube.patch("Node", instance.name, {"status": {"volumesInUse": in_use}}, subresource="status")
        attached = {each["name"] for each in status.get("volumesAttached", [])}
        for pod in pods:
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            if "deletionTimestamp" in pod["metadata"]:
                only_this = {"uid": pod["metadata"]["uid"]}
                kube.delete("Pod", name, namespace, gracePeriodSeconds=0, preconditions=only_this)
            elif (wanted := _volumes(pod, self._cloud.driver) <= attached and self.is_ready(pod)) != is_ready(pod):
                started = {"initContainerStatuses": self._provisioner.init_statuses(pod)} if wanted else {}
                kube.patch("Pod", name, {"status": ready_status(wanted) | started}, namespace, "status")

    def _attacher(self, attachment: dict) -> None:
        """A disk serves one instance at a time. The cloud takes it off one that has terminated."""
        kind, name, spec = "VolumeAttachment", attachment["metadata"]["name"], attachment["spec"]
        disk = spec["source"]["persistentVolumeName"]
        instance = next(each for each in self._cloud.instances.values() if each.name == spec["nodeName"])
        holder = self._disks.get(disk)
        if "deletionTimestamp" in attachment["metadata"]:
            if holder is instance:
                del self._disks[disk]
            self._kube.patch(kind, name, {"metadata": {"finalizers": None}})
        elif not attachment["status"]["attached"] and (holder in (None, instance) or holder.state == "terminated"):
            self._disks[disk] = instance
            marks = {"finalizers": [objects.ATTACHER_FINALIZER], "annotations": {objects.CSI_NODE_ID: instance.id}}
            self._kube.patch(kind, name, {"metadata": marks})
            self._kube.patch(kind, name, {"status": {"attached": True}}, subresource="status")
