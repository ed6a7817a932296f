import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from healer.model.findings import Decision, Outcome
from healer.model.instances import Instance, InstanceState
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Kind
from healer.model.state import FailedReplacements, Installation, InstallSource, State
from healer.policy import windows
from healer.policy.schema import MOST_PER_HOUR
from healer.repair.budget import with_charge
from healer.state import notices
from healer.store.state import decode_state, encode_state
from tests.unit.clusters import (
    NOW,
    SICK,
    WIDE,
    ago,
    all_read_but,
    disruption,
    plan_of,
    policy_of,
    second_plan,
    sketches,
    snapshot_of,
    verdicts,
)


def charge(number, age, **fields):
    return disruption(fields.pop("key", f"gone-{number}"), age, **{"uids": ("gone",), "pool": "default"} | fields)


@pytest.mark.parametrize(
    ("groups", "is_open"),
    [
        ([(1, {}), (3, SICK)], False),  # at the floor
        ([(12, {}), (4, SICK)], False),  # at the percentage
        ([(11, {}), (4, SICK)], True),
        ([(2, SICK)], True),
        ([(1, SICK)], False),
        ([(1, {}), (2, SICK), (2, {"node": False})], True),
        ([(1, {}), (1, SICK), (9, SICK | {"state": InstanceState.GONE})], False),
        ([(1, {}), (1, SICK), (9, SICK | {"pods": 0})], True),
        ([(1, {}), (1, SICK), (9, SICK | {"karpenter": False})], True),
        ([(1, {}), (1, SICK), (9, SICK | {"labels": {"eks.amazonaws.com/compute-type": "auto"}})], True),
        ([(1, {}), (1, SICK), (9, SICK | {"karpenter": False, "state": InstanceState.STOPPED})], False),
        ([(1, {}), (1, SICK), (9, SICK | {"ignored": "node", "state": InstanceState.STOPPED})], False),
        ([(1, {}), (1, SICK), (9, SICK | {"state": InstanceState.UNKNOWN})], True),
        ([(1, {}), (1, SICK), (9, {"node": False, "launched": False, "age": "4m"})], False),
        ([(2, SICK), (9, SICK | {"state": InstanceState.GONE})], True),
    ],
)
def test_when_the_breaker_opens(groups, is_open):
    assert ("cluster" in plan_of(snapshot_of(sketches(*groups))).state.breakers) == is_open


def test_a_disabled_rule_does_not_hide_its_faults_from_the_breaker():
    snapshot = snapshot_of(sketches((1, {}), (1, SICK), (4, {"node": False})))
    assert verdicts(plan_of(snapshot, {"rules": {"stranded-nodeclaim": {"mode": "off"}}})) == {"node-1": "BreakerOpen"}


@pytest.mark.parametrize(("age", "verdict"), [("59m", "BreakerOpen"), ("61m", "planned")])
def test_machines_replaced_in_the_last_hour_count_as_unhealthy(age, verdict):
    state = State(repairs=tuple(charge(number, age, failed=age) for number in range(3)))
    assert verdicts(plan_of(snapshot_of(sketches((5, {}), (1, SICK)), state=state))) == {"node-5": verdict}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, {"planned": 3, "PoolLimit": 2, "ConcurrencyLimit": 1}),
        ({"concurrentDisruptions": 9}, {"planned": 3, "PoolLimit": 3}),
        (WIDE | {"disruptionsPerHour": 4}, {"planned": 4, "HourlyLimit": 2}),
    ],
)
def test_a_dry_run_spends_the_budget_as_a_healing_pass_would(limits, expected):
    groups = [(number, {"pool": pool} | kind) for pool in "abc" for number, kind in ((8, {}), (2, SICK))]
    assert Counter(verdicts(plan_of(snapshot_of(sketches(*groups)), {"limits": limits})).values()) == expected


def test_a_disruption_is_under_way_for_an_hour_at_most_and_its_machine_is_charged_once():
    machines = sketches((8, {}), (1, SICK | {"deleted": "61m"}), (1, SICK))
    for age, neighbour in (("59m", "PoolLimit"), ("61m", "planned")):
        state = State(repairs=(charge(0, age, key=machines[8].id.key, uids=("node-uid-8",)),))
        assert verdicts(plan_of(snapshot_of(machines, state=state))) == {"node-8": "planned", "node-9": neighbour}


