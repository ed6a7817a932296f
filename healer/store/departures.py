"""The departures' ConfigMaps: a small one for the latest, and a ring of pages that each take the next five hundred."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from healer.errors import StateError
from healer.kube import paths
from healer.kube.api import Api
from healer.kube.wire import Json, as_json
from healer.model import stores
from healer.model.departures import DEPARTURES_VERSION, Departure, Span
from healer.model.durations import Time
from healer.model.record import Record
from healer.model.typed_names import TypedName, bare_name
from healer.packing import pack, unpack
from healer.tasks import all_of

LATEST = "healer-departures"
PAGES = [f"{LATEST}-{number}" for number in range(22)]  # 21 are full at any time, which makes 10,500
PER_PAGE = 500
_MOST_PACKED_BYTES = stores.DEPARTURES.most_bytes * 7 // 10  # the rest leaves room for the index
_INDEX_KEY = "index.json"
_LINES_KEY = "departures.jsonl.gz"
_decode = msgspec.json.Decoder(Departure).decode_lines


class Index(Record, frozen=True, kw_only=True):
    moved: int = 0  # to the pages, ever
    watched: tuple[Span, ...] = ()
    recent: dict[str, Time] = msgspec.field(
        default_factory=dict
    )  # by a digest of their ids, so that none is recorded twice
    full_at: Time | None = None  # when `recent` last had to forget some. Events tell of nothing new before then


@dataclass(frozen=True)
class Page:
    manifest: Json = field(default_factory=dict)
    index: Index = field(default_factory=Index)
    lines: bytes = b""

    def encoded(self, lines: bytes, index: Index | None = None) -> Json:
        data = {"version": str(DEPARTURES_VERSION)}
        data |= {_INDEX_KEY: msgspec.json.encode(index).decode()} if index else {}
        packed = _packed_to_fit(lines)
        return self.manifest | {"data": data, "binaryData": {_LINES_KEY: packed}}


@dataclass(frozen=True)
class Kept:
    departures: Sequence[Departure] = ()
    watched: tuple[Span, ...] = ()
    since: datetime | None = None  # how far back they reach
    problems: tuple[str, ...] = ()


def _packed_to_fit(lines: bytes) -> str:
    """The names of pods give way, and never a departure."""
    packed = pack(lines)
    for most in (10, 3, 0):
        if len(packed) <= _MOST_PACKED_BYTES:
            break
        packed = pack(msgspec.json.Encoder().encode_lines(each.naming(most) for each in _decode(lines)))
    return packed


def decode_page(manifest: Json) -> Page:
    metadata = manifest["metadata"]
    data = manifest.get("data") or {}
    where = f"The ConfigMap {metadata.get('namespace')}/{metadata['name']}"
    if (version := data.get("version", "")).isdecimal() and int(version) > DEPARTURES_VERSION:
        raise StateError(f"{where} is in format {version}, and this healer reads {DEPARTURES_VERSION}. Upgrade it.")
    try:
        index = msgspec.json.decode(data.get(_INDEX_KEY, "{}"), type=Index)
        return Page(manifest, index, unpack(manifest["binaryData"][_LINES_KEY]))
    except (ValueError, KeyError) as error:
        raise StateError(f"{where} is damaged ({error}). Delete it; no repair needs it.") from None


async def load_page(api: Api, name: str) -> Page:
    manifest = await api.find(f"{paths.core(api.home.namespace, 'configmaps')}/{name}", as_json)
    return decode_page(manifest) if manifest else Page()


async def load_departures(api: Api, name: str | None = None) -> Kept:
    """Read the stored departures, or only those that bear a name. A damaged page hides no other."""
    problems: list[str] = []
    firsts: list[datetime] = []
    wanted = TypedName.of(bare_name(name or "")).name.lower().encode()

    async def read(page_name: str) -> tuple[Index, list[Departure]]:
        try:
            page = await load_page(api, page_name)
            firsts.extend(each.ended for each in _decode(page.lines.partition(b"\n")[0]))
            lines = page.lines.splitlines() if wanted in page.lines.lower() else []
            return page.index, _decode(b"\n".join(line for line in lines if wanted in line.lower()))
        except (StateError, msgspec.DecodeError) as error:
            problems.append(str(error))
            return Index(moved=len(PAGES) * PER_PAGE), []

    index, latest = await read(LATEST)
    pages = await all_of(map(read, PAGES[: -(-index.moved // PER_PAGE)]))
    found = {each.id: each for own in (*(own for _, own in pages), latest) for each in own}
    starts = [span.start for span in index.watched[:1] if index.moved <= len(PAGES) * PER_PAGE]
    matches = [each for each in found.values() if name is None or each.answers_to(name)]
    return Kept(matches, index.watched, min([*firsts, *starts], default=None), tuple(problems))
