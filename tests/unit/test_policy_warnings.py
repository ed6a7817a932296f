import json
from pathlib import Path

import pytest

from healer.plan.result import PassResult
from healer.report.build import build_report
from tests.unit.clusters import among_healthy, plan_of
from tests.unit.test_command_line import healer


def overrides(*selectors):
    return {"not-ready-node": {"overrides": [{"selector": each, "mode": "report"} for each in selectors]}}


def check(tmp_path, rules):
    (tmp_path / "values.yaml").write_text(json.dumps({"policy": {"rules": rules}}))
    result = healer("policy", "check", "--values", tmp_path / "values.yaml")
    assert result.returncode == 0
    return " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize(
    ("rules", "warning"),
    [
        (overrides("team in (a, b)", "team=a,gpu"), "never applies"),
        (overrides("team=a,team=b"), "can match nothing"),
        (overrides("karpenter.sh/NodePool=gpu"), "Did you mean karpenter.sh/nodepool?"),
        ({"not-ready-node": {"conditions": [{"type": "ready", "status": "Unknown"}]}}, "Did you mean Ready?"),
        ({"not-ready-node": {"conditions": [{"type": "KernelDeadlock", "status": "True"}]}}, "without Ready"),
        ({"pending-pods": {"mode": "heal"}}, "never acts"),
    ],
)
def test_what_would_not_protect_is_warned_of(tmp_path, rules, warning):
    assert warning in check(tmp_path, rules)


def test_a_narrow_override_before_a_wide_one_and_the_examples_get_no_warning(tmp_path):
    assert "never applies" not in check(tmp_path, overrides("team=a,gpu", "team in (a, b)"))
    result = healer("policy", "check", *Path(__file__).parents[2].glob("policies/*.yaml"))
    assert (result.returncode, "warning" in (result.stdout + result.stderr).lower()) == (0, False)


def test_the_report_warns_of_a_selector_that_matches_nothing_here():
    def warns(pool):
        plan = plan_of(among_healthy({}), {"rules": overrides(f"karpenter.sh/nodepool={pool}")})
        return any("matches nothing" in each for each in build_report(PassResult.of_dry_run(plan)).warnings)

    assert (warns("default"), warns("gpus")) == (False, True)
