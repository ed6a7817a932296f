"""A watch on Nodes. It only tells the loop when to look; nothing is decided from it."""

import asyncio
import contextlib
import random
from collections.abc import Callable

import msgspec
import structlog

from healer.errors import ServiceError
from healer.kube import paths, records
from healer.kube.api import Api
from healer.model.objects import Node

_WATCH_LASTS = 300
log = structlog.get_logger()


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Revision(msgspec.Struct):
    revision: str = msgspec.field(default="", name="resourceVersion")


class _Revised(msgspec.Struct):
    metadata: _Revision = msgspec.field(default_factory=_Revision)


async def watch_nodes(api: Api, changed: Callable[[Node, bool], None], missed: Callable[[], None]) -> None:
    """Runs until cancelled. `changed` is told whether the Node is gone; `missed` means that there was a gap."""
    revision, failures, has_watched = "", 0, False
    while True:
        try:
            if not revision:
                revision = (await api.sample(paths.NODES, records.node, 1)).revision
                if has_watched:
                    missed()
                has_watched = True
            params = {"watch": "1", "resourceVersion": revision, "allowWatchBookmarks": "true"}
            lines = api.connection.lines(paths.NODES, {**params, "timeoutSeconds": str(_WATCH_LASTS)}, _WATCH_LASTS)
            async with contextlib.aclosing(lines):
                async for line in lines:
                    change = msgspec.json.decode(line, type=_Change)
                    if change.type == "ERROR":
                        raise ServiceError("The watch fell too far behind", status=410)
                    revision, failures = msgspec.json.decode(change.object, type=_Revised).metadata.revision, 0
                    if change.type != "BOOKMARK":
                        changed(records.node(change.object), change.type == "DELETED")
        except (ServiceError, msgspec.DecodeError) as error:
            log.info("node watch interrupted", cause=str(error))
            failures += 1
            if not isinstance(error, ServiceError) or error.status in (410, 504):
                revision = ""
        await asyncio.sleep(min(failures, 5) + random.uniform(0.1, 0.5))
