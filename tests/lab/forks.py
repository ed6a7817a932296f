"""Starts healer by forking a process that has imported it, which saves a second of imports on each start."""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from .background import Child

PRELOADED = (
    *(f"healer.cli.{name}" for name in ("app", "running", "heal", "controls", "doctor", "history")),
    *(f"healer.{name}" for name in ("clouds.aws", "clouds.azure", "service.loop", "offline.load")),
    *(f"kubernetes_asyncio.{name}" for name in ("client", "config")),
    "opentelemetry.sdk.metrics",
)
_NO_LOGIN = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "endpoint_url": "http://127.0.0.1:9"}


class Forker:
    def __init__(self, env: dict[str, str]):
        """aiohttp reads the trusted certificates when it is imported, so `env` must name those of every fork."""
        self._socket, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        self._lock = threading.Lock()
        with theirs:
            command, root = [sys.executable, "-m", __name__, theirs.fileno()], Path(__file__).parents[2]
            self._child = Child(command, env=env, cwd=root, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)

    def close(self) -> None:
        self._child.stop()
        self._socket.close()

    def popen(self, command: list[str], *, env, cwd, stdin, stdout, stderr) -> "Fork":
        reading, writing = os.pipe()
        request = json.dumps({"argv": command, "env": env, "cwd": str(cwd)}).encode()
        with self._lock:
            socket.send_fds(self._socket, [request], [stdin.fileno(), stdout.fileno(), stderr.fileno(), writing])
        os.close(writing)
        return Fork(command, reading)


class Fork:
    """The part of Popen that the lab uses. The pipe brings the process's id, and then its exit code."""

    def __init__(self, args: list[str], pipe: int):
        self.args, self.returncode, self._ended = args, None, threading.Event()
        self.pid = int(os.read(pipe, 10))
        # One thread owns the pipe: a second that waited on it would wait for ever once the first had closed it.
        threading.Thread(target=self._await_end, args=(pipe,), daemon=True).start()

    def _await_end(self, pipe: int) -> None:
        self.returncode = int(os.read(pipe, 10) or -signal.SIGKILL)
        os.close(pipe)
        self._ended.set()

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if not self._ended.wait(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def _run(request: dict, streams: list[int]) -> int:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.environ.clear()
    os.environ.update(request["env"])
    os.chdir(request["cwd"])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = request["argv"]
    try:
        import_module("healer.cli.app").main()
    except SystemExit as end:
        return end.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
    return 0


def _warm_up() -> None:
    """Does once what every start would do alike: the imports, the table of commands, and reading the SDK's models."""
    for name in PRELOADED:
        import_module(name)
    typer, loaders = import_module("typer.main"), import_module("botocore.loaders")
    typer.get_command = cache(typer.get_command)
    typer.get_command(import_module("healer.cli.app").app)
    loader = loaders.create_loader()
    import_module("botocore.session").create_loader = lambda search_path: loader
    import_module("botocore.session").get_session().create_client("ec2", "us-east-1", **_NO_LOGIN).close()
    gc.freeze()


def _serve(requests: socket.socket) -> None:
    _warm_up()
    pipes = {}
    while True:
        if select.select([requests], [], [], 0.01 if pipes else None)[0]:
            request, (*streams, pipe), _, _ = socket.recv_fds(requests, 200_000, 4)
            if (pid := os.fork()) == 0:
                os._exit(_run(json.loads(request), streams))
            os.write(pipe, b"%10d" % pid)
            pipes[pid] = pipe
            for stream in streams:
                os.close(stream)
        while pipes and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            os.write(pipes[ended[0]], b"%10d" % os.waitstatus_to_exitcode(ended[1]))
            os.close(pipes.pop(ended[0]))


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
