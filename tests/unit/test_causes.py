"""Causes that healer works out by comparing, or quotes from whoever refused."""

import json

import pytest

from healer.model.quotes import excerpt
from healer.plan.request import Request
from healer.report.explanation import explain
from tests.lab import karpenter, objects
from tests.unit.clusters import healing
from tests.unit.dumps import REQUIRED, ZONE, Dump

NOT_READY = {"Initialized": ("Unknown", "50m", "NodeNotReady", "Node status is NotReady")}


@pytest.fixture
def dump(tmp_path):
    return Dump(tmp_path)


def requiring(pod, *choices):
    terms = [{"matchExpressions": list(choice)} for choice in choices]
    pod["spec"]["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    return pod


def among(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def test_the_dump_is_healthy_to_begin_with(dump):
    assert dump.findings() == ()


@pytest.mark.parametrize("last_zone", ["us-east-1a", "us-east-1c"])
def test_volumes_are_taken_together(dump, last_zone):
    dump.volume("conf", "us-east-1a"), dump.volume("logs", last_zone)
    dump.add(objects.pending_pod("wiki", claims=["conf", "logs"]))
    finding = dump.finding()
    assert (finding.cause == "Volume") == (last_zone == "us-east-1c")
    assert ("logs (default/logs) is in us-east-1c" in finding.summary) == (last_zone == "us-east-1c")


def test_a_pods_own_zone_is_held_against_its_volumes(dump):
    dump.volume("data", "us-east-1b")
    dump.add(requiring(objects.pending_pod("db", claims=["data"]), [among(ZONE, "us-east-1a")]))
    assert (
        f"requires {ZONE}=us-east-1a, and it has the volume data (default/data) in us-east-1b" in dump.finding().summary
    )


def test_a_pod_affinity_to_a_full_node_cannot_be_met_by_a_new_one(dump):
    dump.add(objects.pod("cache", "healthy-1", labels={"app": "cache"}))
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "cache"}}}
    dump.add(objects.pending_pod("api"))["spec"]["affinity"] = {"podAffinity": {REQUIRED: [term]}}
    finding = dump.finding()
    assert (finding.cause, "which runs in healthy-1" in finding.summary) == ("Topology", True)


def launch_in_vain(dump, pod, **options):
    for age in ("15m", "9m", "3m"):
        dump.machine(f"new-{age}", age=age, **options)
        message = f"Pod should schedule on: nodeclaim/{dump.claim['metadata']['name']}"
        dump.add(objects.event("Nominated", pod, message, age=age, kind="Normal"))


def test_the_label_that_new_nodes_lack_is_named(dump):
    pod = dump.add(requiring(objects.pending_pod("agent"), [{"key": "node.kubernetes.io/role", "operator": "Exists"}]))
    launch_in_vain(dump, pod)
    assert "requires node.kubernetes.io/role Exists, and new-3m has no such label" in dump.finding().summary


def test_memory_that_a_claim_promised_and_its_node_lacks_is_named(dump):
    launch_in_vain(dump, dump.add(objects.pending_pod("big", requests={"memory": "8200Mi"})))
    dump.claim["status"]["allocatable"] = {"memory": "8300Mi"}
    finding = dump.finding()
    assert "requests memory=8200Mi, and new-3m has 8Gi in all. Its NodeClaim promised 8300Mi" in finding.summary
    assert "vmMemoryOverheadPercent" in finding.next


@pytest.mark.parametrize("is_delivered_elsewhere", [False, True])
def test_no_replacement_is_made_for_an_overlays_promise_that_no_node_keeps(dump, is_delivered_elsewhere):
    lacking = ("Unknown", "1h", "ResourceNotRegistered", 'Resource "example.com/mem" was requested but not registered')
    dump.machine("gpu", age="1h", stages={"Initialized": lacking})
    dump.add(karpenter.overlay("memory"))["spec"]["capacity"] = {"example.com/mem": "24Gi"}
    if is_delivered_elsewhere:
        dump.healthy[0]["status"]["allocatable"]["example.com/mem"] = "24Gi"
    plan = dump.plan(healing("uninitialized-node"))
    (finding,) = (each.finding for each in plan.decisions)
    assert (bool(finding.steps), finding.cause == "Overlay") == (is_delivered_elsewhere, not is_delivered_elsewhere)


def never_ready(dump, name):
    dump.machine(name, age="50m", agents=(), ready=False, stages=NOT_READY)
    agent = dump.add(objects.pod(f"cni-{name}", name, namespace="kube-system", daemon=True, ready=False))
    agent["status"]["containerStatuses"][0] |= {
        "restartCount": 12,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    }


