"""Copies of the Nodes and claims, filled by lists and kept up by watches. They only ever say where to look."""

import asyncio
import contextlib
import random
from collections.abc import Callable
from typing import Generic, TypeVar, cast

import msgspec
import structlog

from healer.errors import ServiceError
from healer.kube import paths, records
from healer.kube.api import Api, Decode, Listing
from healer.kube.reader import Reader
from healer.model import names
from healer.model.crds import Crd
from healer.model.objects import Node, NodeClaim
from healer.tasks import StoppedError, unless_stopped

T = TypeVar("T")
Item = TypeVar("Item", Node, NodeClaim)
_WATCH_LASTS, _CATCHING_UP_LASTS = 300, 1
_FAR_BEHIND = 200  # changes; a second may be too short to replay many more
log = structlog.get_logger()


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Revision(msgspec.Struct):
    revision: str = msgspec.field(default="", name="resourceVersion")


class _Revised(msgspec.Struct):
    metadata: _Revision = msgspec.field(default_factory=_Revision)


class Mirror(Generic[Item]):
    def __init__(self, api: Api, decode: Decode[Item]) -> None:
        self._api = api
        self._decode: Decode[Item] = decode
        self.items: dict[str, Item] = {}
        self._path = self._revision = ""  # with no revision there is a gap, which only a list can close
        self._restart = asyncio.Event()
        self._caught_up: asyncio.Future[bool] | None = None

    def fill(self, path: str, listing: Listing[Item]) -> None:
        self.items = {item.name: item for item in listing.items}
        self._path, self._revision = path, listing.revision
        self._restart.set()

    async def catch_up(self) -> bool:
        """Whether it is as new as this call. A frozen watch is silent too, so only a new one that ends can tell."""
        self._caught_up = asyncio.get_running_loop().create_future()
        self._restart.set()
        return await self._caught_up

    async def follow(self, changed: Callable[[Item, bool], None], missed: Callable[[], None]) -> None:
        """Runs until cancelled. `changed` is told whether the object is gone; `missed` asks for a list."""
        failures = 0
        while True:
            asked, self._caught_up, self._restart = self._caught_up, None, asyncio.Event()
            is_current = False
            try:
                if self._revision:
                    watching = self._watch(_CATCHING_UP_LASTS if asked else _WATCH_LASTS, changed)
                    is_current, failures = await unless_stopped(watching, self._restart) < _FAR_BEHIND, 0
            except StoppedError:
                continue
            except (ServiceError, msgspec.DecodeError) as error:
                log.info("watch interrupted", path=self._path, cause=str(error))
                failures += 1
                status = error.status if isinstance(error, ServiceError) else 410
                if status in (403, 404, 410, 504) and not self._restart.is_set():
                    self._revision = ""
                    if status not in (403, 404):
                        missed()
            finally:
                if asked and not asked.done():
                    asked.set_result(is_current)
            pause = min(failures, 5) + random.uniform(0.1, 0.5) if self._revision else None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._restart.wait(), pause)

    async def _watch(self, seconds: int, changed: Callable[[Item, bool], None]) -> int:
        """How many changes it brought."""
        params = {"watch": "1", "resourceVersion": self._revision, "allowWatchBookmarks": "true"}
        lines, count = self._api.connection.lines(self._path, params | {"timeoutSeconds": str(seconds)}, seconds), 0
        async with contextlib.aclosing(lines):
            async for line in lines:
                if self._restart.is_set():  # a list may have taken the place of all that came before
                    raise StoppedError
                change = msgspec.json.decode(line, type=_Change)
                if change.type == "ERROR":
                    raise ServiceError("The watch fell too far behind", status=410)
                if change.type != "BOOKMARK":
                    item, count = self._decode(change.object), count + 1
                    self.items[item.name] = item
                    if change.type == "DELETED":
                        del self.items[item.name]
                    changed(item, change.type == "DELETED")
                self._revision = msgspec.json.decode(change.object, type=_Revised).metadata.revision
        return count


class MirroringReader(Reader):
    """Reads live, and leaves a copy of each whole list of Nodes and claims in its mirrors."""

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.mirrored_nodes, self.mirrored_claims = Mirror(api, records.node), Mirror(api, records.claim)

    async def nodes(self, *, sample: bool = False) -> Listing[Node]:
        listing = await super().nodes(sample=sample)
        if not sample:
            self.mirrored_nodes.fill(paths.NODES, listing)
        return listing

    async def custom(self, name: str, crd: Crd | None, decode: Decode[T], *, sample: bool = False) -> Listing[T]:
        listing = await super().custom(name, crd, decode, sample=sample)
        if name == names.CLAIM_CRD and decode is records.claim and not sample:
            self.mirrored_claims.fill(paths.custom(name, self._versions[name]), cast(Listing[NodeClaim], listing))
        return listing
