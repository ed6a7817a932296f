"""Writing Events beside the repairs. A flood slows the store of Events first, and no step may wait for it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime

import structlog

from healer.execute.events import OwnEvent, record_event
from healer.kube.api import CALLS_AT_ONCE, Api
from healer.kube.writing import WritingApi
from healer.model.text import pluralize
from healer.tasks import cancel, clock

_MOST_WAITING = 50_000  # 31 MiB, with the longest names
_LONGEST_SILENCE = 5.0  # seconds
_LONGEST_WAIT = 60.0


class EventQueue:
    def __init__(self, api: Api, *, can_wait: bool = False) -> None:
        self._api = replace(api.with_own_queue(), can_wait=can_wait)
        self._waiting: asyncio.Queue[OwnEvent] = asyncio.Queue(_MOST_WAITING)
        self._unconfirmed = 0
        self._failure = ""

    @property
    def now(self) -> datetime:
        return self._api.now

    def add(self, event: OwnEvent) -> None:
        self._unconfirmed += 1
        with contextlib.suppress(asyncio.QueueFull):
            self._waiting.put_nowait(event)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Say what is missing. A write that healer gave up on may still have landed."""
        if not self._unconfirmed:
            return ()
        missing = pluralize(self._unconfirmed, "Kubernetes Event")
        cause = self._failure or "The API server was too slow."
        return (f"Up to {missing} about healer's steps may be missing. Its log has every step. {cause}",)

    @contextlib.asynccontextmanager
    async def writing(self, stop: asyncio.Event) -> AsyncIterator[None]:
        """Write what the block adds. After the block, wait a limited time for the rest."""
        writers = [asyncio.create_task(self._write_each()) for _ in range(CALLS_AT_ONCE)]
        try:
            yield
        except Exception:  # the steps were taken all the same
            await self._wait_for_the_rest(stop)
            raise
        else:
            await self._wait_for_the_rest(stop)
        finally:
            await cancel(*writers)
            for warning in self.warnings:
                structlog.get_logger().warning("could not record an Event", cause=warning)

    async def _write_each(self) -> None:
        api = WritingApi(self._api)
        while True:
            event = await self._waiting.get()
            try:
                await record_event(api, event)
            except Exception as error:
                self._failure = str(error)
            else:
                self._unconfirmed -= 1
            self._waiting.task_done()

    async def _wait_for_the_rest(self, stop: asyncio.Event) -> None:
        deadline = clock() + _LONGEST_WAIT
        while True:
            before = self._unconfirmed
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_SILENCE):
                    await self._waiting.join()
                return
            none_was_written = self._unconfirmed == before
            if none_was_written or stop.is_set() or clock() >= deadline:
                return
