"""A reverse proxy that records what healer asks of a service, and injects faults.

A rule's `match` is a regular expression, searched in `Request.line`, or a predicate on the Request. A rule lets the
first `skip` matches pass, and then applies `times` times, or for ever. Of the rules that answer in the service's
place, the oldest wins.
"""

import asyncio
import inspect
import json
import re
import ssl
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus

import aiohttp
from aiohttp import web
from yarl import URL

from .background import HttpServer
from .dialects import Request

Match = str | Callable[[Request], bool]

HOP_HEADERS = {"connection", "content-length", "keep-alive", "transfer-encoding", "accept-encoding", "expect"}
HTML = "<html><head><title>Gateway</title></head><body><h1>Please sign in</h1></body></html>"


@dataclass
class Rule:
    stage: str
    match: Match
    effect: Callable
    times: int | None
    skip: int
    hits: int = 0  # how often it has applied

    def takes(self, request: Request) -> bool:
        if not (self.match(request) if callable(self.match) else re.search(self.match, request.line)):
            return False
        if self.skip:
            self.skip -= 1
            return False
        if self.times is not None and self.hits >= self.times:
            return False
        self.hits += 1
        return True


class Proxy(HttpServer):
    def __init__(self, upstream: str, dialect, tls: ssl.SSLContext | None = None, trust: ssl.SSLContext | None = None):
        self.requests: list[Request] = []
        self.errors: list[BaseException] = []  # raised by callbacks; the lab raises them when the test ends
        self._upstream, self._dialect, self._trust = upstream, dialect, trust
        self._rules: list[Rule] = []
        self._dropped: list[bytes] = []
        self._last_changes: deque[bytes] = deque(maxlen=50)
        self._open_requests: dict[int, web.Request] = {}
        self._workers = ThreadPoolExecutor(32)
        super().__init__(tls)

    @property
    def writes(self) -> list[Request]:
        return [request for request in self.requests if request.write]

    def matching(self, pattern: str) -> list[Request]:
        return [request for request in self.requests if re.search(pattern, request.line)]

    def fail(self, match: Match, status=500, *, code=None, message=None, body=None, headers=None, times=None, skip=0):
        """Answers in the service's place: with an error of its own shape, or with `body` (text, or a dict as JSON)."""

        async def answer(request: Request) -> web.Response:
            if body is None:
                kind, text = self._dialect.error(request, status, code, message or HTTPStatus(status).phrase)
            elif isinstance(body, str | bytes):
                kind, text = "text/plain", body
            else:
                kind, text = "application/json", json.dumps(body)
            return web.Response(status=status, body=_bytes(text), headers={"Content-Type": kind, **(headers or {})})

        return self._add("instead", match, answer, times, skip)

    def html(self, match: Match, status=200, *, times=None, skip=0) -> Rule:
        return self.fail(match, status, body=HTML, headers={"Content-Type": "text/html"}, times=times, skip=skip)

    def hang(self, match: Match, *, times=None, skip=0) -> Rule:
        """Never answers."""
        return self._add("instead", match, lambda request: asyncio.Event().wait(), times, skip)

    def cut(self, match: Match, *, forwarded=False, times=None, skip=0) -> Rule:
        """Drops the connection. With `forwarded`, only once the service has done what was asked."""

        async def drop(request: Request) -> None:
            raise ConnectionAbortedError

        return self._add("after" if forwarded else "instead", match, drop, times, skip)

    def rewrite(self, match: Match, edit: Callable, *, times=None, skip=0) -> Rule:
        """`edit` gets JSON parsed and anything else as text. It returns the new body, or edits the JSON in place."""
        return self._add("rewrite", match, edit, times, skip)

    def before(self, match: Match, callback: Callable, *, times=None, skip=0) -> Rule:
        """Holds the request while `callback` runs on a worker thread. It may take the Request, or nothing."""
        return self._add("before", match, self._blocking(callback), times, skip)

    def after(self, match: Match, callback: Callable, *, times=None, skip=0) -> Rule:
        """Like `before`, but holds the service's answer."""
        return self._add("after", match, self._blocking(callback), times, skip)

    def drop_changes(self, name: str) -> None:
        """From now on, no watch tells of the object with this name."""
        self._dropped = [*self._dropped, f'"name":"{name}"'.encode()]

    def relayed(self, text: bytes) -> int:
        """How often the watches have lately passed this on."""
        return sum(text in line for line in list(self._last_changes))

    def clear(self) -> None:
        """Drops the rules. The record stays."""
        self._rules = []

    def disconnect(self) -> None:
        """Cuts every request under way, watches and hung ones included."""
        self._call(self._disconnect())

    def reset(self) -> None:
        self.clear()
        self.disconnect()
        self.requests, self.errors, self._dropped = [], [], []
        self._last_changes.clear()

    def close(self) -> None:
        super().close()
        self._workers.shutdown()

    async def handle(self, incoming: web.Request) -> web.StreamResponse:
        body = await incoming.read()
        headers = dict(incoming.headers)
        request = Request(incoming.method, incoming.path, dict(incoming.query), body, time.monotonic(), headers)
        self._dialect.describe(request, incoming.raw_path)
        self.requests.append(request)
        self._open_requests[id(incoming)] = incoming
        try:
            for rule in self._taking("before", request):
                await rule.effect(request)
            for rule in self._taking("instead", request):
                response = await rule.effect(request)
                request.status = response.status
                return response
            return await self._forward(incoming, request)
        except (aiohttp.ClientError, ConnectionError):  # a service that is down must look down
            _abort(incoming)
            return web.Response(status=502)
        finally:
            del self._open_requests[id(incoming)]

    async def _forward(self, incoming: web.Request, request: Request) -> web.StreamResponse:
        url = URL(self._upstream + incoming.raw_path, encoded=True)
        async with self._session.request(
            request.method, url, data=request.body or None, headers=_end_to_end(incoming.headers), allow_redirects=False
        ) as upstream:
            request.status, headers = upstream.status, _end_to_end(upstream.headers)
            watching = request.query.get("watch", "").lower() in ("1", "true") and upstream.status == 200
            body = b"" if watching else await upstream.read()
            if not watching:
                for rule in self._taking("rewrite", request):
                    body = self._edited(body, upstream.content_type, rule.effect)
            for rule in self._taking("after", request):
                await rule.effect(request)
            if not watching:
                return web.Response(status=upstream.status, body=body, headers=headers)
            stream = web.StreamResponse(headers=headers)
            await stream.prepare(incoming)
            async for line in upstream.content:
                if not any(name in line for name in self._dropped):
                    await stream.write(line)
                    self._last_changes.append(line)
            return stream

    def _add(self, stage: str, match: Match, effect: Callable, times: int | None, skip: int) -> Rule:
        rule = Rule(stage, match, effect, times, skip)
        self._rules = [*self._rules, rule]  # a new list, since the server's thread may be reading the old one
        return rule

    def _taking(self, stage: str, request: Request):
        return (rule for rule in self._rules if rule.stage == stage and rule.takes(request))

    def _blocking(self, callback: Callable) -> Callable:
        parameters = inspect.signature(callback).parameters.values()
        wants_request = any(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)

        def call(request: Request) -> None:
            try:
                callback(*([request] if wants_request else []))
            except BaseException as error:
                self.errors.append(error)

        return lambda request: self._loop.run_in_executor(self._workers, call, request)

    def _edited(self, body: bytes, content_type: str, edit: Callable) -> bytes:
        try:
            value = json.loads(body) if body and content_type.endswith("json") else body.decode()
            result = edit(value)
        except Exception as error:
            self.errors.append(error)
            return body
        result = value if result is None else result
        return _bytes(result if isinstance(result, str | bytes) else json.dumps(result))

    async def _disconnect(self) -> None:
        for incoming in list(self._open_requests.values()):
            _abort(incoming)

    async def _open(self, tls: ssl.SSLContext | None) -> str:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._trust or True, limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        return await super()._open(tls)

    async def _close(self) -> None:
        await self._session.close()
        await super()._close()


def _abort(incoming: web.Request) -> None:
    if incoming.transport:
        incoming.transport.abort()


def _bytes(body: str | bytes) -> bytes:
    return body.encode() if isinstance(body, str) else body


def _end_to_end(headers) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in HOP_HEADERS]
