import os
import re
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from healer.actions.declaration import ACTIONS
from healer.cli import options
from healer.cli.app import app
from healer.cli.settings import Settings, load_settings
from healer.model.findings import Action
from healer.model.reasons import Reason
from healer.policy_loader import parse_policy
from healer.report.reviewed import load_review
from healer.telemetry import metrics
from tests.lab.command import HEALER

ROOT = Path(__file__).parents[2]
COMMANDS = [
    "demo",
    "report",
    "run",
    "heal",
    "explain",
    "snapshot",
    "doctor",
    "status",
    "pause",
    "resume",
    "policy check",
]


def healer(*args, **env):
    return subprocess.run(
        [HEALER, *args], env={"PATH": os.environ["PATH"]} | env, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("args", [["--help"], ["demo"]])
def test_help_and_the_demo_import_no_sdk(args):
    result = healer(*args, PYTHONPROFILEIMPORTTIME="1")
    assert result.returncode == 0 and "typer" in result.stderr
    assert not re.search(r"\| +(kubernetes_asyncio|botocore|azure)\b", result.stderr)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_commands_help_has_an_example(command):
    assert f"Examples:\n    healer {command}" in CliRunner().invoke(app, [*command.split(), "--help"]).stdout


def test_the_list_of_commands_cuts_no_sentence_short():
    commands = CliRunner().invoke(app, ["--help"]).stdout.partition("Commands:")[2]
    assert "preflight" in commands
    assert "..." not in commands


def test_the_shell_completes_commands_and_flags():
    def complete(line):
        return healer(_HEALER_COMPLETE="complete_bash", COMP_WORDS=line, COMP_CWORD=str(line.count(" "))).stdout.split()

    assert complete("healer re") == ["report", "resume"]
    assert complete("healer run --on") == ["--once"]


def test_every_setting_is_a_flag_that_wins_over_its_variable(monkeypatch):
    assert {*options.CLUSTER, *options.CLOUDS, *options.NOTIFYING, *options.LOOP} == {
        *Settings.model_fields,
        "kubeconfig",
    }
    monkeypatch.setenv("HEALER_CLUSTER_NAME", "variable")
    monkeypatch.setenv("HEALER_AWS_REGIONS", "eu-west-1, us-east-2")
    settings = load_settings({"cluster_name": "flag"})
    assert (settings.cluster_name, settings.scopes) == ("flag", {"aws/eu-west-1", "aws/us-east-2"})


def test_a_version_1_plan_opens():
    review = load_review(ROOT / "tests" / "fixtures" / "plan-v1.json")
    assert review.cluster_uid == "0f0f"
    assert review.steps == {("ghost-node", "5c1f"): {("taint-out-of-service", "Node/a")}}


def test_the_manual_names_every_stable_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    variables = [f"HEALER_{name.upper()}" for name in Settings.model_fields]
    names = [*variables, *Reason, *Action, *metrics.GAUGES, *metrics.COUNTERS, *metrics.HISTOGRAMS]
    assert [name for name in names if f"`{name}`" not in reference] == []


def test_the_policies_in_the_manual_are_valid():
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "policy.md").read_text(), re.DOTALL)
    assert len([parse_policy(example.encode(), "docs/policy.md") for example in examples]) >= 3


def test_the_table_of_tests_maps_every_guard_to_a_rule_and_names_only_what_exists():
    table = (ROOT / "CONTRIBUTING.md").read_text().partition("| Rule | Functions")[2].partition("\n\n")[0]
    tests, functions = re.findall(r"`(\S+\.py)`", table), re.findall(r"`([\w/]+)\.(?!py`)(\w+)`", table)
    assert [name for name in tests if not (ROOT / "tests" / name).exists()] == []
    for module, function in functions:
        assert (
            f"def {function}(" in (ROOT / "healer" / ("" if "/" in module else "safety") / f"{module}.py").read_text()
        )
    guards = {guard.__name__ for spec in ACTIONS.values() for guard in spec.guards}
    wrappers = {"is_not_stopped", "karpenter_is_installed", "is_karpenters_crd", "_state_is_sound", "_has_recovered"}
    assert guards - {function for _, function in functions} == wrappers


def test_helms_values_are_merged_before_they_are_checked(tmp_path):
    texts = {
        "none": "dryRun: false",
        "base": (
            "policy: {rules: {ghost-node: {mode: report}, stuck-volume: {mode: heal}}, windows: [{days: [Mon-Fri]}]}"
        ),
        "prod": "policy: {rules: {ghost-node: {after: 1m}}, windows: [{days: [Mon]}]}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)

    def check(*files):
        return CliRunner().invoke(app, ["policy", "check", *(f"--values={tmp_path / each}" for each in files)])

    assert "ghost-node" in check("none").stdout
    merged, reversed_ = check("base", "prod", "none"), check("prod", "base")
    assert (merged.exit_code, "stuck-volume" in merged.stdout, "ghost-node" in merged.stdout) == (0, True, False)
    assert (reversed_.exit_code, f"{tmp_path}/base:1: windows[0].days[0]" in reversed_.stderr) == (2, True)


def test_heals_own_flags_come_before_the_connections():
    said = CliRunner().invoke(app, ["heal", "--help"]).stdout
    assert said.index("--reboot") < said.index("--despite") < said.index("--context") < said.index("--kubeconfig")
