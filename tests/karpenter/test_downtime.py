"""How long a database on a cloud disk is down, beside the last release in the same run."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import releases
from tests.lab.clock import wait_until
from tests.lab.command import HEALER

from .measuring import MINUTE, reclaim_each, show

pytestmark = pytest.mark.karpenter
AT_MOST = 1.1
APART = 135  # or they would share a cause
KINDS = {
    "plain": {},
    "protected": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
    "slow": {"grace": "1h"},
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


def kill_each(cluster) -> list[float]:
    """Each has a pool to itself, since a pool's machines are replaced one at a time. One more only falls silent."""
    kinds = KINDS | {"silent": {}}
    for name, options in kinds.items():
        cluster.database(name, pool=name, **options)
    cluster.wait_until_pools_are_full()
    first = {name: cluster.wait_until_serving(name)[0] for name in kinds}
    with ThreadPoolExecutor(len(first)) as threads:
        runs = [threads.submit(kill_a_kubelet, cluster, name, 20 + APART * turn) for turn, name in enumerate(KINDS)]
        kill_a_kubelet(cluster, "silent", 20 + APART * len(KINDS), back_after=4 * MINUTE)
    wait_until(lambda: [each["ending"] for each in cluster.logged("repair ended")] == ["healed"] * len(KINDS), 180)
    assert {name: (bool(each.ended_by), each.reboots) for name, each in first.items()} == {
        name: (name in KINDS, 0) for name in kinds
    }
    assert not any(each["spec"].get("unschedulable") for each in cluster.kube.list("Node"))
    return [run.result() for run in runs]


@pytest.mark.parametrize("story", [kill_each, reclaim_each], ids=["dead kubelets", "spot reclaims"])
def test_it_is_back_as_soon_as_with_the_last_release(new_cluster, tmp_path, story):
    programs = (HEALER, releases.install("0.2.0", tmp_path).program)
    clusters = [new_cluster("aws") for _ in programs]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda cluster, program: cluster.start_healer(program), clusters, programs))
        down, before = threads.map(story, clusters)
    show(f"{story.__name__}, down", down)
    show(f"{story.__name__}, down with 0.2.0", before)
    assert statistics.mean(down) <= AT_MOST * statistics.mean(before)


@pytest.mark.parametrize("run", range(3))
def test_a_quick_pool_is_back_sooner_and_outlasts_a_minute_of_silence(new_cluster, run):
    """Each run has a cluster to itself, or so many failures in an hour would open its circuit breaker."""
    cluster = new_cluster("aws")
    quick = {"selector": "karpenter.sh/nodepool=quick", "heldAfter": "30s", "waitForEviction": False}
    cluster.start_healer(policy={"rules": {"not-ready-node": {"overrides": [quick]}}})
    for name, pool in {"usual": "general", "quick": "quick", "silent": "quick"}.items():
        cluster.database(name, pool=pool)
    cluster.wait_until_pools_are_full()
    (silent,) = cluster.wait_until_serving("silent")

    delay = 20 + 7 * run
    with ThreadPoolExecutor() as threads:
        usual = threads.submit(kill_a_kubelet, cluster, "usual", delay)
        sooner = threads.submit(kill_a_kubelet, cluster, "quick", delay + APART)
        kill_a_kubelet(cluster, "silent", delay + 2 * APART, back_after=MINUTE)
    time.sleep(MINUTE)

    show("a dead kubelet, down by default and in the quick pool", [usual.result(), sooner.result()])
    assert sooner.result() <= 0.4 * usual.result()
    assert (silent.ended_by, silent.reboots) == (None, 0)
    timeline = cluster.ask_healer("history", "sts/quick")["timeline"]
    print(*(f"{each['at']} {each['source']}: {each['text']}" for each in timeline), sep="\n")
    assert "last heartbeat" in timeline[0]["text"]
    assert any("quick-0 was Ready again" in each["text"] for each in timeline)
