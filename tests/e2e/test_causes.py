"""What healer reads only to explain: other nodes' pods, a short workload's pods, and Karpenter's log."""

import json

import pytest

from tests.e2e.test_chart_pod import Pod
from tests.lab import objects
from tests.lab.kubelet_logs import serving_logs


def stateful_set(name, *, ready, current):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "db"}]}}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    status = {"replicas": 1, "readyReplicas": ready, "currentReplicas": current, "updatedReplicas": current}
    return objects.resource("apps/v1", "StatefulSet", objects.metadata(name, "default"), spec=spec, status=status)


@pytest.mark.parametrize("grace", ["30s", "6h"])
def test_a_stateful_set_nominates_its_pod_that_stays_terminating_on_a_ready_node(lab, grace):
    first, *_ = lab.healthy(4)
    lab.put(stateful_set("db", ready=1, current=0)), lab.put(stateful_set("fine", ready=1, current=1))
    lab.pod("db-0", first.name, owner="StatefulSet", labels={"app": "db"}, terminating="5h", grace=grace)
    report = lab.report()
    is_stuck = grace == "30s"
    assert [(each["rule"], each["downPods"]) for each in report.findings] == [
        ("stuck-pod", ["default/db-0"])
    ] * is_stuck
    assert sum((each.verb, each.resource) == ("list", "pods") for each in lab.audit()) == 2 + is_stuck
    assert lab.healer("heal", "default/db-0", "--now", "--yes").code == (3 if is_stuck else 0)
    assert lab.audit_writes() == []


def test_without_the_right_to_list_stateful_sets_the_rule_is_unchecked_and_the_pass_complete(lab):
    lab.healthy(2)
    lab.kube_proxy.fail(r"GET .*/statefulsets", 403)
    report = lab.report()
    assert (report.code, [each["rule"] for each in report.json["unchecked"]]) == (0, ["stuck-pod"])


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_node_that_cannot_mount_is_compared_with_its_neighbours(lab, is_readable):
    sick, *others = lab.healthy(6)
    for number, other in enumerate(others):
        lab.pod(f"efs-{number}", other.name, namespace="kube-system", daemon=True)
        if not is_readable:
            lab.kube_proxy.fail(rf"GET .*/pods\?.*{other.name}", 403)
    pod = lab.pod("cms", sick.name, phase="Pending")
    event = objects.event("FailedMount", pod, "driver name efs.csi.aws.com not found", source="kubelet")
    lab.put(event | {"firstTimestamp": objects.ago("40m")})
    report = lab.report()
    assert report.code == 0
    assert ("DaemonSet kube-system/efs" in report.finding("stuck-pod")["evidence"][0]) == is_readable


@pytest.mark.parametrize("may_read", [True, False])
def test_the_log_is_quoted_only_where_the_chart_allows_it_and_no_pass_reads_it(lab, may_read):
    lab.karpenter("1.12.0"), lab.healthy(2)
    lab.put(objects.pending_pod("web", pool="default"))
    error = {"level": "ERROR", "logger": "controller", "time": objects.ago(0), "NodePool": {"name": "default"}}
    error |= {"message": "failed creating nodeclaim", "error": "admission webhook denied the request"}
    leader = lab.kube.get("Pod", "karpenter-controller-0", "kube-system")
    leader["spec"]["containers"][0]["name"] = "controller"
    lab.put(leader)
    pod = Pod(lab, {"kind": "CronJob", "karpenter": {"readLog": may_read}})
    with serving_logs(lab, "system-node", json.dumps(error) + "\n") as asked:
        report = pod.exec("report", "-o", "json")
        assert pod.start().wait().code == 0
    finding = report.finding("pending-pods")
    assert (report.code, len(asked)) == (0, int(may_read))
    assert ("admission webhook denied the request" in finding["summary"]) == may_read
