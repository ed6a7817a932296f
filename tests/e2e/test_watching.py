"""The loop's cache and queue: what they spare, and that no fault of a watch hides anything or harms anyone."""

import json
import threading

import pytest

from tests.e2e.scenes import changes, ghost, is_cleared, is_deleting, let_karpenter_finish, on_cloud, sick, taints
from tests.e2e.test_loop import Replica
from tests.lab import objects
from tests.lab.kube import etcd_key

SURVEYING = r"GET /apis/apps/v1/deployments"
REPORTING = {"rules": {"not-ready-node": {"mode": "report"}}}


def at_rest(lab, loop):
    loop.await_passes(lab, 2)


def findings_of(loop):
    return {
        (each.labels["rule"], each.value) for each in loop.samples() if each.name == "healer_findings" and each.value
    }


def test_an_untidy_cluster_is_listed_once_and_a_failing_cloud_is_still_noticed(lab):
    lab.karpenter()
    lab.healthy(3)
    lab.machine(claim=False)
    lab.put(objects.pending_pod("web", pool="default", since="4m"))
    loop = Replica(lab)
    at_rest(lab, loop)
    seen, before = len(lab.kube_proxy.requests), loop.metric("healer_last_complete_pass_timestamp_seconds")
    joining, leaving = lab.machine(age="1m"), lab.machine(deleting="5s")
    leaving.set_ready("Unknown")
    loop.await_passes(lab, 2)
    let_karpenter_finish(lab, leaving)
    loop.await_passes(lab, 2)

    lists = {each.path.rpartition("/")[2] for each in lab.kube_proxy.requests[seen:] if "limit" in each.query}
    assert "nodepools" in lists and lists.isdisjoint({"nodes", "nodeclaims", "events", "volumeattachments"})
    assert joining.untouched()
    assert findings_of(loop) == {("unclaimed-node", 1)}
    assert loop.metric("healer_last_complete_pass_timestamp_seconds") > before

    lab.ec2_proxy.fail("DescribeInstances", 403, code="UnauthorizedOperation")
    loop.await_passes(lab, 2)
    assert loop.metric("healer_source_up", source="aws/us-east-1") == 0


def test_a_pods_routine_events_arrive_once_and_a_cause_still_does_after_etcd_has_compacted(lab):
    lab.karpenter()
    lab.healthy(2)
    lab.put(waiting := objects.pending_pod("web", pool="default", since="30m"))
    loop = Replica(lab, "--status-page")
    at_rest(lab, loop)
    seen = len(lab.kube_proxy.requests)

    def queries():
        return [each.query for each in lab.kube_proxy.requests[seen:] if each.path == "/api/v1/events"]

    lab.put(routine := objects.event("Pulled", waiting, "pulled an image", kind="Normal", source="kubelet"))
    revision = lab.kube.etcd.revision(etcd_key(routine))
    lab.wait_until(
        lambda: any("fieldSelector" in each and int(each.get("resourceVersion", 0)) >= revision for each in queries())
    )
    assert lab.kube_proxy.relayed(b"pulled an image") == 1
    lab.kube.etcd.compact(revision)
    loop.await_passes(lab, 2)

    said = "Failed to schedule pod, all available instance types exceed limits for nodepool"
    lab.put(objects.event("FailedScheduling", waiting, said))
    lab.wait_until(lambda: "exceed limits" in loop.ask("/")[1], 30)
    assert [each for each in queries() if "watch" not in each] == []


@pytest.mark.parametrize("fault", ["dropped", "frozen", "expired", "restarted", "refused"])
def test_after_a_fault_of_the_watch_the_findings_are_those_of_a_fresh_list(lab, fault):
    lab.karpenter()
    node = lab.healthy(4, pods=1)[0]
    loop = Replica(lab, interval="200ms", policy=REPORTING, env={"HEALER_TIMEOUT": "3s"})
    at_rest(lab, loop)
    if fault == "dropped":
        lab.kube_proxy.drop_changes(node.name)
    elif fault == "restarted":
        lab.restart_api_server()
    else:
        gone = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}) + "\n"
        answers = {"expired": {"status": 200, "body": gone}, "refused": {"status": 403}}
        lab.kube_proxy.hang("watch=1") if fault == "frozen" else lab.kube_proxy.fail("watch=1", **answers[fault])
        lab.kube_proxy.disconnect()
    node.set_ready("Unknown", since="1h")

    lab.wait_until(lambda: ("not-ready-node", 1) in findings_of(loop), 60)
    assert lab.report(policy=REPORTING).finding("not-ready-node")["object"]["name"] == node.name
    assert changes(lab) == []


