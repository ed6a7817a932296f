"""A fleet as a busy one is: machines join and leave, a budget holds a drain, pods wait, and Events pile up."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tests.lab import objects
from tests.lab.background import Ticker
from tests.lab.kube import etcd_key

from .fleet import Fleet
from .kubelets import post_heartbeat, post_ready
from .member import POOLS, Member

EVENTS, PENDING = 30_000, 4
_ONE_LEAVES_IN, _NOT_READY_FOR = 15, 40  # seconds
_STATUS_EVERY = 300  # how often a kubelet posts a status that has not changed


def _event(number: int) -> dict:
    pod = {"kind": "Pod", "name": f"app-{number // 5}", "namespace": "default"}
    reason = ("Scheduled", "Pulled", "Created", "Started", "Killing")[number % 5]
    return objects.event(
        reason, pod, "Successfully pulled image registry.example/app:1", kind="Normal", source="kubelet"
    )


class _Churn:
    def __init__(self, fleet: Fleet):
        self._fleet, self._began, self._posted, self._turns = fleet, time.monotonic(), 0, 0
        self._steady = itertools.cycle(fleet.members[1::2][: len(fleet.members) // 4])
        self._numbers, self._leaving = itertools.count(len(fleet.members)), list[tuple[float, Member]]()
        self._joined = [self._join()]

    def tick(self) -> None:
        fleet, elapsed = self._fleet, time.monotonic() - self._began
        due = int(elapsed * len(fleet.members) / _STATUS_EVERY)
        for member in itertools.islice(self._steady, due - self._posted):
            post_ready(fleet, member, True, "5h")
            fleet.kube.put_in_etcd(_event(self._posted))
        self._posted = due
        if elapsed >= self._turns * _ONE_LEAVES_IN:
            self._turns += 1
            self._joined.append(self._join())
            self._leaving.append((elapsed + _NOT_READY_FOR, self._begin_to_leave(self._joined.pop(0))))
        if self._leaving and elapsed >= self._leaving[0][0]:
            self._remove(self._leaving.pop(0)[1])

    def close(self) -> None:
        for member in (*self._joined, *(member for _, member in self._leaving)):
            self._remove(member)

    def _join(self) -> Member:
        self._fleet.cloud.set([member := Member(next(self._numbers))], "running")
        self._fleet.store([member])
        return member

    def _begin_to_leave(self, member: Member) -> Member:
        fleet = self._fleet
        fleet.kube.delete("NodeClaim", member.claim_name), fleet.kube.delete("Node", member.name)
        fleet.cloud.set([member], "shutting-down")
        post_heartbeat(fleet, member, 50), post_ready(fleet, member, "Unknown", 0)
        return member

    def _remove(self, member: Member) -> None:
        self._fleet.cloud.set([member], "terminated")
        own = (
            ("Node", member.name, None),
            ("NodeClaim", member.claim_name, None),
            ("Lease", member.name, "kube-node-lease"),
        )
        self._fleet.kube.etcd.delete(etcd_key({"kind": k, "metadata": {"name": n, "namespace": s}}) for k, n, s in own)


@contextmanager
def untidy(fleet: Fleet) -> Iterator[None]:
    held, kube = fleet.members[-1], fleet.kube
    with fleet.lent([held]):
        for start in range(0, EVENTS, 500):
            kube.put_in_etcd(*map(_event, range(start, start + 500)))
        extras = [
            objects.pod("guarded", held.name, labels={"app": "guarded"}),
            objects.pdb("guarded", {"app": "guarded"}),
        ]
        extras += [objects.pending_pod(f"unplaced-{number}", pool=POOLS[0]) for number in range(PENDING)]
        kube.put_in_etcd(*extras)
        kube.delete("NodeClaim", held.claim_name), kube.delete("Node", held.name)
        ticker = Ticker((churn := _Churn(fleet)).tick, 0.1)
        try:
            yield
        finally:
            ticker.stop()
            churn.close()
            kube.etcd.delete(map(etcd_key, extras))
