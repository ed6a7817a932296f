"""A kubelet dies under a database. Each kind has a pool of its own, and they fail too far apart to share a cause."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.lab.clock import wait_until

from .measuring import MINUTE, show

pytestmark = pytest.mark.karpenter
EARLIER_HEALER = os.environ.get("EARLIER_HEALER")
# Release 0.1.0 waits 20 minutes, and needs 1,355 s in all. The baseline measures that again.
BACK_WITHIN = 0.36 * 1355
APART = 135
BYSTANDERS = 18  # among fewer, five failures would open the circuit breaker
KINDS = {
    "plain": {},
    "protected": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
    "slow": {"grace": "1h"},
    "local": {"volumes": [{"hostPath": {"path": "/mnt/data"}}]},
}


def kill_a_kubelet(cluster, name: str, delay: float, *, back_after: float | None = None) -> float:
    """How long the database did not serve."""
    (machine,) = cluster.wait_until_serving(name)
    time.sleep(delay)
    machine.kubelet_works, began = False, time.monotonic()
    if back_after:
        time.sleep(back_after)
        machine.kubelet_works = True
    time.sleep(5)
    cluster.wait_until_serving(name, timeout=35 * MINUTE)
    return time.monotonic() - began


@pytest.mark.parametrize("run", range(3))
def test_a_database_is_back_within_about_eight_minutes(new_cluster, run):
    cluster, is_aws = new_cluster(), "azure" not in os.environ["KARPENTER"]
    kinds = KINDS if is_aws else {"plain": {}}
    cluster.start_healer()
    cluster.pool("web")
    cluster.app("web", "web", BYSTANDERS)
    for name, options in (kinds | {"silent": {}}).items():
        cluster.database(name, **options)
    cluster.wait_until_serving("web", BYSTANDERS)
    first = {name: cluster.wait_until_serving(name)[0] for name in (*kinds, "silent")}
    with ThreadPoolExecutor(len(first)) as threads:
        delays = {name: 20 * (run + 1) + APART * turn for turn, name in enumerate(first)}
        runs = {name: threads.submit(kill_a_kubelet, cluster, name, delays[name]) for name in kinds}
        threads.submit(kill_a_kubelet, cluster, "silent", delays["silent"], back_after=4 * MINUTE).result()
    down = {name: each.result() for name, each in runs.items()}
    print("\ndown after a kubelet died:", {name: round(seconds) for name, seconds in down.items()})
    wait_until(lambda: [each["ending"] for each in cluster.logged("repair ended")] == ["healed"] * len(kinds), 180)
    kept = {"local": (None, 1), "silent": (None, 0)}
    for name, machine in first.items():
        assert (machine.ended_by and "ended", machine.reboots) == kept.get(name, ("ended", 0)), name
    assert not any(each["spec"].get("unschedulable") for each in cluster.kube.list("Node"))
    causes = {each["machine"]: each["cause"] for each in cluster.departures()}
    assert {causes[machine.id] for name, machine in first.items() if name not in kept} == {"Healer"}
    assert max(down.values()) <= BACK_WITHIN


@pytest.mark.baseline
@pytest.mark.skipif(not EARLIER_HEALER, reason="EARLIER_HEALER names no other healer to compare with")
def test_a_dead_kubelet_with_an_earlier_healer(new_cluster):
    cluster = new_cluster("aws")
    cluster.start_healer(Path(EARLIER_HEALER))
    cluster.database("db")
    show("down after a kubelet died, with the earlier healer", [down := kill_a_kubelet(cluster, "db", MINUTE)])
    assert down > 20 * MINUTE
