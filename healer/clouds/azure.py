"""Azure virtual machines and scale-set members, through azure-mgmt-compute."""

import asyncio
import fnmatch
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from aiolimiter import AsyncLimiter
from azure.core.credentials_async import AsyncTokenCredential
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from azure.core.pipeline import policies
from azure.core.rest import HttpRequest
from azure.mgmt.compute.aio import ComputeManagementClient

from healer.clouds.azure_login import credential_for, endpoint_of, token_scope
from healer.clouds.base import CloudSettings
from healer.clouds.records import azure_machine
from healer.errors import RefusedError, ServiceError
from healer.model.machines import Machine, MachineId, MachineState
from healer.model.text import shorten
from healer.retries import read_pages, retry_after_seconds, retrying
from healer.tasks import all_of

T = TypeVar("T")

# Every 404 raises the same exception, also for a subscription that the caller cannot see. Only these name the VM.
_VM_IS_MISSING = ("ResourceNotFound", "NotFound")
_SCALE_SET_IS_MISSING = "ParentResourceNotFound"
_DELETE = "microsoft.compute/virtualmachines/delete"
# A fifth of Resource Manager's and Compute's limits, which Karpenter shares: (calls, seconds).
_RATES = {"get": (40, 10), "list": (10, 10), "delete": (40, 25)}


class AzureError(ServiceError):
    code = ""


class Azure:
    def __init__(self, settings: CloudSettings) -> None:
        self._settings = settings
        self._endpoint = endpoint_of(settings)
        self._credential: AsyncTokenCredential | None = None
        self._clients: dict[str, ComputeManagementClient] = {}
        self._limits = {kind: AsyncLimiter(*rate) for kind, rate in _RATES.items()}

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()
        if self._credential:
            await self._credential.close()

    async def identity(self, scope: str) -> str:
        self._client(scope)
        credential = self._credential
        assert credential is not None
        await self._call("get", lambda: credential.get_token(token_scope(self._endpoint)))
        return f"{type(credential).__name__} for {self._endpoint}"

    async def confirm_account(self, scope: str) -> bool:
        return True  # a providerID names its subscription

    async def machines(self, scope: str) -> list[Machine]:
        client = self._client(scope)
        return await self._list(lambda: client.virtual_machines.list(_group(scope)), _as_machine)

    async def named(self, scope: str, node_names: Sequence[str]) -> list[Machine]:
        client, group = self._client(scope), _group(scope)
        found = await self.machines(scope)
        for name in await self._list(lambda: client.virtual_machine_scale_sets.list(group), lambda each: each["name"]):
            found += await self._members(scope, name)
        return found

    async def _members(self, scope: str, scale_set: str) -> list[Machine]:
        members = self._client(scope).virtual_machine_scale_set_vms
        return await self._list(lambda: members.list(_group(scope), scale_set), _as_machine)

    async def look_up(self, ids: Sequence[MachineId]) -> list[Machine]:
        return await all_of(map(self._look_up, ids))

    async def _look_up(self, machine: MachineId) -> Machine:
        group, scale_set = _group(machine.scope), machine.scale_set

        def get() -> Awaitable[Any]:
            client = self._client(machine.scope)
            if scale_set:
                return client.virtual_machine_scale_set_vms.get(group, scale_set, machine.member, expand="instanceView")
            return client.virtual_machines.get(group, machine.name, expand="instanceView")

        try:
            found = _as_machine(await self._call("get", get))
        except ServiceError as error:
            code = error.code if isinstance(error, AzureError) and error.status == 404 else ""
            if code in _VM_IS_MISSING or (scale_set and code == _SCALE_SET_IS_MISSING):
                return Machine(machine, MachineState.NOT_FOUND, code)
            return Machine(machine, MachineState.UNKNOWN, str(error))
        return (
            found if found.id.key == machine.key else Machine(machine, MachineState.UNKNOWN, "it described another VM")
        )

    async def terminate(self, machine: MachineId, before_attempt: Callable[[], None]) -> None:
        if machine.scale_set:  # Karpenter never makes these
            raise RefusedError(f"{machine.name} belongs to a scale set")
        vms = self._client(machine.scope).virtual_machines
        try:
            await self._call(
                "delete",
                lambda: vms.begin_delete(_group(machine.scope), machine.name, force_deletion=True, polling=False),
                before_attempt,
            )
        except AzureError as error:
            if error.status in (403, 409):
                raise RefusedError(f"Azure refused to delete {machine.name}: {error}") from None
            raise

    async def may_terminate(self, machine: MachineId) -> bool:
        """By the caller's roles. A deny assignment, as under AKS lockdown, does not show here."""
        _, subscription, group = machine.scope.split("/")
        path = f"/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Authorization/permissions"

        async def roles() -> Any:
            request = HttpRequest("GET", path, params={"api-version": "2022-04-01"})
            response = await self._client(machine.scope).send_request(request)
            response.raise_for_status()
            return response.json()["value"]

        def covers(patterns: list[str] | None) -> bool:
            return any(fnmatch.fnmatchcase(_DELETE, pattern.lower()) for pattern in patterns or ())

        granted = await self._call("get", roles)
        return any(covers(role.get("actions")) and not covers(role.get("notActions")) for role in granted)

    async def _list(self, pager: Callable[[], Any], keep: Callable[[Mapping[str, Any]], T]) -> list[T]:
        found: list[T] = []

        async def fetch(token: str | None) -> str | None:
            pages = pager().by_page(continuation_token=token)
            found.extend([keep(item) async for item in await anext(pages)])
            return str(pages.continuation_token or "")

        await read_pages(lambda token: self._call("list", lambda: fetch(token)))
        return found

    async def _call(self, kind: str, send: Callable[[], Awaitable[T]], before: Callable[[], None] | None = None) -> T:
        async def attempt() -> T:
            await self._limits[kind].acquire()
            if before:
                before()
            try:
                async with asyncio.timeout(self._settings.timeout):
                    return await send()
            except Exception as error:  # the SDK, its models and its credentials each raise their own
                raise _translate(error, self._settings.timeout) from None

        return await retrying(attempt)

    def _client(self, scope: str) -> ComputeManagementClient:
        subscription = scope.split("/")[1]
        if subscription not in self._clients:
            try:
                self._credential = self._credential or credential_for(self._settings)
            except ValueError as error:
                raise _no_credentials(error) from None
            # Not the default pipeline, which retries on its own and may try to register a resource provider.
            pipeline = [
                policies.RequestIdPolicy(),
                policies.UserAgentPolicy(sdk_moniker="healer"),
                policies.ContentDecodePolicy(),
                policies.AsyncBearerTokenCredentialPolicy(self._credential, token_scope(self._endpoint)),
            ]
            client = ComputeManagementClient(self._credential, subscription, self._endpoint, policies=pipeline)
            self._clients[subscription] = client
        return self._clients[subscription]


