"""The loop where nothing is wrong: what it costs, and whether it grows."""

import itertools
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tests.lab.background import Ticker

from .bench import Bench
from .figures import Figure, at_most, expect
from .fleet import Fleet
from .kubelets import post_ready
from .loop import running_loop

_STATUS_EVERY = 300  # how often a kubelet posts a status that has not changed
_PROBE_TIMEOUT = 5  # the shortest in the chart
_SMALL_FLEET = 20
_FLAT = 1.05


@contextmanager
def _kubelets_posting(fleet: Fleet) -> Iterator[None]:
    """Even a quiet fleet keeps the Node watch busy."""
    began, members, posted = time.monotonic(), itertools.cycle(fleet.members), 0

    def catch_up() -> None:
        nonlocal posted
        due = int((time.monotonic() - began) * len(fleet.members) / _STATUS_EVERY)
        for member in itertools.islice(members, due - posted):
            post_ready(fleet, member, True, "5h")
        posted = due

    ticker = Ticker(catch_up, 0.1)
    try:
        yield
    finally:
        ticker.stop()


def idle(bench: Bench) -> Iterator[Figure]:
    """the loop over the healthy fleet, at the default interval"""
    fleet, intervals, answers = bench.fleet, bench.sizes.intervals, []
    with fleet.lent([]), running_loop(fleet) as loop, _kubelets_posting(fleet):
        # From the end of one pass to the end of another, which leaves out starting up.
        began, cpu = time.monotonic(), loop.process.cpu()
        while loop.passes() <= intervals:
            expect(time.monotonic() - began < 180 * intervals, "the passes stopped")
            answers.append(loop.probe())
            time.sleep(0.2)
        cpu, wall = loop.process.cpu() - cpu, time.monotonic() - began
        resident, cost = loop.process.resident(), loop.stop()
    expect(not loop.findings, "healer found something in a healthy fleet")
    yield Figure(f"{len(fleet.members):,} nodes, {intervals} passes", f"{cpu:.1f} s of CPU in {wall:.0f} s")
    yield Figure("memory", f"{cost.peak:.0f} MiB at the peak, {resident:.0f} MiB after a pass")
    yield at_most("share of a core", 100 * cpu / wall, 10, "%")
    yield at_most(f"slowest of {len(answers)} probes", max(answers), _PROBE_TIMEOUT, " s")


def memory(bench: Bench) -> Iterator[Figure]:
    """the loop's memory over many passes of a small fleet"""
    passes, samples = bench.sizes.passes, []
    with Fleet(_SMALL_FLEET) as fleet, running_loop(fleet, HEALER_INTERVAL="10ms") as loop:
        for number in range(1, passes + 1):
            loop.await_pass(number)
            samples.append(loop.process.resident())
        cost = loop.stop()
    expect(not loop.findings, "healer found something in a healthy fleet")
    # The first tenth is for warming up.
    tenth = max(passes // 10, 1)
    early, late = statistics.median(samples[tenth : 2 * tenth]), statistics.median(samples[-tenth:])
    yield Figure(f"{_SMALL_FLEET} nodes, {passes:,} passes", cost)
    yield Figure("second tenth, and last", f"{early:.1f} MiB, {late:.1f} MiB")
    yield at_most("growth", late / early, _FLAT)
