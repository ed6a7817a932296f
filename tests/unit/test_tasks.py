import asyncio
import signal

import pytest

from healer.cli import reporting
from healer.cli.options import Format
from healer.cli.printing import Printer
from healer.plan.result import PassResult
from healer.tasks import Priority, clock
from tests.sim.clock import simulate


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and asyncio then installs no handler."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_a_command_never_spells_out_its_whole_pass(interruptible, monkeypatch, capfd):
    spelt = []
    monkeypatch.setattr(PassResult, "__repr__", lambda _: spelt.append("pass") or "")
    reporting.demo({}, Printer(Format.JSON), every_rule=False)
    assert "ghost-node" in capfd.readouterr().out
    assert spelt == []


@pytest.mark.parametrize(("held_for", "waited"), [(0.25, 0.25), (60, 1)])
def test_work_gives_way_until_the_urgent_work_is_done_or_for_a_second(held_for, waited):
    async def waits():
        priority = Priority()

        async def urgent():
            with priority.taken():
                await asyncio.sleep(held_for)

        task = asyncio.create_task(urgent())
        await asyncio.sleep(0)
        began = clock()
        await priority.give_way()
        await priority.give_way()
        seconds = clock() - began
        await task
        return seconds

    assert simulate(waits()) == pytest.approx(waited, abs=0.01)
