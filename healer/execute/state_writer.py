"""Changing the state ConfigMap, only ever by compare-and-swap, so that processes share one budget."""

import asyncio
import contextlib
import random
from collections.abc import Callable

import structlog

from healer.errors import ConflictError, ServiceError, StateError
from healer.kube import paths
from healer.kube.api import Json
from healer.kube.state import DAMAGED_KEY, STATE_KEY, STATE_LABEL, STATE_NAME, StateStore, Stored, encode_state
from healer.kube.writing import WritingApi
from healer.model import names
from healer.model.state import State

_SWAP_ATTEMPTS = 10
log = structlog.get_logger()


class StateWriter:
    def __init__(self, api: WritingApi, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._path = paths.core(namespace, "configmaps")
        self._swapping = asyncio.Lock()
        self._store = StateStore(api.reads, namespace)

    async def update(self, change: Callable[[State], State], *, by_a_person: bool = False) -> State:
        """`change` may run more than once, each time on what is stored at that moment.

        A person's change must work whatever else is wrong, so it sets damaged text aside.
        """
        async with self._swapping:
            for attempt in range(_SWAP_ATTEMPTS):
                stored = await (self._load_what_may_be_read() if by_a_person else self._store.load())
                if stored.damage and (stored.is_newer or not by_a_person):
                    raise StateError(stored.damage)
                state = change(stored.state)
                with contextlib.suppress(ConflictError):
                    await self._write(stored, state)
                    return state
                await asyncio.sleep(random.uniform(0, 0.05 * attempt))
        raise ServiceError(f"The ConfigMap {self._namespace}/{STATE_NAME} keeps changing, so it could not be updated")

    async def _load_what_may_be_read(self) -> Stored:
        try:
            return await self._store.load()
        except ServiceError:
            return await self._store.load_own()

    async def _write(self, stored: Stored, state: State) -> None:
        manifest: Json = stored.manifest or {"metadata": {"name": STATE_NAME}}
        metadata, data, text = manifest["metadata"], dict(manifest.get("data") or {}), encode_state(state)
        if text == data.get(STATE_KEY) or (stored.manifest is None and state == State()):
            return
        if stored.damage:
            data[DAMAGED_KEY] = data.get(STATE_KEY, "")
            log.warning(f"the state was damaged. Its text is kept in the same ConfigMap, under {DAMAGED_KEY}")
        labels = {**metadata.get("labels", {}), STATE_LABEL: "true", names.MANAGED_BY: "healer"}
        body = {"metadata": {**metadata, "labels": labels}, "data": data | {STATE_KEY: text}}
        await (
            self._api.put(f"{self._path}/{STATE_NAME}", body) if stored.manifest else self._api.create(self._path, body)
        )
