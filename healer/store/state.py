"""The state ConfigMap: its format, and reading it."""

import contextlib
from dataclasses import dataclass, field, replace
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
from healer.store.migrations import migrate_state
from healer.store.parts import spread
from healer.tasks import SharedRead

if TYPE_CHECKING:  # reading a dump needs no HTTP client
    from healer.kube.api import Api

STATE_NAME = "healer-state"
STATE_KEY = "state.json"
DAMAGED_KEY = "damaged.json"  # what `healer pause` or `resume` set aside
STATE_LABEL = "healer/state"
FIRST_WITH_THIS_FORMAT = (0, 3, 0)
_CONTROLS = ("pause", "takenOver", "outbox", "streaks", "shiftedZones")  # spelt alike in every format
_CONTROLLERS = ("controller", "otherControllers", "controllers")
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
    # What could be read of its JSON, in the format in which it was found. Every release reads the first format.
    as_found: Json = field(default_factory=lambda: {"version": 1})


def encode_state(state: State) -> str:
    return msgspec.json.encode({"version": STATE_VERSION, **laid_out(msgspec.to_builtins(state))}).decode()


def laid_out(state: Json) -> Json:
    """Give a state's JSON the layout in which it is stored."""
    return state | {"repairs": [spread(repair, "toll") for repair in state["repairs"]]} if "repairs" in state else state


def encode_controls(state: State, as_found: Json) -> str:
    """Encode a pause or a resume in the format that was found, which only the installation may raise."""
    if as_found["version"] == STATE_VERSION:
        return encode_state(state)
    dropped = _CONTROLS if state.controllers else _CONTROLS + _CONTROLLERS
    kept = {key: value for key, value in as_found.items() if key not in dropped}
    controls = {key: value for key, value in msgspec.to_builtins(state).items() if key in _CONTROLS}
    return msgspec.json.encode(kept | controls).decode()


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
        return Stored(msgspec.convert(migrate_state(data), State), None, manifest, as_found=data)
    except _MALFORMED as error:
        as_found = _readable(data) | {"version": version if version in range(1, STATE_VERSION + 1) else 1}
        damage = f"{where} is damaged ({error}). {_HOW_TO_MEND}"
        return Stored(_salvage(data, manifest), damage, manifest, as_found=as_found)


def _readable(data: Json) -> Json:
    readable = {}
    for key, value in data.items():
        with contextlib.suppress(*_MALFORMED):
            msgspec.convert(migrate_state({key: value}), State)
            readable[key] = value
    return readable


def _salvage(data: Json, manifest: Json) -> State:
    """Each part that can still be read. A pause that cannot be read is a pause."""
    readable = _readable(data)
    state = msgspec.convert(migrate_state(readable), State)
    if "pause" in data and "pause" not in readable:
        at = parse_time(manifest["metadata"].get("creationTimestamp")) or LATEST
        state = structs.replace(state, pause=Pause(reason="the pause cannot be read, so it holds", by="someone", at=at))
    return state


def has_run_lately(state: State, now: datetime) -> bool:
    return state.last_pass is not None and now - state.last_pass < _RUNS_WITHIN


def is_running(state: State, now: datetime) -> bool:
    """Whether a pod has lately made a pass with it."""
    is_a_pods = state.installation is not None and state.installation.source is InstallSource.POD
    return is_a_pods and has_run_lately(state, now)


async def find_states(api: "Api", but_in: str = "") -> dict[str, Stored]:
    """Find every namespace's state by its name, which a role can allow without showing any other ConfigMap."""
    selector = f"metadata.name={STATE_NAME},metadata.namespace!={but_in}"
    found = await api.list("/api/v1/configmaps", as_json, None, fieldSelector=selector, resourceVersion="0")
    return {each["metadata"]["namespace"]: decode_state(each) for each in found.whole()}


class StateStore:
    def __init__(self, api: "Api", namespace: str) -> None:
        self._api = api
        self._namespace = namespace
        self._others = SharedRead(lambda: find_states(api, but_in=namespace), 1.0)

    async def load_own(self) -> Stored:
        manifest = await self._api.find(f"{paths.core(self._namespace, 'configmaps')}/{STATE_NAME}", as_json)
        if manifest is not None and "metadata" not in manifest:
            raise ServiceError(f"The answer for the ConfigMap {STATE_NAME} is not a ConfigMap")
        return decode_state(manifest) if manifest else Stored(State())

    async def load(self) -> Stored:
        """Read the state with every other namespace's pause and charges, so that a second healer adds no budget."""
        others = {place: each.state for place, each in (await self._others.get()).items()}
        stored = await self.load_own()
        return replace(
            stored,
            state=reduce(State.taking_over, others.values(), stored.state),
            other_installations=tuple(place for place, state in others.items() if is_running(state, self._api.now)),
        )
