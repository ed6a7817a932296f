"""What only Azure's provider does: evictions with no warning, its overlay loop, and its own ways to fail a launch."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import karpenter, objects
from tests.lab.clock import wait_until

from .azure import SIZES
from .measuring import MINUTE, reclaim, show

pytestmark = pytest.mark.karpenter
AGES = {
    "young-a": 40,
    "young-b": 2 * MINUTE + 13,
    "young-c": 4 * MINUTE + 26,
    "old-a": 10 * MINUTE + 39,
    "old-b": 11 * MINUTE + 52,
}


def evict_each(cluster, ages: dict[str, int]) -> list[float]:
    for name in ages:
        cluster.database(name)
    for name in ages:
        cluster.wait_until_serving(name)
    with ThreadPoolExecutor(len(ages)) as threads:
        return list(threads.map(lambda name: reclaim(cluster, name, ages[name]), ages))


def test_a_database_is_back_sooner_after_each_eviction_than_with_karpenter_alone(new_cluster):
    cluster, without = new_cluster("azure"), new_cluster("azure")
    cluster.start_healer()
    with ThreadPoolExecutor(2) as threads:
        down, alone = threads.map(evict_each, (cluster, without), (AGES, dict(list(AGES.items())[:3])))
    show("down after an eviction, with healer", down)
    show("down after an eviction, Karpenter alone", alone)
    assert max(down) * 3.5 <= min(alone)
    causes = {each["machine"]: each["cause"] for each in cluster.departures()}
    assert {causes[each.id] for each in cluster.ended() if each.ended_by == "reclaim"} == {"Vanished"}


def finding_on(cluster, pool: str) -> dict:
    def look():
        return next((each for each in cluster.findings() if each["object"] == f"NodePool/{pool}"), None)

    wait_until(look, 8 * MINUTE, f"a finding on {pool}")
    found = cluster.ask_healer("report")["findings"]
    return next(each for each in found if each["object"]["name"] == pool)


def refuse(cluster, refusal: str, size: str, capacity="on-demand") -> str:
    """The pool's name is no evidence, so it says nothing."""
    pool = f"pool-{size[10:].replace('_', '-')}"
    cluster.cloud.refusals[pool] = refusal
    terms = {"node.kubernetes.io/instance-type": size, "karpenter.sh/capacity-type": capacity}
    cluster.pool(pool, requirements=[karpenter.requirement(*each) for each in terms.items()])
    cluster.app(pool, pool)
    return pool


def test_refusals_that_the_provider_handles(new_cluster):
    """Each with the cause, and the words that its finding must have."""
    expected = {
        "family-quota": ("NoCapacity", "quota or for want of capacity"),
        "sku": ("NoCapacity", "quota or for want of capacity"),
        "spot-quota": ("NoCapacity", "quota or for want of capacity"),
        "allocation": ("NoCapacity", "for want of capacity"),
        "zonal-allocation": ("NoCapacity", "for want of capacity"),
        "regional-quota": ("Quota", "whole region"),
    }
    cluster = new_cluster("azure")
    cluster.start_healer(interval="20s")
    pools = {
        refusal: refuse(cluster, refusal, size, "spot" if refusal == "spot-quota" else "on-demand")
        for refusal, size in zip(expected, SIZES, strict=False)
    }
    found = {refusal: finding_on(cluster, pool) for refusal, pool in pools.items()}
    assert {name: (each["cause"], expected[name][1] in each["summary"]) for name, each in found.items()} == {
        name: (cause, True) for name, (cause, _) in expected.items()
    }


def test_refusals_that_it_only_retries(new_cluster):
    """One at a time, since each holds up every pool."""
    cluster = new_cluster("azure")
    cluster.start_healer(interval="20s")
    causes = {"subnet-full": "SubnetFull", "policy": "Permission", "linked": "Permission"}
    for (refusal, cause), size in zip(causes.items(), SIZES, strict=False):
        finding = finding_on(cluster, pool := refuse(cluster, refusal, size))
        assert (finding["rule"], finding["cause"]) == ("launch-loop", cause)
        assert any("provisions for no pool" in each for each in finding["evidence"])
        del cluster.cloud.refusals[pool]
        cluster.wait_until_serving(pool)


def test_a_failing_bootstrap_script(new_cluster):
    cluster = new_cluster("azure", has_script_extension=True)
    cluster.start_healer(interval="20s")
    finding = finding_on(cluster, refuse(cluster, "extension", SIZES[0]))
    assert (finding["rule"], finding["cause"]) == ("launch-loop", "NeverJoins")


def test_the_overlay_loop(new_cluster):
    cluster = new_cluster("azure", gates="NodeOverlay=true")
    cluster.start_healer(interval="20s")
    spec = {
        "requirements": [karpenter.requirement("karpenter.sh/nodepool", "quota-api")],
        "capacity": {"example.com/fuse": "100"},
    }
    cluster.kube.create(objects.resource("karpenter.sh/v1alpha1", "NodeOverlay", {"name": "fuse"}, spec=spec))
    cluster.pool("quota-api")
    time.sleep(30)
    cluster.app("runner", "quota-api", requests={"example.com/fuse": "1"})
    finding = finding_on(cluster, "quota-api")
    assert (finding["rule"], finding["cause"]) == ("launch-loop", "Overlay")
