"""Nodes that run no workload, and that Karpenter has long been free to remove."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from shlex import quote

from healer.model import names
from healer.model.findings import BRIEFLY, Finding, Impact
from healer.model.hosts import Host
from healer.model.objects import NodePool
from healer.model.pool_budgets import allowed_for
from healer.model.text import join_names, pluralize, shorten
from healer.model.view import ClusterView
from healer.rules.shared import advice
from healer.safety.others import do_not_disrupt

_IN_ONE_REPORT, _IN_EACH_OF_MANY_PASSES = 50, 2


def _free_since(host: Host, view: ClusterView) -> datetime | None:
    pool, claim = view.pools.get(host.pool or ""), host.claim
    if (
        not (claim and host.node and host.node.is_ready and pool)
        or host.deleted
        or pool.is_static
        or view.snapshot.buffers
    ):
        return None
    free = claim.condition("Consolidatable")
    return free.since if free and free.status == "True" else None


def _key(host: Host) -> str:
    return f"empty/{host.key}"


def suspects(view: ClusterView, after: timedelta) -> list[Host]:
    """Busy nodes are Consolidatable too, and only their pods tell. So passes take them in turns."""
    free = [host for host in view.managed if (since := _free_since(host, view)) and view.now - since >= after]
    is_one_of_many = view.state.observed_at is not None and view.now - view.state.observed_at < BRIEFLY
    most = _IN_EACH_OF_MANY_PASSES if is_one_of_many and len(free) > 10 else _IN_ONE_REPORT
    start = int(view.now.timestamp() // 60) * most % len(free) if free else 0
    known = [host for host in free if _key(host) in view.state.first_seen]
    return [*known[:_IN_ONE_REPORT], *(free[start:] + free[:start])[:most]]


def find(view: ClusterView) -> Iterator[Finding]:
    for name, pool in view.pools.items():
        members = (host for host in view.by_pool.get(name, ()) if host.is_known_empty)
        empty = {host: since for host in members if (since := _free_since(host, view))}
        if not empty:
            continue
        since, (why, fix) = min(empty.values()), _obstacle(view, pool, list(empty))
        yield Finding(
            object=pool.ref,
            aspect="/empty",
            summary=f"Karpenter has not removed {pluralize(len(empty), 'empty node')} for {view.ago(since)}: "
            + join_names((host.ref.name for host in empty), 5),
            evidence=(
                why or "healer sees nothing that blocks it",
                "They run only DaemonSets' pods, and are Consolidatable",
            ),
            since=since,
            advice=fix,
            cause="EmptyNotRemoved",
            impact=Impact(machines=len(empty)),
            ordinary_for=timedelta.max,
            depends_on=() if why else view.karpenter_refs,
            first_seen={_key(host): at for host, at in empty.items()},
        )


def _obstacle(view: ClusterView, pool: NodePool, hosts: list[Host]) -> tuple[str | None, str]:
    if blocker := do_not_disrupt([item for host in hosts for item in (*host.objects, *(host.pods or ()))], view):
        return blocker.message, "Remove the annotation, unless they are kept on purpose."
    if allowed_for("Empty", pool.budgets, len(view.by_pool[pool.name]), view.now) <= 0:
        return "The pool's disruption budget allows none", f"Raise it with `kubectl edit nodepool {quote(pool.name)}`."
    said = (each for host in hosts for each in view.events_about("Node", host.ref.name, names.DISRUPTION_BLOCKED))
    why = next((f"Karpenter says: {shorten(each.message)}" for each in said), None)
    return why, advice.search_log(view, hosts[0].ref.name)
