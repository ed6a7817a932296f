import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from healer.errors import StateError
from healer.kube.history import decode_history, encode_history
from healer.model.history import Day, History
from healer.model.machines import MachineState
from healer.model.repairs import Ending
from healer.report.history import build_history
from healer.state.episodes import with_repairs, with_would_haves
from tests.unit.clusters import NOW, disruption, plan_of, sketches, snapshot_of

VERSION_1 = (Path(__file__).parents[1] / "fixtures" / "history-v1.json").read_text()
GHOST = {"ready": "Unknown", "state": MachineState.GONE}


def stored(text):
    return decode_history({"metadata": {"namespace": "healer"}, "data": {"history.json": text}})


def recorded(history, *groups):
    plan = plan_of(snapshot_of(sketches(*groups)))
    return with_would_haves(history, plan.decisions, NOW)


def test_a_version_1_history_opens_whole():
    history = stored(VERSION_1)
    assert json.loads(encode_history(history)) == json.loads(VERSION_1)
    report = build_history(history, None, datetime(2026, 6, 1, tzinfo=UTC), datetime(2026, 6, 7, tzinfo=UTC))
    assert (report.totals.pods_freed, report.suggestions[0].after) == (10, "30m")


@pytest.mark.parametrize(("text", "error"), [("", "damaged"), ("[]", "damaged"), ('{"version": 2}', "Upgrade")])
def test_a_history_that_cannot_be_read_is_not_taken_for_an_empty_one(text, error):
    with pytest.raises(StateError, match=error):
        stored(text)


def test_a_storm_of_ghosts_pushes_out_no_disruption_and_is_counted_once():
    history = recorded(History(), (1, {"ready": "Unknown"}), (9, {}))
    for _ in range(2):
        before, history = history, recorded(history, (10, {}), (900, GHOST))
    assert [each.rule for each in history.episodes if each.disrupts] == ["not-ready-node"]
    assert len(encode_history(history)) < 900_000
    assert history.days == before.days


def test_daily_totals_are_kept_for_90_days():
    days = {(NOW - timedelta(days=age)).date().isoformat(): Day(repairs=1) for age in (89, 91)}
    assert sum(day.repairs for day in recorded(replace(History(), days=days), (1, {})).days.values()) == 1


def test_a_repair_that_is_filed_twice_is_one_episode_and_counts_once():
    begun = disruption("i-1", "5m", pods_held=2)
    healed, history = replace(begun, ending=Ending.HEALED, ended=NOW), History()
    for repair in (begun, begun, healed, healed):
        history = with_repairs(history, [repair], NOW)
    assert [each.ending for each in history.episodes] == ["healed"]
    assert [(day.repairs, day.pods_freed) for day in history.days.values()] == [(1, 2)]
