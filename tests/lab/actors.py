"""The parts of a cluster that the lab plays itself: kubelets' heartbeats and the CSI attacher."""

import contextlib
import threading

from .background import Ticker
from .clock import ago_micro
from .kube import Kube, KubeError, etcd_key
from .objects import ATTACHER_FINALIZER, CSI_DRIVER


class Heartbeats:
    """Keeps Leases fresh."""

    def __init__(self, kube: Kube):
        self._kube = kube
        self._leases: dict[str, dict] = {}
        self._lock = threading.Lock()  # so that no beat lands after `silence` has returned
        self._ticker = Ticker(self._beat, 5)

    def keep_alive(self, lease: dict) -> None:
        with self._lock:
            self._leases[etcd_key(lease)] = lease

    def silence(self, lease: dict) -> None:
        with self._lock:
            self._leases.pop(etcd_key(lease), None)

    def stop(self) -> None:
        self._ticker.stop()

    def _beat(self) -> None:
        with self._lock:
            now = {"renewTime": ago_micro()}
            self._kube.put_in_etcd(*(lease | {"spec": lease["spec"] | now} for lease in self._leases.values()))


class Attacher:
    """Attaches and detaches the given volumes as soon as the attach-detach controller asks."""

    def __init__(self, kube: Kube):
        self.volumes: set[str] = set()
        self.detaches = True  # False: a detach is asked for, and never finishes
        self._kube = kube
        self._ticker = Ticker(self._sync, 0.1)

    def stop(self) -> None:
        self._ticker.stop()

    def _sync(self) -> None:
        for attachment in self._kube.list("VolumeAttachment") if self.volumes else []:
            spec = attachment["spec"]
            if spec["attacher"] == CSI_DRIVER and spec["source"].get("persistentVolumeName") in self.volumes:
                with contextlib.suppress(KubeError):  # it may have just gone
                    self._serve(attachment)

    def _serve(self, attachment: dict) -> None:
        kind, name = "VolumeAttachment", attachment["metadata"]["name"]
        if "deletionTimestamp" in attachment["metadata"]:
            if self.detaches:
                self._kube.patch(kind, name, {"metadata": {"finalizers": None}})
        elif not attachment["status"]["attached"]:
            self._kube.patch(kind, name, {"metadata": {"finalizers": [ATTACHER_FINALIZER]}})
            self._kube.patch(kind, name, {"status": {"attached": True}}, subresource="status")
