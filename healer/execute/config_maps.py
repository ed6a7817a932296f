"""Changing healer's own ConfigMaps, only ever by compare-and-swap."""

import asyncio
import contextlib
import random
from collections.abc import Awaitable, Callable

import structlog

from healer.errors import ConflictError, HealerError, ServiceError, StateError
from healer.kube import paths
from healer.kube.api import Api
from healer.kube.wire import Json
from healer.kube.writing import WritingApi
from healer.model import names, stores
from healer.model.history import History
from healer.model.stores import Store
from healer.store.history import HISTORY_KEY, HISTORY_NAME, encode_history, load_history

_ATTEMPTS = 10


def within_its_bound(store: Store, body: Json) -> Json:
    """Return the ConfigMap, or refuse one whose own rule has not made it fit."""
    values = [*(body.get("data") or {}).values(), *(body.get("binaryData") or {}).values()]
    if sum(len(value.encode()) for value in values) > store.most_bytes:
        raise StateError(
            f"The ConfigMap {body['metadata']['name']} would pass its limit of {store.most_bytes // 1000} kB"
        )
    return body


async def swap(api: Api, store: Store, name: str, edit: Callable[[], Awaitable[Json | None]]) -> None:
    """`edit` reads the ConfigMap and gives it back changed, or None. It runs again if someone else wrote first."""
    writing = WritingApi(api)
    path = paths.core(api.home.namespace, "configmaps")
    for attempt in range(_ATTEMPTS):
        if (body := await edit()) is None:
            return
        metadata = body.setdefault("metadata", {})
        metadata |= {"name": name, "labels": metadata.get("labels", {}) | {names.MANAGED_BY: "healer"}}
        within_its_bound(store, body)
        with contextlib.suppress(ConflictError):
            if "resourceVersion" in metadata:
                await writing.put(f"{path}/{name}", body)
            else:
                await writing.create(path, body)
            return
        await asyncio.sleep(random.uniform(0, 0.05 * attempt))
    raise ServiceError(f"The ConfigMap {api.home.namespace}/{name} keeps changing", transient=True)


async def update_history(api: Api, change: Callable[[History], History]) -> bool:
    """Losing it changes no decision, so a failure is only logged. False where another try could go better."""

    async def edit() -> Json | None:
        before, manifest = await load_history(api, api.home.namespace)
        after = change(before)
        return None if after == before else (manifest or {}) | {"data": {HISTORY_KEY: encode_history(after)}}

    try:
        await swap(api, stores.HISTORY, HISTORY_NAME, edit)
    except HealerError as error:
        structlog.get_logger().warning("could not record the history", cause=str(error))
        return not (isinstance(error, ServiceError) and error.transient)
    return True
