"""Running a program, and what it cost."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from tests.lab.clock import wait_until

from .figures import expect


def program(name: str) -> list[str]:
    return [sys.executable, "-I", str(Path(__file__).parent / "programs" / f"{name}.py")]


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak: float  # MiB

    def __str__(self) -> str:
        return f"{self.wall:.2f} s, {self.cpu:.2f} s of CPU, {self.peak:.0f} MiB"


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


@dataclass(frozen=True)
class Ended:
    code: int
    cost: Cost
    stdout: str
    stderr: str

    def expect_code(self, *codes: int) -> None:
        expect(self.code in codes, f"exit code {self.code}\n{self.stdout[:1500]}\n{self.stderr[-1500:]}")


class Metered:
    """A running program. Leaving the block kills it."""

    def __init__(self, command: Sequence, env: dict[str, str], directory: Path):
        self._folder = folder = Path(tempfile.mkdtemp(dir=directory))
        self.log = folder / "err"
        with (folder / "out").open("w") as out, self.log.open("w") as err:
            self._meter = subprocess.Popen(
                [*program("meter"), folder / "pid", folder / "cost", *command],
                env=env,
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception) -> None:
        self._meter.stdin.close()
        self._meter.wait()

    def running(self) -> bool:
        return self._meter.poll() is None

    def wait(self, timeout: float = 300) -> Ended:
        self._meter.wait(timeout)
        code, *cost = (self._folder / "cost").read_text().split()
        return Ended(int(code), Cost(*map(float, cost)), (self._folder / "out").read_text(), self.log.read_text())

    def stop(self) -> Ended:
        os.kill(self._pid(), signal.SIGTERM)
        return self.wait(60)

    def cpu(self) -> float:
        """Seconds so far."""
        user, system = Path(f"/proc/{self._pid()}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def resident(self) -> float:
        """MiB now."""
        return int(Path(f"/proc/{self._pid()}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def _pid(self) -> int:
        file = self._folder / "pid"
        return int(wait_until(lambda: file.exists() and file.read_text(), what="the program to start"))
