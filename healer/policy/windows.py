"""Maintenance windows, by the wall clock of their own time zone."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from healer.policy.values import DAYS, Clock, Day, Section, Timezone

_DAY = timedelta(days=1)
_LOOKS_AHEAD = 15  # days, since a clock change can skip a whole weekly window


class Window(Section):
    """A maintenance window. One that ends before it starts runs past midnight, and belongs to its first day."""

    days: tuple[Day, ...] = Field(default=DAYS, min_length=1)
    start: Clock = Field(default="00:00", alias="from")
    end: Clock = Field(default="24:00", alias="to")
    timezone: Timezone = "UTC"

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.start in (self.end, "24:00"):
            raise ValueError(
                f'a window from {self.start} to {self.end} is ambiguous; a whole day is "00:00" to "24:00"'
            )
        return self

    def describe(self) -> str:
        days = "daily" if set(self.days) == set(DAYS) else ", ".join(self.days)
        return f"{days} {self.start} to {self.end} {self.timezone}"


def _contains(window: Window, moment: datetime) -> bool:
    local = moment.astimezone(ZoneInfo(window.timezone))
    clock = local.strftime("%H:%M")
    today = DAYS[local.weekday()]
    yesterday = DAYS[local.weekday() - 1]
    if window.start < window.end:
        return today in window.days and window.start <= clock < window.end
    return (today in window.days and clock >= window.start) or (yesterday in window.days and clock < window.end)


def is_open(windows: Sequence[Window], moment: datetime) -> bool:
    return not windows or any(_contains(window, moment) for window in windows)


def next_common_opening(schedules: Sequence[tuple[Window, ...]], now: datetime) -> datetime | None:
    """Return the first moment from now at which every schedule has an open window, or None if there is none."""
    moment: datetime | None = now
    while moment and moment - now < _LOOKS_AHEAD * _DAY:
        closed = next((windows for windows in schedules if not is_open(windows, moment)), None)
        if closed is None:
            return moment
        moment = next_opening(closed, moment)
    return None


@lru_cache(maxsize=64)
def next_opening(windows: tuple[Window, ...], now: datetime) -> datetime | None:
    first = now.astimezone(UTC).replace(second=0, microsecond=0) + timedelta(minutes=1)
    if is_open(windows, first):
        return first
    for number in range(_LOOKS_AHEAD):
        day = first + number * _DAY
        moments = ((window, moment) for window in windows for moment in _could_open(window, day))
        if openings := [moment for window, moment in moments if _contains(window, moment)]:
            return min(openings)
    return None


def _could_open(window: Window, day: datetime) -> Iterator[datetime]:
    """Yield each moment in the 24 hours from `day` at which the window starts, or a clock change could open it."""
    zone = ZoneInfo(window.timezone)
    offsets = {moment.astimezone(zone).utcoffset() or timedelta(0) for moment in (day, day + _DAY)}
    midnight = day.replace(hour=0, minute=0)
    starts = timedelta(hours=int(window.start[:2]), minutes=int(window.start[3:]))
    moments = [midnight + starts - offset for offset in offsets]
    if len(offsets) > 1:  # clocks change on a quarter of an hour
        moments += [midnight + timedelta(minutes=minutes) for minutes in range(0, 24 * 60, 15)]
    return (day + (moment - day) % _DAY for moment in moments)
