"""What two plans share when one process carries them out side by side: the Lease, and the machines."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from healer.execute.lease import Lease
from healer.plan.planner import Plan
from healer.state.repairs import key_of

_REMEMBERED_FOR = timedelta(hours=1)  # longer than any pass


class SharedLease:
    """Held from the first `join` until the last `leave`."""

    def __init__(self, lease: Lease) -> None:
        self.check, self._lease = lease.check, lease
        self._users, self._changing, self._kept = 0, asyncio.Lock(), contextlib.AsyncExitStack()

    async def join(self, timeout: float) -> None:
        async with self._changing:
            if not self._users:
                await self._lease.acquire(timeout)
                await self._kept.enter_async_context(self._lease.kept())
            self._users += 1

    async def leave(self) -> None:
        async with self._changing:
            self._users -= 1
            if not self._users:
                await self._kept.aclose()


class InHand:
    """One machine is repaired, counted and announced by one plan."""

    def __init__(self) -> None:
        self._busy: set[str] = set()
        self._ended: dict[str, tuple[datetime, bool]] = {}  # when, and whether by a full pass

    @contextlib.contextmanager
    def share_of(self, plan: Plan, now: Callable[[], datetime]) -> Iterator[Plan]:
        """Without what another plan is repairing, or has repaired since this one was observed."""
        # Full passes follow one another, so one never overtakes the next.
        overtaken = {
            key for key, (at, full) in self._ended.items() if at >= plan.view.now and not (full and plan.is_full)
        }
        others = self._busy | overtaken
        own = replace(plan, decisions=tuple(each for each in plan.decisions if key_of(each.finding) not in others))
        keys = {key_of(each.finding) for each in own.planned}
        self._busy |= keys
        try:
            yield own
        finally:
            self._busy -= keys
            recent = {key: each for key, each in self._ended.items() if plan.view.now - each[0] < _REMEMBERED_FOR}
            self._ended = recent | {key: (now(), plan.is_full) for key in keys}
