"""healer's own snapshot: gzipped JSON that holds what one pass observed and the policy in force."""

import contextlib
import gzip
import json
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from healer import __version__
from healer.errors import InputError
from healer.model.selectors import parse_selector
from healer.model.snapshot import Kind, Snapshot
from healer.model.text import printable, shorten
from healer.policy.schema import Policy
from healer.policy_loader import CurrentPolicy
from healer.store.migrations import migrate_snapshot
from healer.store.parts import spread
from healer.store.state import laid_out
from healer.store.times import check_times

FORMAT = "healer-snapshot"
FORMAT_VERSION = 1

_URL = re.compile(r"https?://\S+")
_HOST = re.compile(r"https://(?:[^/]*@)?([\w.-]+(?::[0-9]+)?)(?:[/?#][^@]*)?")


@dataclass(frozen=True)
class Saved:
    snapshot: Snapshot
    policy: Policy | None = None  # a snapshot's own; other dumps have none


def save_snapshot(path: Path, snapshot: Snapshot, policy: Policy) -> None:
    data = gzip.compress(encode_snapshot(snapshot, policy), compresslevel=6, mtime=0)
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():  # renaming over a device would replace the device
            raise InputError(f"{path}: a snapshot is saved to a plain file, and this is not one")
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".healer-snapshot-")  # mode 0600
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, target)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise InputError(f"{path}: cannot save the snapshot: {error.strerror}") from None


def encode_snapshot(snapshot: Snapshot, policy: Policy) -> bytes:
    content = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "healerVersion": __version__,
        "policy": _public_policy(policy.as_stored()),
        "snapshot": _as_stored(_public(snapshot)),
    }
    return msgspec.json.encode(content)


def _as_stored(snapshot: Snapshot) -> dict[str, Any]:
    """The format names what was not read. `read` is there too, so that a kind that is added later counts as unread."""
    unread = snapshot.lacks(*Kind)
    lists = {"read": snapshot.read, "unread": unread, "left_out": unread - snapshot.unreadable}
    stored: dict[str, Any] = msgspec.to_builtins(snapshot, order="deterministic")
    stored.pop("unreadable", None)
    stored.pop("asker", None)
    stored = spread(spread(stored, "past"), "standpoint")
    if "ledger" in stored:
        stored["ledger"] = laid_out(stored["ledger"])
    return {"edition": 2} | stored | {key: sorted(kinds) for key, kinds in lists.items()}


def _public(snapshot: Snapshot) -> Snapshot:
    state = snapshot.state
    if state.installation and state.installation.policy:
        policy = _public_policy(state.installation.policy)
        installation = replace(state.installation, policy=None if policy is None else json.dumps(policy))
        state = replace(state, installation=installation)
    offers = {
        name: replace(
            candidate, misses=tuple(_URL.sub(lambda url: _redacted(url[0]), miss) for miss in candidate.misses)
        )
        for name, candidate in snapshot.offers.items()
    }
    return replace(snapshot, state=state, offers=offers, log=None)


def _public_policy(stored: str) -> Any:
    """Return the policy without credentials, or None if it cannot be read and so may hold some."""

    def redact(section: dict[str, Any]) -> dict[str, Any]:
        return section | {"template": _redacted(str(section["template"]))} if section.get("template") else section

    try:
        return json.loads(stored, object_hook=redact)
    except (ValueError, RecursionError):
        return None


def _redacted(url: str) -> str:
    """The host alone: a token can sit in the user part, the path or the query, and a replay downloads nothing."""
    host = _HOST.fullmatch(url)
    return f"https://{host[1] if host else 'redacted.invalid'}/redacted"


def _check(snapshot: Snapshot) -> None:
    """What the rules rely on, and an edited file may break. Raises ValueError."""
    check_times(snapshot)
    for budget in snapshot.budgets:
        if budget.selector:
            parse_selector(budget.selector)
    for name, crd in snapshot.crds.items():
        if name != crd.name:
            raise ValueError(f"the CRD under {name} has another name")


def is_snapshot(value: object) -> bool:
    return isinstance(value, dict) and value.get("format") == FORMAT


def decode_snapshot(content: Any, place: str) -> Saved:
    version = content.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{place}: this snapshot is in format {version}, and this healer reads format {FORMAT_VERSION}. "
            "Upgrade healer."
        )
    try:
        if version != FORMAT_VERSION:
            raise ValueError("it has no format version")
        # Through JSON again, so that text which could never be printed is refused here.
        snapshot = msgspec.json.decode(msgspec.json.encode(migrate_snapshot(content.get("snapshot"))), type=Snapshot)
        _check(snapshot)
    except (msgspec.DecodeError, ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise InputError(f"{place}: the snapshot is damaged: {printable(shorten(str(error)))}") from None
    try:
        return Saved(snapshot, CurrentPolicy.model_validate(content.get("policy")))
    except ValueError:  # a later healer may know rules that this one does not
        warning = "This healer cannot read the snapshot's own policy, so that is not applied."
        return Saved(replace(snapshot, warnings=(*snapshot.warnings, warning)))
