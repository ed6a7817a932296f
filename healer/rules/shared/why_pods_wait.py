"""Why Karpenter launches nothing for a pod.

Its Event has one clause for each pool, and most have nothing to do with the pod. So the pools come first.
"""

import re
from collections.abc import Sequence
from shlex import quote

from healer.model.durations import HOUR
from healer.model.objects import NodePool
from healer.model.scheduling import PendingPod, Placement, can_meet, limits_reached
from healer.model.snapshot import Kind
from healer.model.text import join_names, shorten
from healer.model.view import ClusterView
from healer.rules.shared import advice
from healer.rules.shared.cause import Cause

# No cause of the pod's own, so any trouble of its pool or of Karpenter explains it.
UNEXPLAINED = ("Unknown", "ControllerStuck")
_NAMED_POOL = re.compile(r'NodePool=([\w.-]+)|nodepool:? "([\w.-]+)"|karpenter\.sh/nodepool In \[([\w.-]+)\]')
_OF_ANOTHER_POOL = ("did not tolerate", "not in karpenter.sh/nodepool", "does not have known values")
_BAD_VOLUME = re.compile(r"unbound immediate PersistentVolumeClaims|persistentvolumeclaim \S+ (not found|is being del)")
_SAID = (
    (
        r"no instance type (has|had) enough resources,|had the required resources|satisfied resources",
        "TooLarge",
        "no instance type of the pool is large enough",
        "Lower the pod's requests, or let the pool use larger instance types.",
    ),
    (
        r"unsatisfiable topology|topology constraint",
        "Topology",
        "no new node would meet the pod's affinity or topology spread",
        "Loosen that constraint, or let the pool use the zone that it asks for.",
    ),
    (
        r"incompatible volume requirements",
        "Volume",
        "the pod's volume is in a zone that the pool does not use",
        "Add that zone to the pool's requirements, and a subnet there to its node class.",
    ),
    (
        r"no instance type|incompatible requirements",
        "NoInstanceType",
        "no instance type meets both the pod's requirements and the pool's",
        "Loosen the pod's nodeSelector or affinity, or let the pool use more instance types and zones.",
    ),
)


def telling_clause(message: str, pools: Sequence[str]) -> str | None:
    """The clause that speaks of one of these pools, else one that could."""
    clauses = [each for each in message.split("; ") if not any(sign in each for sign in _OF_ANOTHER_POOL)]
    named = {each: {name for found in _NAMED_POOL.findall(each) for name in found} - {""} for each in clauses}
    own = [each for each in clauses if named[each].intersection(pools)] + [each for each in clauses if not named[each]]
    return own[0].removeprefix("Failed to schedule pod, ") if own else None


def pools_for(view: ClusterView, placement: Placement) -> tuple[list[NodePool], list[NodePool]]:
    """Those that its selector and affinity allow, and those of them whose taints it tolerates."""
    selected = [pool for pool in view.pools_selected_by(placement) if not (pool.is_static or pool.deleted)]
    return selected, [pool for pool in selected if not (pool.taints and placement.untolerated(pool.taints))]


def why_no_pool(view: ClusterView, pod: PendingPod, selected: list[NodePool]) -> Cause:
    if selected:
        taints = pod.placement.untolerated(selected[0].taints)
        fix = (
            f"Add to the pod: `tolerations: [{{key: {taints[0].key}, operator: Exists, effect: {taints[0].effect}}}]`."
        )
        return Cause(f"no toleration covers the pool's taint {join_names(map(str, taints))}", fix, code="Taint")
    if not view.pools:
        return Cause("there is no NodePool", "Create a NodePool and its node class.", code="NoMatchingPool")
    terms = pod.placement.choices[0]
    unmet = [term for term in terms if not any(can_meet(pool, term) for pool in view.pools.values())] or list(terms)
    return Cause(
        f"no NodePool offers {join_names(map(str, unmet)) or 'new nodes'}",
        f"Correct the pod's nodeSelector or affinity, or add a pool for it. The pools are {join_names(view.pools, 8)}.",
        code="NoMatchingPool",
    )


def why_pod_waits(view: ClusterView, pod: PendingPod, pools: list[NodePool]) -> tuple[NodePool, Cause]:
    if _BAD_VOLUME.search(pod.message):
        fix = f"Look at `kubectl -n {quote(pod.namespace)} describe pvc {' '.join(map(quote, pod.volume_claims))}`."
        return pools[0], Cause("a PersistentVolumeClaim has no volume", fix, code="Volume", quote=pod.message)
    events = view.events_about("Pod", pod.full_name, "FailedScheduling", "Nominated")
    said = next(
        (each for each in events if each.source in ("karpenter", "") and not each.message.startswith("0/")), None
    )
    if said and said.reason == "Nominated":
        return pools[0], _nominated(view, pod, said.message)
    for pool in pools:
        clause = telling_clause(said.message, [pool.name]) if said else None
        if re.search("exceed limits|limits have been exhausted", clause or "") or (not clause and limits_reached(pool)):
            used = f" ({', '.join(limits_reached(pool))})" if limits_reached(pool) else ""
            fix = f"Raise spec.limits with `kubectl edit nodepool {quote(pool.name)}`, or scale something down."
            return pool, Cause(f"the pool is at its limits{used}", fix, code="PoolAtLimit", quote=clause)
    clause = telling_clause(said.message, [pool.name for pool in pools]) if said else None
    pool = next((each for each in pools if clause and f"[{each.name}]" in clause), pools[0])
    for sign, code, text, fix in _SAID:
        if clause and re.search(sign, clause):
            return pool, Cause(text, fix, code=code, quote=clause)
    if said:
        return pool, _unknown(view, pod, clause or said.message)
    return pool, _silence(view, pod)


def _nominated(view: ClusterView, pod: PendingPod, message: str) -> Cause:
    node = view.nodes.get(message.rpartition("node/")[2])
    host = view.host_of(node.ref) if node else None
    is_initialized = host is not None and all(claim.is_true("Initialized") for claim in host.claims)
    if node and node.is_ready and is_initialized and view.now - node.created > HOUR / 4:
        text = f"Karpenter expects a fit on {node.name}, and the scheduler refuses: {shorten(pod.message, 200)}"
        fix = "Compare that node's taints, zone and number of volumes with what the pod needs."
        return Cause(text, fix, code="SchedulerDisagrees", quote=message)
    return _unknown(view, pod, message)


def _silence(view: ClusterView, pod: PendingPod) -> Cause:
    """One missing Event proves nothing: they are rate-limited."""
    snapshot = view.snapshot
    is_heard = any(each.about.kind == "Pod" and each.source == "karpenter" for each in snapshot.events)
    if (
        is_heard
        or not snapshot.has(Kind.POD_EVENTS, Kind.CLAIMS)
        or any(c.created > pod.since for c in snapshot.claims)
    ):
        return _unknown(view, pod, None)
    return Cause("Karpenter has said nothing and launched nothing since", advice.restart(view), code="ControllerStuck")


def _unknown(view: ClusterView, pod: PendingPod, said: str | None) -> Cause:
    return Cause("of a cause that healer does not know", advice.search_log(view, pod.name), code="Unknown", quote=said)
