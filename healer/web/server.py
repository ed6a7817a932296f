"""A read-only HTTP server. It has a thread of its own, so that it can say when the loop is stuck."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from aiohttp import web

from healer.errors import InputError


@dataclass(frozen=True)
class Answer:
    status: int
    body: str
    content_type: str = "text/plain; charset=utf-8"


@contextlib.contextmanager
def serve(host: str, port: int, routes: Mapping[str, Callable[[], Answer]]) -> Iterator[None]:
    async def handle(request: web.BaseRequest) -> web.Response:
        answer = Answer(405, "nothing can be changed over HTTP\n")
        if request.method in ("GET", "HEAD"):
            answer = routes[request.path]() if request.path in routes else Answer(404, "not found\n")
        headers = {"Content-Type": answer.content_type, "X-Content-Type-Options": "nosniff"}
        return web.Response(status=answer.status, body=answer.body.encode(), headers=headers)

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        try:
            listening = loop.create_server(web.Server(handle, access_log=None, loop=loop), host or None, port)
            server = loop.run_until_complete(listening)
        except OSError as error:
            raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Set HEALER_LISTEN.") from None
        (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()
