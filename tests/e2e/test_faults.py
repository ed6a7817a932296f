"""Faults in front of each service, and a kill after each write."""

import re

import pytest

from tests.e2e.scenes import (
    CLAIMS,
    CRD,
    OVERLAYS,
    ROOMY,
    TAINT,
    changes,
    charges,
    forget_lease,
    ghost,
    healing,
    is_cleared,
    is_deleting,
    on_cloud,
    sick,
)
from tests.e2e.test_broken_crds import stored_as_v1beta1, upgrade_to_1_0
from tests.e2e.test_missing_crd import folder_of, sources
from tests.lab import crds, objects
from tests.lab.world import Lab

LISTS = {"kube": r"GET /api/v1/nodes\?", "aws": "DescribeInstances", "azure": "GET /subscriptions"}
ENDLESS_XML = "<DescribeInstancesResponse><reservationSet/><nextToken>again</nextToken></DescribeInstancesResponse>"


def proxy_of(lab, service):
    return {"kube": lab.kube_proxy, "aws": lab.ec2_proxy, "azure": lab.arm_proxy}[service]


def endless(lab, service):
    again = f"{lab.arm_proxy.url}/subscriptions/again"
    return {
        "kube": {"metadata": {"continue": "again"}, "items": []},
        "aws": ENDLESS_XML,
        "azure": {"value": [], "nextLink": again},
    }[service]


@pytest.mark.parametrize("service", LISTS)
def test_a_lasting_fault_ends_the_pass_with_an_honest_report_and_no_change(lab, service):
    cloud = "azure" if service == "azure" else "aws"
    on_cloud(lab, cloud)
    lab.machine(cloud=cloud), sick(lab, cloud=cloud), lab.machine(cloud=cloud, node=False), ghost(lab, cloud=cloud)
    proxy, match = proxy_of(lab, service), LISTS[service]
    faults = {
        **{status: lambda status=status: proxy.fail(match, status) for status in (401, 403, 404, 409, 410, 503)},
        "429": lambda: proxy.fail(match, 429, headers={"Retry-After": "3600"}),
        "hang": lambda: proxy.hang(match),
        "cut": lambda: proxy.cut(match),
        "html": lambda: proxy.html(match),
        "endless": lambda: proxy.fail(match, 200, body=endless(lab, service)),
    }
    for name, inject in faults.items():
        rule = inject()
        run = lab.run(env={"HEALER_TIMEOUT": "2s"} if name == "hang" else {})
        proxy.clear()
        failed = [source["name"] for source in run.json["sources"] if not source["ok"]]
        assert (run.code, run.json["complete"], changes(lab)) == (1, False, []), name
        assert any(each.startswith(service) for each in failed) and 0 < rule.hits <= 12, name


@pytest.mark.parametrize(
    ("service", "instance", "look_ups"), [("aws", "terminated", 1), ("aws", "forgotten", 2), ("azure", "forgotten", 2)]
)
def test_a_direct_look_up_that_fails_is_never_taken_for_gone(lab, service, instance, look_ups):
    on_cloud(lab, service)
    lab.machine(cloud=service)
    dead = ghost(lab, cloud=service, instance=instance)
    proxy, match = proxy_of(lab, service), "InstanceId.1" if service == "aws" else "virtualMachines/"
    for skip in range(look_ups):  # while observing, and for a not-found again just before acting
        for inject in (proxy.html, lambda match, skip: proxy.fail(match, 200, body={}, skip=skip), proxy.fail):
            inject(match, skip=skip)
            assert lab.run().code == 1
            proxy.clear()
    assert dead.untouched()


@pytest.mark.parametrize("service", LISTS)
def test_a_passing_fault_is_ridden_out_and_retry_after_is_obeyed(lab, service):
    cloud = "azure" if service == "azure" else "aws"
    on_cloud(lab, cloud)
    dead = ghost(lab, cloud=cloud)
    proxy, match = proxy_of(lab, service), LISTS[service]
    proxy.fail(match, 429, headers={"Retry-After": "2"}, times=1)
    proxy.fail(match, 503, times=1)

    assert lab.run().code == 0 and is_cleared(dead)
    first, second = proxy.matching(match)[:2]
    assert second.time - first.time >= 2


def test_a_list_restarts_after_a_410_and_goes_on_past_an_empty_page(lab):
    lab.kube.put_in_etcd(*(objects.node(f"a-{number}", None) for number in range(501)))
    last = ghost(lab, name="z-last")
    expired = lab.kube_proxy.fail(r"/nodes\?.*continue=", 410, times=1)
    lab.kube_proxy.rewrite(r"/nodes\?limit=250$", lambda page: page | {"items": []})

    report = lab.report()

    assert (report.code, expired.hits, report.finding(last.name)["outcome"]) == (0, 1, "planned")
    assert len(lab.kube_proxy.matching(r"/nodes\?limit=250$")) >= 2


