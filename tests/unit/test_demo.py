from healer.offline.demo import demo_snapshot
from healer.plan.result import PassResult
from healer.policy_loader import default_policy
from healer.report.build import build_report
from healer.rules import RULES
from tests.fixtures.dumps import demo_story
from tests.unit.clusters import plan_of

REPORT = build_report(PassResult.of_dry_run(plan_of(demo_snapshot(), default_policy())))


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
