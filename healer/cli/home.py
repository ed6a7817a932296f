"""Which installation a command belongs to, and what it takes over from it."""

from dataclasses import dataclass
from shlex import quote

import structlog

from healer import __version__
from healer.cli.invocation import Invocation
from healer.cli.settings import Settings
from healer.errors import InputError, ServiceError
from healer.kube.api import Api, Home
from healer.kube.kubeconfig import Login
from healer.model.state import InstallSource, State
from healer.model.text import join_names
from healer.model.versions import parse_version
from healer.policy.schema import Policy
from healer.policy_loader import parse_policy
from healer.store.installations import Installations, find_installations
from healer.store.state import FIRST_WITH_THIS_FORMAT, StateStore

DEFAULT_NAMESPACE = "kube-system"
log = structlog.get_logger()


@dataclass(frozen=True)
class Shared:
    """What an installation says of itself."""

    namespace: str
    policy_text: str | None
    cluster_name: str | None
    aws_account_id: str | None
    is_dry_run: bool | None

    def policy(self) -> Policy:
        whose = f"the policy of the installation in {self.namespace}"
        if self.policy_text is None:
            raise InputError(f"{whose.capitalize()} is too large to share. Pass it with --policy.")
        return parse_policy(self.policy_text.encode(), whose)


def source_of(login: Login, settings: Settings) -> InstallSource:
    return InstallSource.POD if login.in_pod else InstallSource.NAMED if settings.namespace else InstallSource.VISITOR


async def find_home(
    api: Api, login: Login, invocation: Invocation, *, writes: bool, may_install: bool
) -> tuple[Home, Shared | None]:
    """`may_install` is for `healer run`, which may itself be the installation."""
    settings = invocation.settings
    named = settings.namespace or login.pod_namespace()
    found = await find_installations(api, named or invocation.asker.namespace)
    check_namespace(settings.namespace, login, found)
    if named is None and invocation.asker.namespace in found.likeliest:  # -n may pick an installation, never make one
        named = invocation.asker.namespace
    namespace = named or _choose(found, writes=writes)
    home = home_in(namespace, found, login)
    if login.in_pod:
        return home, None
    if writes and not (may_install and _is_its_own(namespace, found, source_of(login, settings))):
        _check_format(namespace, found)
    if chart := found.charts.get(namespace):
        said = chart.settings
        state = found.states.get(namespace, State())
        is_dry_run = state.installation.dry_run if said.dry_run is None and state.installation else said.dry_run
        return home, Shared(namespace, chart.policy, said.cluster_name, said.aws_account_id, is_dry_run)
    return home, await _stored(api, namespace, source_of(login, settings), writes=writes)


def _is_its_own(namespace: str, found: Installations, source: InstallSource) -> bool:
    installation = found.states.get(namespace, State()).installation
    return namespace not in found.charts and (installation is None or installation.source <= source)


def _check_format(namespace: str, found: Installations) -> None:
    """Only the installation may raise the state's format: an older one could not read it, and would stop healing."""
    installed = found.version_in(namespace)
    version = parse_version(installed)
    if version and version < FIRST_WITH_THIS_FORMAT:
        raise InputError(
            f"healer {installed} is installed in {namespace}, and could not read what healer {__version__} would "
            f"store, so nothing was done. Upgrade the installation and let it make a pass, or use healer {installed}. "
            f"In a Deployment, that is `kubectl -n {quote(namespace)} exec deploy/healer -- healer ...`."
        )


def check_namespace(named: str | None, login: Login, found: Installations) -> None:
    """`-n` is a habit from kubectl, and in another namespace healer would miss its own policy."""
    if named and found.likeliest and named not in (*found.likeliest, login.pod_namespace()):
        raise InputError(
            f"healer is installed in {join_names(found.likeliest, 5)}, and not in {named}. --namespace and "
            "HEALER_NAMESPACE name healer's own namespace, so leave them out. Name a pod as NAMESPACE/NAME."
        )


def home_in(namespace: str, found: Installations, login: Login) -> Home:
    conflicts = tuple(each for each in found.charts if each != namespace)
    return Home(
        namespace,
        namespace in found.charts or login.in_pod,
        conflicts,
        found.is_whole and namespace not in found.charts,
    )


def _choose(found: Installations, *, writes: bool) -> str:
    if len(found.likeliest) == 1 or (found.is_whole and not found.likeliest):
        return next(iter(found.likeliest), DEFAULT_NAMESPACE)
    problem = (
        f"healer is installed in several namespaces ({join_names(found.likeliest, 5)})"
        if found.likeliest
        else "You may not list ConfigMaps, so healer cannot look for its installation"
    )
    if writes:  # the wrong one would mean the wrong pause and a second budget
        raise InputError(f"{problem}. Name its namespace with --namespace.")
    namespace = next(iter(found.likeliest), DEFAULT_NAMESPACE)
    log.warning(f"{problem}; using {namespace}. Name another with --namespace.")
    return namespace


async def _stored(api: Api, namespace: str, source: InstallSource, *, writes: bool) -> Shared | None:
    try:
        stored = (await StateStore(api, namespace).load_own()).state.installation
    except ServiceError as error:
        if error.status == 403 or (error.status >= 404 and not writes):  # the pass reports it, and acts on nothing
            return None
        raise
    if stored is None or stored.source <= source:
        return None
    return Shared(namespace, stored.policy, stored.cluster_name, stored.aws_account_id, stored.dry_run)
