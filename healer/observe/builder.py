"""A Snapshot being gathered. A read that fails is recorded, and never becomes an empty list."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from healer.errors import ServiceError
from healer.kube import sources
from healer.kube.api import Listing
from healer.model.snapshot import Kind, Snapshot, Source
from healer.model.text import pluralize
from healer.tasks import clock
from healer.telemetry.tracing import span

T = TypeVar("T")


def source_of(kind: Kind) -> str:
    return f"kubernetes/{kind}"


class SnapshotBuilder:
    def __init__(self, snapshot: Snapshot, timeout: float) -> None:
        self.snapshot = snapshot
        self._timeout = timeout
        self._deadline = clock() + timeout
        self.errors: dict[str, str | None] = {}  # by source; None where all went well
        self.forbidden: set[str] = set()  # the sources that Kubernetes did not let healer read

    def set(self, **fields: Any) -> None:
        self.snapshot = replace(self.snapshot, **fields)

    def warn(self, warning: str) -> None:
        self.set(warnings=tuple(dict.fromkeys([*self.snapshot.warnings, warning])))

    @contextlib.contextmanager
    def reading(self, *kinds: Kind, afresh: bool = True) -> Iterator[None]:
        """Count these kinds as read once the block has ended, unless a read in it failed.

        `afresh` forgets an earlier failure. It is for a read that replaces all that the snapshot held of them.
        """
        if afresh:
            self.set(unreadable=self.snapshot.unreadable.difference(kinds))
            for kind in kinds:
                self.errors.pop(source_of(kind), None)
        yield
        self.set(read=self.snapshot.read.union(kinds) - self.snapshot.unreadable)

    def mark_unreadable(self, kind: Kind) -> None:
        self.set(read=self.snapshot.read - {kind}, unreadable=self.snapshot.unreadable | {kind})

    def fail(self, source: Kind | str, error: str) -> None:
        if isinstance(source, Kind):
            self.mark_unreadable(source)
            if sources.is_optional(source):
                self.errors.pop(source_of(source), None)
                return
            source = source_of(source)
        self.errors[source] = self.errors.get(source) or error

    def seconds_for(self, kind: Kind) -> float:
        return self._timeout * sources.share_of_the_time(kind)

    async def attempt(
        self, source: Kind | str, read: Awaitable[T], failed: Callable[[ServiceError], None] | None = None
    ) -> T | None:
        name = source_of(source) if isinstance(source, Kind) else source
        self.errors.setdefault(name, None)
        seconds = self.seconds_for(source) if isinstance(source, Kind) else self._timeout
        try:
            with span(f"read {name}", source=name):
                async with asyncio.timeout_at(min(self._deadline, clock() + seconds)):
                    return await read
        except TimeoutError:
            self.fail(
                source,
                f"Reading did not end within {seconds:g} s. Raise HEALER_PASS_TIMEOUT if it is only slow.",
            )
        except ServiceError as error:
            if error.status == 403 and name.startswith("kubernetes") and not self.errors.get(name):
                self.forbidden.add(name)
            self.fail(source, str(error))
            if failed:
                failed(error)
        return None

    async def items(
        self, kind: Kind, read: Awaitable[Listing[T]], failed: Callable[[ServiceError], None] | None = None
    ) -> tuple[T, ...]:
        listing = await self.attempt(kind, read, failed)
        if listing and listing.malformed:
            self.fail(kind, f"Skipped {pluralize(len(listing.malformed), 'malformed object')}. {listing.malformed[0]}")
        if listing and listing.left_out:
            self.set(thinned=self.snapshot.thinned | {kind: listing.left_out})
        return tuple(listing.items) if listing else ()

    def finish(self) -> Snapshot:
        found = []
        for name, error in sorted(self.errors.items()):
            found.append(Source(name, error is None, error, True if error and name in self.forbidden else UNSET))
        return replace(self.snapshot, sources=tuple(found))
