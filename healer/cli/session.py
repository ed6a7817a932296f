"""Wiring: one cluster's adapters, its installation, and the policy in force there."""

import contextlib
import getpass
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import structlog

from healer import __version__
from healer.cli.invocation import Invocation
from healer.cli.settings import Settings, for_context
from healer.clouds.base import Clouds, CloudSettings
from healer.errors import InputError, ServiceError
from healer.execute.executor import PlanExecutor
from healer.kube.access import who_am_i
from healer.kube.api import Api
from healer.kube.backups import Backups
from healer.kube.connection import Connection
from healer.kube.credentials import Login, find_login
from healer.kube.reader import Reader
from healer.kube.state import StateStore, find_installations
from healer.model.snapshot import Cluster
from healer.model.state import Installation, Standing
from healer.model.text import join_names
from healer.observe.observer import ExtraReads, Observer, ObserverConfig
from healer.observe.refresh import Refresher
from healer.policies import default_policy, parse_policy
from healer.policy.schema import Policy
from healer.reconciler import Reconciler

_DEFAULT_NAMESPACE = "kube-system"
log = structlog.get_logger()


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
    standing: Standing
    policy: Policy
    identity: str

    @property
    def store(self) -> StateStore:
        return StateStore(self.reader.api, self.namespace)

    def reconciler(
        self,
        progress: Callable[[str], None],
        extra: ExtraReads | None = None,
        *,
        acts: bool = False,
        installs: bool = False,
    ) -> Reconciler:
        """`installs` makes this the installation whose policy and settings a laptop will share."""
        settings, api = self.settings, self.reader.api
        limit = settings.pass_timeout.total_seconds()
        config = ObserverConfig(
            cluster=Cluster(settings.cluster_name, context=self.login.context),
            scopes=settings.scopes,
            own_node=settings.node_name,
            own_pod=f"{self.login.pod_namespace()}/{socket.gethostname()}" if self.login.in_pod else None,
            timeout=limit / 2,
        )
        observer = Observer(self.reader, self.clouds, self.store, Backups(api, self.namespace), config, progress)
        webhook = settings.webhook_url.get_secret_value() if settings.webhook_url else None
        installation = Installation(
            standing=self.standing,
            healer_version=__version__,
            policy=None,
            cluster_name=settings.cluster_name,
            aws_account_id=settings.aws_account_id,
            notifies=webhook is not None,
        )
        executor = PlanExecutor(
            self.reader,
            self.clouds,
            self.namespace,
            self.identity,
            webhook,
            installation if installs else None,
            lambda plan: Refresher(observer, plan.view, plan.policy),
            progress,
        )
        return Reconciler(lambda policy: observer.observe(policy, extra), executor.act if acts else None, limit)

    async def person(self) -> str:
        with contextlib.suppress(ServiceError):  # before Kubernetes 1.28
            if username := await who_am_i(self.reader.api):
                return username
        with contextlib.suppress(KeyError, OSError):
            return f"{getpass.getuser()}@{socket.gethostname()}"
        return f"someone on {socket.gethostname()}"


@contextlib.asynccontextmanager
async def open_session(
    invocation: Invocation, context: str | None, *, writes: bool = False, in_fleet: bool = False
) -> AsyncIterator[Session]:
    settings = invocation.settings
    login = find_login(invocation.kubeconfig, context, settings.service_account_dir)
    standing = Standing.POD if login.in_pod else Standing.NAMED if settings.namespace else Standing.VISITOR
    async with contextlib.AsyncExitStack() as stack:
        api = Api(Connection(login, settings.timeout.total_seconds()))
        stack.push_async_callback(api.connection.close)
        try:
            namespace = settings.namespace or login.pod_namespace() or await _find_namespace(api, writes=writes)
            shared = await _shared_installation(api, namespace, standing, writes=writes)
        except ServiceError as error:
            unreachable = UnreachableError(str(error))
            unreachable.context = login.context
            raise unreachable from None
        if shared:
            inherited = {
                name: getattr(settings, name) or getattr(shared, name) for name in ("cluster_name", "aws_account_id")
            }
            settings = settings.model_copy(update=inherited)
            sharing = "Lease, budget and pause" if invocation.policy else "Lease, budget, pause and policy"
            log.info(f"sharing the {sharing} of the installation in {namespace}", context=login.context)
        clouds = Clouds(_cloud_settings(settings, login, in_fleet=in_fleet))
        stack.push_async_callback(clouds.close)
        policy = invocation.policy or _policy_of(shared, namespace)
        identity = f"{socket.gethostname()}_{os.getpid()}_{secrets.token_hex(3)}"
        yield Session(settings, login, Reader(api), clouds, namespace, standing, policy, identity)


async def _find_namespace(api: Api, *, writes: bool) -> str:
    try:
        found = await find_installations(api)
    except ServiceError as error:
        if error.status != 403:
            raise
        problem = "You may not list ConfigMaps, so healer cannot look for its installation"
    else:
        if len(found) < 2:
            return found[0] if found else _DEFAULT_NAMESPACE
        problem = f"healer is installed in several namespaces ({join_names(found, 5)})"
    if writes:  # the wrong one would mean the wrong pause and a second budget
        raise InputError(f"{problem}. Name its namespace with --namespace.")
    log.warning(f"{problem}; using {_DEFAULT_NAMESPACE}. Name another with --namespace.")
    return _DEFAULT_NAMESPACE


async def _shared_installation(api: Api, namespace: str, standing: Standing, *, writes: bool) -> Installation | None:
    if standing is Standing.POD:
        return None
    try:
        installation = (await StateStore(api, namespace).load()).state.installation
    except ServiceError as error:
        if error.status == 403 or (error.status >= 404 and not writes):  # the pass reports it, and acts on nothing
            return None
        raise
    is_theirs = installation is not None and (standing is Standing.VISITOR or installation.standing > standing)
    return installation if is_theirs else None


def _policy_of(installation: Installation | None, namespace: str) -> Policy:
    if installation is None:
        return default_policy()
    if installation.policy is None:
        raise InputError(f"The policy of the installation in {namespace} is too large to share. Pass it with --policy.")
    return parse_policy(installation.policy.encode(), f"the policy of the installation in {namespace}")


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
