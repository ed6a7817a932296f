"""What healer needs of a cloud, and the clouds that a cluster turns out to use."""

import importlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from healer.errors import ServiceError
from healer.model.instances import Instance, InstanceId, cloud_of
from healer.model.joining import JoinFault
from healer.model.providers import PROVIDERS


@dataclass(frozen=True)
class CloudSettings:
    timeout: float
    aws_account_id: str | None = None
    aws_profile: str | None = None
    azure_endpoint: str | None = None
    azure_tenant: str | None = None


class CloudError(ServiceError):
    """An error in the cloud's own words."""

    code = ""
    full_text = ""


class Cloud(Protocol):
    """It only reads. Every method but `look_up` raises ServiceError."""

    @property
    def connection(self) -> object:
        """What `writing` sends its one request over."""

    async def identity(self, scope: str) -> str:
        """Who the credentials are, in words."""

    async def confirm_account(self, scope: str) -> bool:
        """False where no account is configured. Raises where it is another."""

    async def machines(self, scope: str) -> list[Instance]:
        """At least those that Karpenter launched. A listing only nominates suspects."""

    async def look_up(self, ids: Sequence[InstanceId]) -> list[Instance]:
        """By ID, with no filter and no cache: one answer for each, unknown on any error. All are of one scope."""

    async def named(self, scope: str, node_names: Sequence[str], *, listed: bool) -> list[Instance]:
        """At least the machines that bear these names, whoever launched them.

        `listed`: the caller has just read `machines`, so those may be left out.
        """

    def join_checks(
        self, instance: Instance, cluster: str | None
    ) -> dict[str, Callable[[], Awaitable[JoinFault | None]]]:
        """The ways to ask why a machine has not joined, in order, each under the rights that it needs."""

    async def may(self, deed: str, instance: InstanceId) -> bool:
        """Asks about the permission to `terminate` or `reboot`, and does neither."""

    async def close(self) -> None: ...


class Clouds:
    def __init__(self, settings: CloudSettings) -> None:
        self._settings = settings
        self._open: dict[str, Cloud] = {}

    def __getitem__(self, scope: str) -> Cloud:
        name = PROVIDERS[cloud_of(scope)].name
        if name not in self._open:
            self._open[name] = importlib.import_module(f"healer.clouds.{name}").open_cloud(self._settings)
        return self._open[name]

    async def look_up_one(self, instance: InstanceId) -> Instance:
        return (await self[instance.scope].look_up([instance]))[0]

    async def close(self) -> None:
        for cloud in self._open.values():
            await cloud.close()
