"""Ages, timestamps and waiting."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Age = str | float


def seconds(age: Age) -> float:
    """Reads "3h" or "1h30m". A number is seconds already, and a leading minus points to the future."""
    if not isinstance(age, str):
        return age
    if not re.fullmatch(r"-?(\d+[smhd])+", age):
        raise ValueError(f"not an age: {age!r}")
    total = sum(int(number) * UNITS[unit] for number, unit in re.findall(r"(\d+)([smhd])", age))
    return -total if age.startswith("-") else total


def moment(age: Age = 0) -> datetime:
    return datetime.now(UTC) - timedelta(seconds=seconds(age))


def ago(age: Age = 0) -> str:
    return moment(age).strftime("%Y-%m-%dT%H:%M:%SZ")


def ago_micro(age: Age = 0) -> str:
    """Leases insist on six fractional digits."""
    return moment(age).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def wait_until(predicate: Callable, timeout: float = 30, what: str | None = None):
    """Returns the predicate's first true value."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout}s for {what or getattr(predicate, '__qualname__', predicate)}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.2)
    return value
