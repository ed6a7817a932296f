"""Changing the state. Changes that come while one is being written go together in the next write."""

import asyncio
from collections.abc import Callable

import structlog

from healer.errors import ServiceError, StateError
from healer.execute.config_maps import swap
from healer.execute.fitting import fitted
from healer.kube.api import Api
from healer.kube.wire import Json
from healer.model import stores
from healer.model.state import State
from healer.store.state import (
    DAMAGED_KEY,
    STATE_KEY,
    STATE_LABEL,
    STATE_NAME,
    StateStore,
    Stored,
    encode_controls,
)

Change = Callable[[State], State]


class StateWriter:
    def __init__(self, api: Api, *, by_a_person: bool = False) -> None:
        """A person's change must work whatever else is wrong, so it sets damaged text aside."""
        self._api = api.with_own_queue()
        self._by_a_person = by_a_person
        self._store = StateStore(self._api, api.home.namespace)
        self._waiting: dict[asyncio.Future[State], Change] = {}
        self._writing: asyncio.Task[None] | None = None

    async def update(self, change: Change) -> State:
        """`change` may run more than once, each time on what is stored at that moment. It refuses by raising."""
        written: asyncio.Future[State] = asyncio.get_running_loop().create_future()
        self._waiting[written] = change
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        return await written

    async def _write_all(self) -> None:
        while self._waiting:
            batch = self._waiting
            self._waiting = {}
            await self._write(batch)

    async def _write(self, batch: dict[asyncio.Future[State], Change]) -> None:
        state = State()
        errors: dict[asyncio.Future[State], Exception] = {}

        async def edit() -> Json | None:
            nonlocal state
            stored = await self._load()
            state = stored.state
            errors.clear()
            for written, change in batch.items():
                try:
                    state = change(state)
                except Exception as error:
                    errors[written] = error
            if self._by_a_person:
                text = encode_controls(state, stored.as_found)
            else:
                state, text = fitted(state, self._api.now)
            return None if stored.manifest is None and state == State() else _manifest(stored, text)

        try:
            await swap(self._api, stores.STATE, STATE_NAME, edit)
        except Exception as error:
            errors = dict.fromkeys(batch, error)
        for written in batch:
            if written.cancelled():
                continue
            if written in errors:
                written.set_exception(errors[written])
            else:
                written.set_result(state)

    async def _load(self) -> Stored:
        try:
            stored = await self._store.load()
        except ServiceError:
            if not self._by_a_person:
                raise
            stored = await self._store.load_own()
        if stored.damage and (stored.is_newer or not self._by_a_person):
            raise StateError(stored.damage)
        return stored


def _manifest(stored: Stored, text: str) -> Json | None:
    manifest = stored.manifest or {"metadata": {}}
    metadata = manifest["metadata"]
    data = dict(manifest.get("data") or {})
    if text == data.get(STATE_KEY):
        return None
    if stored.damage:
        # A pause must still fit beside a damaged text that filled the ConfigMap.
        room = max(0, stores.STATE.most_bytes - len(text.encode()))
        data[DAMAGED_KEY] = data.get(STATE_KEY, "").encode()[:room].decode(errors="ignore")
        structlog.get_logger().warning(f"the state was damaged. Its text is kept beside it, under {DAMAGED_KEY}")
    labels = metadata.get("labels", {}) | {STATE_LABEL: "true"}
    return {"metadata": metadata | {"labels": labels}, "data": data | {STATE_KEY: text}}