def test_a_recreated_node_is_not_taken_for_the_one_that_the_watch_last_saw(lab):
    lab.healthy(2)
    old = lab.machine("reused", pods=1)
    loop = Replica(lab, interval="1h", policy={"rules": {"ghost-node": {"after": "8s"}}})
    lab.wait_until(lambda: loop.logged("pass ended"), 60)
    old.terminate()
    old.set_ready("Unknown")
    lab.wait_until(lambda: lab.kube_proxy.relayed(b'"Unknown"'), 30)
    lab.kube_proxy.drop_changes("reused")
    lab.kube.delete("Pod", old.pods()[0]["metadata"]["name"], "default", gracePeriodSeconds=0)
    old.lose_node()
    new = lab.machine("reused", pods=1)

    lab.wait_until(lambda: lab.kube_proxy.matching("GET /api/v1/nodes/reused"), 30)
    loop.process.terminate()
    assert loop.process.wait().code == 0
    assert new.untouched() and changes(lab) == []


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_new_ghost_is_cleared_while_a_pass_hangs_and_counted_once(lab, cloud):
    on_cloud(lab, cloud)
    node, cut_off, ignored = (lab.machine(cloud=cloud, pods=2) for _ in range(3))
    lab.kube.patch("NodeClaim", ignored.claim_name, {"metadata": {"annotations": {"healer/ignore": "true"}}})
    loop, released = Replica(lab, interval="1h", env={"HEALER_TIMEOUT": "60s"}), threading.Event()
    lab.wait_until(lambda: loop.logged("pass ended"), 60)
    lab.kube_proxy.after(SURVEYING, lambda: released.wait(50))
    try:
        node.terminate(), ignored.terminate()
        for each in (node, cut_off, ignored):
            each.set_ready("Unknown")
        lab.wait_until(lambda: loop.metric("healer_repairs_total", rule="ghost-node") == 1, 40)
        assert is_cleared(node) and len(loop.logged("pass ended")) == 1
    finally:
        released.set()
    lab.wait_until(lambda: len(loop.logged("pass ended")) > 1, 60)
    assert loop.metric("healer_repairs_total", rule="ghost-node") == 1
    assert [each["ending"] for each in lab.healer("history", "-o", "json").json["episodes"]] == ["healed"]
    assert len(cut_off.pods()) == len(ignored.pods()) == 2


def test_a_new_ghost_does_not_wait_for_a_slow_repair_nor_take_its_lease(lab):
    lab.karpenter()
    lab.healthy(4)
    slow, node, began, released = sick(lab), lab.machine(pods=1), threading.Event(), threading.Event()
    lab.kube_proxy.after(f"PATCH /api/v1/nodes/{slow.name}", lambda: (began.set(), released.wait(50)))
    Replica(lab, interval="1h", env={"HEALER_TIMEOUT": "60s"})
    try:
        assert began.wait(60)
        node.terminate()
        node.set_ready("Unknown")
        lab.wait_until(lambda: is_cleared(node), 40)
    finally:
        released.set()
    lab.wait_until(lambda: is_deleting(slow.claim()), 40)


def test_alone_a_pause_still_holds_and_ec2s_not_found_proves_nothing(lab):
    forgotten, dead = lab.machine(pods=1, age="9h"), lab.machine(pods=1)
    loop, released = Replica(lab, interval="1h", env={"HEALER_TIMEOUT": "60s"}), threading.Event()
    lab.wait_until(lambda: loop.logged("pass ended"), 60)
    lab.kube_proxy.after(SURVEYING, lambda: released.wait(50))
    try:
        lab.ec2.forget(forgotten.instance_id)
        forgotten.set_ready("Unknown")
        lab.wait_until(lambda: lab.ec2_proxy.matching(forgotten.instance_id), 30)
        lab.healer("pause", "--reason", "an outage")
        dead.terminate()
        dead.set_ready("Unknown")
        lab.wait_until(lambda: lab.ec2_proxy.matching(dead.instance_id), 30)
    finally:
        released.set()
    loop.await_passes(lab)
    assert changes(lab) == [] and "node.kubernetes.io/out-of-service" not in taints(dead)


def test_one_look_up_proves_many_terminated_and_each_not_found_gets_its_own(lab):
    lab.healthy(2, age="9h")
    ended = [ghost(lab) for _ in range(5)]
    forgotten = [ghost(lab, instance="forgotten", age="9h", since="3h") for _ in range(2)]
    lab.run()
    assert all(map(is_cleared, ended + forgotten))
    asked = [each.line for each in lab.ec2_proxy.requests if "InstanceId" in each.line]
    alone = [
        machine
        for machine in ended + forgotten
        for line in asked
        if line.count("i-") == 1 and machine.instance_id in line
    ]
    assert set(alone) == set(forgotten)
