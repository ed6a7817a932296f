import gzip
import json
import os
import stat
from pathlib import Path

import pytest
from msgspec.structs import replace

from healer.errors import InputError
from healer.model.crds import CrdCandidate
from healer.model.snapshot import Asker, Kind
from healer.model.state import Installation, InstallSource, State
from healer.offline.demo import demo_snapshot
from healer.offline.load import load_saved
from healer.policy_loader import CurrentPolicy, default_policy
from healer.store.snapshots import Saved, encode_snapshot, save_snapshot
from tests.fixtures.dumps.samples import node, outcomes, replay, save

# Users keep their snapshots. This file is never written again.
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "snapshot-v1.json.gz"
DEMO = replace(demo_snapshot(every_rule=True), asker=Asker())


def content() -> dict:
    return json.loads(encode_snapshot(DEMO, default_policy()))


def test_a_snapshot_comes_back_as_it_was_saved_and_is_private(tmp_path):
    file, policy = tmp_path / "night.json.gz", CurrentPolicy.model_validate({"rules": {"ghost-node": {"after": "5m"}}})
    file.write_text("an older one")
    save_snapshot(file, DEMO, policy)
    saved = load_saved([str(file)])
    assert (saved.snapshot, saved.policy.as_stored()) == (DEMO, policy.as_stored())
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert os.listdir(tmp_path) == [file.name]


def test_a_version_1_snapshot_opens_whole():
    stored, saved = json.loads(gzip.decompress(VERSION_1.read_bytes())), load_saved([str(VERSION_1)])
    opened, migrated = (
        json.loads(encode_snapshot(saved.snapshot, saved.policy))["snapshot"],
        {"ledger", "unread", "read", "left_out", "assumed_empty", "edition"},
    )
    # No field was dropped or renamed.
    assert {key: opened[key] for key in opened.keys() - migrated} == {
        key: value for key, value in stored["snapshot"].items() if key not in migrated
    }
    assert saved.snapshot.state.controllers == (stored["snapshot"]["ledger"]["controller"],)
    assert opened["ledger"]["sightings"] == stored["snapshot"]["ledger"]["sightings"]
    assert not saved.snapshot.has(Kind.WEBHOOKS)  # which that release did not read
    assert saved.policy.limits.disruptions_per_hour == 4
    found = outcomes(replay([str(VERSION_1)]))
    assert found["ip-192-0-2-7.ec2.internal"] == ("ghost-node", "planned", None)
    assert found["ip-198-51-100-16.ec2.internal"] == ("not-ready-node", "waiting", "TooRecent")  # by its own policy


@pytest.mark.parametrize(
    ("template", "kept"),
    [
        ("https://ana:hunter2@mirror.example/{file}", "mirror.example"),
        ("https://mirror.example:8443/hunter2/{file}", "mirror.example:8443"),
        ("https://mirror.example?token=hunter2", "mirror.example"),
        ("https://hunter2/x@mirror.example/{file}", "redacted.invalid"),
    ],
)
def test_credentials_in_a_crd_source_are_left_out(tmp_path, template, kept):
    policy = CurrentPolicy.model_validate({"crds": {"sources": [{"type": "url", "template": template}]}})
    installation = Installation(source=InstallSource.POD, healer_version="1", policy=policy.as_stored())
    offers = {"crd": CrdCandidate(misses=(f"url: cannot fetch {template}",))}
    file = tmp_path / "night.gz"
    save_snapshot(file, replace(DEMO, state=State(installation=installation), offers=offers), policy)
    assert b"hunter2" not in gzip.decompress(file.read_bytes())
    assert load_saved([str(file)]).policy.crds.sources[0].template == f"https://{kept}/redacted"


def test_a_place_that_cannot_take_it_is_an_input_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, error in ((tmp_path / "no" / "file", "No such file"), (tmp_path / "pipe", "plain file")):
        with pytest.raises(InputError, match=error):
            save_snapshot(path, DEMO, default_policy())
    assert os.listdir(tmp_path) == ["pipe"]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"version": 2}, "in format 2, and this healer reads format 1. Upgrade healer"),
        ({"version": None}, "damaged: it has no format version"),
        ({"snapshot": {"now": "2026-06-05T05:36:00Z", "nodes": [{}]}}, r"damaged: .*\$\.nodes\[0\]"),
        ({"snapshot": {"now": "2026-06-05T05:36:00"}}, "damaged: .*has no zone"),
    ],
)
def test_a_newer_or_damaged_snapshot_is_refused(tmp_path, change, error):
    with pytest.raises(InputError, match=error):
        load_saved(save(tmp_path, content() | change))


def test_a_policy_from_a_later_release_is_set_aside_with_a_warning(tmp_path):
    warning = "This healer cannot read the snapshot's own policy, so that is not applied."
    saved = load_saved(save(tmp_path, content() | {"policy": {"rules": {"later-rule": {}}}}))
    assert saved == Saved(replace(DEMO, warnings=(warning,)))


def test_a_snapshot_mixes_with_nothing_but_its_own_copy(tmp_path):
    first, copy, dump = save(tmp_path, content(), content(), node("a"))
    assert load_saved([first, copy]).snapshot == DEMO
    for other in (dump, str(VERSION_1)):
        with pytest.raises(InputError, match=f"cannot be mixed with {other}"):
            load_saved([first, other])
