import json
from datetime import timedelta
from pathlib import Path

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from healer.cli.app import app
from healer.errors import InputError
from healer.model.instances import InstanceState
from healer.policy_loader import default_policy, load_policy, parse_policy
from healer.rules import RULES
from tests.unit.clusters import NOW, second_plan, sketches, snapshot_of, verdicts

POLICIES = Path(__file__).parents[2] / "policies"
CLEAN = """\
version: 1
rules:
  leaked-instance: {mode: disabled, after: 90m}
  unclaimed-node: {mode: disabled, after: 90m}
  not-ready-node:
    conditions: [{type: KernelDeadlock, status: "True"}]
windows:
  - {days: [Mon], from: "09:00", to: "17:00"}
"""
AS_TYPED = """\
---
rules:
  leaked-instance: &quiet
    mode: off
    after: 1h30m
  unclaimed-node:
    <<: *quiet
    mode: false   # by Helm's toYaml
  stuck-volume:
  not-ready-node:
    after: ~
    conditions:
    - type: KernelDeadlock
      status: True
windows:
  - days: [monday]
    from: 9:00
    to: 17:00
limits: {unhealthyPercent: 25%}
...
"""


def read(text):
    return parse_policy(text if isinstance(text, bytes) else text.encode(), "p.yaml")


@pytest.mark.parametrize(
    "saved",
    [
        AS_TYPED,
        "%YAML 1.1\n" + AS_TYPED,
        AS_TYPED + "---\n",
        AS_TYPED.replace("\n", "\r\n").encode("utf-8-sig"),
        AS_TYPED.encode("utf-16"),
        AS_TYPED.encode("utf-16-le"),
        ("# Zürich\n" + AS_TYPED).encode("cp1252"),
        AS_TYPED.replace("  ", "\N{NO-BREAK SPACE}" * 2),
    ],
    ids=range(8),
)
def test_a_policy_as_people_save_it_reads_as_a_clean_one(saved):
    assert read(saved).as_data() == read(CLEAN).as_data() != default_policy().as_data()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 18))
MERGE_BOMB = "a0: &a0 {x: 1}\nb:\n" + "".join(
    f"- &a{n} {{<<: [*a{n - 1}, *a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 18)
)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (
            "version: 1\nrules:\n  ghost-nodes: {}",
            "p.yaml:3: rules: unknown key 'ghost-nodes'. Did you mean ghost-node?",
        ),
        ("rules:\n  ghost-node:\n    escalateAfter: 1m", "p.yaml:3: rules.ghost-node: unknown key 'escalateAfter'"),
        ("limits:\n  disruptions_per_hour:", "p.yaml:2: .*Did you mean disruptionsPerHour"),
        ("paused: true\n\npaused: false", "p.yaml:3: the key 'paused' is repeated from line 1"),
        ("rules:\n  ghost-node:\n    after: 30", "p.yaml:3: .*'30' needs a unit"),
        ("rules:\n  ghost-node:\n    after: -5m", "p.yaml:3: .*not a duration"),
        ("rules:\n  ghost-node:\n    mode: true", "p.yaml:3: .*use heal, report or disabled"),
        (
            "rules:\n  ghost-node:\n    overrides:\n    - selector: a in b",
            r"p.yaml:4: .*overrides\[0\].selector: .*not a label selector",
        ),
        ("rules:\n  ghost-node:\n    overrides:\n    - selector: ''", "p.yaml:4: .*not a label selector"),
        ("rules:\n  ghost-node:\n    overrides:\n    - mode: heal", "p.yaml:4: .*selector: this key is required"),
        (
            "rules:\n  not-ready-node:\n    conditions:\n    - {type: Ready, status: True}",
            "p.yaml:4: .*describes a healthy node",
        ),
        ("limits: {disruptionsPerHour: -1}", "p.yaml:1: .*greater than or equal to 0"),
        ("limits: {unhealthyPercent: .nan}", "p.yaml:1: limits.unhealthyPercent"),
        ("limits: {unhealthyPercent: nan}", "p.yaml:1: limits.unhealthyPercent"),
        ("windows:\n- {from: '25:00'}", "p.yaml:2: .*not a time of day"),
        ("windows:\n- {from: '09:00', to: '09:00'}", "p.yaml:2: .*ambiguous"),
        ("windows:\n- {timezone: Europe/Berln}", "p.yaml:2: .*Did you mean Europe/Berlin"),
        ("karpenter: {version: 1.7}", "p.yaml:1: .*not a full version"),
        ("karpenter: {selector: 'a in b'}", "p.yaml:1: .*not a label selector"),
        (
            "crds:\n  sources:\n  - {type: url, template: 'http://mirror.example/{file}'}",
            "p.yaml:3: .*only downloaded over https",
        ),
        ("crds:\n  sources:\n  - {type: directory}", "p.yaml:3: .*needs path"),
        ("version: 2", "p.yaml:1: .*reads policy version 1, not 2"),
        ("paused: true\n---\npaused: false", "p.yaml:3: a second YAML document"),
        ("rules:\n\tghost-node: {}", "p.yaml:2: .*tab"),
        ("- a list", "p.yaml:1: expected a map"),
        ("rules: &loop\n  ghost-node: *loop", "p.yaml:2: .*without bound"),
        pytest.param(BOMB, r"p.yaml:\d+: .*without bound", id="aliases"),
        pytest.param(MERGE_BOMB, r"p.yaml:\d+: .*without bound", id="merges"),
        pytest.param("[" * 5000, "p.yaml:1: ", id="nesting"),
    ],
)
def test_a_bad_policy_is_refused_with_file_line_and_cause(text, error):
    with pytest.raises(InputError, match=f"^{error}"):
        read(text)


