"""Runs the installed `healer` command, and reads what it printed."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .background import Child

HEALER = Path(sys.executable).parent / "healer"


@dataclass(repr=False)
class Result:
    args: list[str]
    code: int
    stdout: str
    stderr: str

    def __repr__(self) -> str:
        return f"{' '.join(self.args)} exited {self.code}\n--- stdout\n{self.stdout}\n--- stderr\n{self.stderr}"

    @property
    def json(self):
        try:
            return json.loads(self.stdout)
        except ValueError:
            raise AssertionError(f"the output is not JSON: {self}") from None

    @property
    def findings(self) -> list[dict]:
        return self.json["findings"]

    def finding(self, name_or_rule: str) -> dict:
        found = [each for each in self.findings if name_or_rule in (each["rule"], each["object"]["name"])]
        assert len(found) == 1, f"{len(found)} findings for {name_or_rule}: {self}"
        return found[0]

    @property
    def outcomes(self) -> dict[str, tuple]:
        outcomes = {each["object"]["name"]: (each["rule"], each["outcome"], each["reason"]) for each in self.findings}
        assert len(outcomes) == len(self.findings), f"two findings share a name: {self}"
        return outcomes


class Process:
    """Its streams go to files, so that it never blocks on a pipe and can be read while it runs."""

    def __init__(
        self, command: list, env: dict[str, str], cwd: Path, streams: Path, input=None, popen=subprocess.Popen
    ):
        self.args = [str(part) for part in command]
        self._streams = streams
        (streams / "in").write_text(input or "")
        with (streams / "in").open() as stdin, (streams / "out").open("w") as out, (streams / "err").open("w") as err:
            self._child = Child(command, popen, env=env, cwd=cwd, stdin=stdin, stdout=out, stderr=err)
        self.pid = self._child.process.pid

    @property
    def stdout(self) -> str:
        return (self._streams / "out").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._streams / "err").read_text(errors="replace")

    def running(self) -> bool:
        return self._child.running()

    def send_signal(self, number: int) -> None:
        self._child.process.send_signal(number)

    def terminate(self) -> None:
        self._child.process.terminate()

    def kill(self) -> None:
        """Returns once it is dead."""
        self._child.stop()

    def wait(self, timeout: float = 120) -> Result:
        try:
            self._child.process.wait(timeout)
            late = False
        except subprocess.TimeoutExpired:
            late = True
        self._child.stop()
        result = Result(self.args, self._child.process.returncode, self.stdout, self.stderr)
        print(result)  # pytest shows it if the test fails
        assert not late, f"still running after {timeout}s: {result}"
        assert "Traceback (most recent call last)" not in result.stderr, result
        return result
