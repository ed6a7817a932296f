"""A policy that is written by pool, a condition that only reports, and a pause of replacements alone."""

import pytest

from healer.errors import InputError
from healer.model.objects import Condition
from healer.model.state import Pause, State
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.policy_loader import policy_warnings
from healer.report import wording
from healer.report.build import build_report
from healer.report.pool_status import pool_statuses
from tests.unit.clusters import (
    GHOST,
    NOW,
    SICK,
    WIDE,
    ago,
    among_healthy,
    crds,
    karpenter,
    plan_of,
    policy_of,
    sketches,
    snapshot_of,
    verdict,
    verdicts,
)

POOL = "karpenter.sh/nodepool"
TWO_POOLS = snapshot_of(
    sketches(
        (1, SICK | {"pool": "gpu"}), (1, GHOST | {"pool": "gpu"}), (1, SICK), (1, GHOST), (9, {"pool": "gpu"}), (9, {})
    )
)
MORNINGS = [{"days": ["Wed"], "from": "06:00", "to": "11:00"}]  # it is noon on a Wednesday
OFFICE = [{"days": ["Wed", "Thu"], "from": "09:00", "to": "17:00"}]
DATABASE = SICK | {"pod_says": {"is_stateful": True}}


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ({"selector": f"{POOL}=gpu", "mode": "report"}, ["reported", "reported", "planned", "planned"]),
        ({"selector": f"{POOL}=gpu", "mode": "disabled"}, [None, None, "planned", "planned"]),
        ({"selector": f"{POOL}!=gpu", "mode": "report"}, ["planned", "planned", "reported", "reported"]),
        ({"selector": f"{POOL}=gpu", "windows": MORNINGS}, ["OutsideWindow", "planned", "planned", "planned"]),
        ({"selector": f"{POOL}=gpu", "windows": OFFICE}, ["planned"] * 4),
    ],
)
def test_one_entry_holds_a_pool_back_and_no_other(override, expected):
    found = verdicts(plan_of(TWO_POOLS, {"overrides": [override], "limits": WIDE}))
    assert [found.get(f"node-{number}") for number in range(4)] == expected


@pytest.mark.parametrize(
    ("own", "top", "expected"), [("heal", "report", "reported"), ("disabled", "report", None), ("report", "off", None)]
)
def test_the_stricter_of_a_rules_override_and_the_pools_holds(own, top, expected):
    policy = {"rules": {"not-ready-node": {"overrides": [{"selector": POOL, "mode": own}]}}}
    assert verdict(SICK, policy | {"overrides": [{"selector": POOL, "mode": top}]}) == expected


def test_every_override_that_matches_applies():
    overrides = [{"selector": POOL, "windows": OFFICE}, {"selector": f"{POOL}=default", "mode": "report"}]
    assert verdict(SICK, {"overrides": overrides}) == "reported"


def test_a_machine_waits_for_both_its_pools_window_and_the_clusters():
    policy = {"windows": [{"days": ["Thu"]}], "overrides": [{"selector": POOL, "windows": OFFICE}]}
    (decision,) = plan_of(among_healthy(SICK), policy).decisions
    assert decision.message.endswith("the next opens at 2026-06-04T09:00:00Z")
    assert policy_warnings(policy_of(policy)) == []
    (warning,) = policy_warnings(policy_of(policy | {"windows": [{"days": ["Sun"]}]}))
    assert "never overlap" in warning


def test_what_concerns_every_pool_is_never_hidden():
    broken = among_healthy({}, controllers=(karpenter(),), crds=crds("nodeclaims.karpenter.sh"))
    plan = plan_of(broken, {"overrides": [{"selector": f"{POOL}!=gpu", "mode": "disabled"}]})
    assert "missing-crd" in {each.finding.rule for each in plan.decisions}


