"""Two made-up clusters: one after a bad night, and one with a fault for every rule."""

import json
from importlib.resources import files

from healer.model.snapshot import Snapshot
from healer.model.subjects import subjects
from healer.policy_loader import default_policy
from healer.safety.view import view_of
from healer.store.snapshots import decode_snapshot


def demo_snapshot(*, every_rule: bool = False) -> Snapshot:
    file = files("healer.offline") / ("demo-all.json" if every_rule else "demo.json")
    return decode_snapshot(json.loads(file.read_bytes()), file.name).snapshot


def demo_with(name: str) -> Snapshot:
    """Return the cluster of every rule for a name that only it knows."""
    story = demo_snapshot()
    every_rule = demo_snapshot(every_rule=True)
    return every_rule if _knows(every_rule, name) and not _knows(story, name) else story


def _knows(snapshot: Snapshot, name: str) -> bool:
    others = {*snapshot.crds, *snapshot.offers, *(attachment.name for attachment in snapshot.attachments)}
    others |= {each.full_name for each in snapshot.controllers} | {
        each.configuration.name for each in snapshot.webhooks
    }
    return name in others or bool(subjects(snapshot, name) or view_of(snapshot, default_policy()).machine_named(name))
