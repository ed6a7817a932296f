"""The long-running loop, as real processes."""

import json
import os
import shutil
import time
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from healer.telemetry import metrics
from tests.e2e.scenes import TAINT, changes, ghost, is_cleared, log_lines, sick, taints
from tests.lab.background import free_port


class Replica:
    def __init__(self, lab, *args, interval="1s", env=None, **options):
        self.address = f"127.0.0.1:{free_port()}"
        settings = {"HEALER_INTERVAL": interval, "HEALER_LISTEN": self.address, "HEALER_NAMESPACE": "kube-system"}
        self.process = lab.start("run", *args, env=settings | (env or {}), **options)
        lab.wait_until(lambda: self.logged("started"), 60)

    def logged(self, event):
        return [line for line in log_lines(self.process.stderr) if line["event"].startswith(event)]

    def ask(self, path, method="GET"):
        try:
            with urllib.request.urlopen(
                urllib.request.Request(f"http://{self.address}{path}", method=method)
            ) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def samples(self):
        return [
            sample for family in text_string_to_metric_families(self.ask("/metrics")[1]) for sample in family.samples
        ]

    def metric(self, name, **labels):
        return next((each.value for each in self.samples() if each.name == name and each.labels == labels), None)

    def await_passes(self, lab, number=1):
        target = len(self.logged("pass ended")) + number
        lab.wait_until(lambda: len(self.logged("pass ended")) >= target, 60)


def leader_of(lab):
    return (lab.kube.get("Lease", "healer-leader", "kube-system") or {"spec": {}})["spec"].get("holderIdentity")


def test_the_loop_heals_and_tells_prometheus_and_nothing_can_be_changed_over_http(lab):
    dead = ghost(lab, pods=2)
    loop = Replica(lab, "--status-page")
    lab.wait_until(lambda: is_cleared(dead) and loop.metric("healer_pods_released_total") == 2)

    assert loop.metric("healer_actions_total", rule="ghost-node", action="force-delete-pods", result="done") == 1
    assert loop.metric("healer_time_to_heal_seconds_sum", rule="ghost-node") >= 3600
    assert loop.metric("healer_source_up", source="aws/us-east-1") == 1
    assert loop.metric("healer_budget_left", limit="hourly") == 10
    names = {sample.name.removesuffix("_sum") for sample in loop.samples()}
    only_when_so = {
        "healer_cannot_scale",
        "healer_first_held_pod",
        "healer_pool_breaker_open",
        "healer_departures_total",
        "healer_pool_findings",
    }
    assert names | only_when_so >= {*metrics.GAUGES, *metrics.COUNTERS, *metrics.HISTOGRAMS}
    assert dead.name not in loop.ask("/metrics")[1]
    assert [loop.ask(path)[0] for path in ("/healthz", "/readyz", "/", "/other")] == [200, 200, 200, 404]
    assert {loop.ask("/", method)[0] for method in ("POST", "PUT", "PATCH", "DELETE")} == {405}
    assert all(len(line["trace_id"]) == 32 for line in loop.logged("step done") + loop.logged("pass ended"))
    assert lab.services.token not in loop.process.stderr


def test_a_standby_takes_over_after_a_clean_exit_and_after_a_kill(lab):
    first = Replica(lab)
    lab.wait_until(lambda: first.logged("leading"))
    second = Replica(lab)
    first.await_passes(lab, 2)
    assert (second.metric("healer_leader"), second.logged("pass"), second.ask("/readyz")[0], second.ask("/")[0]) == (
        0,
        [],
        200,
        404,
    )

    first.process.terminate()
    assert first.process.wait().code == 0
    releases = [
        each for each in lab.kube_proxy.matching("PUT .*healer-leader") if not each.json["spec"]["holderIdentity"]
    ]
    lab.wait_until(lambda: second.logged("leading"))
    assert len(releases) == 1

    third = Replica(lab)
    second.process.kill()
    dead = ghost(lab)
    lab.wait_until(lambda: is_cleared(dead), 60)
    assert f"_{third.process.pid}_" in leader_of(lab)
    assert lab.kube.get("Lease", "healer-leader", "kube-system")["spec"]["leaseDurationSeconds"] == 15


def test_sigterm_finishes_the_step_in_hand_and_releases_the_leases(lab):
    loop = Replica(lab)
    lab.kube_proxy.before("DELETE .*/pods/", lambda: (loop.process.terminate(), time.sleep(1)), times=1)
    dead = ghost(lab, pods=0, annotations={"healer/ignore": "true"})
    for _ in range(20):
        dead.add_pod()
    lab.kube.patch("Node", dead.name, {"metadata": {"annotations": {"healer/ignore": None}}})

    assert loop.process.wait().code == 0
    assert dead.pods() == [] and "deletionTimestamp" not in dead.node()["metadata"]
    leases = lab.kube.list("Lease", "kube-system", labelSelector="app.kubernetes.io/managed-by=healer")
    assert [lease["spec"].get("holderIdentity") or None for lease in leases] == [None, None]


