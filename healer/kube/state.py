"""The state ConfigMap: its format, and reading it."""

import contextlib
from dataclasses import dataclass, replace
from functools import reduce

import msgspec

from healer.errors import ServiceError
from healer.kube import paths
from healer.kube.api import Api, Json, as_json
from healer.model.state import STATE_VERSION, Pause, State

STATE_NAME = "healer-state"
STATE_KEY = "state.json"
STATE_LABEL = "healer/state"


@dataclass(frozen=True)
class Stored:
    state: State
    damage: str | None = None
    manifest: Json | None = None  # None on a first run


def encode_state(state: State) -> str:
    return msgspec.json.encode({"version": STATE_VERSION, **msgspec.to_builtins(state)}).decode()


def decode_state(manifest: Json) -> Stored:
    where = f"The ConfigMap {manifest['metadata'].get('namespace')}/{STATE_NAME}"
    data: Json = {}
    try:
        data = as_json((manifest.get("data") or {}).get(STATE_KEY, "").encode())
        version = data.get("version")
        if isinstance(version, int) and version > STATE_VERSION:
            damage = f"{where} is in format {version}, from a newer healer. Upgrade this one."
            return Stored(_salvage(data), damage, manifest)
        if version != STATE_VERSION:
            raise msgspec.ValidationError("it has no format version")
        return Stored(msgspec.convert(data, State), None, manifest)
    except msgspec.DecodeError as error:
        damage = f"{where} is damaged ({error}). Mend it, or delete it to start with a full budget and no pause."
        return Stored(_salvage(data), damage, manifest)


def _salvage(data: Json) -> State:
    """Whatever else is wrong, a pause that can still be read is obeyed."""
    with contextlib.suppress(msgspec.ValidationError):
        return State(pause=msgspec.convert(data.get("pause"), Pause | None))
    return State()


class StateStore:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._path = paths.core(namespace, "configmaps")

    async def load(self) -> Stored:
        manifest = await self._api.find(f"{self._path}/{STATE_NAME}", as_json)
        if manifest is not None and "metadata" not in manifest:
            raise ServiceError(f"The answer for the ConfigMap {STATE_NAME} is not a ConfigMap")
        stored = decode_state(manifest) if manifest else Stored(State())
        return replace(stored, state=reduce(State.taking_over, self._api.home.inherited, stored.state))
