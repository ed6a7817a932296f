"""The alerts, the dashboard, the cloud roles and the pins agree with the code."""

import json
import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from healer.model import names
from healer.model.findings import Outcome
from healer.telemetry.metrics import COUNTERS, GAUGES, HISTOGRAMS
from tests.lab import chart

ROOT, FILES = chart.DEPLOY.parent, chart.CHART / "files"
SERIES = {*GAUGES, *COUNTERS, *(f"{name}_{part}" for name in HISTOGRAMS for part in ("bucket", "sum", "count"))}


def load(name):
    return json.loads((chart.DEPLOY / name).read_text())


@pytest.mark.parametrize("name", ["alerts.yaml", "dashboard.json"])
def test_every_metric_that_is_queried_exists(name):
    queried = set(re.findall(r"\bhealer_\w+", (FILES / name).read_text()))
    assert queried
    assert queried <= SERIES


def test_every_outcome_that_alerts_exists():
    choices = re.findall(r'outcome=~?"([^"]+)"', (FILES / "alerts.yaml").read_text())
    assert choices
    assert {word for choice in choices for word in choice.split("|")} <= set(Outcome)


def test_every_alert_has_a_unit_test_and_an_entry_in_the_docs():
    alerts = set(re.findall(r"alert: (\w+)", (FILES / "alerts.yaml").read_text()))
    for path in ("tests/deploy/alert-cases.yaml", "docs/runbook.md"):
        assert set(re.findall(r'(?:alertname="|## )(Healer\w+)', (ROOT / path).read_text())) == alerts


def test_the_chart_carries_alerts_and_dashboard_unchanged():
    manifests = chart.render({"prometheusRule": {"enabled": True}, "dashboard": {"enabled": True}})
    [rules] = [each["spec"] for each in manifests if each["kind"] == "PrometheusRule"]
    [dashboard] = [each["data"] for each in manifests if each["metadata"]["name"] == "healer-dashboard"]
    assert rules == yaml.safe_load((FILES / "alerts.yaml").read_text())
    assert json.loads(dashboard["healer.json"]) == json.loads((FILES / "dashboard.json").read_text())


def test_on_aws_only_this_clusters_karpenter_instances_can_be_terminated():
    reading, optional = load("aws/report-policy.json")["Statement"]
    [ending] = [each for each in load("aws/heal-policy.json")["Statement"] if each not in (reading, optional)]
    assert (reading["Action"], ending["Action"]) == (
        "ec2:DescribeInstances",
        ["ec2:TerminateInstances", "ec2:RebootInstances"],
    )
    assert all(action.partition(":")[2].startswith(("Get", "Describe", "List")) for action in optional["Action"])
    assert ending["Condition"] == {
        "StringEquals": {"aws:ResourceTag/kubernetes.io/cluster/${CLUSTER_NAME}": "owned"},
        "Null": {f"aws:ResourceTag/{names.POOL_LABEL}": "false"},
    }


def test_on_azure_the_only_writes_delete_or_restart_a_vm_outside_scale_sets():
    report, heal = (set(load(f"azure/{mode}-role.json")["Actions"]) for mode in ("report", "heal"))
    assert report < heal
    assert {action for action in heal if not action.endswith("/read")} == {
        f"Microsoft.Compute/virtualMachines/{each}" for each in ("delete", "restart/action")
    }
    assert all(action.endswith("/read") and "*" not in action for action in report)


def test_the_pins_are_hashed_and_satisfy_the_project():
    lines = [
        line for line in (ROOT / "requirements.txt").read_text().replace("\\\n", "").splitlines() if line[0] != "#"
    ]
    assert [line for line in lines if "--hash=sha256:" not in line or "://" in line] == []
    pins = {
        canonicalize_name(name): version for name, version in (re.match(r"(.+?)==(\S+)", x).groups() for x in lines)
    }
    for wanted in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        assert wanted.specifier.contains(pins[canonicalize_name(wanted.name)], prereleases=True), wanted


def test_each_alert_links_to_its_section_of_the_runbook():
    runbook = (FILES.parents[3] / "docs" / "runbook.md").read_text()
    for rule in yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"][0]["rules"]:
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert f"\n## {rule['alert']}\n" in runbook
