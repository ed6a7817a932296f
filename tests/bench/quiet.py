"""The loop where nothing is wrong: what it costs, and whether it grows."""

import itertools
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tests.lab.background import Ticker
from tests.lab.command import HEALER

from .bench import Bench
from .figures import Figure, at_most, expect
from .fleet import Fleet
from .kubelets import post_ready
from .loop import running_loop
from .relay import relaying

_STATUS_EVERY = 300  # how often a kubelet posts a status that has not changed
_PROBE_TIMEOUT = 5  # the shortest in the chart
_LISTS_EVERY = 20  # minutes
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
    """the loop over the healthy fleet, at the default interval, beside the earlier release's dry run"""
    fleet, minutes, answers = bench.fleet, bench.sizes.intervals, []
    commands = {"healer": (HEALER, [])} | ({"earlier": (bench.earlier, ["--dry-run"])} if bench.earlier else {})
    with fleet.lent([]), ExitStack() as stack:
        relays = {name: stack.enter_context(relaying(fleet.pod.api_port)) for name in commands}
        loops = {}
        for name, (program, arguments) in commands.items():
            port = str(relays[name].server_address[1])
            loops[name] = stack.enter_context(
                running_loop(fleet, *arguments, program=program, KUBERNETES_SERVICE_PORT=port)
            )
        stack.enter_context(_kubelets_posting(fleet))
        # From the end of the first pass, which leaves out starting up, to the end of the next list at least.
        began, before = time.monotonic(), {name: (loops[name].process.cpu(), relays[name].received()) for name in loops}
        while time.monotonic() - began < 60 * minutes or (minutes >= _LISTS_EVERY and loops["healer"].lists < 2):
            expect(time.monotonic() - began < 60 * minutes + 180, "the loop never listed again")
            answers.append(loops["healer"].probe())
            for loop in loops.values():
                loop.passes()
            time.sleep(1)
        wall = time.monotonic() - began
        cpu = {name: loop.process.cpu() - before[name][0] for name, loop in loops.items()}
        read = {name: relay.received() - before[name][1] for name, relay in relays.items()}
        peak = {name: loop.stop().peak for name, loop in loops.items()}
    for name, loop in loops.items():
        expect(not loop.findings, f"{name} found something in a healthy fleet")
        cost = f"{cpu[name]:.1f} s of CPU, {read[name] / 1e6:.0f} MB, {peak[name]:.0f} MiB, {loop.lists} lists"
        yield Figure(f"{name}, {len(fleet.members):,} nodes, {wall:.0f} s", cost)
    yield at_most("share of a core", 100 * cpu["healer"] / wall, 10, "%")
    yield at_most(f"slowest of {len(answers)} probes", max(answers), _PROBE_TIMEOUT, " s")
    if bench.earlier:
        yield at_most("CPU against the earlier", cpu["healer"] / cpu["earlier"], 0.25)
        yield at_most("bytes against the earlier", read["healer"] / read["earlier"], 0.25)
        yield at_most("memory against the earlier", peak["healer"] / peak["earlier"], _FLAT)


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
