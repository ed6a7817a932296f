import json
import re
import shlex

import pytest
from typer.testing import CliRunner

from healer.cli.app import app
from healer.model.findings import Action
from healer.model.reasons import Reason
from healer.offline.demo import demo_snapshot
from healer.plan.result import PassResult
from healer.policy_loader import default_policy
from healer.report.build import build_report
from healer.rules import RULES
from tests.fixtures.dumps import demo_story
from tests.unit.clusters import plan_of

REPORT = build_report(PassResult.of_dry_run(plan_of(demo_snapshot(every_rule=True), default_policy())))


def test_every_rule_has_its_finding():
    assert {finding.rule for finding in REPORT.findings} == set(RULES)


def test_the_spot_ghost_comes_first():
    ghost = REPORT.findings[0]
    assert (ghost.rule, ghost.outcome) == ("ghost-node", "planned")
    assert ghost.summary == "Its instance is terminated; it holds 10 pods and 1 volume"


def test_it_is_a_complete_report_with_every_outcome_of_a_dry_run():
    assert (REPORT.title, REPORT.complete, REPORT.warnings, REPORT.counts.nodes) == ("prod", True, (), 21)
    assert {finding.outcome for finding in REPORT.findings} == {"planned", "blocked", "waiting", "reported"}


@pytest.mark.parametrize("file", demo_story.FILES)
def test_the_bundled_file_is_what_its_story_gives(file):
    assert file.read_text() == demo_story.as_text(demo_story.FILES[file]()), demo_story.__doc__


def healer(*args):
    result = CliRunner().invoke(app, args)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_the_first_screen_opens_with_who_is_down_and_has_no_code(flags):
    said = healer("demo", *flags)
    assert " pods are down. " in said.splitlines()[0]
    assert said.partition("Pods are down\n")[2].startswith("- shop/orders-db-0 is down.")
    codes = [*RULES, *(f"[{reason}]" for reason in Reason), *(str(action) for action in Action if "-" in str(action))]
    assert [code for code in codes if code in said] == []
    assert all(rule in healer("demo", "-v", *flags) for rule in ("ghost-node", "[TooRecent]", "force-delete-pods"))


def test_the_story_is_a_handful_of_findings():
    found = json.loads(healer("demo", "-o", "json"))["findings"]
    assert [(each["rule"], each["cause"]) for each in found if each["cause"]] == [
        ("pending-pods", "PoolAtLimit"),
        ("blocked-disruption", "PodDisruptionBudget"),
    ]
    assert len(found) == 6


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_explain_works_on_everything_that_the_demo_names(flags):
    report = json.loads(healer("demo", "-o", "json", *flags))
    (suggested,) = re.findall("`healer (.*)`", report["next"])
    assert healer(*shlex.split(suggested)).startswith("shop/orders-db-0 is down")
    for finding in report["findings"]:
        asked = ["explain", finding["object"]["name"], *shlex.split(suggested)[2:]]
        assert json.loads(healer(*asked, "-o", "json"))["finding"]


def test_a_sound_crd_is_known_and_has_no_finding():
    assert "no rule finds fault" in healer("explain", "nodepools.karpenter.sh", "--demo")


@pytest.mark.parametrize(
    "name", ["orders-db-0", "orders-db-0 -n shop", "sts/orders-db", "shop/orders-db", "ip-192-0-2-7 -n other"]
)
def test_explain_leads_with_who_is_down_when_healer_acts_and_the_command(name):
    said = healer("explain", *name.split(), "--demo")
    down, when, command = said.splitlines()[:3]
    assert down.startswith("shop/orders-db-0 is down")
    assert "nothing will happen by itself" in when
    assert "`healer heal " in command
    assert said.count("shop/checkout-2c624") == 1


@pytest.mark.parametrize("name", ["orders-db-0 -n other", "deploy/orders-db", "sts/checkout"])
def test_a_name_of_another_kind_or_namespace_is_unknown(name):
    assert CliRunner().invoke(app, ["explain", *name.split(), "--demo"]).exit_code == 2
