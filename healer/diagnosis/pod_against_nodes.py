"""Karpenter has given a pod a node, and the scheduler does not put it there. Comparing the two says why."""

from collections.abc import Iterator
from dataclasses import replace

from healer.diagnosis.fit import as_cause, unmet_terms
from healer.model.causes import Cause, CauseCode
from healer.model.objects import Node, NodePool
from healer.model.scheduling import NAME_KEYS, PendingPod
from healer.model.view import ClusterView

_NEWEST = 2
_MOST_PODS = 200


def nominated_node(view: ClusterView, pod: PendingPod) -> Node | None:
    """Return the node that Karpenter last promised the pod, or that a DaemonSet made it for."""
    if pod.daemon_set:
        names = (name for terms in pod.placement.choices for term in terms for name in term.values)
        return next((view.nodes[name] for name in names if name in view.nodes), None)
    said = view.events_about("Pod", pod.full_name, "Nominated")
    return view.nodes.get(said[0].message.rpartition("node/")[2]) if said else None


def only_node(view: ClusterView, pod: PendingPod) -> Node | None:
    """Return the one node that the pod, or a volume of its, asks for by name."""
    volumes = (view.volumes_by_claim.get(f"{pod.namespace}/{claim}") for claim in pod.volume_claims)
    for choices in (pod.placement.choices, *(volume.affinity for volume in volumes if volume)):
        for term in choices[0] if len(choices) == 1 else ():
            if term.key in NAME_KEYS and term.operator == "In" and len(term.values) == 1:
                return view.nodes.get(term.values[0])
    return None


def why_not_on_its_only_node(view: ClusterView, pod: PendingPod) -> Cause | None:
    node = only_node(view, pod)
    if node is None:
        return None
    opening = f"it can run only on {node.name}, and Karpenter cannot help with that"
    code = CauseCode.NO_MATCHING_POOL if pod.placement.node_names else CauseCode.VOLUME
    in_its_words = Cause(opening, "Correct what the scheduler names.", code, quote=pod.message, speaker="The scheduler")
    return replace(why_not_on(view, pod, node, opening, code) or in_its_words, node=node.name)


def newest_nodes(view: ClusterView, pool: NodePool) -> list[Node]:
    """Return the pool's newest Ready nodes. Those that have never run a pod come first."""
    found = []
    for machine in view.by_pool.get(pool.name, ()):
        if machine.node and machine.node.is_ready and not machine.deleted:
            is_unused = machine.claim is not None and machine.claim.last_pod_event is None
            found.append((is_unused, machine.node.created, machine.node))
    return [node for *_, node in sorted(found, key=lambda each: each[:2], reverse=True)[:_NEWEST]]


def nodes_to_compare(view: ClusterView) -> Iterator[Node]:
    unbound = [pod for pod in view.snapshot.pending_pods if not pod.node]
    yield from filter(None, (nominated_node(view, pod) or only_node(view, pod) for pod in unbound[:_MOST_PODS]))
    for name in view.nominations:
        yield from newest_nodes(view, view.pools[name])


def why_not_on(view: ClusterView, pod: PendingPod, node: Node, opening: str, code: CauseCode) -> Cause | None:
    unmet = unmet_terms(pod, node, view)
    if not unmet:
        return None
    cause = as_cause(unmet, pod.message or None, "The scheduler")
    return replace(cause, text=f"{opening}: {cause.text}", code=code, spares_replacements=True)
