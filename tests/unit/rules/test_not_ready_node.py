from datetime import timedelta

import pytest
from msgspec.structs import replace

from healer.model import names
from healer.model.objects import (
    Condition,
    Taint,
)
from healer.model.state import State
from tests.unit.clusters import (
    NOW,
    SICK,
    Sketch,
    ago,
    among_healthy,
    disruption,
    healing,
    plan_of,
    steps_of,
    verdict,
    verdicts,
)

ALIVE = {"ready": "False", "heartbeat": "5s"}


@pytest.mark.parametrize(
    ("machine", "steps"),
    [
        (SICK, ["cordon", "delete-nodeclaim"]),
        (SICK | {"deleted": "9m"}, []),
        (SICK | {"deleted": "11m"}, ["terminate-instance"]),
        (SICK | {"deleted": "11m", "ending": True}, []),
        (ALIVE | {"deleted": "11m"}, []),
        (ALIVE | {"deleted": "11m", "pods": 0}, ["terminate-instance"]),
        (SICK | {"claim": False}, ["cordon", "evict-pods"]),
        (SICK | {"claim": False, "pods": 0}, ["cordon", "terminate-instance"]),
    ],
)
def test_the_gentlest_step_comes_first(machine, steps):
    assert steps_of(plan_of(among_healthy(machine))) == steps


def test_a_drain_that_a_person_ended_does_not_count_towards_escalating():
    marks = {names.DRAINING: "not-ready-node", names.DRAINING_SINCE: ago("3d").isoformat()}
    assert steps_of(plan_of(among_healthy(SICK | {"claim": False, "annotations": marks}))) == ["cordon", "evict-pods"]


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"conditions": (Condition("KernelDeadlock", "True", ago("6m"), "DockerHung"),)}, "planned"),
        ({"conditions": (Condition("KernelDeadlock", "True", ago("4m"), "DockerHung"),)}, "TooRecent"),
        ({"conditions": (Condition("KernelDeadlock", "True", ago("6m"), "Other"),)}, None),
        ({"ready": "False"}, None),
    ],
)
def test_only_the_conditions_that_the_policy_names_count_each_with_its_own_time(machine, expected):
    conditions = [
        {"type": "Ready", "status": "Unknown"},
        {"type": "KernelDeadlock", "status": True, "reason": "DockerHung", "after": "5m"},
    ]
    snapshot, policy = among_healthy(machine), healing("not-ready-node", conditions=conditions)
    policy["rules"]["unhealthy-node"] = {"mode": "disabled"}
    assert verdicts(plan_of(snapshot, policy)).get("node-0") == expected


def after_passes(gap, *machines):
    """The plan of the last of these passes, each `gap` after the one before."""
    state = State()
    for machine in machines:
        plan = plan_of(among_healthy(machine, state=state))
        earlier = {key: since - (NOW - ago(gap)) for key, since in plan.state.first_seen.items()}
        state = replace(plan.state, observed_at=ago(gap), first_seen=earlier)
    return plan


def test_blips_that_each_pass_happens_to_see_count_only_for_their_own_length():
    blips = [{"ready": status, "since": "10s"} for status in ("Unknown", "False", "Unknown", "Unknown", "False")]
    (decision,) = after_passes("5m", *blips).decisions
    assert (decision.outcome, NOW - decision.finding.since) == ("waiting", timedelta(seconds=50))


@pytest.mark.parametrize(
    ("gap", "between", "expected"), [("2m", [], "planned"), ("11m", [], "TooRecent"), ("2m", [{}], "TooRecent")]
)
def test_a_flap_keeps_the_clock_but_a_gap_or_a_recovery_does_not(gap, between, expected):
    plan = after_passes(gap, SICK | {"since": "19m"}, *between, {"ready": "False", "since": "90s"})
    assert verdicts(plan) == {"node-0": expected}


@pytest.mark.parametrize(("tainted", "expected"), [("30s", "TooRecent"), ("21m", "planned")])
def test_a_kubelet_whose_clock_is_behind_cannot_backdate_its_failure(tainted, expected):
    taint = Taint("node.kubernetes.io/not-ready", "NoSchedule", added=ago(tainted))
    assert verdict({"ready": "False", "since": "2h", "taints": (taint,)}) == expected


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"since": "3h"}, "planned"),
        ({"since": "16m"}, "TooRecent"),
        ({"since": "3h", "cloud_says": {"launched": ago("1h")}}, "reported"),
    ],
)
def test_a_persons_request_covers_only_the_fault_that_they_saw(machine, expected):
    asked = disruption(Sketch(0).id.key, "2h", requested="not-ready-node")
    policy, state = {"rules": {"not-ready-node": {"mode": "report"}}}, State(repairs=(asked,))
    assert verdict(SICK | {"age": "9h", "deleted": "2h"} | machine, policy, state=state) == expected


def test_a_persons_request_lapses_when_a_pass_sees_the_node_recovered():
    asked = disruption(Sketch(0).id.key, "5m", requested="not-ready-node")
    for machine, requested in ((SICK, "not-ready-node"), ({}, None)):
        state = plan_of(among_healthy(machine | {"deleted": "5m"}, state=State(repairs=(asked,)))).state
        assert state.repairs[0].requested == requested