@pytest.mark.parametrize(
    ("count", "one_joined_since", "is_refused"), [(2, False, True), (1, False, False), (2, True, False)]
)
def test_nodes_on_which_one_agent_always_crashes_are_not_replaced(tmp_path, count, one_joined_since, is_refused):
    dump = Dump(tmp_path, healthy=12)
    for number in range(count):
        never_ready(dump, f"n{number}")
    if one_joined_since:
        dump.machine("later", age="30m")
    finding = dump.findings()[0]
    assert "DaemonSet kube-system/cni fails (CrashLoopBackOff" in finding.summary
    assert any("no pod of the DaemonSet kube-system/csi" in fact for fact in finding.evidence)
    assert (finding.reason == "SameReplacement") == is_refused


def bound(dump, name, node, reason, message, **options):
    pod = dump.add(objects.pod(name, node, phase="Pending", **options))
    dump.repeating(reason, pod, message)
    return pod


def test_pods_that_cannot_mount_fold_by_driver_and_the_absent_agent_is_named(dump):
    for node in ("bare-1", "bare-2"):
        dump.machine(node, agents=("cni",))
        bound(dump, f"cms-{node}", node, "FailedMount", "driver name efs.csi.aws.com not found in the list")
    finding = dump.finding()
    assert (finding.rule, finding.cause, len(finding.down_pods)) == ("stuck-pod", "MountFails", 2)
    assert "no pod of the DaemonSet kube-system/csi" in finding.evidence[0]


@pytest.mark.parametrize("waiting", ["ImagePullBackOff", "CreateContainerConfigError"])
def test_a_mount_that_has_worked_since_is_no_finding(dump, waiting):
    pod = bound(dump, "cms", "healthy-0", "FailedMount", "timed out")
    pod["status"]["containerStatuses"] = [{"name": "main", "state": {"waiting": {"reason": waiting}}}]
    assert dump.findings() == ()


def test_a_network_agent_that_refuses_is_not_called_a_full_subnet(dump):
    said = f"failed to setup network for sandbox: {'detail ' * 60}Failed to get IP address: connect: connection refused"
    for node in dump.healthy:
        bound(dump, f"web-{node['metadata']['name']}", node["metadata"]["name"], "FailedCreatePodSandBox", said)
    finding = dump.findings()[0]
    assert (finding.rule, finding.cause, len(dump.findings())) == ("unhealthy-node", "PodSandbox", 3)
    assert finding.summary.endswith("connection refused. It is so on all 3 nodes of its pool")


@pytest.mark.parametrize(
    ("grace", "owner", "is_found"),
    [("30s", "StatefulSet", True), ("6h", "StatefulSet", False), ("30s", "ReplicaSet", False)],
)
def test_a_pod_that_stays_terminating_on_a_ready_node(dump, grace, owner, is_found):
    dump.add(objects.pod("db-0", "healthy-0", owner=owner, terminating="5h", grace=grace))
    assert [(each.rule, each.down_pods) for each in dump.findings()] == [("stuck-pod", ("default/db-0",))] * is_found


@pytest.mark.parametrize(
    ("kind", "statuses", "found"),
    [
        ("GPUXidError", "True False False False False False", ["n0"]),
        ("GPUXidError", "True True True True True False", ["n0", "n1", "n2", "n3", "n4"]),
        ("GPUXidError", "True True True True True True", []),
        ("GPUXidError", "True - - - - -", ["n0"]),
        ("FabricHealthy", "False True True True True True", ["n0"]),
        ("Calibrated", "False True True True True True", ["n0"]),
        ("Calibrated", "True - - - - -", []),
    ],
)
def test_a_condition_in_which_a_node_differs_from_its_healthy_neighbours(tmp_path, kind, statuses, found):
    dump = Dump(tmp_path, healthy=0)
    for number, status in enumerate(statuses.split()):
        dump.machine(f"n{number}", extra={} if status == "-" else {kind: (status, "40m")})
    assert sorted(each.object.name for each in dump.findings()) == found


def test_karpenters_own_words_are_the_cause_where_healer_knows_no_other(dump):
    pod = dump.add(objects.pending_pod("search"))
    dump.repeating("FailedScheduling", pod, "Failed to schedule pod, using label old/name is not allowed", "karpenter")
    finding = dump.finding()
    assert finding.summary.endswith("Karpenter says: using label old/name is not allowed")
    assert "log" not in finding.next


@pytest.mark.parametrize(
    ("code", "is_found"), [("UnauthorizedOperation", True), ("InsufficientInstanceCapacity", False)]
)
def test_a_refusal_that_will_not_mend_itself_is_a_finding_at_its_first_failure(dump, code, is_found):
    claim = {"kind": "NodeClaim", "name": "default-abcde"}
    dump.add(objects.event("InsufficientCapacityError", claim, f"with fleet error(s), {code}: no", age="20s"))
    assert [each.rule for each in dump.findings()] == ["launch-loop"] * is_found


