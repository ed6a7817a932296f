"""Reads the API server's own record of what clients did. The administrator and the controllers are not in it."""

import json
from pathlib import Path
from typing import NamedTuple

WRITES = {"create", "update", "patch", "delete", "deletecollection"}


class Entry(NamedTuple):
    verb: str
    resource: str | None  # with its subresource, as in "pods/eviction"; None for discovery
    name: str | None
    namespace: str | None
    code: int | None
    user: str
    uri: str

    @property
    def write(self) -> bool:
        # A review is created only to ask a question.
        return (
            self.verb in WRITES and "dryRun=All" not in self.uri and not (self.resource or "").startswith("selfsubject")
        )


def read_audit(log: Path, offset: int) -> list[Entry]:
    with log.open("rb") as file:
        file.seek(offset)
        events = [json.loads(line) for line in file if line.startswith(b"{") and line.endswith(b"\n")]
    # A watch is logged when it starts and again when it ends.
    return [_entry(event) for event in events if event["verb"] != "watch" or event["stage"] == "ResponseStarted"]


def _entry(event: dict) -> Entry:
    target = event.get("objectRef", {})
    return Entry(
        verb=event["verb"],
        resource="/".join(filter(None, [target.get("resource"), target.get("subresource")])) or None,
        name=target.get("name"),
        namespace=target.get("namespace"),
        code=event.get("responseStatus", {}).get("code"),
        user=event["user"].get("username", ""),
        uri=event["requestURI"],
    )
