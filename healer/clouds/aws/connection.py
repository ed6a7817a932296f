"""Calls to AWS through aioboto3: credentials, verified TLS, rate limits, and errors as healer's own."""

import asyncio
import contextlib
import math
from contextvars import ContextVar
from functools import partial
from typing import Any

import aioboto3
from aiobotocore.config import AioConfig
from aiobotocore.session import AioSession
from aiolimiter import AsyncLimiter
from botocore import exceptions

from healer.clouds.aws.models import PlainLoader
from healer.clouds.aws.pages import parse_page
from healer.clouds.aws.tls import verify_every_connection
from healer.clouds.base import CloudError, CloudSettings
from healer.errors import ServiceError
from healer.model.text import shorten
from healer.retries import retry_after_seconds, retrying
from healer.tasks import clock

_REJECTED = ("AuthFailure", "ExpiredToken", "RequestExpired", "InvalidClientTokenId", "SignatureDoesNotMatch")
_LOG_IN_AGAIN_AFTER = 2.0  # seconds
_EXPORT = 'Run `eval "$(aws configure export-credentials --format env)"` first.'
_THROTTLED = ("RequestLimitExceeded", "EC2ThrottledException", "Throttling")
# A fifth of EC2's burst and rate, which Karpenter shares: (calls, seconds).
_RATES = {"terminate_instances": (10, 10)}
_READ_RATE = (20, 5)
_is_listing = ContextVar[bool]("is_listing")  # botocore does not tell a parser what was asked


class AwsConnection:
    def __init__(self, settings: CloudSettings) -> None:
        verify_every_connection()
        self._settings = settings
        self._session: Any = None
        self._clients: dict[tuple[str, str], Any] = {}
        self._limits: dict[tuple[str, str], AsyncLimiter] = {}
        self._logged_out_at = -math.inf
        self._opening = asyncio.Lock()
        self._closing = contextlib.AsyncExitStack()

    async def close(self) -> None:
        await self._closing.aclose()

    async def call(
        self, scope: str, operation: str, /, *, service: str = "ec2", before: Any = None, **arguments: Any
    ) -> dict[str, Any]:
        if (scope, operation) not in self._limits:
            self._limits[scope, operation] = AsyncLimiter(*_RATES.get(operation, _READ_RATE))

        async def attempt() -> dict[str, Any]:
            await self._limits[scope, operation].acquire()
            if before:
                before()
            _is_listing.set("InstanceIds" not in arguments)
            try:
                async with asyncio.timeout(self._settings.timeout):
                    answer: dict[str, Any] = await getattr(await self._client(service, scope), operation)(**arguments)
            except Exception as error:  # the SDK, its parsers and its credential sources each raise their own
                failure = _translate(error, self._settings.timeout)
                if isinstance(failure, CloudError) and failure.code in _REJECTED:
                    failure.transient = await self._log_out()
                raise failure from None
            return answer

        return await retrying(attempt)

    async def _log_in(self, region: str) -> Any:
        core = AioSession(profile=self._settings.aws_profile)
        core.get_component("data_loader").file_loader = PlainLoader()
        # Without a region, a role would be assumed at the global STS, which private and GovCloud clusters cannot reach.
        session = aioboto3.Session(botocore_session=core, region_name=region)
        if await session.get_credentials() is not None:
            return session
        if "login_session" in core.get_scoped_config():
            raise ServiceError(f"healer's AWS SDK cannot use a profile made by `aws login`. {_EXPORT}")
        raise exceptions.NoCredentialsError

    async def _log_out(self) -> bool:
        """A session never reads its credentials file again. Whether a retry could now go better."""
        async with self._opening:
            if clock() - self._logged_out_at < _LOG_IN_AGAIN_AFTER:
                return False
            self._session = None
            self._clients = {}
            self._logged_out_at = clock()
            await self._closing.aclose()
        return True

    async def _client(self, service: str, scope: str) -> Any:
        async with self._opening:
            if (service, scope) not in self._clients:
                self._session = self._session or await self._log_in(scope.split("/")[1])
                config = AioConfig(retries={"total_max_attempts": 1}, max_pool_connections=25)
                opening = self._session.client(service, region_name=scope.split("/")[1], config=config)
                client = self._clients[service, scope] = await self._closing.enter_async_context(opening)
                client.meta.events.register("before-parse.ec2.DescribeInstances", partial(_parse_listing, scope))
            return self._clients[service, scope]


def _parse_listing(
    scope: str, response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """A listing is large, and only nominates suspects. A look-up by ID proves, so botocore parses that."""
    if response_dict["status_code"] == 200 and _is_listing.get():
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
    if isinstance(error, exceptions.ProfileNotFound):
        return ServiceError(f"AWS: {error}. Check AWS_PROFILE, --aws-profile, and the kubeconfig's exec plugin.")
    if not isinstance(error, exceptions.ClientError):
        is_network = isinstance(error, exceptions.HTTPClientError | exceptions.ConnectionError)
        is_ours_to_fix = isinstance(error, exceptions.BotoCoreError) and not is_network
        return ServiceError(f"AWS: {shorten(str(error), 200) or type(error).__name__}", transient=not is_ours_to_fix)
    details = error.response.get("Error", {})
    metadata = error.response.get("ResponseMetadata", {})
    code = str(details.get("Code"))
    text = str(details.get("Message"))
    status = metadata.get("HTTPStatusCode", 0)
    advice = " Check the credentials and their role with `healer doctor`." if status in (401, 403) else ""
    translated = CloudError(
        f"{code}: {shorten(text.split(' Encoded authorization')[0], 250)}{advice}",
        status=status,
        retry_after=retry_after_seconds(metadata.get("HTTPHeaders", {}).get("retry-after")),
        transient=code in _THROTTLED or status == 429 or status >= 500,
    )
    translated.code = code
    translated.full_text = text
    return translated
