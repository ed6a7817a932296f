"""What Karpenter's AWS provider 1.12 was measured to do, without its waits. tests/karpenter runs the real one."""

import contextlib
import time
from typing import TYPE_CHECKING

from . import objects
from .background import Ticker
from .kube import Kube, KubeError

if TYPE_CHECKING:
    from .machine import Machine

FINDS_A_CRD_IN = 2  # seconds; an overlay that comes and goes sooner is never seen


class Imitation:
    def __init__(self, kube: Kube):
        self._kube = kube
        self.machines: list[Machine] = []  # those that it looks after
        self.has_ghost_bug = False  # as 1.12.1: it never notices that a reclaimed instance is gone
        self.is_running = True
        self.provisions = True
        self._crd_since: float | None = None
        self._ended: set[str] = set()
        self._ticker = Ticker(self._sync, 0.2)

    def stop(self) -> None:
        self._ticker.stop()

    def start_without_the_overlay_crd(self) -> None:
        """It then provisions nothing, even once the CRD is back, until an overlay changes."""
        self.provisions, self._crd_since = False, None

    def _sync(self) -> None:
        for machine in self.machines if self.is_running else ():
            with contextlib.suppress(KubeError):
                self._look_after(machine)
        if self.is_running and not self.provisions:
            with contextlib.suppress(KubeError):
                self._evaluate_overlays()

    def _look_after(self, machine: "Machine") -> None:
        """It waits for no drain of a dead kubelet, and frees neither pods nor volumes."""
        claim = machine.claim()
        if claim is None:
            return
        if machine.state() != "terminated":
            if "deletionTimestamp" in claim["metadata"]:
                self._ended.add(machine.name)
                machine.terminate()
            return
        for kind, name in (("Node", machine.name), ("NodeClaim", machine.claim_name)):
            if self._kube.delete(kind, name) and (machine.name in self._ended or not self.has_ghost_bug):
                self._kube.patch(kind, name, {"metadata": {"finalizers": None}})

    def _evaluate_overlays(self) -> None:
        overlays = self._kube.list("NodeOverlay")
        self._crd_since = self._crd_since or time.monotonic()
        for overlay in overlays if time.monotonic() - self._crd_since > FINDS_A_CRD_IN else ():
            status = {"conditions": [objects.condition("ValidationSucceeded", True, 0)]}
            self._kube.patch("NodeOverlay", overlay["metadata"]["name"], {"status": status}, subresource="status")
            self.provisions = True
