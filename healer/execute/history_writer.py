"""Changing the history ConfigMap. Losing it changes no decision, so a failure is only logged."""

import contextlib
from collections.abc import Callable

import structlog

from healer.errors import ConflictError, HealerError
from healer.kube import paths
from healer.kube.api import Api, Json
from healer.kube.history import HISTORY_KEY, HISTORY_NAME, encode_history, load_history
from healer.kube.writing import WritingApi
from healer.model import names
from healer.model.history import History

_SWAP_ATTEMPTS = 5


async def update_history(api: Api, namespace: str, change: Callable[[History], History]) -> None:
    writing, path = WritingApi(api), paths.core(namespace, "configmaps")
    try:
        for _ in range(_SWAP_ATTEMPTS):
            before, manifest = await load_history(api, namespace)
            if (after := change(before)) == before:
                return
            metadata: Json = manifest["metadata"] if manifest else {"name": HISTORY_NAME}
            metadata["labels"] = metadata.get("labels", {}) | {names.MANAGED_BY: "healer"}
            body = {"metadata": metadata, "data": {HISTORY_KEY: encode_history(after)}}
            with contextlib.suppress(ConflictError):
                await (writing.put(f"{path}/{HISTORY_NAME}", body) if manifest else writing.create(path, body))
                return
        raise ConflictError("it keeps changing")
    except HealerError as error:
        structlog.get_logger().warning("could not record the history", cause=str(error))
