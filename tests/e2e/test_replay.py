"""Replays of what the real tools save from a real API server."""

import gzip
import json
import subprocess
from datetime import datetime

import boto3
import pytest

from tests.lab import ec2, karpenter, objects
from tests.lab.binaries import binary

SECRET = "planted-hunter2"
KINDS = "nodes,nodeclaims,leases,pods,volumeattachments,pv,pdb,nodepools,events,deployments,crds,ec2nodeclasses"


@pytest.fixture
def expected(lab) -> dict[str, tuple]:
    """Breaks the lab's cluster, and says what is to be found."""
    lab.karpenter()
    lab.healthy(4, pods=1)
    lab.machine("ghost", ready="Unknown", deleting="3h", instance="terminated", pods=3).add_volume()
    lab.machine("sick", ready="Unknown", pods=1)
    lab.machine("rogue", claim=False)
    lab.machine(node=False, instance="terminated", claim_name="orphan")
    leak = lab.machine(node=False, claim=False)
    lab.attachment("vanished", name="csi-stuck")
    return {
        "ghost": ("ghost-node", "planned", None),
        "sick": ("not-ready-node", "planned", None),
        "rogue": ("unclaimed-node", "reported", None),
        "orphan": ("orphaned-nodeclaim", "planned", None),
        leak.instance_id: ("leaked-instance", "reported", None),
        "csi-stuck": ("stuck-volume", "waiting", "TooRecent"),
    }


def kubectl(lab, *args: str) -> bytes:
    """As an operator, who may list more than healer's role does."""
    env = lab.environment(token=lab.plane.tokens["admin"])
    done = subprocess.run([binary("kubectl"), *args], env=env, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def describe_instances(lab) -> str:
    """What the aws command prints: the SDK's answer, with times in ISO form."""
    keys = {name.lower(): value for name, value in ec2.credentials().items()}
    client = boto3.Session(region_name=ec2.REGION, **keys).client("ec2", endpoint_url=lab.ec2.url)
    try:
        reservations = client.describe_instances()["Reservations"]
    finally:
        client.close()
    return json.dumps({"Reservations": reservations}, indent=4, default=datetime.isoformat)


def without_ages(findings: list[dict]) -> list[dict]:
    """A wait that nothing dates counts from the moment of looking."""
    timed = ("summary", "evidence", "consequence")
    told = [{key: value for key, value in each.items() if key not in timed} for each in findings]
    undated = dict.fromkeys(("since", "due", "message"))
    return [each | undated if each["rule"] == "stuck-volume" else each for each in told]


def test_a_snapshot_gives_the_findings_of_a_live_report_without_a_call(lab, expected):
    live = lab.report("--context", "lab")  # a replay's commands name the snapshot's context too
    assert lab.healer("snapshot", "night.json.gz").code == 0
    lab.clear_audit()
    replayed = lab.report("--from", "night.json.gz")
    assert (replayed.code, replayed.outcomes) == (0, expected)
    assert without_ages(replayed.findings) == without_ages(live.findings)
    assert replayed.json["cluster"] == live.json["cluster"]
    assert lab.audit() == []

    explained = lab.healer("explain", "ghost", "--from", "night.json.gz")
    assert explained.code == 0
    assert "ghost-node" in explained.stdout
    assert "terminated" in explained.stdout


def test_a_replay_uses_the_snapshots_policy_unless_given_another(lab):
    lab.healthy(3)
    lab.machine("sick", ready="Unknown", since="30m", pods=1)
    lab.machine("locked", conditions={"KernelDeadlock": (True, "1h")}, pool="other", pods=1)
    lab.healer("snapshot", "night.json.gz", policy={"rules": {"not-ready-node": {"after": "2h"}}})
    assert lab.report("--from", "night.json.gz").outcomes == {
        "sick": ("not-ready-node", "waiting", "TooRecent"),
        "locked": ("unhealthy-node", "reported", None),
    }
    conditions = [{"type": "Ready", "status": "Unknown"}, {"type": "KernelDeadlock", "status": "True"}]
    other = lab.report("--from", "night.json.gz", policy={"rules": {"not-ready-node": {"conditions": conditions}}})
    assert other.outcomes == dict.fromkeys(("sick", "locked"), ("not-ready-node", "planned", None))


def test_a_snapshot_holds_no_secret(lab):
    notes = {"kubectl.kubernetes.io/last-applied-configuration": SECRET}
    ghost = lab.machine("ghost", ready="Unknown", instance="terminated", annotations=notes, tags={"token": SECRET})
    pod, controller = objects.pod("holder", ghost.name, annotations=notes), karpenter.deployment()
    for spec in (pod["spec"], controller["spec"]["template"]["spec"]):
        spec["containers"][0].setdefault("env", []).append({"name": "PASSWORD", "value": SECRET})
    node_class = karpenter.node_class("with-user-data")
    node_class["spec"]["userData"] = SECRET
    for planted in (pod, controller, node_class):
        lab.put(planted)
    assert kubectl(lab, "get", KINDS, "-A", "-o", "json").count(SECRET.encode()) == 5

    policy = {"crds": {"sources": [{"type": "url", "template": f"https://ana:{SECRET}@127.0.0.1/{{file}}"}]}}
    assert lab.healer("snapshot", "night.json.gz", policy=policy).code == 0
    text = gzip.decompress((lab.cwd / "night.json.gz").read_bytes()).decode()
    assert '"holder"' in text
    assert '"with-user-data"' in text
    assert SECRET not in text


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_kubectl_and_aws_output_replays_to_the_same_findings(lab, expected, form):
    (lab.cwd / f"cluster.{form}").write_bytes(kubectl(lab, "get", KINDS, "-A", "-o", form))
    replayed = lab.report("--from", f"cluster.{form}", "-", input=describe_instances(lab))
    assert (replayed.code, replayed.outcomes, replayed.json["warnings"]) == (0, expected, [])
    assert replayed.finding("ghost")["summary"] == "Its instance is terminated; it holds 3 pods and 1 volume"


def test_the_commands_in_the_warnings_supply_what_is_missing(lab, expected):
    (lab.cwd / "nodes.json").write_bytes(kubectl(lab, "get", "--raw", "/api/v1/nodes"))
    (lab.cwd / "ec2.json").write_text(describe_instances(lab), encoding="utf-16", newline="\r\n")
    first = lab.report("--from", ".")
    assert (first.code, first.outcomes["ghost"]) == (0, expected["ghost"])
    for number, warning in enumerate(first.json["warnings"]):
        program, *args = warning.split("`")[1].split()
        assert program == "kubectl"
        (lab.cwd / f"{number}.json").write_bytes(kubectl(lab, *args))
    second = lab.report("--from", ".")
    assert (second.outcomes, second.json["warnings"]) == (expected, [])


def test_a_truncated_dump_exits_2_with_its_place(lab):
    lab.healthy(2)
    lines = kubectl(lab, "get", "nodes", "-o", "yaml").splitlines(keepends=True)
    (lab.cwd / "nodes.yaml").write_bytes(b"".join(lines[:40]))
    result = lab.report("--from", "nodes.yaml")
    assert (result.code, result.stdout) == (2, "")
    assert "nodes.yaml: line 40" in result.stderr
