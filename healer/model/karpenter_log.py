"""The errors in Karpenter's log. They are only ever quoted: no decision reads them, and healer never stores them."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from msgspec import Struct

from healer.model.durations import parse_time
from healer.model.objects import Ref

SIGN = re.compile(r'"logger": ?"controller|\t(ERROR|INFO|DEBUG)\tcontroller')
MOST_ERRORS = 500
LONGEST_LINE = 64_000
_LONGEST_TEXT = 4000
_KEYS = {"node": "Node", "nodeclaim": "NodeClaim", "nodepool": "NodePool", "pod": "Pod"}
_KEYS |= {"ec2nodeclass": "EC2NodeClass", "aksnodeclass": "AKSNodeClass"}
# Before 0.32, and with `logEncoding: console`, tabs part the time, the level, the logger, the message and its fields.
_CONSOLE = re.compile(r"(?P<time>\d{4}-\S+)\tERROR\t(?P<logger>controller\S*)\t(?P<message>[^\t]*)(?:\t(?P<more>.*))?")
_PANIC = re.compile(r"(?:^|[\]Z] )(panic: .*)")
_REQUEST_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class LogError(Struct, frozen=True):
    at: datetime | None  # None for a panic, which has no time
    controller: str
    text: str
    about: tuple[Ref, ...] = ()


class LogErrors:
    """The latest errors of a log. Of like ones only the last is kept."""

    def __init__(self) -> None:
        self._found: dict[tuple[object, ...], LogError] = {}

    def add(self, lines: Iterable[str]) -> None:
        for error in filter(None, map(_error_in, lines)):
            key = (error.about, _REQUEST_ID.sub("", error.text))
            self._found.pop(key, None)
            self._found[key] = error
            if len(self._found) > MOST_ERRORS:
                del self._found[next(iter(self._found))]

    def latest_first(self) -> tuple[LogError, ...]:
        errors = list(reversed(self._found.values()))
        return tuple(sorted(errors, key=lambda error: -error.at.timestamp() if error.at else -float("inf")))


def _error_in(line: str) -> LogError | None:
    line = line[:LONGEST_LINE]
    if "ERROR" not in line and '"error"' not in line:
        panic = _PANIC.search(line)
        return LogError(None, "", panic[1][:_LONGEST_TEXT]) if panic else None
    if console := _CONSOLE.search(line):
        fields = _object_in(console["more"] or "") | console.groupdict() | {"level": "ERROR"}
    else:
        fields = _object_in(line)
    if str(fields.get("level")).upper() != "ERROR" or not str(fields.get("logger")).startswith("controller"):
        return None
    parts = [str(fields[key]) for key in ("message", "error") if fields.get(key) not in (None, "", "Reconciler error")]
    text = ": ".join(parts).encode(errors="replace").decode()
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]} ... {text[-_LONGEST_TEXT // 2 :]}"
    controller = str(fields.get("controller") or fields["logger"])
    return LogError(parse_time(str(fields.get("time"))), controller, text, tuple(_objects_in(fields)))


def _object_in(text: str) -> dict[str, Any]:
    """`kubectl logs` may put a pod's name and a time before it."""
    try:
        found, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return {}
    return dict(found)


def _objects_in(fields: dict[str, Any]) -> Iterable[Ref]:
    for key, value in fields.items():
        if kind := _KEYS.get(key.lower()):
            parts = [value.get("namespace"), value.get("name")] if isinstance(value, dict) else [value]
            yield Ref(kind, "/".join(str(part)[:300] for part in parts if part))
