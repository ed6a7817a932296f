"""Reading what only explains: the pods of a few other nodes and workloads. None of it can fail a pass."""

import asyncio
import contextlib
from collections.abc import Awaitable, Iterator

from healer.diagnosis import neighbours, pod_against_nodes
from healer.errors import ServiceError
from healer.kube import sources
from healer.kube.reader import Reader
from healer.model.machines import Machine
from healer.model.objects import Pod
from healer.model.snapshot import Kind, Snapshot
from healer.model.view import ClusterView
from healer.observe.builder import SnapshotBuilder
from healer.tasks import all_of

_TAKES_AT_MOST = 3  # seconds, so that no repair waits for it
_MOST_NODES = 20
_MOST_SELECTORS = 10
_MOST_WORKLOADS = 50


async def read_what_is_compared(
    builder: SnapshotBuilder, reader: Reader, view: ClusterView, suspects: list[Machine]
) -> None:
    """The suspects' own pods are read anyway."""
    skip = {node.name for machine in suspects for node in machine.nodes}

    async def pods_on(node: str) -> None:
        pods = tuple(await reader.pods_on(node, exact=False))
        builder.set(compared_pods=builder.snapshot.compared_pods | {node: pods})

    async def peers(key: str, namespace: str, selector: str) -> None:
        pods = await reader.pods_selected(namespace, selector, lambda pod: bool(pod.node) and not pod.finished)
        builder.set(peers=builder.snapshot.peers | {key: tuple(sorted({pod.node for pod in pods}))})

    wanted = (*pod_against_nodes.nodes_to_compare(view), *neighbours.nodes_to_compare(view, suspects))
    nodes = list(dict.fromkeys(node.name for node in wanted if node.name not in skip))
    terms = {term.peers_key: term for placement in view.unscheduled for term in placement.pod_terms}
    plain = [(key, term.namespace, term.selector) for key, term in terms.items() if term.namespace]
    reads = [*map(pods_on, nodes[:_MOST_NODES]), *(peers(*each) for each in plain[:_MOST_SELECTORS])]
    await all_of(map(_if_it_is_quick, reads))


async def _if_it_is_quick(read: Awaitable[None]) -> None:
    with contextlib.suppress(ServiceError, TimeoutError):
        async with asyncio.timeout(_TAKES_AT_MOST):
            await read


async def read_terminating_pods(builder: SnapshotBuilder, reader: Reader) -> None:
    """Workloads that are short of pods nominate their own, so that healer need not read every running pod."""
    kind = Kind.STATEFUL_SETS
    with builder.reading(kind):
        short = await builder.items(kind, reader.read(sources.STATEFUL_SETS, lambda each: each.is_short))
        builder.set(stateful_sets=short)
        budgets = reader.cache.last_seen(sources.PDBS) if reader.cache else []
        selectors = {(each.namespace, each.selector) for each in short}
        selectors |= {(each.namespace, each.selector or "") for each in budgets if (each.healthy or 0) < each.expected}

        async def read() -> list[list[Pod]]:
            reads = (
                reader.pods_selected(namespace, selector, lambda pod: pod.deleted is not None)
                for namespace, selector in _in_turn(sorted(selectors), builder.snapshot)
                if selector
            )
            return await all_of(reads)

        found = await builder.attempt(kind, read()) or []
    builder.set(terminating_pods=tuple(pod for pods in found for pod in pods))


def _in_turn(selectors: list[tuple[str, str]], snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """Where many workloads are short, each minute takes the next ones."""
    start = int(snapshot.now.timestamp() // 60) * _MOST_WORKLOADS % max(len(selectors), 1)
    yield from (selectors[start:] + selectors[:start])[:_MOST_WORKLOADS]
