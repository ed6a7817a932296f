"""The connection to the API server: time-outs, fresh tokens, and its answers as healer's errors."""

import asyncio
import contextlib
import functools
import math
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime

import aiohttp
import msgspec

from healer import __version__
from healer.errors import AdmissionError, ConflictError, NotFoundError, NotServedError, ServiceError
from healer.kube.credentials import Credentials, Route, Tls
from healer.kube.kubeconfig import Login
from healer.model.text import shorten
from healer.retries import retry_after_seconds
from healer.tasks import Priority, clock

_RELOAD_EVERY = 60.0
_LARGEST_OBJECT = 2**21  # a watch sends each on one line
_ADMISSION = re.compile(
    r"ValidatingAdmissionPolicy .* denied request|admission webhook .* denied|failed calling webhook|exceeded quota"
)
_LASTING_FAULTS = ("invalid group/version", "conversion webhook", "disruption budget", "PodDisruptionBudget")
_parse_date = functools.lru_cache(maxsize=2)(parsedate_to_datetime)  # hundreds of answers come in one second


class Connection:
    def __init__(self, login: Login, timeout: float) -> None:
        self.timeout = timeout
        self.server_time: datetime | None = None
        self._server_is_ahead_by = -math.inf
        self._credentials = Credentials(login)
        self.in_pod = login.in_pod
        self._route: Route | None = None
        self._loaded_at = 0.0
        self._loading = asyncio.Lock()
        self.priority = Priority()
        self._sessions: dict[Tls, aiohttp.ClientSession] = {}

    @property
    def host(self) -> str:
        return self._route.server if self._route else "(not connected)"

    def when(self, moment: datetime) -> float:
        """A moment by the API server's clock, on this process's monotonic one. Never early."""
        return moment.timestamp() - self._server_is_ahead_by if self.server_time else 0.0

    def note_time(self, stated: datetime, at: float) -> None:
        """A Date header drops the fraction of its second, so the highest of several readings is the truest."""
        self.server_time = stated
        reading = stated.timestamp() - at
        if not 0 < self._server_is_ahead_by - reading < 1:
            self._server_is_ahead_by = reading

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def send(
        self, method: str, path: str, params: Mapping[str, str], body: bytes | None, headers: Mapping[str, str]
    ) -> bytes:
        timeout = aiohttp.ClientTimeout(total=self.timeout)
        async with self._open(method, path, params, body, headers, timeout) as response:
            data = await response.read()
        if not data[:64].lstrip().startswith(b"{"):
            raise ServiceError(f"{self.host} did not answer as an API server does: {_excerpt(data)}", transient=True)
        return data

    async def lines(self, path: str, params: Mapping[str, str], lasting: float) -> AsyncGenerator[bytes, None]:
        timeout = aiohttp.ClientTimeout(total=lasting + self.timeout)
        async with self._open("GET", path, params, None, {}, timeout) as response:
            async for line in response.content:
                yield line

    async def chunks(self, path: str, params: Mapping[str, str]) -> AsyncGenerator[bytes, None]:
        """Yield a long answer as it arrives. It may take many time-outs in all, but not one of silence."""
        timeout = aiohttp.ClientTimeout(total=self.timeout * 30, sock_connect=self.timeout, sock_read=self.timeout)
        async with self._open("GET", path, params, None, {}, timeout) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        body: bytes | None,
        headers: Mapping[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        route = await self._current()
        headers = {"Accept": "application/json", "User-Agent": f"healer/{__version__}", **headers}
        if self.in_pod:  # next to the API server, compressing costs it more than it saves
            headers["Accept-Encoding"] = "identity"
        if route.authorization:
            headers["Authorization"] = route.authorization
        try:
            async with self._session(route.tls).request(
                method,
                f"{route.server}{path}",
                params=params,
                data=body,
                headers=[*headers.items(), *self._credentials.impersonation],
                timeout=timeout,
                allow_redirects=False,
                proxy=route.proxy,
                server_hostname=route.server_name,
            ) as response:
                with contextlib.suppress(KeyError, ValueError):
                    self.note_time(_parse_date(response.headers["Date"]), clock())
                if response.status == 401:
                    await self._current(rejected=route)
                if response.status >= 300:
                    raise _error(response, await response.read())
                yield response
        except TimeoutError:
            message = f"The API server at {self.host} did not answer within {self.timeout:g} s"
            raise ServiceError(message, transient=True) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = re.sub(r"//[^/@\s]+@", "//", str(error))  # a proxy's URL may hold a password
            raise ServiceError(
                f"Cannot reach the API server at {self.host}: {shorten(cause, 160) or type(error).__name__}. "
                "Check the network, and that `kubectl get nodes` works.",
                transient=True,
            ) from None

    async def _current(self, rejected: Route | None = None) -> Route:
        async with self._loading:
            is_rejected = rejected is not None and rejected is self._route
            if self._route is None or is_rejected or clock() - self._loaded_at > _RELOAD_EVERY:
                self._route = await self._credentials.load(rejected=is_rejected)
                self._loaded_at = clock()
            return self._route

    def _session(self, tls: Tls) -> aiohttp.ClientSession:
        """A new client certificate needs new connections."""
        if tls not in self._sessions:
            connector = aiohttp.TCPConnector(ssl=tls.context())
            self._sessions[tls] = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=_LARGEST_OBJECT
            )
        return self._sessions[tls]


class _Details(msgspec.Struct):
    name: str = ""


class _Status(msgspec.Struct):
    kind: str = ""
    message: str = ""
    details: _Details | None = None


def _excerpt(data: bytes) -> str:
    return shorten(data[:400].decode(errors="replace"), 120) or "(nothing)"


def _error(response: aiohttp.ClientResponse, data: bytes) -> ServiceError:
    code = response.status
    try:
        status = msgspec.json.decode(data, type=_Status)
    except msgspec.DecodeError:
        status = _Status()
    message = shorten(status.message, 400) or _excerpt(data)
    # Only the API server's own word counts as absent. A proxy's 404 does not.
    if code == 404 and status.kind == "Status" and status.details and status.details.name:
        return NotFoundError(message, status=code)
    if code == 404 and (status.kind == "Status" or data.strip() == b"404 page not found"):
        return NotServedError(f"The API server does not serve {response.url.path}", status=code)
    if _ADMISSION.search(status.message):
        return AdmissionError(message, status=code)
    if code == 409:
        return ConflictError(message, status=code)
    if code == 401:
        return ServiceError("The API server rejected the credentials (401). Log in again.", status=code, transient=True)
    if code == 403:
        return ServiceError(f"Forbidden: {message}. `healer doctor` names each missing permission.", status=code)
    return ServiceError(
        f"The API server answered {code}: {message}",
        status=code,
        retry_after=retry_after_seconds(response.headers.get("Retry-After")),
        transient=(code == 429 or code >= 500) and not any(fault in message for fault in _LASTING_FAULTS),
    )
