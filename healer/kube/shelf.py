"""Holding one list's records within a bound in bytes."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from healer.errors import ServiceError

T = TypeVar("T")

MIB = 2**20
_BYTES_AROUND_A_RECORD = 400  # what Python adds to its values, and its key
_BYTES_OF_A_COUNT = 130


@dataclass(frozen=True)
class Detail(Generic[T]):
    """Which records may give way, and in what order."""

    room: int
    is_needed: Callable[[T], bool]  # by a guard, so it never gives way
    likeness: Callable[[T], Hashable]  # one of each likeness stays before a second of any
    rank: Callable[[T], float]  # the lowest stays longest
    owner: Callable[[T], Hashable] = lambda _: None  # owners share the room equally, so one's flood hides no other
    # Where the number of objects matters, this makes a record stand for so many like ones.
    standing_for: Callable[[T, int], T] | None = None


@dataclass(frozen=True)
class Bound(Generic[T]):
    most_bytes: int  # of what cannot give way. A longer list is refused
    detail: Detail[T] | None = None
    is_streamed: bool = False  # the API server sends it in one answer, however long


class TooLargeError(ServiceError):
    pass


class Shelf(Generic[T]):
    def __init__(self, bound: Bound[T], path: str) -> None:
        self.bound = bound
        self._path = path
        self.is_wanted: Callable[[T], bool] = lambda _: True  # other detail gives way first
        self.clear()

    def clear(self) -> None:
        self._records: dict[Hashable, T] = {}
        self._needed_sizes: dict[Hashable, int] = {}
        self._needed_bytes = 0
        self._detail_sizes: dict[Hashable, int] = {}
        self._detail_bytes = 0
        self._counted: dict[int, int] = {}  # the hash of its likeness, by the hash of its key
        self._dropped = 0

    @property
    def left_out(self) -> int:
        return len(self._counted) + self._dropped

    def put(self, key: Hashable, record: T) -> None:
        self.remove(key)
        self._records[key] = record
        size = _size_of(record)
        detail = self.bound.detail
        if detail is None or detail.is_needed(record):
            self._needed_sizes[key] = size
            self._needed_bytes += size
        else:
            self._detail_sizes[key] = size
            self._detail_bytes += size
            if self._detail_bytes > detail.room:
                self._make_room(detail)
        if self._needed_bytes + len(self._counted) * _BYTES_OF_A_COUNT > self.bound.most_bytes:
            limit = self.bound.most_bytes // MIB
            raise TooLargeError(f"What healer needs of {self._path} goes past its limit of {limit} MiB")

    def remove(self, key: Hashable) -> None:
        self._counted.pop(hash(key), None)
        self._records.pop(key, None)
        self._detail_bytes -= self._detail_sizes.pop(key, 0)
        self._needed_bytes -= self._needed_sizes.pop(key, 0)

    def records(self) -> list[T]:
        """Return what is kept. Each record that is only counted is added to the first like one."""
        detail = self.bound.detail
        if self._dropped and self._is_half_empty:  # what was dropped was older, so it has expired too
            self._dropped = 0
        if not (detail and detail.standing_for and self._counted):
            return list(self._records.values())
        more = Counter(self._counted.values())
        records = dict(self._records)
        for key in sorted(self._detail_sizes, key=lambda key: detail.rank(records[key])):
            if number := more.pop(hash(detail.likeness(records[key])), 0):
                records[key] = detail.standing_for(records[key], number + 1)
        return list(records.values())

    @property
    def could_show_more(self) -> bool:
        """Whether there is room again for counted records of which no like one is left."""
        detail = self.bound.detail
        if not (detail and self._counted and self._is_half_empty):
            return False
        shown = {hash(detail.likeness(self._records[key])) for key in self._detail_sizes}
        return not shown.issuperset(self._counted.values())

    @property
    def _is_half_empty(self) -> bool:
        return self.bound.detail is not None and self._detail_bytes < self.bound.detail.room / 2

    def _make_room(self, detail: Detail[T]) -> None:
        """Free a quarter of the room at once, so that the sorting is rare."""
        records = self._records
        seen: set[Hashable] = set()
        turns = Counter[Hashable]()
        places: dict[Hashable, tuple[bool, bool, int]] = {}
        for key in sorted(self._detail_sizes, key=lambda key: detail.rank(records[key])):
            is_wanted = self.is_wanted(records[key])
            like = (is_wanted, detail.likeness(records[key]))
            group = (not is_wanted, like in seen)
            queue = (group, detail.owner(records[key]))
            turns[queue] += 1
            places[key] = (*group, turns[queue])
            seen.add(like)
        order = sorted(places, key=lambda key: places[key])
        while self._detail_bytes > detail.room * 3 / 4:
            key = order.pop()
            record = records[key]
            self.remove(key)
            if detail.standing_for:
                self._counted[hash(key)] = hash(detail.likeness(record))
            else:
                self._dropped += 1


def _size_of(record: object) -> int:
    return len(msgspec.msgpack.encode(record)) + _BYTES_AROUND_A_RECORD
