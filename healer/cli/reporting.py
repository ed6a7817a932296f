"""The commands that only look: demo, report, explain and snapshot."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from healer.cli.invocation import Invocation, chosen_rules
from healer.cli.options import Flags, Format
from healer.cli.printing import Printer, print_as, progress
from healer.errors import HealerError, InputError
from healer.model.snapshot import Cluster, Snapshot
from healer.model.text import pluralize, suggest
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.policy_loader import default_policy
from healer.reconciler import Reconciler
from healer.report.screen import Screen
from healer.report.table import print_trouble
from healer.tasks import all_of, run_to_end

_CLUSTERS_AT_ONCE = 4


def saved_paths(saved: list[str] | None, more: list[str] | None, *, is_live: bool) -> list[str]:
    if more and not saved:
        raise InputError(f"Unexpected argument {more[0]!r}. To read files, put --from before them.")
    if saved and is_live:
        raise InputError("--from reads files, so it cannot go with a context.")
    return [*(saved or []), *(more or [])]


def demo(flags: Flags, printer: Printer, *, every_rule: bool) -> int:
    from healer.offline.demo import demo_snapshot

    return printer.show([_replay_demo(Invocation.of(flags), demo_snapshot(every_rule=every_rule), Request())])


def _replay_demo(invocation: Invocation, snapshot: Snapshot, request: Request) -> PassResult:
    snapshot = replace(snapshot, asker=invocation.asker_with(*snapshot.asker.flags))
    return run_to_end(Reconciler.replaying(snapshot).run_pass(invocation.policy or default_policy(), request))


def request_for(rules: Sequence[str], pool: str | None) -> Request:
    return Request(rules=chosen_rules(rules), pool=pool)


def report(
    flags: Flags,
    paths: Sequence[str],
    contexts: Sequence[str],
    everywhere: bool,
    request: Request,
    printer: Printer,
    cluster_only: bool,
) -> int:
    results = look_at_clusters(Invocation.of(flags), paths, contexts, everywhere, request, cluster_only=cluster_only)
    if request.pool is not None:
        _check_pool(request.pool, results)
    return printer.show(results, fleet=everywhere or len(contexts) > 1)


def _check_pool(pool: str, results: Sequence[PassResult]) -> None:
    """A mistyped name must not look like a pool in which all is well."""
    views = [result.plan.view for result in results]
    known = {name for view in views for name in (*view.pools, *view.by_pool) if name}
    if pool not in known and all(result.is_complete for result in results):
        raise InputError(f"--pool: there is no NodePool {pool!r}.{suggest(pool, known)}")


def look_at_clusters(
    invocation: Invocation,
    paths: Sequence[str],
    contexts: Sequence[str],
    everywhere: bool,
    request: Request,
    **reads: bool,
) -> list[PassResult]:
    """Saved files, a fleet, or one cluster. `reads` are flags of ExtraReads."""
    if paths:
        return [_replay(invocation, paths, request)]
    if everywhere or len(contexts) > 1:
        fleet = fleet_contexts(invocation, contexts, everywhere)
        return run_to_end(_observe_fleet(invocation, fleet, request, **reads))
    with progress() as show:
        return [run_to_end(_observe(invocation, next(iter(contexts), None), request, show, None, **reads))]


def explain(
    flags: Flags, context: str | None, name: str, paths: Sequence[str], output: Format, *, in_the_demo: bool
) -> int:
    from healer.offline.demo import demo_snapshot
    from healer.report.explanation import explain as build_explanation
    from healer.report.explanation_table import print_explanation

    invocation = Invocation.of(flags)
    request = Request(shows_all=True)
    if in_the_demo:
        result = _replay_demo(invocation, demo_snapshot(), request)
    elif paths:
        result = _replay(invocation, paths, request)
    else:
        with progress() as show:
            result = run_to_end(_observe(invocation, context, request, show, asked_about=name))
    explanation = build_explanation(result.plan, name)
    print_as(explanation, print_explanation, output)
    return 0 if explanation.complete else 1


def snapshot(flags: Flags, context: str | None, file: Path) -> int:
    from healer.store.snapshots import save_snapshot

    invocation = Invocation.of(flags)
    with progress() as show:
        result = run_to_end(_observe(invocation, context, Request(), show, any_policy=True))
    seen = result.plan.view.snapshot
    screen = Screen()
    print_trouble(screen, result.sources, ())
    if not result.is_complete and not (seen.nodes or seen.claims or seen.crds):
        screen.line(f"Nothing could be read, so {file} was not written.")
        return 1
    save_snapshot(file, seen, result.plan.policy)
    screen.line(f"Saved {pluralize(len(seen.nodes), 'node')} and {pluralize(len(seen.claims), 'NodeClaim')} in {file}.")
    return 0 if result.is_complete else 1


def _replay(invocation: Invocation, paths: Sequence[str], request: Request) -> PassResult:
    from healer.offline.load import load_saved

    saved = load_saved(paths)
    policy = invocation.policy or saved.policy or default_policy()
    seen = saved.snapshot
    cluster = replace(seen.cluster, name=invocation.settings.cluster_name or seen.cluster.name)
    typed = [("--from", path) for path in paths if path != "-"]
    asker = invocation.asker_with(*typed, *([("--context", cluster.context)] if cluster.context else []))
    return run_to_end(Reconciler.replaying(replace(seen, cluster=cluster, asker=asker)).run_pass(policy, request))


async def _observe(
    invocation: Invocation,
    context: str | None,
    request: Request,
    show: Callable[[str], None],
    asked_about: str | None = None,
    *,
    any_policy: bool = False,
    cluster_only: bool = False,
    in_fleet: bool = False,
) -> PassResult:
    from healer.cli.session import UnreachableError, open_session
    from healer.observe.observer import ExtraReads

    try:
        async with open_session(invocation, context, in_fleet=in_fleet) as session:
            return await session.reconciler(
                show,
                ExtraReads(
                    asked_about, any_policy, cluster_only, with_the_log=not any_policy, with_the_past=bool(asked_about)
                ),
            ).run_pass(session.policy, request)
    except UnreachableError as error:
        return await pass_of_failure(invocation, error.context, error)


async def pass_of_failure(invocation: Invocation, context: str | None, error: HealerError) -> PassResult:
    """So that a cluster that cannot be reached still gets its report."""
    from healer.observe.observer import unreachable

    nothing = unreachable(Cluster(invocation.settings.cluster_name, context=context), str(error))
    return await Reconciler.replaying(nothing).run_pass(invocation.policy or default_policy())


def fleet_contexts(invocation: Invocation, contexts: Sequence[str], everywhere: bool) -> list[str]:
    from healer.kube.kubeconfig import all_contexts, find_login

    if everywhere and contexts:
        raise InputError("Give either --context or --all-contexts.")
    if invocation.settings.cluster_name:
        raise InputError("One cluster name cannot hold for a fleet. Unset HEALER_CLUSTER_NAME and --cluster-name.")
    for context in contexts:  # a typing error is bad usage, not an unreachable cluster
        find_login(invocation.kubeconfig, context, invocation.settings.service_account_dir)
    chosen = list(dict.fromkeys(contexts or all_contexts(invocation.kubeconfig)))
    if not chosen:
        raise InputError("The kubeconfig has no contexts.")
    return chosen


async def _observe_fleet(
    invocation: Invocation, contexts: list[str], request: Request, **reads: bool
) -> list[PassResult]:
    slots = asyncio.Semaphore(_CLUSTERS_AT_ONCE)
    finished = 0

    async def observe(context: str) -> PassResult:
        nonlocal finished
        async with slots:
            show(f"Reading clusters: {finished} of {len(contexts)} done")
            try:
                return await _observe(invocation, context, request, lambda _: None, None, in_fleet=True, **reads)
            except HealerError as error:
                return await pass_of_failure(invocation, context, error)
            finally:
                finished += 1

    with progress() as show:
        return await all_of(map(observe, contexts))
