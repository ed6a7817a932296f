"""The benchmarks' clouds. EC2 runs as a process of its own, and Azure is the lab's."""

import subprocess
from collections.abc import Iterable

import urllib3

from tests.lab import karpenter
from tests.lab.background import Child, free_port
from tests.lab.clock import wait_until

from .instances import reservation
from .measure import program
from .member import CLUSTER, Member


class Cloud:
    def __init__(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._child = Child([*program("ec2"), port], stdin=subprocess.DEVNULL, env={})
        self._pool = urllib3.connection_from_url(self.url, retries=False, timeout=60)
        wait_until(self._is_up, what="the benchmarks' EC2 to listen")

    def close(self) -> None:
        self._pool.close()
        self._child.stop()

    def set(self, members: Iterable[Member], state: str | None) -> None:
        """With no state, EC2 forgets them, as it does an hour after they end."""
        records = {member.instance_id: state and reservation(member, state) for member in members}
        self._pool.request("PUT", "/instances", json=records)

    def calls(self, since: float = 0) -> list[float]:
        """When each came, by `time.monotonic`."""
        return sorted(moment for moment in self._pool.request("GET", "/calls").json() if moment >= since)

    def _is_up(self) -> bool:
        try:
            self.calls()
        except urllib3.exceptions.HTTPError:
            return False
        return True


class AzureCloud:
    def __init__(self, lab):
        self._arm, self.url = lab.arm, lab.arm.url

    def close(self) -> None:
        self._arm.reset()

    def set(self, members: Iterable[Member], state: str | None) -> None:
        for member in members:
            if state == "running":
                self._arm.create(
                    member.name, karpenter.tags("azure", CLUSTER, member.pool, member.claim_name), age="5h"
                )
            else:
                self._arm.vms.pop(member.instance_id.lower(), None)

    def calls(self, since: float = 0) -> list[float]:
        return [moment for moment in self._arm.calls if moment >= since]
