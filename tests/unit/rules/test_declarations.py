"""All that follows from a rule's one declaration."""

import pytest

from healer import permissions
from healer.actions.declaration import ACTIONS
from healer.execute.attempt import HANDLERS
from healer.model.findings import Action, Finding, Step
from healer.model.snapshot import Kind
from healer.plan.result import PassResult
from healer.policy.schema import policy_with
from healer.report.build import build_report
from healer.report.wording import is_all_well, warnings
from healer.rules import RULES
from healer.rules.declaration import Rule
from tests.unit.clusters import ago, among_healthy, plan_of, verdict


def find(view, rule):
    for machine in view.managed:
        if "retire" in machine.labels:
            steps = (Step(Action.DELETE_CLAIM, machine.claim.ref),)
            yield Finding(
                object=machine.ref, machine=machine, summary="", evidence=(), since=ago("1h"), advice="", steps=steps
            )


NEW = Rule(
    name="retired", after="7m", about=Kind.NODES, needs=(Kind.EVENTS,), actions=(Action.DELETE_CLAIM,), find=find
)


@pytest.fixture
def policy(monkeypatch):
    monkeypatch.setitem(RULES, NEW.name, NEW)
    schema = policy_with(RULES.values())
    return lambda **own: schema.model_validate({"rules": {name: {"mode": "off"} for name in RULES} | {NEW.name: own}})


def test_a_new_rule_reports_by_default_and_has_every_setting_of_its_class(policy):
    assert policy().as_data()["rules"][NEW.name] == {
        "mode": "report",
        "after": "7m",
        "stoppedAfter": "1d",
        "ignorePodProtection": False,
        "ignorePoolBudgets": False,
        "ignoreLocalVolumes": False,
        "ignorePinnedVolumes": False,
        "ignoreHostDirectories": False,
        "ignorePinnedPods": False,
        "ignoreEmptyDirs": False,
        "ignoreUnknownDrivers": False,
        "ignoreCapacity": False,
        "overrides": [],
    }


def test_its_rights_are_asked_for_only_when_it_heals(policy):
    added = set(permissions.to_heal(policy(mode="heal"), "ns")) - set(permissions.to_heal(policy(), "ns"))
    assert list(map(str, added)) == ["delete nodeclaims.karpenter.sh"]


@pytest.mark.parametrize(("machine", "expected"), [({}, "planned"), ({"protected": True}, "DoNotDisrupt")])
def test_it_gets_the_guards_of_its_actions_without_asking(policy, machine, expected):
    assert verdict({"labels": {"retire": ""}} | machine, policy(mode="heal")) == expected


def test_it_does_not_run_without_its_needs_and_the_report_says_so(policy):
    snapshot = among_healthy({"labels": {"retire": ""}}, unread=frozenset([Kind.EVENTS]))
    report = build_report(PassResult.of_dry_run(plan_of(snapshot, policy())))
    assert (report.findings, [each.rule for each in report.unchecked]) == ((), [NEW.name])
    assert warnings(report) == ["The events were not all read. Not checked: retired."] and not is_all_well(report)


def test_every_action_has_its_guards_and_its_handler_and_a_rule_that_takes_it():
    assert set(Action) == set(ACTIONS) == set(HANDLERS)
    assert set(Action) - {action for rule in RULES.values() for action in rule.actions} == {Action.END_DRILL_MACHINE}
