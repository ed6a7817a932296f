"""A made-up cluster with one fault for every rule."""

import json
from importlib.resources import files

from healer.dumps.snapshot_file import decode_snapshot
from healer.model.snapshot import Snapshot


def demo_snapshot() -> Snapshot:
    file = files("healer.dumps") / "demo.json"
    return decode_snapshot(json.loads(file.read_bytes()), file.name).snapshot
