"""Requests to the API server, with retries and paging. An Api cannot write unless it was made to."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Generic, TypeVar

import msgspec

from healer.errors import NotFoundError, ServiceError
from healer.kube.connection import Connection
from healer.model.text import shorten
from healer.retries import Freshness, read_pages, retrying

T = TypeVar("T")
Json = dict[str, Any]
Decode = Callable[[bytes | msgspec.Raw], T]

_PAGE_SIZE = 500
_MANAGER = {"fieldManager": "healer"}
_CALLS_AT_ONCE = 12
_LIST_RESTARTS = 2


class _PageMeta(msgspec.Struct):
    token: str | None = msgspec.field(default=None, name="continue")
    revision: str = msgspec.field(default="", name="resourceVersion")


class _Page(msgspec.Struct):
    metadata: _PageMeta
    items: list[msgspec.Raw]


@dataclass
class Listing(Generic[T]):
    items: list[T] = field(default_factory=list)
    malformed: list[str] = field(default_factory=list)
    revision: str = ""

    async def add(self, page: _Page, decode: Decode[T], keep: Callable[[T], bool] | None) -> None:
        self.revision = page.metadata.revision
        for number, raw in enumerate(page.items):
            if number % 25 == 0:
                await asyncio.sleep(0)  # lets requests go out meanwhile
            try:
                item = decode(raw)
            except msgspec.DecodeError as error:
                self.malformed.append(f"{name_of(raw)}: {shorten(str(error), 160)}")
                continue
            if keep is None or keep(item):
                self.items.append(item)

    def whole(self) -> list[T]:
        """For a caller that would take a skipped object for an absent one."""
        if self.malformed:
            raise ServiceError(f"A malformed object was skipped: {self.malformed[0]}")
        return self.items


def as_json(data: bytes | msgspec.Raw) -> Json:
    return msgspec.json.decode(data, type=Json)


def _refuse_writes() -> None:
    raise RuntimeError("a write was attempted outside the gate")


@dataclass(frozen=True)
class Api:
    connection: Connection
    before_write: Callable[[], None] = _refuse_writes
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CALLS_AT_ONCE))
    goes_stale: bool = False

    def writing(self, check: Callable[[], None] = lambda: None) -> "Api":
        """`check` runs just before each attempt at a write, and stops it by raising."""
        return replace(self, before_write=check)

    def while_fresh(self) -> "Api":
        """For writes that rest on reads of other objects: a late retry raises StaleError."""
        return replace(self, goes_stale=True)

    def urgent(self) -> "Api":
        """With a queue of its own, so that renewing a Lease never waits behind a mass clean-up."""
        return replace(self, slots=asyncio.Semaphore(_CALLS_AT_ONCE))

    @property
    def now(self) -> datetime:
        """The API server's clock at its latest answer. This machine's may be wrong."""
        if self.connection.server_time is None:
            raise ServiceError("The API server's answers have no Date header, so the time is not known")
        return self.connection.server_time

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        data = None if body is None else msgspec.json.encode(body)
        headers = {} if data is None else {"Content-Type": content_type}

        async def attempt() -> bytes:
            async with self.slots:
                if method != "GET":
                    self.before_write()
                return await self.connection.send(method, path, params or {}, data, headers)

        return await retrying(attempt, Freshness() if self.goes_stale else None)

    async def find(self, path: str, decode: Decode[T]) -> T | None:
        try:
            data = await self.request("GET", path)
        except NotFoundError:
            return None
        try:
            return decode(data)
        except msgspec.DecodeError as error:
            raise ServiceError(f"{path} is malformed: {error}") from None

    async def merge(self, path: str, patch: Json) -> bytes:
        return await self.request("PATCH", path, patch, params=_MANAGER, content_type="application/merge-patch+json")

    async def create(self, path: str, body: Json) -> bytes:
        return await self.request("POST", path, body, params=_MANAGER)

    async def put(self, path: str, body: Json) -> bytes:
        return await self.request("PUT", path, body, params=_MANAGER)

    async def list(
        self, path: str, decode: Decode[T], keep: Callable[[T], bool] | None = None, **params: str
    ) -> Listing[T]:
        """Page by page, holding only what is kept."""
        for _ in range(_LIST_RESTARTS):
            try:
                return await self._list(path, decode, keep, params)
            except ServiceError as error:
                # The token that comes with a 410 would give a list that never existed, so start again.
                if error.status != 410:
                    raise
        return await self._list(path, decode, keep, params)

    async def sample(self, path: str, decode: Decode[T], size: int) -> Listing[T]:
        listing = Listing[T]()
        await listing.add(await self._page(path, {"limit": str(size)}), decode, None)
        return listing

    async def _list(
        self, path: str, decode: Decode[T], keep: Callable[[T], bool] | None, params: Mapping[str, str]
    ) -> Listing[T]:
        listing, page = Listing[T](), _Page(_PageMeta(), [])
        first = {"limit": str(_PAGE_SIZE), **params}
        rest = {key: value for key, value in first.items() if key != "resourceVersion"}

        async def turn(token: str | None) -> str | None:
            """One page is decoded while the API server prepares the next."""
            nonlocal page
            fetching = self._page(path, {**rest, "continue": token} if token else first)
            page, _ = await asyncio.gather(fetching, listing.add(page, decode, keep))
            return page.metadata.token

        await read_pages(turn)
        await listing.add(page, decode, keep)
        return listing

    async def _page(self, path: str, params: Mapping[str, str]) -> _Page:
        try:
            return msgspec.json.decode(await self.request("GET", path, params=params), type=_Page)
        except msgspec.DecodeError as error:
            raise ServiceError(f"The answer for {path} is not a list: {error}") from None


def name_of(raw: bytes | msgspec.Raw) -> str:
    try:
        return str(as_json(raw)["metadata"]["name"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return "(an object with no name)"