def test_a_write_whose_answer_is_lost_does_no_harm(lab):
    lab.machine()
    dead, node = ghost(lab), sick(lab)
    seen = set()

    def first_time(request):
        is_new = request.write and request.line not in seen
        seen.add(request.line)
        return is_new

    lab.kube_proxy.cut(first_time, forwarded=True)
    assert lab.run().code == 0
    assert is_cleared(dead) and is_deleting(node.claim()) and len(charges(lab)) == 1


def test_a_malformed_claim_is_named_and_its_node_is_not_called_unclaimed(lab):
    odd, dead = lab.machine(), ghost(lab)

    def spoil(page):
        next(item for item in page["items"] if item["metadata"]["name"] == odd.claim_name)["status"]["conditions"] = 3

    lab.kube_proxy.rewrite(r"/nodeclaims\?", spoil)
    run = lab.run()
    assert (run.code, set(run.outcomes)) == (1, {dead.name})
    assert any(odd.claim_name in str(source["error"]) for source in run.json["sources"])


def test_a_pass_ends_at_its_time_limit_though_every_call_is_slow(lab):
    ghost(lab)
    lab.ec2_proxy.hang("DescribeInstances")
    run = lab.run("--pass-timeout", "10s", "--timeout", "10m")
    assert run.code == 1 and "did not end within 5 s" in str(run.json["sources"])


def a_ghost(lab):
    dead = ghost(lab, pods=2)
    return {}, lambda: is_cleared(dead), 0


def a_sick_node(lab):
    node = sick(lab)
    return healing("not-ready-node", escalateAfter="0s"), lambda: node.state() == "terminated", 1


def a_rogue_node(lab):
    node = lab.machine(claim=False, pods=1)
    policy = healing("unclaimed-node", after="0s", escalateAfter="0s", ignorePodProtection=True)
    return policy, lambda: node.state() == "terminated", 1


def a_leak(lab):
    leaked = lab.machine(node=False, claim=False)
    return healing("leaked-instance", after="0s"), lambda: leaked.state() == "terminated", 1


def an_unlaunched_claim(lab):
    claim = lab.machine(instance=None)
    return healing("stranded-nodeclaim", after="0s"), lambda: claim.claim() is None, 1


def a_revived_node(lab):
    marks = {"healer/draining": "not-ready-node", "healer/cordoned": "true"}
    node = lab.machine(annotations=marks, taints=[{"key": TAINT, "value": "healer", "effect": "NoExecute"}])
    return {}, lambda: "healer" not in str(node.node()["spec"]) + str(node.node()["metadata"]["annotations"]), 0


def a_missing_crd(lab):
    lab.karpenter(gates="NodeOverlay=true")
    lab.remove_crd(OVERLAYS)
    return sources(folder_of(lab, crds.DEFAULT)), lambda: lab.kube.get(CRD, OVERLAYS) is not None, 0


def old_stored_versions(lab):
    upgrade_to_1_0(lab)
    stored_as_v1beta1(lab, lab.machine(), converted=True)
    return healing("stale-crd"), lambda: lab.kube.get(CRD, CLAIMS)["status"]["storedVersions"] == ["v1"], 0


SCENES = [
    a_ghost,
    a_sick_node,
    a_revived_node,
    a_missing_crd,
    old_stored_versions,
    # These take the same steps as the first two. The gate's own tests kill a rogue node's and a leak's repair too.
    *(pytest.param(scene, marks=pytest.mark.soak) for scene in (a_rogue_node, a_leak, an_unlaunched_claim)),
]


def kill_after(services, scene, nth, counts) -> bool:
    """Whether there was an nth write. Either way the job must get done, and be charged exactly once."""
    with Lab(services) as lab:
        healthy = lab.machine(pods=1)
        policy, is_done, expected = scene(lab)
        policy |= {"limits": ROOMY} | ({} if "crds" in policy else {"crds": {"sources": []}})
        writes = []

        def count(request):
            writes.append(request.line)
            if len(writes) == nth:
                lab.kill_processes()

        for proxy in (lab.kube_proxy, lab.ec2_proxy):
            proxy.after(counts, count)
        for _ in range(5):
            lab.run(policy=policy)
            forget_lease(lab)
            assert len(charges(lab)) == expected or not changes(lab), writes
            if is_done():
                assert healthy.untouched() or (scene is old_stored_versions and not is_deleting(healthy.claim()))
                return len(writes) >= nth
        raise AssertionError(f"not finished after a kill at write {nth} of {writes}")


def changes_something(request):
    """Paperwork aside. The simulator kills at each of those calls too."""
    return request.write and not re.search("/(events|leases|configmaps)", request.path)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(
    "counts", [changes_something, pytest.param(lambda request: request.write, id="any write", marks=pytest.mark.soak)]
)
def test_after_a_kill_at_any_write_the_next_run_finishes_the_job(services, scene, counts):
    nth = 1
    while kill_after(services, scene, nth, counts):
        nth += 1
    assert nth > 1