def test_a_charge_that_led_to_nothing_is_no_free_pass_later():
    machines, no_budget = sketches((8, {}), (1, SICK)), {"limits": {"disruptionsPerHour": 0}}
    stale = State(repairs=(charge(0, "2h", key=machines[8].id.key, uids=("node-uid-8",)),))
    assert verdicts(plan_of(snapshot_of(machines, state=stale), no_budget)) == {"node-8": "HourlyLimit"}

    recent = State(repairs=(replace(stale.repairs[0], charged=ago("5m")),))
    recovered = plan_of(snapshot_of(sketches((9, {})), state=recent)).state
    assert verdicts(plan_of(snapshot_of(machines, state=recovered), no_budget)) == {"node-8": "HourlyLimit"}


def test_without_the_leases_nothing_vouches_for_a_listing():
    unlisted = SICK | {"cloud": "azure", "heartbeat": "5s", "listed": False}
    unlaunched = {"cloud": "azure", "node": False, "launched": False, "deleted": "5m"}
    snapshot = snapshot_of(sketches((1, unlisted), (1, unlaunched)))
    assert verdicts(plan_of(snapshot))["claim-1"] == "MachineUnknown"
    blind = replace(snapshot, heartbeats={}, **all_read_but(Kind.LEASES))
    assert verdicts(plan_of(blind))["claim-1"] == "SourceUnavailable"


@pytest.mark.parametrize(
    ("answer", "verdict"), [(InstanceState.UNKNOWN, "MachineUnknown"), (InstanceState.NOT_FOUND, "MachineExists")]
)
def test_a_listed_machine_could_be_a_claims_own_until_it_is_proven_gone(answer, verdict):
    unlaunched = {"cloud": "azure", "node": False, "launched": False, "deleted": "5m"}
    machines = sketches((1, {"cloud": "azure", "node": False, "claim": False}), (1, unlaunched))
    lookups = {machines[0].id.key: Instance(machines[0].id, answer, "no answer")}
    assert verdicts(plan_of(snapshot_of(machines, lookups=lookups))) == {"claim-1": verdict}


def test_two_passes_must_be_in_a_row():
    stranded, whole = (snapshot_of(sketches((1, {}), (1, {"node": node}))) for node in (False, True))
    assert verdicts(second_plan(stranded)) == {"claim-1": "planned"}
    interrupted = plan_of(replace(whole, state=plan_of(stranded).state)).state
    assert verdicts(plan_of(replace(stranded, state=interrupted))) == {"claim-1": "SeenOnce"}


@pytest.mark.parametrize(
    ("replacements", "verdict"),
    [([], "ReplacementLoop"), ([(1, {"age": "10m"})], "ReplacementLoop"), ([(1, {"age": "2h"})], "planned")],
)
def test_a_replacement_that_stays_healthy_ends_the_loop(replacements, verdict):
    state = State(
        failed_replacements={
            "default": FailedReplacements(fault="NotReady", length=3, at=ago("150m"), newest=ago("3h"))
        }
    )
    machines = sketches((1, SICK | {"age": "2h", "since": "1h"}), (4, {}), *replacements)
    assert verdicts(plan_of(snapshot_of(machines, state=state))) == {"node-0": verdict}


def test_many_failures_of_one_generation_are_no_loop():
    plan = plan_of(snapshot_of(sketches((20, {}), (5, SICK))), {"limits": WIDE})
    state = plan.state
    for decision in plan.decisions:
        state = with_charge(state, decision.finding, decision.finding.steps[0], plan.view, None)
    assert (len(plan.planned), state.failed_replacements["default"].length) == (5, 1)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("window", "inside", "outside"),
    [
        (
            {"days": ["Fri"], "from": "22:00", "to": "02:00"},
            ["06-05T22:00", "06-06T01:59"],
            ["06-05T01:00", "06-06T02:00", "06-06T22:30"],
        ),
        (
            {"from": "09:00", "to": "17:00", "timezone": "Europe/Berlin"},
            ["01-05T08:00", "07-06T07:00"],
            ["01-05T07:59", "07-06T15:00"],
        ),
        # The hour that spring skips, and the one that autumn repeats.
        (
            {"from": "02:00", "to": "03:00", "timezone": "Europe/Berlin"},
            ["10-25T00:30", "10-25T01:30"],
            ["03-29T00:59", "03-29T01:00"],
        ),
        ({"days": ["Sun"]}, ["06-07T00:00", "06-07T23:59"], ["06-08T00:00"]),
    ],
)
def test_windows_follow_their_own_wall_clock(window, inside, outside):
    parsed = policy_of({"windows": [window]}).windows
    assert [text for text in inside + outside if windows.is_open(parsed, at(f"2026-{text}"))] == inside