def test_a_disabled_pool_does_not_make_all_well_while_a_pod_is_down():
    policy = {"overrides": [{"selector": POOL, "mode": "disabled"}]}
    quiet, down = (
        build_report(PassResult.of_dry_run(plan_of(among_healthy(each), policy))) for each in (SICK, DATABASE)
    )
    assert not any("cannot run" in warning for warning in quiet.warnings)
    assert any(warning.startswith("default/node-0-0 cannot run") for warning in down.warnings)
    assert not wording.is_all_well(down)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({"overrides": [{"selector": POOL, "mode": "heal"}]}, "can only hold healer back"),
        ({"overrides": [{"selector": POOL}]}, "needs a mode, or windows"),
        ({"overrides": [{"selector": POOL, "mode": None}]}, "a blank is not a mode; use report or disabled"),
        ({"rules": {"not-ready-node": {"waitForEviction": False, "heldAfter": "29s"}}}, "30s or more"),
        (
            {"rules": {"not-ready-node": {"waitForEviction": False, "overrides": [{"selector": POOL, "after": "0s"}]}}},
            "30s or more",
        ),
    ],
)
def test_what_would_be_unsafe_or_do_nothing_is_refused(policy, words):
    with pytest.raises(InputError, match=words):
        policy_of(policy)


def test_status_says_what_the_policy_comes_to_in_each_pool():
    overrides = [{"selector": f"{POOL}=gpu", "mode": "report"}, {"selector": f"{POOL}=default", "windows": MORNINGS}]
    default, gpu = pool_statuses(TWO_POOLS.pools, policy_of({"overrides": overrides}), NOW)
    assert (gpu.mode, gpu.heals, gpu.summary) == ("report", (), "only reports")
    assert (default.mode, default.is_open) == ("heal", False)
    assert default.summary.endswith("only Wed 06:00 to 11:00 UTC: next at 2026-06-10T06:00:00Z")


def test_a_report_on_one_pool_shows_the_plan_for_the_whole_cluster():
    policy = {"limits": {"concurrentDisruptions": 1}}
    whole = verdicts(plan_of(TWO_POOLS, policy))
    assert whole["node-2"] == "ConcurrencyLimit"
    assert verdicts(plan_of(TWO_POOLS, policy, Request(pool="default"))) == {
        name: whole[name] for name in ("node-2", "node-3")
    }


CONDITIONS = [
    {"type": "Ready", "status": ["False", "Unknown"]},
    {"type": "KernelDeadlock", "status": "True", "mode": "report"},
]
ONLY_REPORTED = {"rules": {"not-ready-node": {"conditions": CONDITIONS}}}
DEADLOCKED = {"conditions": (Condition("KernelDeadlock", "True", ago("2h")),)}


def test_a_condition_that_only_reports_is_no_reason_to_replace_nor_to_keep():
    assert verdict(DEADLOCKED, ONLY_REPORTED) == "reported"
    assert verdict(DEADLOCKED | SICK, ONLY_REPORTED) == "planned"
    assert verdict(DEADLOCKED | SICK | {"since": "1m"}, ONLY_REPORTED) == "TooRecent"


def test_it_opens_no_circuit_breaker():
    plan = plan_of(snapshot_of(sketches((1, SICK), (11, DEADLOCKED))), ONLY_REPORTED)
    assert (plan.state.breakers, verdicts(plan)["node-0"]) == ({}, "planned")


def paused(**options):
    return State(pause=Pause(reason="maintenance", by="ana", at=NOW, **options))


WITH_DATA = SICK | {"pod_says": {"is_stateful": True, "host_paths": ("/var/lib/db",)}}


@pytest.mark.parametrize(("machine", "expected"), [(SICK, "Paused"), (WITH_DATA, "Paused"), (GHOST, "planned")])
def test_a_pause_of_replacements_stops_terminations_and_reboots_and_no_clean_up(machine, expected):
    assert verdict(machine, state=paused(replacements_only=True)) == expected
    assert verdict(machine, state=paused()) == "Paused"


def test_it_still_defends_a_machine_with_data():
    assert plan_of(among_healthy(WITH_DATA, state=paused(replacements_only=True))).planned_defences
    assert not plan_of(among_healthy(WITH_DATA, state=paused())).planned_defences


def test_another_installations_full_pause_outranks_it():
    assert not paused(replacements_only=True).taking_over(paused(until=NOW)).pause.replacements_only
