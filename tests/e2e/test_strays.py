import pytest

from tests.e2e.scenes import (
    CLAIMS,
    ROOMY,
    TAKING_THE_LEASE,
    changes,
    ghost,
    healing,
    is_cleared,
    is_deleting,
    minutes_pass,
    on_cloud,
    steps,
)
from tests.lab import ec2, karpenter, objects

STRAYS = healing("unclaimed-node", "leaked-instance", "stranded-nodeclaim") | {"limits": ROOMY}


def leak(lab, **options):
    return lab.machine(node=False, claim=False, **options)


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_strays_are_disrupted_only_once_two_passes_have_seen_them(lab, cloud):
    on_cloud(lab, cloud)
    healthy = lab.machine(cloud=cloud)
    rogue, stranded, leaked = (
        lab.machine(cloud=cloud, claim=False),
        lab.machine(cloud=cloud, node=False),
        leak(lab, cloud=cloud),
    )
    others = [
        leak(lab, cloud=cloud, cluster="prod-2"),
        leak(lab, cloud=cloud, karpenter=False),
        leak(lab, cloud=cloud, age="1m"),
    ]
    rules = {
        rogue.name: "unclaimed-node",
        stranded.claim_name: "stranded-nodeclaim",
        leaked.instance_id: "leaked-instance",
    }

    assert lab.run(policy=STRAYS).outcomes == {name: (rule, "waiting", "SeenOnce") for name, rule in rules.items()}
    assert changes(lab) == []

    minutes_pass(lab, 2)
    assert lab.run(policy=STRAYS).outcomes == {name: (rule, "started", None) for name, rule in rules.items()}
    assert rogue.state() == leaked.state() == "terminated"
    assert (
        is_deleting(stranded.claim()) and stranded.claim()["metadata"]["finalizers"] and stranded.state() == "running"
    )
    assert all(each.untouched() for each in [healthy, *others])


def test_a_rogue_node_is_only_reported_by_default_and_drained_under_a_real_budget_when_asked(lab):
    rogue = lab.machine(claim=False)
    rogue.add_pod("web-1")
    rogue.add_pod("db-0", labels={"app": "db"}, owner=None)
    rogue.add_pod(daemon=True)
    lab.controllers("disruption")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    lab.kube.create(
        objects.resource("policy/v1", "PodDisruptionBudget", {"name": "db", "namespace": "default"}, spec=spec)
    )
    lab.wait_until(lambda: lab.kube.get("PodDisruptionBudget", "db", "default")["status"]["currentHealthy"] == 1)
    policy = healing("unclaimed-node", after="0s", escalateAfter="0s")

    assert lab.run().outcomes == {rogue.name: ("unclaimed-node", "reported", None)}
    assert steps(lab.run(policy=policy).finding(rogue.name)) == ["cordon", "evict-pods"]
    assert [pod["metadata"]["name"] for pod in rogue.pods() if is_deleting(pod)] == ["web-1"]

    finding = lab.run(policy=policy).finding(rogue.name)
    assert (finding["reason"], "default/db-0" in finding["message"], rogue.state()) == ("PodsRemain", True, "running")

    for name in ("web-1", "db-0"):
        lab.kube.delete("Pod", name, "default", gracePeriodSeconds=0)
    assert steps(lab.run(policy=policy).finding(rogue.name)) == ["terminate-instance"]


@pytest.mark.parametrize("failure", ["forbidden", "html", "no crd", "malformed"])
def test_while_claims_cannot_be_read_nothing_is_unclaimed_or_leaked(lab, failure):
    machines = [lab.machine(), lab.machine(node=False)]
    dead = ghost(lab, claim=False)
    if failure == "forbidden":
        lab.kube_proxy.fail("GET /apis/karpenter.sh/v1/nodeclaims", 403)
    elif failure == "html":
        lab.kube_proxy.html("GET /apis/karpenter.sh/v1/nodeclaims")
    elif failure == "no crd":
        lab.remove_crd(CLAIMS)
    else:
        lab.kube_proxy.rewrite(
            r"/nodeclaims\?", lambda page: [item.update(status=[]) for item in page["items"]] and page
        )

    runs = [lab.run(policy=STRAYS) for _ in range(2)]

    assert {finding["rule"] for run in runs for finding in run.findings} <= {
        "ghost-node",
        "missing-crd",
        "stalled-nodepool",
    }
    assert runs[0].code == (0 if failure == "no crd" else 1)
    # A NodeClaim that is there, and cannot be read, may be marked healer/ignore.
    assert is_cleared(dead) == (failure == "no crd") and all(each.state() == "running" for each in machines)


def test_a_launch_during_a_pass_is_no_leak_because_the_cloud_is_listed_first(lab):
    lab.machine()
    launch = lab.ec2_proxy.before("DescribeInstances", lambda: lab.machine(), times=1)
    assert lab.report(policy=STRAYS).findings == [] and launch.hits == 1


