"""The loop over an untidy fleet: what it costs, and whether it grows."""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack

from tests.bench.kubelets import kill
from tests.bench.untidy import untidy
from tests.lab.clock import wait_until
from tests.lab.command import HEALER

from .bench import Bench
from .figures import Figure, at_most, expect
from .fleet import Fleet
from .loop import running_loop
from .relay import relaying

_PROBE_TIMEOUT = 5  # the shortest in the chart
_FLAT = 1.05
_GHOST_EVERY = 20  # passes


def _side_by_side(bench: Bench, fleet: Fleet, minutes: float) -> Iterator[Figure]:
    commands = {"healer": (HEALER, [])}
    if bench.earlier:  # only one of them could lead, so both run dry
        commands = {"healer": (HEALER, ["--dry-run"]), "earlier": (bench.earlier, ["--dry-run"])}
    with untidy(fleet), ExitStack() as stack:
        relays, loops, answers = {name: stack.enter_context(relaying(fleet.pod.api_port)) for name in commands}, {}, []
        for name, (program, arguments) in commands.items():
            port = str(relays[name].server_address[1])
            loops[name] = stack.enter_context(
                running_loop(fleet, *arguments, program=program, KUBERNETES_SERVICE_PORT=port)
            )
        # From the end of the first pass, which leaves out starting up.
        fleet.lab.clear_audit()
        began, before = time.monotonic(), {name: (loops[name].process.cpu(), relays[name].received()) for name in loops}
        # At a whole number of intervals, the loop that was started first would often have made one pass more.
        while time.monotonic() - began < 60 * int(minutes) + 30:
            took = {name: loop.probe() for name, loop in loops.items()}  # each pays for its answers
            answers.append(took["healer"])
            passes = {name: loop.passes() for name, loop in loops.items()}
            time.sleep(1)
        cpu = {name: loop.process.cpu() - before[name][0] for name, loop in loops.items()}
        read = {name: relay.received() - before[name][1] for name, relay in relays.items()}
        peak = {name: loop.stop().peak for name, loop in loops.items()}
        audit = fleet.lab.audit()
    expect(not any(each.write and each.resource in ("nodes", "nodeclaims") for each in audit), "healer touched a node")
    for name in loops:
        cost = f"{cpu[name]:.1f} s of CPU, {read[name] / 1e6:.0f} MB, {peak[name]:.0f} MiB, {passes[name]} passes"
        yield Figure(f"{name}, {len(fleet.members):,} nodes, {int(minutes) + 0.5} min", cost)
    yield at_most("lists of Events", sum((each.verb, each.resource) == ("list", "events") for each in audit), 0, "")
    yield at_most(f"slowest of {len(answers)} probes", max(answers), _PROBE_TIMEOUT, " s")
    if bench.earlier:
        yield at_most("CPU against the earlier", cpu["healer"] / cpu["earlier"], _FLAT)
        yield at_most("bytes against the earlier", read["healer"] / read["earlier"], _FLAT)
        yield at_most("memory against the earlier", peak["healer"] / peak["earlier"], _FLAT)


def idle(bench: Bench) -> Iterator[Figure]:
    """the loop at the default interval, beside the earlier release"""
    return _side_by_side(bench, bench.watched, bench.sizes.intervals)


def large(bench: Bench) -> Iterator[Figure]:
    """the same over the large fleet, for half as long"""
    return _side_by_side(bench, bench.fleet, bench.sizes.intervals / 2)


def memory(bench: Bench) -> Iterator[Figure]:
    """the loop's memory over many passes, in which it clears ghosts"""
    fleet, passes, samples = bench.watched, bench.sizes.passes, []
    victims = fleet.members[:-1:2][: passes // _GHOST_EVERY]
    with untidy(fleet), fleet.lent(victims), running_loop(fleet, HEALER_INTERVAL="250ms") as loop:
        for number in range(1, passes + 1):
            if number % _GHOST_EVERY == 0:
                kill(fleet, victims[number // _GHOST_EVERY - 1], silent_for=70)
            loop.await_pass(number)
            samples.append(loop.process.resident())
        wait_until(lambda: fleet.names("Node").isdisjoint(each.name for each in victims), 60, "every ghost to go")
        cost = loop.stop()
    # The first tenth is for warming up.
    tenth = max(passes // 10, 1)
    early, late = statistics.median(samples[tenth : 2 * tenth]), statistics.median(samples[-tenth:])
    yield Figure(f"{passes:,} passes, {len(victims)} ghosts", cost)
    yield Figure("second tenth, and last", f"{early:.1f} MiB, {late:.1f} MiB")
    yield at_most("growth", late / early, _FLAT)
