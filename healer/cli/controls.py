"""`healer status`, `pause` and `resume`, on one cluster or a fleet."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from healer.cli.home import DEFAULT_NAMESPACE, check_namespace, home_in
from healer.cli.invocation import Invocation
from healer.cli.options import Flags, Format, complain
from healer.cli.printing import print_as
from healer.cli.reporting import fleet_contexts
from healer.cli.session import open_session, person_at
from healer.errors import HealerError, InputError
from healer.execute.controls import lift_pause, set_pause
from healer.kube.api import Api
from healer.kube.connection import Connection
from healer.kube.kubeconfig import find_login
from healer.model.durations import format_time, parse_duration
from healer.model.state import Pause
from healer.model.text import shorten
from healer.model.versions import parse_version
from healer.policy_loader import parse_policy
from healer.report.screen import Screen
from healer.report.status import FleetStatus, Status, build_status, print_fleet_status, print_status
from healer.store.installations import find_installations, read_installed
from healer.tasks import all_of, run_to_end

T = TypeVar("T")
_FIRST_TO_PAUSE_IN_PART = (0, 3, 0)


@dataclass(frozen=True)
class Clusters:
    flags: Flags
    contexts: Sequence[str]
    everywhere: bool

    @property
    def is_fleet(self) -> bool:
        return self.everywhere or len(self.contexts) > 1

    def each(self, work: Callable[[Invocation, str | None], Awaitable[T]]) -> tuple[dict[str | None, T], bool]:
        """Do the work in each cluster, and return whether all went well. One cluster's failure stops no other."""
        invocation = Invocation.of(self.flags)
        contexts: Sequence[str | None] = list(self.contexts) or [None]
        contexts = fleet_contexts(invocation, self.contexts, self.everywhere) if self.is_fleet else contexts
        results: dict[str | None, T] = {}

        async def attempt(context: str | None) -> None:
            try:
                results[context] = await work(invocation, context)
            except HealerError as error:
                if not self.is_fleet:
                    raise
                complain(f"{context}: {error}")

        run_to_end(all_of(map(attempt, contexts)))
        return {context: results[context] for context in contexts if context in results}, len(results) == len(contexts)


@dataclass(frozen=True)
class _Target:
    api: Api  # whose home is the installation's
    is_known: bool
    policy: str | None
    version: str | None


def status(clusters: Clusters, output: Format) -> int:
    async def read(invocation: Invocation, context: str | None) -> Status:
        async with open_session(invocation, context) as session:
            installed = await read_installed(session.reader, session.namespace)
            dry_run = session.shared.is_dry_run if session.shared else None
            return build_status(installed, session.namespace, session.policy, session.login.context, dry_run)

    found, is_whole = clusters.each(read)
    if clusters.is_fleet:
        print_as(FleetStatus(clusters=list(found.values())), print_fleet_status, output)
    else:
        print_as(next(iter(found.values())), print_status, output)
    return 0 if is_whole and not any(each.damage for each in found.values()) else 1


def pause(clusters: Clusters, reason: str, duration: str | None, *, replacements_only: bool) -> int:
    try:
        lasts = None if duration is None else parse_duration(duration)
    except ValueError as error:
        raise InputError(f"--for: {error}") from None
    if not reason.strip() or (lasts is not None and not lasts):
        raise InputError("A pause needs a reason, and if it has a length, one above zero.")

    async def pause_one(target: _Target, person: str) -> str:
        api = target.api
        until = api.now + lasts if lasts else None
        new = Pause(reason=shorten(reason), by=person, at=api.now, until=until, replacements_only=replacements_only)
        await set_pause(api, new)
        sentences = [f"Paused in {api.home.namespace} until {format_time(until) if until else '`healer resume`'}."]
        if replacements_only:
            sentences.append(_what_goes_on(target))
        if not target.is_known:
            sentences.append("No healer was found there: if yours runs elsewhere, pass --namespace.")
        return " ".join(sentences)

    return _in_every_installation(clusters, pause_one)


def _what_goes_on(target: _Target) -> str:
    version = parse_version(target.version)
    if version and version < _FIRST_TO_PAUSE_IN_PART:
        return f"healer {target.version} knows only a full pause, so it stops its clean-ups too."
    return "healer terminates and reboots nothing, and still cleans up after dead machines."


def resume(clusters: Clusters, *, forget_controller: bool) -> int:
    async def resume_one(target: _Target, person: str) -> str:
        await lift_pause(target.api, person, forget_controller=forget_controller)
        with contextlib.suppress(InputError):
            if target.policy and parse_policy(target.policy.encode(), "").paused:
                return (
                    f"Resumed in {target.api.home.namespace}. Its policy still says paused: true, so it does not act."
                )
        return f"Resumed in {target.api.home.namespace}."

    return _in_every_installation(clusters, resume_one)


def _in_every_installation(clusters: Clusters, change: Callable[[_Target, str], Awaitable[str]]) -> int:
    """Stopping healer must work whatever else is in doubt, so this refuses neither ambiguity nor a broken policy."""

    async def in_cluster(invocation: Invocation, context: str | None) -> bool:
        where = f"{context}: " if clusters.is_fleet else ""
        went_well = True
        async with _targets(invocation, context) as targets:
            person = await person_at(targets[0].api)
            for target in targets:
                try:
                    Screen().line(where + await change(target, person))
                except HealerError as error:
                    complain(f"{where}in {target.api.home.namespace}: {error}")
                    went_well = False
        return went_well

    results, is_whole = clusters.each(in_cluster)
    return 0 if is_whole and all(results.values()) else 1


@contextlib.asynccontextmanager
async def _targets(invocation: Invocation, context: str | None) -> AsyncIterator[list[_Target]]:
    settings = invocation.settings
    login = find_login(invocation.kubeconfig, context, settings.service_account_dir)
    api = Api(Connection(login, settings.timeout.total_seconds()))
    named = settings.namespace or login.pod_namespace()
    async with contextlib.aclosing(api.connection):
        found = await find_installations(api, named)
        check_namespace(settings.namespace, login, found)
        seen = {*found.charts, *found.states}
        in_use = found.real + [each for each, state in found.states.items() if state.installation] or sorted(seen)
        targets = []
        for namespace in [named] if named else sorted(set(in_use)) or [DEFAULT_NAMESPACE]:
            chart = found.charts.get(namespace)
            state = found.states.get(namespace)
            policy = chart.policy if chart else state.installation.policy if state and state.installation else None
            home = home_in(namespace, found, login)
            is_known = namespace in seen or login.in_pod
            targets.append(_Target(replace(api, home=home), is_known, policy, found.version_in(namespace)))
        yield targets