def test_a_stray_that_finds_its_counterpart_before_the_step_is_spared(lab):
    lab.machine()
    leaked, stranded = leak(lab), lab.machine(node=False)
    lab.run(policy=STRAYS)
    minutes_pass(lab, 2)

    def counterparts_appear():
        lab.put(karpenter.claim("late", leaked.provider_id))
        lab.put(objects.node("another-name", stranded.provider_id))

    lab.kube_proxy.before(TAKING_THE_LEASE, counterparts_appear, times=1)
    assert {outcome[2] for outcome in lab.run(policy=STRAYS).outcomes.values()} == {"Changed"}
    assert changes(lab) == []


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_claim_that_never_launched_loses_its_finalizer_only_when_no_machine_could_be_its_own(lab, cloud):
    on_cloud(lab, cloud)
    lab.machine(cloud=cloud)
    unlaunched = lab.machine(cloud=cloud, instance=None)
    maybe_its_own = leak(lab, cloud=cloud, registered=False)

    lab.run()
    minutes_pass(lab, 2)
    assert steps(lab.run().finding(unlaunched.claim_name)) == ["delete-nodeclaim"]
    assert lab.run().finding(unlaunched.claim_name)["reason"] == "MachineExists"
    assert unlaunched.claim()["metadata"]["finalizers"]

    maybe_its_own.terminate()
    assert lab.run().finding(unlaunched.claim_name)["outcome"] == "healed"
    assert unlaunched.claim() is None


def test_the_unused_twin_is_the_duplicate_even_if_it_is_the_older(lab):
    def twins(pool, first, second, gap=3):
        older = lab.machine(pool=pool, age=1800 + gap, zone="us-east-1a", **first)
        return older, lab.machine(pool=pool, age=1800, zone="us-east-1b", **second)

    idle, busy = {"used": False}, {"pods": 1}
    unused, used = twins("pair", idle, busy)
    unused.add_pod(daemon=True)
    lab.pool("static", replicas=2)
    innocent = [
        *twins("scale-up", busy, busy),
        *twins("both-idle", idle, idle),
        *twins("has-run", {}, busy),
        *twins("busy-but-unmarked", idle | busy, busy),
        *twins("far-apart", idle, busy, gap=90),
        *twins("other-requests", idle | {"requests": {"cpu": "2"}}, busy),
        *twins("static", idle, busy),
        *twins(None, idle, busy),
    ]

    assert lab.report().outcomes == {unused.claim_name: ("duplicate-nodeclaim", "reported", None)}
    lab.run(policy=healing("duplicate-nodeclaim"))
    assert is_deleting(unused.claim()) and all(each.untouched() for each in [used, *innocent])


def test_a_duplicate_that_gets_a_pod_at_the_last_moment_is_kept(lab):
    unused = lab.machine(used=False)
    lab.machine(pods=1)
    lab.kube_proxy.before(TAKING_THE_LEASE, unused.add_pod, times=1)
    assert lab.run(policy=healing("duplicate-nodeclaim")).finding(unused.claim_name)["reason"] == "Changed"
    assert unused.untouched()


def test_a_stuck_deletion_names_its_blocker_and_keeps_its_finalizer(lab):
    lab.karpenter()
    by_budget, by_pod, by_volume = (lab.machine(deleting="7d") for _ in range(3))
    by_budget.add_pod("db-0", labels={"app": "db"})
    lab.pdb("keep-db", {"app": "db"})
    by_pod.add_pod("job-1", annotations={"karpenter.sh/do-not-disrupt": "true"})
    by_volume.add_volume(volume="pv-data")
    without_node = lab.machine(node=False, deleting="2h")
    lab.node_class("old", terminating="2h")
    lab.machine(deleting="1m")

    run = lab.run(policy=healing("stuck-deletion"))

    blockers = {
        by_budget.claim_name: "PodDisruptionBudget default/keep-db allows no eviction of default/db-0",
        by_pod.claim_name: "do-not-disrupt protects Pod/default/job-1",
        by_volume.claim_name: "pv-data",
        without_node.claim_name: "Karpenter has not finished",
        "old": "cloud permission",
    }
    assert run.outcomes == dict.fromkeys(blockers, ("stuck-deletion", "reported", None))
    assert all(blocker in run.finding(name)["summary"] for name, blocker in blockers.items())
    assert changes(lab) == []


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_stuck_volume_is_deleted_only_once_nothing_bears_its_nodes_name(lab, cloud):
    on_cloud(lab, cloud)
    lab.machine(cloud=cloud).add_volume()
    lab.pod("writer", "has-a-pod")
    lab.machine("has-a-claim", cloud=cloud, node=False, instance="terminated")
    member = {"scale_set": "aks-system-vmss"} if cloud == "azure" else {}
    running = lab.machine(cloud=cloud, node=False, karpenter=False, **member)
    names = {
        node: lab.attachment(node)["metadata"]["name"]
        for node in ("long-gone", "has-a-pod", "has-a-claim", running.name)
    }

    run = lab.run("--rule", "stuck-volume", policy=healing("stuck-volume", after="0s"))

    held = dict.fromkeys(names.values(), ("stuck-volume", "blocked", "NameInUse"))
    assert run.outcomes == held | {names["long-gone"]: ("stuck-volume", "started", None)}
    assert changes(lab) == [("delete", "volumeattachments", names["long-gone"])]
    assert lab.kube.get("VolumeAttachment", names["long-gone"])["metadata"]["finalizers"]


def test_a_region_named_in_the_settings_is_searched_for_leaks(lab):
    lab.machine()
    leaked = leak(lab, zone="eu-west-1a", account=ec2.ACCOUNT)
    assert lab.report().findings == []
    assert lab.report("--aws-regions", "eu-west-1").finding(leaked.instance_id)["rule"] == "leaked-instance"