def test_a_message_is_taken_out_of_its_json_and_shortened_in_the_middle():
    body = json.dumps({"error": {"code": "Denied", "message": f"first {'middle ' * 99}last"}}, indent=2)
    said = excerpt(f"PUT https://example.com\n{'-' * 80}\nERROR CODE: Denied\n{body}", 100)
    assert said.startswith("Denied: first middle") and said.endswith("middle last") and len(said) <= 100


@pytest.mark.parametrize("silent", [3, 1])
def test_old_nodes_that_fell_silent_together_are_linked_to_new_ones_that_cannot_join(dump, silent):
    dump.pool["status"]["conditions"].append(
        objects.condition("NodeRegistrationHealthy", False, "20m", "RegistrationFailed")
    )
    dump.pool["status"]["conditions"] = list(
        {each["type"]: each for each in dump.pool["status"]["conditions"]}.values()
    )
    for number in range(silent):
        dump.machine(f"silent-{number}", ready="Unknown", since=f"{47 + number}m")
    nodes = [each for each in dump.findings() if each.rule == "not-ready-node"]
    assert [each.explained_by and each.explained_by.rule for each in nodes] == [
        "launch-loop" if silent > 1 else None
    ] * silent


@pytest.mark.parametrize(("reason", "bears"), [("DNSConfigForming", False), ("Usual", False), ("KernelOops", True)])
def test_evidence_is_what_bears_on_the_fault(dump, reason, bears):
    sick = dump.machine("sick", ready="Unknown", since="25m")
    dump.add(objects.event(reason, sick, "something", age="27m", source="kubelet"))
    for node in dump.healthy:
        dump.add(objects.event("Usual", node, "something", age="27m", source="kubelet"))
    assert any(reason in fact for fact in dump.finding().evidence) == bears


@pytest.mark.parametrize(("limit", "cause"), [("3", "PoolAtLimit"), ("4", "Unknown")])
def test_a_static_pool_whose_limit_leaves_a_drift_no_room(dump, limit, cause):
    dump.pool["spec"] |= {"replicas": 3, "limits": {"nodes": limit}}
    dump.claim["status"]["conditions"].append(objects.condition("Drifted", True, "30h"))
    assert dump.finding().cause == cause


def test_explain_names_the_limit_after_two_minutes(dump):
    pod = dump.add(objects.pending_pod("job", since="2m"))
    dump.add(objects.event("FailedScheduling", pod, "all available instance types exceed limits for nodepool"))
    assert dump.findings() == ()
    assert explain(dump.plan(request=Request(shows_all=True)), "job").finding.cause == "PoolAtLimit"


@pytest.mark.parametrize("node", [None, "healthy-0"])
def test_explain_never_says_that_nothing_is_wrong_with_a_pending_pod(dump, node):
    dump.add(objects.pod("young", node, phase="Pending", started="10s"))
    assert "default/young has been Pending" in explain(dump.plan(request=Request(shows_all=True)), "young").next


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("met the scheduling requirements or had a required offering", "NoInstanceType"),
        ("has enough resources", "TooLarge"),
    ],
)
def test_an_older_karpenter_gives_its_reason_last(dump, reason, cause):
    said = (
        f'no instance type satisfied resources {{"cpu":"2"}} and requirements zone In [d] (no instance type {reason})'
    )
    dump.repeating("FailedScheduling", dump.add(objects.pending_pod("db")), said, "karpenter")
    assert dump.finding().cause == cause


def test_a_pod_whose_claim_does_not_launch_gets_that_claims_words(dump):
    status = {
        "conditions": objects.conditions({"Launched": (False, "1m", "LaunchFailed", "cannot list load balancers")})
    }
    meta = objects.metadata("default-abcde", age="1m", labels={"karpenter.sh/nodepool": "default"})
    dump.add(objects.resource("karpenter.sh/v1", "NodeClaim", meta, spec={}, status=status))
    dump.add(
        objects.event("Nominated", dump.add(objects.pending_pod("web")), "on: nodeclaim/default-abcde", kind="Normal")
    )
    assert dump.finding().summary.endswith("does not launch. Karpenter says: cannot list load balancers")


def test_a_startup_taint_that_stays_beside_ready_agents(dump):
    stage = ("Unknown", "2h", "StartupTaintsExist", 'StartupTaint "ebs/not-ready:NoExecute" still exists')
    dump.machine("new", age="2h", stages={"Initialized": stage})
    assert "`kubectl taint node new ebs/not-ready-`" in dump.finding().next


def test_no_replacement_is_offered_for_a_condition_that_the_whole_pool_has(tmp_path):
    dump = Dump(tmp_path, healthy=0)
    for number in range(3):
        dump.machine(f"n{number}", extra={"NetworkingReady": (False, "40m")})
    assert "delete nodeclaim" not in dump.findings()[0].next
    dump.machine("sound", extra={"NetworkingReady": True})
    assert "delete nodeclaim" in dump.findings()[0].next
