"""Counts the bytes that the API server sends to one program. TLS passes through."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port: int):
        self.upstream, self.chunks = ("127.0.0.1", port), list[int]()
        super().__init__(("127.0.0.1", 0), _Handler)

    def received(self) -> int:
        return sum(self.chunks)


class _Handler(BaseRequestHandler):
    def handle(self) -> None:
        with socket.create_connection(self.server.upstream) as upstream:
            threading.Thread(target=_copy, args=(self.request, upstream, []), daemon=True).start()
            _copy(upstream, self.request, self.server.chunks)


def _copy(source: socket.socket, target: socket.socket, chunks: list[int]) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(1 << 20):
            chunks.append(len(chunk))
            target.sendall(chunk)
        target.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def relaying(port: int) -> Iterator[Relay]:
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
