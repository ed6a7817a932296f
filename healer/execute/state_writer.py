"""Changing the state ConfigMap, only ever by compare-and-swap, so that processes share one budget."""

import asyncio
import contextlib
import random
from collections.abc import Callable

from healer.errors import ConflictError, ServiceError, StateError
from healer.kube import paths
from healer.kube.api import Json
from healer.kube.state import STATE_KEY, STATE_LABEL, STATE_NAME, StateStore, encode_state
from healer.kube.writing import WritingApi
from healer.model import names
from healer.model.state import State

_SWAP_ATTEMPTS = 10


class StateWriter:
    def __init__(self, api: WritingApi, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._path = paths.core(namespace, "configmaps")
        self._swapping = asyncio.Lock()
        self.load = StateStore(api.reads, namespace).load

    async def update(self, change: Callable[[State], State]) -> State:
        """`change` may run more than once, each time on what is stored at that moment."""
        async with self._swapping:
            for attempt in range(_SWAP_ATTEMPTS):
                stored = await self.load()
                if stored.damage:
                    raise StateError(stored.damage)
                state = change(stored.state)
                with contextlib.suppress(ConflictError):
                    if state != stored.state:
                        await self._write(stored.manifest, state)
                    return state
                await asyncio.sleep(random.uniform(0, 0.05 * attempt))
        raise ServiceError(f"The ConfigMap {self._namespace}/{STATE_NAME} keeps changing, so it could not be updated")

    async def _write(self, manifest: Json | None, state: State) -> None:
        metadata: Json = manifest["metadata"] if manifest else {"name": STATE_NAME}
        labels = {**metadata.get("labels", {}), STATE_LABEL: "true", names.MANAGED_BY: "healer"}
        body = {"metadata": {**metadata, "labels": labels}, "data": {STATE_KEY: encode_state(state)}}
        await (self._api.put(f"{self._path}/{STATE_NAME}", body) if manifest else self._api.create(self._path, body))