def test_a_dry_run_loop_writes_nothing_and_does_not_keep_a_healing_one_from_working(lab):
    dead = ghost(lab)
    dry = Replica(lab, "--dry-run")
    dry.await_passes(lab, 2)
    assert lab.audit_writes() == [] and len(dry.logged("finding")) == 1
    assert dry.metric("healer_findings", rule="ghost-node", outcome="planned") == 1
    Replica(lab)
    lab.wait_until(lambda: is_cleared(dead))


def test_in_a_pod_it_rides_out_a_cloud_outage_an_api_server_restart_and_a_rotated_token(lab):
    lab.machine()
    account = lab.home / "serviceaccount"
    account.mkdir()
    shutil.copy(lab.services.certs.ca, account / "ca.crt")
    (account / "namespace").write_text("kube-system")
    (account / "token").write_text(old_token := lab.services.token)
    host, port = lab.kube_proxy.url.removeprefix("https://").split(":")
    pod = {"KUBECONFIG": None, "HEALER_NAMESPACE": None, "HEALER_SERVICE_ACCOUNT_DIR": account}
    loop = Replica(lab, env=pod | {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port})

    lab.ec2_proxy.fail("DescribeInstances", 503)
    lab.wait_until(lambda: loop.metric("healer_source_up", source="aws/us-east-1") == 0)
    assert loop.ask("/healthz")[0] == 200
    lab.ec2_proxy.clear()

    lab.restart_api_server()
    (account / "token").write_text(lab.plane.tokens["admin"])
    lab.kube_proxy.fail(lambda request: old_token in request.headers["Authorization"], 401)
    dead = ghost(lab)
    lab.wait_until(lambda: is_cleared(dead), 90)
    assert loop.process.running() and lab.state()["installation"]["standing"] == 2


def test_a_swapped_policy_is_picked_up_and_a_broken_one_is_refused(lab):
    mount = lab.home / "policy"
    mount.mkdir()
    (mount / "policy.yaml").symlink_to("..data/policy.yaml")

    def swap(name, text):
        (mount / name).mkdir()
        (mount / name / "policy.yaml").write_text(text)
        (mount / "..new").symlink_to(name)
        (mount / "..new").replace(mount / "..data")

    swap("one", "rules: {ghost-node: {mode: report}}")
    dead = ghost(lab)
    loop = Replica(lab, env={"HEALER_POLICY": mount / "policy.yaml"})

    broken = {"two": "rules: {ghost-node: {mode: heal, aftr: 1s}}", "three": "# cut off after its comments\n"}
    for number, (name, text) in enumerate(broken.items(), 1):
        swap(name, text)
        lab.wait_until(lambda number=number: len(loop.logged("policy rejected")) == number)
        lab.wait_until(lambda: loop.metric("healer_policy_rejected") == 1)
        loop.await_passes(lab, 2)
    assert dead.untouched() and "unknown key 'aftr'" in loop.logged("policy rejected")[0]["cause"]

    swap("four", "version: 1")
    lab.wait_until(lambda: is_cleared(dead) and loop.metric("healer_policy_rejected") == 0)


def test_healthz_fails_when_the_loop_is_stuck(lab):
    policy = lab.home / "policy.yaml"
    policy.write_text("version: 1")
    limits = {"HEALER_POLICY": policy, "HEALER_TIMEOUT": "100ms", "HEALER_PASS_TIMEOUT": "1s"}
    loop = Replica(lab, "--dry-run", env=limits)
    assert loop.ask("/healthz")[0] == 200
    os.mkfifo(lab.home / "never-answers")
    (lab.home / "never-answers").replace(policy)
    lab.wait_until(lambda: loop.ask("/healthz")[0] == 503)


@pytest.mark.parametrize("watch", ["unbroken", "cut", "expired"])
def test_a_node_watch_wakes_the_loop_long_before_its_interval(lab, watch):
    node = lab.machine(pods=1)
    if watch == "expired":
        error = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}) + "\n"
        lab.kube_proxy.fail("watch=1", 200, body=error, times=1)
    loop = Replica(lab, interval="1h", policy={"rules": {"ghost-node": {"after": "2s"}}})
    lab.wait_until(lambda: loop.logged("pass ended"))
    if watch == "cut":
        lab.kube_proxy.disconnect()

    node.terminate()
    node.set_ready("Unknown")

    lab.wait_until(lambda: is_cleared(node), 60)


def test_a_storm_of_node_changes_is_no_storm_of_passes(lab):
    nodes = [sick(lab, karpenter=False) for _ in range(10)]
    loop = Replica(lab, "--dry-run", interval="1h")
    lab.wait_until(lambda: loop.logged("pass ended"), 60)
    began = time.monotonic()
    for turn in range(200):
        nodes[turn % 10].set_ready("Unknown", since=3600 + turn)
        time.sleep(0.05)
    lab.wait_until(lambda: len(loop.logged("pass ended")) >= 2, 60)
    assert len(loop.logged("pass ended")) <= 5 + (time.monotonic() - began) / 10
    assert changes(lab) == [] and TAINT not in taints(nodes[0])


def test_a_person_can_heal_beside_a_running_loop(lab):
    lab.machine()
    leaked = lab.machine(node=False, claim=False)
    Replica(lab).await_passes(lab)
    assert lab.healer("heal", leaked.instance_id, "--yes").code == 0
    assert leaked.state() == "terminated"
