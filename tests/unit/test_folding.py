import pytest
from msgspec.structs import replace

from healer.model.reasons import Reason
from healer.model.state import Pause, State
from healer.offline.demo import demo_snapshot
from healer.plan.result import PassResult
from healer.policy_loader import default_policy
from healer.report.build import build_report
from healer.report.folding import Section, section_of, sections
from tests.unit.clusters import plan_of

DEMO = demo_snapshot(every_rule=True)


def report_of(snapshot):
    return build_report(PassResult.of_dry_run(plan_of(snapshot, default_policy())))


def test_a_paused_healer_promises_no_repair():
    paused = replace(DEMO, state=State(pause=Pause(reason="upgrade", by="ops", at=DEMO.now)))
    assert Section.HEALERS in sections(report_of(DEMO))
    assert list(sections(report_of(paused))) == [Section.DOWN, Section.NEEDS_A_PERSON, Section.WATCHING]


@pytest.mark.parametrize(
    ("reason", "section"),
    [
        (Reason.IGNORED, Section.WATCHING),
        (Reason.OTHER_REPAIR, Section.WATCHING),
        (Reason.CLEANUP_LIMIT, Section.HEALERS),
        (Reason.OUTSIDE_WINDOW, Section.HEALERS),
        (Reason.LOCAL_VOLUME, Section.NEEDS_A_PERSON),
    ],
)
def test_a_blocked_finding_is_healers_to_repair_only_if_its_turn_will_come(reason, section):
    planned = next(each for each in report_of(DEMO).findings if each.outcome == "planned" and not each.down_pods)
    assert section_of(replace(planned, outcome="blocked", reason=reason)) is section
