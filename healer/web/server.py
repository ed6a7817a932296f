"""A read-only HTTP server. It runs in threads of its own, so that probes answer while a pass keeps the loop busy."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from healer.errors import InputError


@dataclass(frozen=True)
class Answer:
    status: int
    body: str
    content_type: str = "text/plain; charset=utf-8"


@contextlib.contextmanager
def serve(host: str, port: int, routes: Mapping[str, Callable[[], Answer]]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            route = routes.get(self.path.partition("?")[0])
            self._send(route() if route else Answer(404, "not found\n"))

        def _refuse(self) -> None:
            self._send(Answer(405, "nothing can be changed over HTTP\n"))

        do_HEAD = do_GET
        do_POST = do_PUT = do_PATCH = do_DELETE = _refuse

        def _send(self, answer: Answer) -> None:
            body = answer.body.encode()
            with contextlib.suppress(OSError):  # a prober that has given up
                self.send_response(answer.status)
                self.send_header("Content-Type", answer.content_type)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("X-Content-Type-Options", "nosniff")
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    is_everywhere = not host and socket.has_dualstack_ipv6()

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host or is_everywhere else socket.AF_INET

        def server_bind(self) -> None:
            if is_everywhere:  # a pod's address may be of either family
                self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
            TCPServer.server_bind(self)  # HTTPServer's own would also wait for a reverse DNS look-up

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Set HEALER_LISTEN.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
