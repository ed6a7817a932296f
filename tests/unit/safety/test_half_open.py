"""Machines that may share a cause go one at a time, and an old outage lets go again."""

import pytest

from healer.model.instances import InstanceState
from healer.model.state import State
from tests.unit.clusters import SICK, disruption, plan_of, sketches, snapshot_of, tally

TOGETHER = SICK | {"since": "90m"}
OLD = {"age": "9d"}
HUNG = SICK | OLD | {"since": "3d"}


def test_node_groups_are_evidence_of_a_shared_cause():
    zone = {"zone": "b", "since": "30m"}
    assert tally((1, SICK | zone), (5, SICK | zone | {"karpenter": False}), (30, {}))["BreakerOpen"] == 1
    assert tally((1, SICK | zone), (5, {"zone": "b", "karpenter": False}), (30, {})) == {"planned": 1}


def test_healthy_node_groups_do_not_hide_a_fault_of_karpenters_machines():
    assert tally((4, SICK), (1, {}), (30, {"karpenter": False})) == {"BreakerOpen": 4}


def test_too_few_to_open_the_breaker_go_one_at_a_time_whatever_their_pools():
    three = [(1, TOGETHER | {"pool": pool}) for pool in "abc"]
    assert tally(*three, *((4, {"pool": pool}) for pool in "abc")) == {"planned": 1, "OneAtATime": 2}


@pytest.mark.parametrize(("since", "expected"), [("92m", "OneAtATime"), ("93m", "planned"), ("150m", "planned")])
def test_failures_over_two_minutes_apart_are_unrelated(since, expected):
    assert tally((1, TOGETHER), (1, SICK | {"since": since}), (9, {}))[expected] == 1 + (expected == "planned")


@pytest.mark.parametrize(
    ("went", "is_over", "newest", "expected"),
    [
        ("59m", False, {"age": "30m"}, "OneAtATime"),
        ("59m", True, {}, "OneAtATime"),
        ("59m", True, {"age": "30m", "zone": "b"}, "OneAtATime"),
        ("59m", True, {"age": "30m"}, "planned"),
        ("61m", False, {}, "planned"),
    ],
)
def test_the_next_goes_after_an_hour_or_once_the_last_is_healed_and_a_new_node_works(went, is_over, newest, expected):
    machines = sketches((1, TOGETHER), (1, newest), (9, {}), (int(not is_over), TOGETHER | {"deleted": went}))
    state = State(repairs=(disruption("i-0000000b", went, failed="90m", uids=("node-uid-11",)),))
    policy = {"rules": {"not-ready-node": {"escalateAfter": "9h"}}}
    (decision,) = [each for each in plan_of(snapshot_of(machines, state=state), policy).decisions if each.finding.steps]
    assert str(decision.blocker.reason if decision.blocker else decision.outcome) == expected


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({"age": "2d"}, {"planned": 1, "OneAtATime": 3}),
        ({"age": "59m"}, {"BreakerOpen": 4}),
        ({"age": "2d", "zone": "b"}, {"BreakerOpen": 4}),
        ({"age": "2d", "pool": "other"}, {"BreakerOpen": 4}),
        (OLD, {"BreakerOpen": 4}),
    ],
)
def test_an_open_breaker_half_opens_once_replacements_in_the_same_place_have_been_healthy(replacements, expected):
    assert tally((4, HUNG), (4, replacements)) == expected
    breaker = plan_of(snapshot_of(sketches((4, HUNG), (4, replacements)))).state.breakers["cluster"]
    assert breaker.is_half_open == ("planned" in expected)


@pytest.mark.parametrize(("mark", "expected"), [("node", "planned"), (None, "BreakerOpen")])
def test_machines_that_are_stopped_and_marked_are_no_outage(mark, expected):
    weekend = SICK | OLD | {"since": "16h", "state": InstanceState.STOPPED, "ignored": mark, "pool": "gpu"}
    assert tally((1, SICK), (4, weekend), (5, OLD))[expected] == 1
