"""What earlier releases stored opens whole."""

import json
from pathlib import Path

import msgspec

from healer.kube.state import decode_state
from healer.model.snapshot import Snapshot
from healer.state.migrations import migrate_snapshot
from tests.unit.clusters import SICK, among_healthy, plan_of, verdicts

VERSION_1 = json.loads((Path(__file__).parents[1] / "fixtures" / "state-v1.json").read_text())


def opened(state):
    stored = decode_state({"metadata": {}, "data": {"state.json": json.dumps(state)}})
    assert stored.damage is None
    return stored.state


def test_what_a_recorded_dry_run_kept_apart_is_now_everyones_evidence():
    state = opened(VERSION_1 | {"invisible": ["i-1"], "dryRun": {"invisible": ["i-1", "i-2"]}})
    assert (state.invisible, state.dry_run.invisible) == (("i-1", "i-2"), ())


def test_a_snapshots_local_volumes_still_protect():
    saved = json.loads(msgspec.json.encode(among_healthy(SICK)))
    saved["local_volumes"] = [{"name": "pv", "claim": "db/data", "places": ["node-0"]}]
    assert verdicts(plan_of(msgspec.convert(migrate_snapshot(saved), Snapshot))) == {"node-0": "LocalVolume"}
