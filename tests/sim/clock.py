"""An event loop that never waits: it moves its clock to the next timer instead."""

import asyncio
import selectors
from datetime import UTC, datetime, timedelta

MIDNIGHT = datetime(2026, 6, 3, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86400


class _Skipping(selectors.DefaultSelector):
    elapsed = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and no timer is set"
        self.elapsed += timeout
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipping = _Skipping()
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.elapsed

    def run_in_executor(self, executor, work, *args):
        """A thread would take real time."""
        done = self.create_future()
        done.set_result(work(*args))
        return done


def simulate(work):
    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        return runner.run(work)


def clock() -> float:
    return asyncio.get_running_loop().time()


def at(seconds: float) -> datetime:
    """Kubernetes keeps whole seconds."""
    return MIDNIGHT + timedelta(seconds=int(seconds))


def now() -> datetime:
    return at(clock())


def later(seconds: float, action, *args) -> None:
    asyncio.get_running_loop().call_later(seconds, action, *args)
