"""What runs beside a test: child processes, HTTP servers and periodic chores."""

import asyncio
import socket
import ssl
import subprocess
import threading
from collections.abc import Callable

from aiohttp import web


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Child:
    """A process that cannot outlive this one, even if this one is killed."""

    def __init__(self, command: list, popen=subprocess.Popen, **options):
        self.process = popen([str(part) for part in command], **options)
        # The watchdog's read returns when our end of the pipe closes, which the kernel does however we die.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -9 {self.process.pid}"], stdin=subprocess.PIPE, start_new_session=True
        )

    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self) -> None:
        self.process.kill()
        self._watchdog.kill()
        self._watchdog.wait()
        self._watchdog.stdin.close()
        self.process.wait()


class HttpServer:
    """An aiohttp server on a thread and a loop of its own. Subclasses write `handle`."""

    def __init__(self, tls: ssl.SSLContext | None):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name=type(self).__name__, daemon=True)
        self._thread.start()
        self.url = self._call(self._open(tls))

    async def handle(self, request: web.Request) -> web.StreamResponse:
        raise NotImplementedError

    def close(self) -> None:
        self._call(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _open(self, tls: ssl.SSLContext | None) -> str:
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", self.handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls, backlog=1024).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _close(self) -> None:
        transports = [handler.transport for handler in self._runner.server.connections]
        for transport in filter(None, transports):
            transport.abort()  # a polite TLS goodbye would outlast the loop
        await self._runner.cleanup()
        await asyncio.sleep(0.05)


class Ticker:
    """Calls a function again and again on a thread. Its last failure surfaces in `stop`, unless it has recovered."""

    def __init__(self, chore: Callable[[], None], interval: float):
        self._stopped = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(chore, interval), daemon=True)
        self._thread.start()

    def _run(self, chore: Callable[[], None], interval: float) -> None:
        while not self._stopped.wait(interval):
            try:
                chore()
                self._error = None
            except Exception as error:  # the API server may be restarting
                self._error = error

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        if self._error:
            raise self._error
