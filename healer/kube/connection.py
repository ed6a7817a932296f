"""The connection to the API server: time-outs, fresh tokens, and its answers as healer's errors."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject

from healer import __version__
from healer.errors import AdmissionError, ConflictError, NotFoundError, NotServedError, ServiceError
from healer.kube.credentials import Credentials
from healer.kube.kubeconfig import Login
from healer.model.text import shorten
from healer.retries import retry_after_seconds

_RELOAD_EVERY = 60.0
_ADMISSION = re.compile(
    r"ValidatingAdmissionPolicy .* denied request|admission webhook .* denied|failed calling webhook"
)
_LASTING_FAULTS = ("invalid group/version", "conversion webhook", "disruption budget", "PodDisruptionBudget")


class Connection:
    def __init__(self, login: Login, timeout: float) -> None:
        self.timeout = timeout
        self.server_time: datetime | None = None
        self._answered_at = 0.0
        self._credentials = Credentials(login)
        self.in_pod = login.in_pod
        self._configuration: Configuration | None = None
        self._loaded_at = 0.0
        self._loading = asyncio.Lock()
        self._clients: dict[tuple[object, ...], RESTClientObject] = {}

    @property
    def host(self) -> str:
        return str(self._configuration.host) if self._configuration else "(not connected)"

    def when(self, moment: datetime) -> float:
        """A moment by the API server's clock, on this process's monotonic one. Never early."""
        return self._answered_at + (moment - (self.server_time or moment)).total_seconds()

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.pool_manager.close()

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
        configuration = await self._current()
        options: dict[str, Any] = {"proxy": configuration.proxy, "server_hostname": configuration.tls_server_name}
        headers = {"Accept": "application/json", "User-Agent": f"healer/{__version__}", **headers}
        if self.in_pod:  # next to the API server, compressing costs it more than it saves
            headers["Accept-Encoding"] = "identity"
        if token := configuration.api_key.get("BearerToken"):
            headers["Authorization"] = token.strip()
        try:
            async with self._session(configuration).request(
                method,
                f"{configuration.host}{path}",
                params=params,
                data=body,
                headers=[*headers.items(), *self._credentials.impersonation],
                timeout=timeout,
                allow_redirects=False,
                **options,
            ) as response:
                with contextlib.suppress(KeyError, ValueError):
                    self.server_time = parsedate_to_datetime(response.headers["Date"])
                    self._answered_at = time.monotonic()
                if response.status == 401:
                    await self._current(rejected=configuration)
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

    async def _current(self, rejected: Configuration | None = None) -> Configuration:
        async with self._loading:
            is_rejected = rejected is not None and rejected is self._configuration
            if self._configuration is None or is_rejected or time.monotonic() - self._loaded_at > _RELOAD_EVERY:
                self._configuration = await self._credentials.load(rejected=is_rejected)
                self._loaded_at = time.monotonic()
            return self._configuration

    def _session(self, configuration: Configuration) -> aiohttp.ClientSession:
        """A new client certificate needs new connections."""
        key = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
        if key not in self._clients:
            self._clients[key] = RESTClientObject(configuration)
        session: aiohttp.ClientSession = self._clients[key].pool_manager
        return session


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
