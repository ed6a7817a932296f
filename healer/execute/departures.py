"""Recording departures, and when healer was watching. Losing them changes no decision, so a failure is only logged."""

import hashlib
from datetime import datetime, timedelta

import msgspec
import structlog
from msgspec.structs import replace

from healer.errors import HealerError
from healer.execute.config_maps import swap
from healer.kube.api import Api
from healer.kube.wire import Json
from healer.model import stores
from healer.model.departures import Departure, Span
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.observe.departures import DepartureWatch
from healer.store.departures import LATEST, PAGES, PER_PAGE, Index, load_page

_MOVED_TOGETHER = 100  # a divisor of a page's size
_REMEMBERED_FOR = timedelta(hours=3)  # longer than any Event that tells of it
_MOST_REMEMBERED = 5000
_MOST_SPANS = 500
_MOST_UNSAVED = 5000
_LONGEST_GAP = timedelta(minutes=16)
_NOTES_WATCHING_EVERY = timedelta(minutes=5)
log = structlog.get_logger()


class DepartureLog:
    def __init__(self, watch: DepartureWatch, api: Api | None) -> None:
        """Without `api` nothing is stored."""
        self.watch = watch
        self._api = api
        self._index: Index | None = None
        self._known: dict[str, datetime] = {}
        self._full_at: datetime | None = None
        self._unsaved: list[Departure] = []
        self._is_busy = False

    def __contains__(self, departure: object) -> bool:
        return _short(str(departure)) in self._known

    async def note(self, view: ClusterView) -> list[Departure]:
        """Log and store the machines that have left since the last call, and return them."""
        if self._is_busy or not view.snapshot.has(Kind.NODES, Kind.CLAIMS):
            return []
        self._is_busy = True
        new = []
        try:
            await self._recall()
            found = await self.watch.departures(view, self, self._full_at)
            new = [each for each in found if each.id not in self]
            self._known = _remembered(self._known, new, view.now)
            if new and len(self._known) == _MOST_REMEMBERED:
                self._full_at = view.snapshot.latest
            for each in new:
                log.info(
                    "machine left", **{key: value for key, value in msgspec.to_builtins(each).items() if key != "id"}
                )
            self._unsaved = [*self._unsaved[-_MOST_UNSAVED:], *new]
            if self._api and (self._unsaved or self._is_due(view.now)):
                await self._store(self._api, view.now)
            self._unsaved = []
        except HealerError as error:
            log.warning("could not record the departures", cause=str(error))
        finally:
            self._is_busy = False
        return new

    async def _recall(self) -> None:
        if self._api and self._index is None:
            self._index = Index()  # a store that cannot be read must not stop the log and the metric
            self._index = (await load_page(self._api, LATEST)).index
            self._known |= self._index.recent
            self._full_at = self._index.full_at

    def _is_due(self, now: datetime) -> bool:
        return not (self._index and self._index.watched and now - self._index.watched[-1].end < _NOTES_WATCHING_EVERY)

    async def _store(self, api: Api, now: datetime) -> None:
        """A page is written before the latest give its lines up. Readers drop what a kill in between repeats."""
        index = Index()

        async def edit() -> Json:
            nonlocal index
            latest = await load_page(api, LATEST)
            index = latest.index
            lines = latest.lines.splitlines(keepends=True)
            new = [each for each in self._unsaved if _short(each.id) not in index.recent]
            lines += (msgspec.json.encode(each) + b"\n" for each in new)
            while len(lines) >= _MOVED_TOGETHER:
                await _move(api, b"".join(lines[:_MOVED_TOGETHER]), index.moved)
                index = replace(index, moved=index.moved + _MOVED_TOGETHER)
                lines = lines[_MOVED_TOGETHER:]
            index = replace(index, recent=_remembered(index.recent, new, now), watched=_watched(index.watched, now))
            index = replace(index, full_at=self._full_at or index.full_at)
            return latest.encoded(b"".join(lines), index)

        await swap(api, stores.DEPARTURES, LATEST, edit)
        self._index = index


async def _move(api: Api, lines: bytes, moved: int) -> None:
    name = PAGES[moved // PER_PAGE % len(PAGES)]

    async def edit() -> Json:
        page = await load_page(api, name)
        return page.encoded(b"".join(page.lines.splitlines(keepends=True)[: moved % PER_PAGE]) + lines)

    await swap(api, stores.DEPARTURES, name, edit)


def _short(departure_id: str) -> str:
    return hashlib.sha256(departure_id.encode()).hexdigest()[:10]


def _remembered(known: dict[str, datetime], new: list[Departure], now: datetime) -> dict[str, datetime]:
    kept = [(key, at) for key, at in known.items() if now - at < _REMEMBERED_FOR]
    return dict([*kept, *((_short(each.id), now) for each in new)][-_MOST_REMEMBERED:])


def _watched(spans: tuple[Span, ...], now: datetime) -> tuple[Span, ...]:
    if spans and now - spans[-1].end < _LONGEST_GAP:
        return (*spans[:-1], Span(spans[-1].start, max(now, spans[-1].end)))
    return (*spans, Span(now, now))[-_MOST_SPANS:]
