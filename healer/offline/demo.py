"""Two made-up clusters: one after a bad night, and one with a fault for every rule."""

import json
from importlib.resources import files

from msgspec.structs import replace

from healer.model.snapshot import Asker, Snapshot
from healer.store.snapshots import decode_snapshot


def demo_snapshot(*, every_rule: bool = False) -> Snapshot:
    file = files("healer.offline") / ("demo-all.json" if every_rule else "demo.json")
    snapshot = decode_snapshot(json.loads(file.read_bytes()), file.name).snapshot
    leads_here = ("--from", str(file)) if every_rule else ("--demo", "")
    return replace(snapshot, asker=Asker(flags=(leads_here,)))