def _group(scope: str) -> str:
    return scope.split("/")[2]


def _as_machine(vm: Mapping[str, Any]) -> Machine:
    try:
        return azure_machine(vm)
    except (ValueError, AttributeError, TypeError) as error:
        raise ServiceError(f"Azure's answer does not describe a VM: {shorten(str(error), 160)}") from None


def _no_credentials(error: Exception) -> ServiceError:
    return ServiceError(
        f"Cannot log in to Azure: {shorten(str(error), 200)} Run `az login`, or give the pod a workload identity."
    )


def _translate(error: Exception, timeout: float) -> ServiceError:
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, TimeoutError):
        return ServiceError(f"Azure did not answer within {timeout:g} s", transient=True)
    if isinstance(error, ClientAuthenticationError):
        return _no_credentials(error)
    if not isinstance(error, HttpResponseError) or error.response is None:
        return ServiceError(f"Azure: {shorten(str(error), 200) or type(error).__name__}", transient=True)
    status, code = error.status_code or 0, str(error.error.code) if error.error else ""
    text = str(error.error.message) if error.error else str(error.reason)
    advice = " Check the identity's role with `healer doctor`." if status == 403 else ""
    translated = AzureError(
        f"{code or f'HTTP {status}'}: {shorten(text, 250)}{advice}",
        status=status,
        retry_after=retry_after_seconds(getattr(error.response, "headers", {}).get("Retry-After")),
        transient=status == 429 or status >= 500 or status == 200,
    )
    translated.code = code
    return translated
