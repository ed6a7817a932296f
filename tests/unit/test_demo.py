from typer.testing import CliRunner

from healer.cli.app import app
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


def test_the_bundled_file_is_what_its_story_gives():
    assert demo_story.FILE.read_text() == demo_story.as_text(), demo_story.__doc__


def test_the_first_screen_has_a_line_for_each_finding_and_opens_with_who_is_down():
    lines = CliRunner().invoke(app, ["demo"]).stdout.splitlines()
    assert len(lines) <= 70 and "ghost-node" in lines[3] and "shop/orders-db-0 down" in lines[3]
    assert [sum(f" {rule} " in line for line in lines[:35]) for rule in ("not-ready-node", "stale-crd")] == [2, 1]
    cause, effect = (next(n for n, line in enumerate(lines) if rule in line) for rule in ("missing-crd", "controller-"))
    assert cause < effect


def test_explain_leads_with_the_command_and_names_no_pod_of_the_list_twice():
    said = CliRunner().invoke(app, ["explain", "orders-db-0", "--from", str(demo_story.FILE)]).stdout
    assert said.startswith("shop/orders-db-0 is down") and "`healer heal " in said.splitlines()[1]
    assert said.count("shop/checkout-2c624") == 1 and "no match" not in said
