"""Wiring: one cluster's adapters, its installation, and the policy in force there."""

import contextlib
import getpass
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace

from msgspec import structs

from healer import __version__
from healer.cli.home import Shared, find_home, source_of
from healer.cli.invocation import Invocation
from healer.cli.settings import Settings, for_context
from healer.clouds.base import Clouds, CloudSettings
from healer.errors import InputError, ServiceError
from healer.execute.departures import DepartureLog
from healer.execute.executor import PlanExecutor
from healer.execute.lease import Lease
from healer.kube.access import who_am_i
from healer.kube.api import Api
from healer.kube.connection import Connection
from healer.kube.kubeconfig import Login, find_login
from healer.kube.leases import ACTOR
from healer.kube.reader import Reader
from healer.model.snapshot import Asker, Cluster, Standpoint
from healer.model.state import Installation, InstallSource
from healer.observe.departures import DepartureWatch
from healer.observe.instances import KeptListings
from healer.observe.observer import ExtraReads, Observer, ObserverConfig
from healer.policy.schema import Limits, Policy
from healer.policy_loader import default_policy
from healer.reconciler import Act, Reconciler
from healer.store.state import StateStore

_LISTS_CLOUDS_EVERY = 5  # intervals


class UnreachableError(ServiceError):
    """The cluster failed before a pass could begin."""

    context: str | None = None


@dataclass(frozen=True)
class Session:
    settings: Settings
    login: Login
    reader: Reader
    clouds: Clouds
    namespace: str
    source: InstallSource
    policy: Policy
    identity: str
    shared: Shared | None  # the installation that this process is a guest of
    asker: Asker = field(default_factory=Asker)
    is_dry_run: bool | None = None  # of `healer run`

    def observer(self, progress: Callable[[str], None]) -> Observer:
        settings = self.settings
        api = self.reader.api
        config = ObserverConfig(
            cluster=Cluster(settings.cluster_name, context=self.login.context),
            scopes=settings.scopes,
            standpoint=Standpoint(
                own_node=settings.node_name,
                own_pod=f"{self.login.pod_namespace()}/{socket.gethostname()}" if self.login.in_pod else None,
                is_dry_run=self.shared.is_dry_run if self.shared else self.is_dry_run,
                is_installations_pass=self.is_dry_run is not None and self.shared is None,
            ),
            timeout=settings.pass_timeout.total_seconds() / 2,
            asker=self.asker,
        )
        kept = KeptListings(_LISTS_CLOUDS_EVERY * self.reader.cache.interval) if self.reader.cache else None
        return Observer(self.reader, self.clouds, StateStore(api, self.namespace), config, progress, kept)

    def executor(self, progress: Callable[[str], None], *, installs: bool = False) -> PlanExecutor:
        """`installs` makes this the installation whose policy and settings a laptop will share."""
        settings = self.settings
        observer = self.observer(progress)
        webhook = settings.webhook_url.get_secret_value() if settings.webhook_url else None
        installation = Installation(
            source=self.source,
            healer_version=__version__,
            policy=None,
            cluster_name=settings.cluster_name,
            aws_account_id=settings.aws_account_id,
            notifies=webhook is not None,
            dry_run=bool(self.is_dry_run),
        )
        return PlanExecutor(
            observer,
            Lease(self.reader.api, self.namespace, ACTOR, self.identity),
            webhook,
            installation if installs and self.source is not InstallSource.VISITOR and not self.shared else None,
            self._installed_limits(),
        )

    def reconciler(
        self,
        progress: Callable[[str], None],
        extra: ExtraReads | None = None,
        act: Act | None = None,
        *,
        heals: bool = False,
    ) -> Reconciler:
        observer = self.observer(progress)
        recalls_dry_runs = not heals and not (extra and extra.asked_about)
        limit = self.settings.pass_timeout.total_seconds()
        return Reconciler(lambda policy: observer.observe(policy, extra), act, limit, recalls_dry_runs)

    def departure_log(self, *, stores: bool) -> DepartureLog:
        api = self.reader.api.with_own_queue()
        return DepartureLog(DepartureWatch(replace(self.reader, api=api), self.clouds), api if stores else None)

    def _installed_limits(self) -> Limits | None:
        with contextlib.suppress(InputError):
            return self.shared.policy().limits if self.shared else None
        return None


async def person_at(api: Api) -> str:
    with contextlib.suppress(ServiceError):  # before Kubernetes 1.28
        if username := await who_am_i(api):
            return username
    with contextlib.suppress(KeyError, OSError):
        return f"{getpass.getuser()}@{socket.gethostname()}"
    return f"someone on {socket.gethostname()}"


@contextlib.asynccontextmanager
async def open_session(
    invocation: Invocation,
    context: str | None,
    *,
    writes: bool = False,
    may_install: bool = False,
    in_fleet: bool = False,
) -> AsyncIterator[Session]:
    settings = invocation.settings
    login = find_login(invocation.kubeconfig, context, settings.service_account_dir)
    async with contextlib.AsyncExitStack() as stack:
        api = Api(Connection(login, settings.timeout.total_seconds()))
        stack.push_async_callback(api.connection.aclose)
        try:
            home, shared = await find_home(api, login, invocation, writes=writes, may_install=may_install)
        except ServiceError as error:
            unreachable = UnreachableError(str(error))
            unreachable.context = login.context
            raise unreachable from None
        if shared:
            inherited = {
                name: getattr(settings, name) or getattr(shared, name) for name in ("cluster_name", "aws_account_id")
            }
            settings = settings.model_copy(update=inherited)
        clouds = Clouds(_cloud_settings(settings, login, in_fleet=in_fleet))
        stack.push_async_callback(clouds.close)
        policy = invocation.policy or (shared.policy() if shared else default_policy())
        identity = f"{socket.gethostname()}_{os.getpid()}_{secrets.token_hex(3)}"
        reader = Reader(replace(api, home=home))
        source = source_of(login, invocation.settings)
        asker = invocation.asker_with(("--context", context)) if context else invocation.asker
        if asker.namespace == home.namespace:  # it may only have said where healer is
            asker = structs.replace(asker, namespace=None)
        yield Session(settings, login, reader, clouds, home.namespace, source, policy, identity, shared, asker)


def _cloud_settings(settings: Settings, login: Login, *, in_fleet: bool) -> CloudSettings:
    """A context's own profile and tenant count where the environment names none, or cannot speak for all."""
    env = {} if in_fleet else dict(os.environ)
    profile = None if env.get("AWS_PROFILE") or env.get("AWS_ACCESS_KEY_ID") else login.aws_profile
    return CloudSettings(
        timeout=settings.timeout.total_seconds(),
        aws_account_id=settings.aws_account_id,
        aws_profile=for_context(settings.aws_profile, login.context) or profile,
        azure_endpoint=settings.azure_endpoint,
        azure_tenant=for_context(settings.azure_tenant, login.context)
        or (None if env.get("AZURE_TENANT_ID") else login.azure_tenant),
    )
