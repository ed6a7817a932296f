"""The state ConfigMap: its format, and reading it."""

import contextlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import reduce
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from healer.errors import ServiceError
from healer.kube import paths
from healer.kube.wire import Json, as_json
from healer.model.durations import LATEST, parse_time
from healer.model.state import STATE_VERSION, InstallSource, Pause, State
from healer.state.migrations import migrate_state
from healer.tasks import SharedRead

if TYPE_CHECKING:  # reading a dump needs no HTTP client
    from healer.kube.api import Api

STATE_NAME = "healer-state"
STATE_KEY = "state.json"
DAMAGED_KEY = "damaged.json"  # what `healer pause` or `resume` set aside
STATE_LABEL = "healer/state"
_RUNS_WITHIN = timedelta(days=1)  # a state outlives its installation
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError)
_HOW_TO_MEND = (
    "Correct it, or run `healer pause` or `healer resume`: both keep what can be read, and set the text aside."
)


@dataclass(frozen=True)
class Stored:
    state: State
    damage: str | None = None
    manifest: Json | None = None  # None on a first run
    is_illegible: bool = False
    is_newer: bool = False
    other_installations: tuple[str, ...] = ()


def encode_state(state: State) -> str:
    return msgspec.json.encode({"version": STATE_VERSION, **msgspec.to_builtins(state)}).decode()


def decode_state(manifest: Json) -> Stored:
    where = f"The ConfigMap {manifest['metadata'].get('namespace')}/{STATE_NAME}"
    try:
        data = as_json((manifest.get("data") or {}).get(STATE_KEY, "").encode())
    except msgspec.DecodeError as error:
        return Stored(State(), f"{where} is damaged ({error}). {_HOW_TO_MEND}", manifest, is_illegible=True)
    version = data.get("version")
    if isinstance(version, int) and version > STATE_VERSION:
        damage = f"{where} is in format {version}, from a newer healer. Upgrade this one."
        return Stored(_salvage(data, manifest), damage, manifest, is_illegible=True, is_newer=True)
    try:
        if version not in range(1, STATE_VERSION + 1):
            raise ValueError("it has no format version")
        return Stored(msgspec.convert(migrate_state(data), State), None, manifest)
    except _MALFORMED as error:
        return Stored(_salvage(data, manifest), f"{where} is damaged ({error}). {_HOW_TO_MEND}", manifest)


def _salvage(data: Json, manifest: Json) -> State:
    """Each part that can still be read. A pause that cannot be read is a pause."""
    readable = {}
    for key, value in data.items():
        with contextlib.suppress(*_MALFORMED):
            msgspec.convert(migrate_state({key: value}), State)
            readable[key] = value
    state = msgspec.convert(migrate_state(readable), State)
    if "pause" in data and "pause" not in readable:
        at = parse_time(manifest["metadata"].get("creationTimestamp")) or LATEST
        state = structs.replace(state, pause=Pause(reason="the pause cannot be read, so it holds", by="someone", at=at))
    return state


def is_running(state: State, now: datetime) -> bool:
    """Whether a pod has lately made a pass with it."""
    passes = (each.observed_at for each in (state, state.dry_run) if each and each.observed_at)
    is_a_pods = state.installation is not None and state.installation.source is InstallSource.POD
    return is_a_pods and any(now - at < _RUNS_WITHIN for at in passes)


async def find_states(api: "Api") -> dict[str, Stored]:
    """By name, which a role can allow without showing any other ConfigMap."""
    query = {"fieldSelector": f"metadata.name={STATE_NAME}", "resourceVersion": "0"}
    found = await api.list("/api/v1/configmaps", as_json, None, **query)
    return {each["metadata"]["namespace"]: decode_state(each) for each in found.whole()}


class StateStore:
    def __init__(self, api: "Api", namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._everyones = SharedRead(lambda: find_states(api), 1.0)

    async def load_own(self) -> Stored:
        manifest = await self._api.find(f"{paths.core(self._namespace, 'configmaps')}/{STATE_NAME}", as_json)
        if manifest is not None and "metadata" not in manifest:
            raise ServiceError(f"The answer for the ConfigMap {STATE_NAME} is not a ConfigMap")
        return decode_state(manifest) if manifest else Stored(State())

    async def load(self) -> Stored:
        """With the pause and the spent budget of every other namespace, so that a second healer adds no budget."""
        others = {
            place: each.state for place, each in (await self._everyones.get()).items() if place != self._namespace
        }
        stored = await self.load_own()
        return replace(
            stored,
            state=reduce(State.taking_over, others.values(), stored.state),
            other_installations=tuple(place for place, state in others.items() if is_running(state, self._api.now)),
        )