def test_the_next_opening_skips_an_hour_that_does_not_exist():
    parsed = policy_of(
        {"windows": [{"days": ["Sun"], "from": "02:00", "to": "03:00", "timezone": "Europe/Berlin"}]}
    ).windows
    assert windows.next_opening(parsed, at("2026-03-28T12:00")) == at("2026-04-05T00:00")


def stored(text):
    return decode_state({"metadata": {"namespace": "healer"}, "data": {"state.json": text}})


def test_a_version_1_state_opens_whole():
    text = (Path(__file__).parents[1] / "fixtures" / "state-v1.json").read_text()
    state, before = stored(text), json.loads(text)
    after, moved = json.loads(encode_state(state.state)), ("version", "disruptions", "controller", "streaks")
    assert state.damage is None and all(after[key] == value for key, value in before.items() if key not in moved)
    assert after["controllers"] == [before["controller"]] and after["streaks"].keys() == before["streaks"].keys()
    assert [(each["key"], each["charged"]) for each in after["repairs"]] == [
        (each["key"], each["at"]) for each in before["disruptions"]
    ]


@pytest.mark.parametrize(
    "text", ["", "{", "[]", "{}", '{"version": "1"}', '{"version": 1, "observedAt": "2026-01-01T00:00:00"}']
)
def test_damaged_state_is_never_taken_for_a_first_run(text):
    assert "is damaged" in stored(text).damage


def test_a_pause_in_a_newer_format_is_still_obeyed():
    state = stored('{"version": 99, "pause": {"reason": "r", "by": "b", "at": "2026-01-01T00:00:00Z"}}')
    assert "newer healer" in state.damage and state.state.pause.reason == "r"


def test_the_state_stays_far_below_a_config_maps_limit_on_the_worst_day():
    groups = [
        (12, SICK | {"pool": f"pool-{number:0>50}", "cloud": "azure", "ignored": "claim"}) for number in range(250)
    ]
    plan = plan_of(snapshot_of(sketches(*groups)))
    state = replace(
        plan.state, installation=Installation(source=InstallSource.POD, healer_version="1", policy="x" * 50_000)
    )
    for number, decision in enumerate(plan.decisions[: MOST_PER_HOUR + 100]):
        plan.view.now = NOW - timedelta(hours=number >= MOST_PER_HOUR)
        state = with_charge(state, decision.finding, decision.finding.steps[0], plan.view, "someone@example.com")
    failed = [
        Decision(each.finding, Outcome.FAILED, Blocker(Reason.STEP_FAILED, "x" * 9000)) for each in plan.decisions
    ]
    state = notices.with_news(
        notices.with_entries(state, failed, NOW), notices.news_of(failed, NOW, lambda labels: ("HOOK",))
    )

    assert len(encode_state(state)) < 550_000
    assert "cluster" in state.breakers


@pytest.mark.parametrize(
    ("machine", "verdict"),
    [
        ({"state": InstanceState.GONE, "since": "25s"}, "planned"),
        ({"state": InstanceState.GONE, "since": "15s"}, "TooRecent"),
        ({"state": InstanceState.GONE, "since": "25s", "heartbeat": "55s"}, "KubeletAlive"),
        ({"since": "19m55s"}, "TooRecent"),
    ],
)
def test_the_time_that_reading_took_counts_towards_a_dead_machines_wait_and_nothing_else(machine, verdict):
    machines = sketches((1, SICK | {"heartbeat": "2m"} | machine), (3, {}))
    snapshot = snapshot_of(machines, read_until=NOW + timedelta(seconds=10))
    assert verdicts(plan_of(snapshot, {"rules": {"ghost-node": {"after": "30s"}}})) == {"node-0": verdict}
