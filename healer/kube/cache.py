"""The loop's copy of the large lists, kept up by watches. It nominates, and never proves."""

import asyncio
import contextlib
import copy
import hashlib
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar

import msgspec
import structlog

from healer.errors import ServiceError
from healer.kube.api import Api, Collector, Listing
from healer.kube.shelf import Shelf, TooLargeError
from healer.kube.sources import Resource
from healer.model.snapshot import Kind
from healer.tasks import cancel, clock

T = TypeVar("T")

_LONGEST_WATCH = 60
_SLACK = 2  # seconds, as are the next four
_LONGEST_BACK_OFF = 15
_LONGEST_RETRY_AFTER = 300
_SPARES_ETCD_FOR = 300
_EVENTS_LAST = 3600
_LISTS_EVERY = 30  # intervals, in case something between dropped a change


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Object(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: int | None = None


class _Failure(msgspec.Struct):
    code: int = 410
    details: _Details = msgspec.field(default_factory=_Details)


class Cache:
    def __init__(self, api: Api, interval: float) -> None:
        self.api = api.with_own_queue()
        self.interval = interval
        self.changed: Callable[[Any, bool], None] = lambda item, is_gone: None
        self.ask_for_a_pass: Callable[[], None] = lambda: None
        self._watches: dict[Kind, Watch[Any]] = {}

    async def read(
        self,
        resource: Resource[T],
        path: str,
        query: Mapping[str, str],
        keep: Callable[[T], bool] | None = None,
        is_wanted: Callable[[T], bool] | None = None,
    ) -> Listing[T]:
        """The first read of a kind lists it, and starts its watch. `query` and `keep` must be the same each time."""
        before = self._watches.get(resource.kind)
        if before is None or before.path != path:
            self._watches[resource.kind] = Watch(self, resource, path, query, keep)
            if before:
                await before.stop()
        watch = self._watches[resource.kind]
        if is_wanted:
            watch.objects.shelf.is_wanted = is_wanted
        return await watch.listing()

    def last_seen(self, resource: Resource[T]) -> list[T]:
        return self._watches[resource.kind].objects.shelf.records() if resource.kind in self._watches else []

    def revision_of(self, kind: Kind | None) -> str | None:
        """How far that kind's watch has come, if it is up to date."""
        watch = self._watches.get(kind) if kind else None
        return watch.objects.revision if watch and watch.is_current else None

    async def aclose(self) -> None:
        while self._watches:
            await self._watches.popitem()[1].stop()


class _ByName(Collector[T]):
    def key_of(self, raw: msgspec.Raw) -> Hashable:
        try:
            return _key_in(msgspec.json.decode(raw, type=_Object).metadata)
        except msgspec.DecodeError:
            return super().key_of(raw)  # it is then noted as malformed


def _key_in(metadata: _Metadata) -> bytes:
    """Return a digest of the name, since a second copy of a long one would add a quarter to what is held."""
    return hashlib.blake2b(f"{metadata.namespace}/{metadata.name}".encode(), digest_size=16).digest()


class Watch(Generic[T]):
    def __init__(
        self, cache: Cache, resource: Resource[T], path: str, query: Mapping[str, str], keep: Callable[[T], bool] | None
    ) -> None:
        self._cache = cache
        self._resource = resource
        self.path = path
        self._query = query
        self.objects = _ByName(Shelf(resource.bound, path), resource.decode, keep)
        self._lasts = max(1, min(_LONGEST_WATCH, int(cache.interval)))
        self._listed = -math.inf
        self._confirmed = -math.inf
        self._listing: asyncio.Task[ServiceError | None] | None = None
        self._is_late = False  # a pass has given up waiting for that list
        self._was_cut_short = False  # by the query's `pages`, so the watch has to bring the rest
        self._following: asyncio.Task[None] | None = None
        self._watches_again_at = -math.inf
        self._refusal: ServiceError | None = None  # one that another list would not mend

    @property
    def is_current(self) -> bool:
        """A frozen watch is silent too. Only a list, or a watch that ran to its end, shows that nothing is missing."""
        is_old = clock() - self._listed > _LISTS_EVERY * self._cache.interval and not self._resource.is_read_from_etcd
        is_due = is_old or self.objects.shelf.could_show_more
        return clock() - self._confirmed < self._lasts + _SLACK and not is_due

    async def listing(self) -> Listing[T]:
        """A list goes on when its pass has run out of time, and later passes do not wait for it."""
        if self._listing is None or self._listing.done():
            if self.is_current:
                return self._as_it_stands()
            if self._refusal and self._resource.is_read_from_etcd and clock() - self._listed < _SPARES_ETCD_FOR:
                raise ServiceError(f"{self._refusal}. healer lists them again within five minutes.")
            self._is_late = False
            self._listing = asyncio.create_task(self._list())
        elif self._is_late:
            raise ServiceError("The list has not ended yet. It goes on beside the passes.")
        try:
            failure = await asyncio.shield(self._listing)
        except asyncio.CancelledError:
            self._is_late = self._resource.can_wait
            raise
        if failure:
            raise copy.copy(failure)  # the one that is kept would keep the whole pass, by its traceback
        return self._as_it_stands()

    def _as_it_stands(self) -> Listing[T]:
        listing = self.objects.listing()
        lacks_some = self._was_cut_short and clock() - self._listed < _EVENTS_LAST
        return replace(listing, left_out=listing.left_out + lacks_some)

    async def stop(self) -> None:
        if self._listing:
            await cancel(self._listing)
        await self._stop_following()

    async def _stop_following(self) -> None:
        self._confirmed = -math.inf
        if self._following:
            await cancel(self._following)

    async def _list(self) -> ServiceError | None:
        """List, and then watch. A list that failed halfway goes on from its last page, where etcd alone serves it."""
        await self._stop_following()
        is_resumed = self.objects.token is not None and self._resource.is_read_from_etcd
        if not is_resumed:
            self.objects.start_again()
        api = replace(self._cache.api, can_wait=self._resource.can_wait)
        try:
            await api.collect(self.path, self._query, self.objects)
            if self._resource.is_read_from_etcd and (is_resumed or self._is_late):
                await self._watch(_SLACK)  # the list shows the moment at which it began
        except TooLargeError as error:
            self._give_up(error)
            return error
        except ServiceError as error:
            return error
        self._was_cut_short = self.objects.token is not None
        self.objects.token = None
        self._listed = clock()
        self._confirmed = clock()
        self._following = asyncio.create_task(self._follow())
        if self._is_late:
            self._cache.ask_for_a_pass()
        return None

    def _give_up(self, error: TooLargeError) -> None:
        self.objects.start_again()
        self._refusal = error
        self._listed = clock()
        self._confirmed = -math.inf

    async def _follow(self) -> None:
        pause = 1
        while True:
            await asyncio.sleep(self._watches_again_at - clock())
            began = clock()
            own_start = self.objects.revision
            wider_start = self._cache.revision_of(self._resource.is_part_of)
            try:
                await self._watch(self._lasts)
            except TooLargeError as error:
                return self._give_up(error)
            except ServiceError as error:
                structlog.get_logger().info("watch interrupted", path=self.path, cause=str(error))
                self._confirmed = -math.inf
                self._refusal = error if error.status == 429 else None
                if error.status in (410, 504):
                    return self._cache.ask_for_a_pass()
                if error.status in (403, 404):
                    return None  # each pass then lists
                self._watches_again_at = clock() + min(error.retry_after or 0, _LONGEST_RETRY_AFTER)
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_BACK_OFF)
            else:
                pause = 1
                self._refusal = None
                if clock() - began > self._lasts - 0.5:
                    self._confirmed = clock()
                    # Events have no bookmarks, so a watch that brings nothing would fall behind what etcd keeps.
                    if wider_start and self.objects.revision == own_start:
                        self.objects.revision = wider_start
                await asyncio.sleep(began + 1 - clock())

    async def _watch(self, seconds: int) -> None:
        params = {
            **{key: value for key, value in self._query.items() if key not in ("limit", "pages")},
            "watch": "1",
            "resourceVersion": self.objects.revision,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        if self._resource.watch_skips:
            params["fieldSelector"] += f",{self._resource.watch_skips}"
        async with contextlib.aclosing(self._cache.api.connection.lines(self.path, params, seconds)) as lines:
            async for line in lines:
                try:
                    self._apply(msgspec.json.decode(line, type=_Change))
                except msgspec.DecodeError as error:
                    raise ServiceError(f"The watch sent something malformed: {error}", status=410) from None

    def _apply(self, change: _Change) -> None:
        if change.type == "ERROR":
            failure = msgspec.json.decode(change.object, type=_Failure)
            if failure.code == 429:
                wait = failure.details.retry_after_seconds
                raise ServiceError("The API server answered 429", status=429, retry_after=wait)
            raise ServiceError("The watch fell too far behind", status=410)
        metadata = msgspec.json.decode(change.object, type=_Object).metadata
        self.objects.revision = metadata.resource_version
        if change.type == "BOOKMARK":
            return
        key = _key_in(metadata)
        self.objects.remove(key)
        item = self.objects.store(key, change.object)
        is_gone = change.type == "DELETED"
        if is_gone:
            self.objects.remove(key)
        if item:
            self._cache.changed(item, is_gone)
