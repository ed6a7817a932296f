"""EC2, through aioboto3."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import aioboto3
from aiobotocore.config import AioConfig
from aiolimiter import AsyncLimiter
from botocore import exceptions

from healer.clouds.base import CloudSettings
from healer.clouds.ec2_pages import Page, parse_page
from healer.clouds.records import EC2_KARPENTER_TAGS
from healer.errors import RefusedError, ServiceError
from healer.model.machines import Machine, MachineId, MachineState, parse_provider_id
from healer.model.text import shorten
from healer.retries import read_pages, retry_after_seconds, retrying
from healer.tasks import all_of

T = TypeVar("T")

_PAGE_SIZE = 500
_IDS_PER_CALL = 100
_NOT_FOUND = "InvalidInstanceID.NotFound"
_THROTTLED = ("RequestLimitExceeded", "EC2ThrottledException", "Throttling")
_REFUSALS = ("OperationNotPermitted", "UnauthorizedOperation")
# A fifth of EC2's burst and rate, which Karpenter shares: (calls, seconds).
_RATES = {"terminate_instances": (10, 10)}
_READ_RATE = (20, 5)


class AwsError(ServiceError):
    code = ""
    full_text = ""


class Aws:
    def __init__(self, settings: CloudSettings) -> None:
        self._settings = settings
        self._session: Any = None
        self._clients: dict[tuple[str, str], Any] = {}
        self._limits: dict[tuple[str, str], AsyncLimiter] = {}
        self._opening = asyncio.Lock()
        self._closing = contextlib.AsyncExitStack()

    async def close(self) -> None:
        await self._closing.aclose()

    async def identity(self, scope: str) -> str:
        return str((await self._call(scope, "get_caller_identity", service="sts")).get("Arn"))

    async def confirm_account(self, scope: str) -> bool:
        expected = self._settings.aws_account_id
        if expected is None:
            return False
        actual = (await self._call(scope, "get_caller_identity", service="sts")).get("Account")
        if actual != expected:
            raise ServiceError(
                f"This view is untrustworthy: the credentials belong to account {actual}, "
                f"and HEALER_AWS_ACCOUNT_ID is {expected}"
            )
        return True

    async def machines(self, scope: str) -> list[Machine]:
        return await self._describe(
            scope, Filters=[{"Name": "tag-key", "Values": EC2_KARPENTER_TAGS}], MaxResults=_PAGE_SIZE
        )

    async def named(self, scope: str, node_names: Sequence[str]) -> list[Machine]:
        hosts = sorted({name.split(".")[0] for name in node_names})
        wanted = {
            "instance-id": [host for host in hosts if parse_provider_id(host)],  # nodes named after their instances
            "private-dns-name": [*node_names, *(f"{host}.*" for host in hosts)],
        }
        return [
            machine
            for name, values in wanted.items()
            for batch in _batches(values)
            for machine in await self._describe(scope, Filters=[{"Name": name, "Values": batch}], MaxResults=_PAGE_SIZE)
        ]

    async def look_up(self, ids: Sequence[MachineId]) -> list[Machine]:
        return [machine for batch in await all_of(map(self._look_up, _batches(ids))) for machine in batch]

    async def _look_up(self, ids: Sequence[MachineId]) -> list[Machine]:
        """`ids` is never empty: EC2 would take that to mean every instance."""
        try:
            described = await self._describe(ids[0].scope, InstanceIds=[machine.key for machine in ids])
        except ServiceError as error:
            if not isinstance(error, AwsError) or error.code not in (_NOT_FOUND, "InvalidInstanceID.Malformed"):
                return [Machine(machine, MachineState.UNKNOWN, str(error)) for machine in ids]
            return await self._sort_out(ids, error)
        found = {machine.id.key: machine for machine in described}
        if len(ids) == 1 and not found:
            return [Machine(ids[0], MachineState.NOT_FOUND, "an empty answer")]
        if len(ids) == 1 and ids[0].key not in found:
            return [Machine(ids[0], MachineState.UNKNOWN, "it described another instance")]
        # An ID that is merely left out of a batch is asked about alone.
        alone = await all_of(self._look_up([machine]) for machine in ids if machine.key not in found)
        return [found[machine.key] for machine in ids if machine.key in found] + [each[0] for each in alone]

    async def _sort_out(self, ids: Sequence[MachineId], error: AwsError) -> list[Machine]:
        """One bad ID fails a whole call. EC2 names those that it does not know; the rest are asked about again."""
        if len(ids) == 1:
            is_absent = error.code == _NOT_FOUND
            return [
                Machine(ids[0], MachineState.NOT_FOUND, error.code)
                if is_absent
                else Machine(ids[0], MachineState.UNKNOWN, str(error))
            ]
        named = set(re.findall(r"i-[0-9a-f]+", error.full_text)) if error.code == _NOT_FOUND else set()
        absent = [Machine(machine, MachineState.NOT_FOUND, error.code) for machine in ids if machine.key in named]
        rest = [machine for machine in ids if machine.key not in named]
        batches = [rest] if absent else [rest[: len(rest) // 2], rest[len(rest) // 2 :]]
        return absent + [each for batch in await all_of(map(self._look_up, filter(None, batches))) for each in batch]

    async def terminate(self, machine: MachineId, before_attempt: Callable[[], None]) -> None:
        try:
            # One ID a call: with several, EC2 can end some and still answer with an error.
            await self._call(machine.scope, "terminate_instances", before=before_attempt, InstanceIds=[machine.key])
        except AwsError as error:
            if error.code in _REFUSALS:
                raise RefusedError(f"EC2 refused to terminate {machine.name}: {error}") from None
            raise

    async def may_terminate(self, machine: MachineId) -> bool:
        try:
            await self._call(machine.scope, "terminate_instances", InstanceIds=[machine.key], DryRun=True)
        except AwsError as error:
            if error.code in ("DryRunOperation", "UnauthorizedOperation"):
                return error.code == "DryRunOperation"
            raise
        raise ServiceError("EC2 did not answer a dry run as one")

    async def _describe(self, scope: str, **query: Any) -> list[Machine]:
        machines: list[Machine] = []

        async def page(token: str | None) -> str | None:
            answer = await self._call(scope, "describe_instances", **query, **({"NextToken": token} if token else {}))
            found: Page | None = answer.get("Page")
            if found is None:
                raise ServiceError("EC2's answer is not a list of instances")
            machines.extend(found.machines)
            return found.token

        await read_pages(page)
        return machines

    async def _call(
        self, scope: str, operation: str, /, *, service: str = "ec2", before: Any = None, **arguments: Any
    ) -> dict[str, Any]:
        if (scope, operation) not in self._limits:
            self._limits[scope, operation] = AsyncLimiter(*_RATES.get(operation, _READ_RATE))

        async def attempt() -> dict[str, Any]:
            await self._limits[scope, operation].acquire()
            if before:
                before()
            try:
                async with asyncio.timeout(self._settings.timeout):
                    answer: dict[str, Any] = await getattr(await self._client(service, scope), operation)(**arguments)
            except Exception as error:  # the SDK, its parsers and its credential sources each raise their own
                raise _translate(error, self._settings.timeout) from None
            return answer

        return await retrying(attempt)

    async def _client(self, service: str, scope: str) -> Any:
        async with self._opening:
            if (service, scope) not in self._clients:
                self._session = self._session or aioboto3.Session(profile_name=self._settings.aws_profile)
                if await self._session.get_credentials() is None:  # a client would never look for them again
                    raise exceptions.NoCredentialsError
                config = AioConfig(retries={"total_max_attempts": 1}, max_pool_connections=25)
                opening = self._session.client(service, region_name=scope.split("/")[1], config=config)
                client = self._clients[service, scope] = await self._closing.enter_async_context(opening)
                client.meta.events.register("before-parse.ec2.DescribeInstances", partial(_parse_ourselves, scope))
            return self._clients[service, scope]


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + _IDS_PER_CALL] for start in range(0, len(items), _IDS_PER_CALL)]


def _parse_ourselves(
    scope: str, response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    if response_dict["status_code"] == 200:
        customized_response_dict["Page"] = parse_page(response_dict["body"], scope)
        response_dict["body"] = b"<DescribeInstancesResponse/>"


def _translate(error: Exception, timeout: float) -> ServiceError:
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, TimeoutError):
        return ServiceError(f"AWS did not answer within {timeout:g} s", transient=True)
    if isinstance(error, exceptions.NoCredentialsError):
        return ServiceError(
            "No AWS credentials were found. Set AWS_PROFILE, or give the pod a role (IRSA or Pod Identity)."
        )
    if not isinstance(error, exceptions.ClientError):
        is_network = isinstance(error, exceptions.HTTPClientError | exceptions.ConnectionError)
        is_ours_to_fix = isinstance(error, exceptions.BotoCoreError) and not is_network
        return ServiceError(f"AWS: {shorten(str(error), 200) or type(error).__name__}", transient=not is_ours_to_fix)
    details, metadata = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
    code, text, status = str(details.get("Code")), str(details.get("Message")), metadata.get("HTTPStatusCode", 0)
    advice = " Check the credentials and their role with `healer doctor`." if status in (401, 403) else ""
    translated = AwsError(
        f"{code}: {shorten(text.split(' Encoded authorization')[0], 250)}{advice}",
        status=status,
        retry_after=retry_after_seconds(metadata.get("HTTPHeaders", {}).get("retry-after")),
        transient=code in _THROTTLED or status == 429 or status >= 500,
    )
    translated.code, translated.full_text = code, text
    return translated
