import signal

import pytest

from healer.cli import reporting
from healer.cli.options import Format
from healer.cli.printing import Printer
from healer.plan.result import PassResult


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and asyncio then installs no handler."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_a_command_never_spells_out_its_whole_pass(interruptible, monkeypatch, capfd):
    spelt = []
    monkeypatch.setattr(PassResult, "__repr__", lambda _: spelt.append("pass") or "")
    reporting.demo({}, Printer(Format.JSON))
    assert "ghost-node" in capfd.readouterr().out
    assert spelt == []
