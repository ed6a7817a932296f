"""The one retry policy of all adapters. The SDKs' own retries are off, so that they do not multiply."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from healer.errors import ServiceError, StaleError
from healer.tasks import clock

T = TypeVar("T")

_ATTEMPTS = 3
_LONGEST_WAIT = 30.0  # a service that asks for more is left alone until the next pass
_MOST_PAGES = 2000
_READS_STAY_FRESH = 2.0  # seconds


class Freshness:
    """How long reads may be acted on. No precondition on a pod, claim or machine notices that its node recovered."""

    def __init__(self, lasts: float = _READS_STAY_FRESH) -> None:
        self._ends = clock() + lasts

    def check(self, delay: object) -> None:
        if clock() > self._ends:
            raise StaleError(f"The write was held up until healer's reads were too old to act on. {delay}")


def _is_worth_retrying(error: BaseException) -> bool:
    return isinstance(error, ServiceError) and error.transient and (error.retry_after or 0) <= _LONGEST_WAIT


def _failure(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _wait(state: RetryCallState) -> float:
    error = _failure(state)
    asked = error.retry_after if isinstance(error, ServiceError) else None
    return (asked or 0) + random.uniform(0.1, 0.5) * state.attempt_number


async def retrying(attempt: Callable[[], Awaitable[T]], freshness: Freshness | None = None) -> T:
    """Try a few times. With `freshness`, a retry that would come late raises StaleError instead."""
    # Nearly every call works at once, so tenacity, which is costly to set up, comes in only after a failure.
    try:
        return await attempt()
    except ServiceError as error:
        if not _is_worth_retrying(error):
            raise
        return await _try_again(attempt, error, freshness)


async def _try_again(attempt: Callable[[], Awaitable[T]], first: ServiceError, freshness: Freshness | None) -> T:
    failure = None
    policy = AsyncRetrying(
        retry=retry_if_exception(_is_worth_retrying), stop=stop_after_attempt(_ATTEMPTS), wait=_wait, reraise=True
    )
    async for each in policy:
        if freshness and failure:
            freshness.check(failure)
        with each:
            if failure is None:
                raise first  # so that tenacity counts it, and waits as it asks
            return await attempt()
        failure = _failure(each.retry_state)
    raise AssertionError("tenacity re-raises the last error")


def retry_after_seconds(header: str | None) -> float | None:
    return float(header) if header and header.isascii() and header.isdigit() else None


async def read_pages(page: Callable[[str | None], Awaitable[str | None]]) -> None:
    """`page` takes a token and gives the next. Only a missing token ends a list; an empty page does not."""
    seen: set[str] = set()
    token = await page(None)
    while token:
        if token in seen:
            raise ServiceError("The listing never ends: its pages go round in a circle")
        if len(seen) >= _MOST_PAGES:
            raise ServiceError(f"The listing never ends, or not within {_MOST_PAGES} pages")
        seen.add(token)
        token = await page(token)