def test_policy_check_exits_2_on_a_file_over_a_megabyte(tmp_path):
    (file := tmp_path / "big.yaml").write_text("#" * 1_000_001)
    result = CliRunner().invoke(app, ["policy", "check", str(POLICIES / "stateful.yaml"), str(file)])
    assert (result.exit_code, "big.yaml: cannot read the policy: it is larger than 1 MB" in result.stderr) == (2, True)
    assert "stateful.yaml is valid" in result.stdout


def test_the_first_matching_override_applies_and_inherits_the_rest_from_its_rule():
    overrides = [{"selector": "a", "mode": "report"}, {"selector": "b", "after": "1h"}]
    rule = read(json.dumps({"rules": {"not-ready-node": {"after": "7m", "overrides": overrides}}})).by_rule[
        "not-ready-node"
    ]
    found = [rule.settings_for(dict.fromkeys(labels, "")) for labels in ("ab", "b", "c")]
    assert [(each.mode, each.after / timedelta(minutes=1)) for each in found] == [
        ("report", 7),
        ("heal", 60),
        ("heal", 7),
    ]


def test_the_default_file_is_the_built_in_policy_and_names_every_rule():
    assert load_policy(POLICIES / "default.yaml").as_data() == default_policy().as_data()
    assert set(yaml.safe_load((POLICIES / "default.yaml").read_text())["rules"]) == set(RULES)


@pytest.mark.parametrize("file", sorted(POLICIES.glob("*.yaml")), ids=lambda file: file.name)
def test_each_example_meets_the_schema_and_survives_show_and_storing(file):
    runner, policy = CliRunner(), load_policy(file)
    schema = json.loads(runner.invoke(app, ["policy", "schema"]).stdout)
    shown = runner.invoke(app, ["policy", "show", "--policy", str(file)]).stdout
    for text in (file.read_text(), shown):
        jsonschema.validate(yaml.safe_load(text), schema)
    assert read(shown).as_data() == read(policy.as_stored()).as_data() == policy.as_data()
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"rules": {"ghost-node": {"aftr": "1s"}}}, schema)


@pytest.mark.parametrize(
    ("name", "hours", "expected"),
    [
        ("report-only", 0, ["reported", "reported", "TooRecent", "reported"]),
        ("ci-runners", 0, ["planned", "planned", "planned", "reported"]),
        ("stateful", 0, ["planned", "planned", "TooRecent", "reported"]),
        ("stateful", -12, ["planned", "planned", "TooRecent", "reported"]),
    ],
)
def test_each_example_does_what_its_name_says(name, hours, expected, monkeypatch):
    monkeypatch.setattr("tests.unit.clusters.NOW", now := NOW + timedelta(hours=hours))
    ghost, sick = {"ready": "Unknown", "state": InstanceState.GONE}, {"ready": "Unknown"}
    machines = sketches(
        (1, ghost),
        (1, sick),
        (1, sick | {"since": "6m", "protected": True, "pool": "ci"}),
        (1, {"claim": False}),
        (30, {}),
        (9, {"pool": "ci"}),
    )
    plan = second_plan(snapshot_of(machines, now=now), load_policy(POLICIES / f"{name}.yaml"))
    assert [verdicts(plan)[f"node-{number}"] for number in range(4)] == expected
    assert name != "report-only" or not any(rule.heals for rule in plan.policy.by_rule.values())
