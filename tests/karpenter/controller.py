"""The real Karpenter binary, run as a kubelet would run its Deployment's pod."""

import subprocess
import time
from pathlib import Path

import urllib3

from tests.lab.background import Child, free_port


class Controller:
    def __init__(self, command: list, env: dict[str, str], directory: Path, kubeconfig: Path, gates: str):
        self._command, self.log = command, directory / "karpenter.log"
        self._health = free_port()
        self._env = env | {
            "KUBECONFIG": str(kubeconfig),
            "CLUSTER_NAME": "prod",
            "FEATURE_GATES": gates,
            "LEADER_ELECTION_NAMESPACE": "kube-system",
            "SYSTEM_NAMESPACE": "kube-system",
            "METRICS_PORT": str(free_port()),
            "HEALTH_PROBE_PORT": str(self._health),
        }
        self._child: Child | None = None
        self._next_start, self._crashes, self._was_ready = 0.0, 0, False
        self.started_at = 0.0

    def keep_running(self) -> bool:
        """Whether it is ready. After a crash it waits 10 seconds, then 20, and so on."""
        if self._child and not self._child.running():
            self.stop()
            self._next_start, self._crashes = time.monotonic() + min(300, 10 * 2**self._crashes), self._crashes + 1
        if self._child is None and time.monotonic() >= self._next_start:
            with self.log.open("a") as log:
                self._child = Child(self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            self.started_at = time.monotonic()
        self._was_ready = self._child is not None and (self._was_ready or self._answers())
        return self._was_ready

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def restart(self) -> None:
        """As a new pod does, with no memory of earlier crashes."""
        self._crashes = -1
        self._child.process.kill()

    def stop(self) -> None:
        child, self._child, self._was_ready = self._child, None, False
        if child:
            child.stop()

    def _answers(self) -> bool:
        try:
            url = f"http://127.0.0.1:{self._health}/readyz"
            return urllib3.request("GET", url, retries=False, timeout=1).status == 200
        except urllib3.exceptions.HTTPError:
            return False
