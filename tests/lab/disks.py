"""A CSI provisioner whose disks are folders, and the part of a kubelet that runs a pod's init container on one."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.lab import objects
from tests.lab.kube import Kube

STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"


class Disks:
    """Each volume has its claim's name."""

    def __init__(self, kube: Kube, driver: str, directory: Path):
        self._kube = kube
        self._driver = driver
        self._folder = Path(tempfile.mkdtemp(dir=directory))
        self._storage_class = None
        self.lose_their_data = False

    def offer(self, binding_mode: str, reclaim_policy="Delete") -> None:
        self._kube.put_in_etcd(objects.bound_volume("none", driver=self._driver)[0])
        self._storage_class = self._kube.request(
            "POST",
            STORAGE_CLASSES,
            {
                "metadata": {"name": "disks"},
                "provisioner": self._driver,
                "volumeBindingMode": binding_mode,
                "reclaimPolicy": reclaim_policy,
            },
        )

    def existing(self) -> list[str]:
        return sorted(disk.name for disk in self._folder.iterdir())

    def sync(self) -> None:
        if self._storage_class is None:
            return
        volumes = {each["metadata"]["name"]: each for each in self._kube.list("PersistentVolume")}
        is_immediate = self._storage_class["volumeBindingMode"] == "Immediate"
        for claim in self._kube.list("PersistentVolumeClaim"):
            metadata = claim["metadata"]
            is_wanted = is_immediate or "volume.kubernetes.io/selected-node" in metadata.get("annotations", {})
            if claim["spec"].get("storageClassName") == "disks" and is_wanted and metadata["name"] not in volumes:
                self._provision(claim)

        attached = {each["spec"]["source"]["persistentVolumeName"] for each in self._kube.list("VolumeAttachment")}
        for name, volume in volumes.items():
            is_released = volume["status"].get("phase") == "Released" and name not in attached
            if is_released and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
                shutil.rmtree(self._folder / name, ignore_errors=True)
                self._kube.delete("PersistentVolume", name)

    def _provision(self, claim: dict) -> None:
        metadata = claim["metadata"]
        spec = {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "csi": {"driver": self._driver, "volumeHandle": metadata["name"]},
            "claimRef": {key: metadata[key] for key in ("name", "namespace", "uid")},
            "storageClassName": "disks",
            "persistentVolumeReclaimPolicy": self._storage_class["reclaimPolicy"],
        }
        own = {"name": metadata["name"], "annotations": {"pv.kubernetes.io/provisioned-by": self._driver}}
        self._kube.create(objects.resource("v1", "PersistentVolume", own, spec=spec))
        (self._folder / metadata["name"]).mkdir(exist_ok=True)

    def init_statuses(self, pod: dict) -> list[dict]:
        """Run each init container's own command, with its disk as its working directory."""
        statuses = []
        for container in pod["spec"].get("initContainers", []):
            (claim,) = (each["persistentVolumeClaim"]["claimName"] for each in pod["spec"]["volumes"])
            disk = self._folder / claim
            if self.lose_their_data:
                shutil.rmtree(disk)
                disk.mkdir()
            with tempfile.NamedTemporaryFile("r") as message:
                env = {each["name"]: each.get("value", pod["metadata"]["uid"]) for each in container["env"]}
                env = {name: value.replace("/dev/termination-log", message.name) for name, value in env.items()}
                subprocess.run(container["command"], cwd=disk, env=env | {"PATH": "/usr/bin:/bin"}, check=True)
                state = {"terminated": {"exitCode": 0, "message": message.read()}}
            status = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
            statuses.append(status | {"ready": True, "state": state})
        return statuses
