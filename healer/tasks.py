"""Running coroutines side by side, and stopping them."""

import asyncio
import contextlib
import copy
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import Any, Generic, TypeVar

from healer.errors import HealerError

T = TypeVar("T")


class StoppedError(HealerError):
    pass


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, but the result is not the task's: Python 3.11 ends by building that one's whole `repr`."""
    results: list[T] = []

    async def keep_result() -> None:
        results.append(await work)

    asyncio.run(keep_result())  # noqa: TID251
    return results[0]


def clock() -> float:
    """Seconds, by the event loop's own clock, which `asyncio.sleep` also follows."""
    return asyncio.get_running_loop().time()


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """The first error is raised only once the rest has ended, so that nothing runs on unseen."""
    work = list(work)
    if len(work) == 1:  # as for most of a machine's reads, where a task would only cost time
        return [await work[0]]
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]


async def unless_stopped(work: Coroutine[Any, Any, T], stop: asyncio.Event) -> T:
    task = asyncio.create_task(work)
    stopping = asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([task, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(task, stopping)
    if task.cancelled():
        raise StoppedError("healer was asked to stop")
    return task.result()


async def cancel(*tasks: "asyncio.Task[Any]") -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


class Priority:
    """While urgent work has it, for a second at most, work that can wait does."""

    def __init__(self) -> None:
        self._holders: set[asyncio.Future[None]] = set()

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        self._holders.add(holder := asyncio.ensure_future(asyncio.sleep(1)))
        holder.add_done_callback(self._holders.remove)
        try:
            yield
        finally:
            holder.cancel()

    async def give_way(self) -> None:
        if self._holders:
            await asyncio.wait(self._holders)


class SharedRead(Generic[T]):
    """One costly read that serves every caller for a short while."""

    def __init__(self, read: Callable[[], Awaitable[T]], lasts: float) -> None:
        self._read = read
        self._lasts = lasts
        self._reading = asyncio.Lock()
        self._ended = -math.inf
        self._outcome: tuple[T] | HealerError | None = None

    async def get(self) -> T:
        asked = clock()
        async with self._reading:
            if self._outcome is None or asked - self._ended > self._lasts:
                try:
                    self._outcome = (await self._read(),)
                except HealerError as error:  # shared too, or each caller in turn would wait out a time-out
                    self._outcome = copy.copy(error)  # without the traceback, which holds all that its callers do
                self._ended = clock()
            if isinstance(self._outcome, HealerError):
                raise copy.copy(self._outcome)
            return self._outcome[0]
