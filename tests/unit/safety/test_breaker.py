"""A shared cause means stop, and separate failures do not."""

from datetime import timedelta

import pytest

from healer.model.instances import InstanceState
from healer.model.state import Breaker, State
from tests.unit.clusters import (
    GHOST,
    NOW,
    SICK,
    WIDE,
    disruption,
    healing,
    plan_of,
    second_plan,
    sketches,
    snapshot_of,
    tally,
    verdicts,
)


@pytest.mark.parametrize(
    ("recoveries", "expected"),
    [
        (["5s"] * 9, "BreakerOpen"),
        (["9m"] * 9, "BreakerOpen"),
        (["11m"] * 9, "planned"),
        (["30m"] * 6 + ["24m", "16m", "8m"], "BreakerOpen"),  # one after another
        (["30m"] * 8 + ["8m"], "planned"),
    ],
)
def test_machines_that_have_just_recovered_still_count_though_healer_slept(recoveries, expected):
    assert tally((2, SICK), *((1, {"since": each}) for each in recoveries)) == {expected: 2}


def test_new_nodes_have_not_recovered_and_booting_ones_have_not_failed():
    booting = {"ready": "False", "age": "5m", "since": "5m", "initialized": False}
    assert tally((1, SICK), (4, {}), (9, {"age": "2m"}), (9, booting)) == {"planned": 1}


@pytest.mark.parametrize(
    "others",
    [SICK | {"pods": 0}, SICK | {"state": InstanceState.STOPPED}, {"node": False}, {"node": False, "claim": False}],
)
def test_machines_that_failed_together_count_whatever_is_left_of_them(others):
    assert verdicts(second_plan(snapshot_of(sketches((1, SICK), (5, others), (6, {})))))["node-0"] == "BreakerOpen"


def test_the_nodes_launched_for_the_evicted_pods_do_not_hide_an_outage():
    assert tally((3, SICK), (3, {"age": "50m"})) == {"BreakerOpen": 3}
    assert tally((3, SICK), (3, {"age": "3h"})) == tally((3, SICK), (9, {"age": "50m"})) == {"planned": 3}


def test_failures_that_began_days_apart_never_jam_it():
    zombies = [(1, SICK | {"age": "60d", "since": since}) for since in ("40d", "25d", "12d", "3d", "1h")]
    assert tally(*zombies, (8, {})) == tally(*zombies, (1, {"pool": "other"})) == {"planned": 5}


def test_nor_do_they_once_they_have_been_replaced():
    replaced = tuple(disruption(f"i-{days}", "5m", failed=f"{days}d") for days in (40, 25, 12, 3))
    assert tally((1, SICK), (8, {}), state=State(repairs=replaced)) == {"planned": 1}


def test_an_outage_holds_its_own_machines_and_not_one_that_failed_days_apart():
    old = SICK | {"age": "60d", "since": "9d"}
    assert tally((5, SICK), (1, old), (3, {})) == {"BreakerOpen": 5, "planned": 1}
    assert tally((5, old), (1, SICK), (3, {"age": "60d"})) == {"BreakerOpen": 5, "planned": 1}
    assert tally((5, old), (1, SICK)) == {"BreakerOpen": 6}  # with no node Ready, it is still going on


def test_nodes_that_all_lost_their_claims_count_with_each_other_and_not_with_those_that_are_down():
    policy = healing("unclaimed-node") | {"limits": WIDE}
    assert tally((6, {"claim": False}), (2, {}), policy=policy) == {"BreakerOpen": 6}
    assert tally((2, {"claim": False}), (2, SICK), (4, {}), policy=policy) == {"planned": 4}


@pytest.mark.parametrize(("stale", "expected"), [(2, "planned"), (3, "StaleLeases")])
def test_when_most_ready_nodes_leases_are_stale_only_ghosts_are_cleared(stale, expected):
    plan = plan_of(snapshot_of(sketches((1, SICK), (1, GHOST), (stale, {"heartbeat": "1h"}), (4 - stale, {}))))
    assert verdicts(plan) == {"node-0": expected, "node-1": "planned"}


def test_clean_ups_obey_their_cap_but_not_the_breaker_the_windows_or_the_budget():
    policy = {"limits": {"cleanupsPerPass": 5, "disruptionsPerHour": 0}, "windows": [{"from": "01:00", "to": "02:00"}]}
    assert tally((6, GHOST), (4, SICK), policy=policy) == {"planned": 5, "CleanupLimit": 1, "BreakerOpen": 4}
    assert tally((1, GHOST), (1, SICK), (4, {}), policy=policy) == {"planned": 1, "OutsideWindow": 1}


def test_its_cause_is_stored_as_a_code_and_an_earlier_healers_sentence_is_still_shown():
    stored = plan_of(snapshot_of(sketches((4, SICK), (1, {})))).state.breakers["cluster"]
    assert (stored.cause, stored.failed, stored.total) == ("TooMany", 4, 5)
    assert Breaker(cause="none is Ready", opened=NOW).describe("pool a", timedelta(0)).endswith("pool a: none is Ready")
