"""Why Karpenter launches nothing for a pod.

Its Event has one clause for each pool, and most have nothing to do with the pod. So the pools come first.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from shlex import quote

from healer.diagnosis import advice
from healer.diagnosis.fit import as_cause, unmet_terms
from healer.diagnosis.pod_against_nodes import nominated_node, why_not_on, why_not_on_its_only_node
from healer.diagnosis.skew import skew_of
from healer.diagnosis.volume_causes import volume_cause
from healer.model import names
from healer.model.causes import Cause, CauseCode
from healer.model.findings import BRIEFLY
from healer.model.objects import NodePool
from healer.model.pool_choice import PoolChoice
from healer.model.scheduling import PendingPod, limits_reached
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView

# No cause of the pod's own, so any trouble of its pool or of Karpenter explains it.
UNEXPLAINED = (CauseCode.UNKNOWN, CauseCode.CONTROLLER_STUCK, CauseCode.REFUSED)
_MOST_POOLS = 5  # with more, a pod is compared with none of them
_NAMED_POOL = re.compile(r'NodePool=([\w.-]+)|nodepool:? "([\w.-]+)"|karpenter\.sh/nodepool In \[([\w.-]+)\]')
_OF_ANOTHER_POOL = ("did not tolerate", "not in karpenter.sh/nodepool", "does not have known values")
_KARPENTER = ("karpenter", "karpenter-events", "")
_QUOTED = re.compile(r'(?<=[\["])[\w.-]+(?=[\]"])')
_EXCEEDS_LIMITS = re.compile("exceed limits|limits have been exhausted")
_SAID = (
    (
        # Older releases open with "satisfied resources" whatever failed, and give the reason last, in brackets.
        r"no instance type (has|had) enough resources,|had the required resources"
        r"|satisfied resources(?!.*\(no instance type (met|has the required offering))",
        CauseCode.TOO_LARGE,
        "no instance type of the pool is large enough",
        "Lower the pod's requests, or let the pool use larger instance types.",
    ),
    (
        r"unsatisfiable topology|topology constraint",
        CauseCode.TOPOLOGY,
        "no new node would meet the pod's affinity or topology spread",
        "Loosen that constraint, or let the pool use the zone that it asks for.",
    ),
    (
        r"incompatible volume requirements",
        CauseCode.VOLUME,
        "the pod's volume is in a zone that the pool does not use",
        "Add that zone to the pool's requirements, and a subnet there to its node class.",
    ),
    (
        r"no instance type|incompatible requirements",
        CauseCode.NO_INSTANCE_TYPE,
        "no instance type meets both the pod's requirements and the pool's",
        "Let the pool use more instance types and zones.",
    ),
)


def _clauses_in(message: str) -> dict[str, str]:
    """Return the first clause about each pool, by its name. The first that names no pool is under an empty name."""
    clauses: dict[str, str] = {}
    for clause in message.split("; "):
        if not any(sign in clause for sign in _OF_ANOTHER_POOL):
            named = {name for found in _NAMED_POOL.findall(clause) for name in found if name}
            for name in named or {""}:
                clauses.setdefault(name, clause.removeprefix("Failed to schedule pod, "))
    return clauses


def telling_clause(message: str, pools: Collection[str]) -> str | None:
    """The clause that speaks of one of these pools, else one that could."""
    clauses = _clauses_in(message)
    return next((clause for name, clause in clauses.items() if name in pools), clauses.get(""))


def why_daemon_waits(view: ClusterView, pod: PendingPod) -> Cause:
    node = nominated_node(view, pod)
    facts = tuple(f"For one, {each.text}" for each in unmet_terms(pod, node, view)[:1]) if node else ()
    text = (
        f"the DaemonSet {pod.namespace}/{pod.daemon_set} does not fit on its node, "
        "and Karpenter launches nothing for it"
    )
    fix = (
        "Give the DaemonSet a higher priorityClassName, so that it preempts, or replace that node: "
        "new ones leave it room."
    )
    return Cause(
        text,
        fix,
        code=CauseCode.DAEMON_SET,
        quote=pod.message,
        speaker="The scheduler",
        facts=facts,
        is_worked_out=True,
    )


def why_no_pool(view: ClusterView, pod: PendingPod, choice: PoolChoice) -> tuple[NodePool | None, Cause]:
    selected = choice.growing
    if static := choice.static:
        pool = static[0]
        limit = static[0].limits.get("nodes")
        text = f"only the static pool {join_names(each.name for each in static)} fits, and it does not grow for pods"
        fix = f"Raise its replicas: `kubectl scale nodepool {quote(pool.name)} --replicas={(pool.replicas or 0) + 1}`."
        return _only(static), Cause(
            text, fix + (f" Its limits allow {limit} nodes." if limit else ""), code=CauseCode.STATIC_POOL
        )
    if len(selected) > 1:
        return None, _no_taint_is_tolerated(choice)
    if selected:
        return selected[0], as_cause(unmet_terms(pod, selected[0], view))
    if not view.pools:
        return None, Cause(
            "there is no NodePool", "Create a NodePool and its node class.", code=CauseCode.NO_MATCHING_POOL
        )
    terms = min(pod.placement.choices, key=lambda own: sum(not view.pool_chooser.meeting(term) for term in own))
    unmet = [term for term in terms if not view.pool_chooser.meeting(term)] or list(terms)
    few = list(view.pools.values()) if len(view.pools) <= _MOST_POOLS else []
    facts = (each.text for pool in few for each in unmet_terms(pod, pool, view)[:2])
    return None, Cause(
        f"no NodePool offers {join_names(map(str, unmet)) or 'new nodes'}",
        f"Correct the pod's nodeSelector or affinity, or add a pool for it. The pools are {join_names(view.pools, 8)}.",
        code=CauseCode.NO_MATCHING_POOL,
        facts=tuple(text[0].upper() + text[1:] for text in facts),
    )


@lru_cache(maxsize=16)
def _no_taint_is_tolerated(choice: PoolChoice) -> Cause:
    taints = join_names(f"{choice.untolerated(pool)[0]} ({pool.name})" for pool in choice.growing)
    return Cause(f"no toleration covers any pool's taint: {taints}", "Tolerate one pool's.", code=CauseCode.TAINT)


def _only(pools: list[NodePool]) -> NodePool | None:
    """Where several could take a pod, none is to blame unless something names it."""
    return pools[0] if len(pools) == 1 else None


def why_pod_waits(view: ClusterView, pod: PendingPod, choice: PoolChoice) -> tuple[NodePool | None, Cause]:
    pools = choice.usable
    if cause := volume_cause(view, pod) or why_not_on_its_only_node(view, pod) or _fits_no_pool(view, pod, pools):
        return _only(pools), cause
    events = view.events_about("Pod", pod.full_name, "FailedScheduling", "Nominated")
    said = next((event for event in events if event.source in _KARPENTER and not event.message.startswith("0/")), None)
    if said is None:
        is_full = len(choice.at_their_limits) == len(pools)
        return _only(pools), _all_at_their_limits(choice) if is_full else _silence(view, pod)
    if said.reason == "Nominated":
        named = re.search(r"nodeclaim/([\w.-]+)", said.message)
        return view.pools.get(view.pool_of_claim(named[1]) or "") if named else _only(pools), _nominated(
            view, pod, said.message
        )
    full, pool, clause = _what_karpenter_says(said.message, choice)
    if full:
        return pool, full
    for sign, code, text, fix in _SAID:
        if clause and re.search(sign, clause):
            if code is CauseCode.NO_INSTANCE_TYPE and any(pod.placement.choices):
                fix += " Or loosen the pod's nodeSelector or affinity."
            return pool, Cause(text, fix, code, quote=clause)
    return pool, Cause("", "Correct what Karpenter names.", CauseCode.REFUSED, quote=clause or said.message)


def _fits_no_pool(view: ClusterView, pod: PendingPod, pools: list[NodePool]) -> Cause | None:
    """Compare the pod with each pool that it selects. Limits come and go, so Karpenter's word counts for those."""
    placement = pod.placement
    if not (pod.volume_claims or placement.pod_terms or placement.spread_keys or any(placement.choices)):
        return None
    found = []
    for pool in pools:
        unmet = [each for each in unmet_terms(pod, pool, view) if each.code is not CauseCode.POOL_AT_LIMIT]
        if not unmet:
            return None
        found.append(unmet)
        if len(pools) > _MOST_POOLS and unmet[0].code is not CauseCode.VOLUME:
            return None
    return as_cause(min(found, key=len))


@lru_cache(maxsize=64)
def _what_karpenter_says(message: str, choice: PoolChoice) -> tuple[Cause | None, NodePool | None, str | None]:
    """Return the cause if pools are at their limits, the one pool that is meant, and the clause that tells most."""
    clauses = _clauses_in(message)
    full = []
    for pool in choice.usable:
        clause = clauses.get(pool.name, clauses.get(""))
        if _EXCEEDS_LIMITS.search(clause) if clause else pool.name in choice.at_their_limits:
            full.append(pool)
    if full:
        return _at_limit(full, clauses.get(full[0].name, clauses.get(""))), _only(full), None
    quoted = set(_QUOTED.findall(message))
    meant = _only([pool for pool in choice.usable if pool.name in quoted]) or _only(choice.usable)
    return None, meant, telling_clause(message, {pool.name for pool in choice.usable})


@lru_cache(maxsize=16)
def _all_at_their_limits(choice: PoolChoice) -> Cause:
    return _at_limit(choice.usable, None)


def _at_limit(pools: list[NodePool], clause: str | None) -> Cause:
    used = ", ".join(limits_reached(pools[0]))
    text = f"the pool is at its limits{f' ({used})' if used else ''}"
    if len(pools) > 1:
        text = f"the pools {join_names(pool.name for pool in pools)} are at their limits"
    fix = f"Raise spec.limits with `kubectl edit nodepool {quote(pools[0].name)}`, or scale something down."
    return Cause(text, fix, code=CauseCode.POOL_AT_LIMIT, quote=clause)


def _nominated(view: ClusterView, pod: PendingPod, message: str) -> Cause:
    node = nominated_node(view, pod)
    machine = view.machine_of(node.ref) if node else None
    is_initialized = machine is not None and all(claim.is_true("Initialized") for claim in machine.claims)
    if not (node and node.is_ready and is_initialized and view.now - node.created > BRIEFLY):
        return _unlaunched(view, message) or _unknown(view, pod, message)
    opening = f"Karpenter expects a fit on {node.name}, and the scheduler refuses"
    code = CauseCode.SCHEDULER_DISAGREES
    fix = "Correct what the scheduler names: Karpenter does not check it."
    in_its_words = Cause(opening, fix, code, quote=pod.message, speaker="The scheduler")
    return why_not_on(view, pod, node, opening, code) or in_its_words


def _unlaunched(view: ClusterView, nomination: str) -> Cause | None:
    named = re.search(r"nodeclaim/([\w.-]+)", nomination)
    claim = next((claim for claim in view.snapshot.claims if named and claim.name == named[1]), None)
    launched = claim.condition("Launched") if claim else None
    if claim is None or launched is None or launched.status == "True" or launched.reason == "AwaitingReconciliation":
        return None
    text = f"the NodeClaim {claim.name} does not launch"
    return Cause(text, "Correct what Karpenter names.", CauseCode.REFUSED, quote=launched.message or launched.reason)


def _silence(view: ClusterView, pod: PendingPod) -> Cause:
    """One missing Event proves nothing: they are rate-limited."""
    snapshot = view.snapshot
    is_heard = any(event.about.kind == "Pod" and event.source.startswith("karpenter") for event in snapshot.events)
    if (
        is_heard
        or view.now - pod.since < BRIEFLY
        or Kind.POD_EVENTS in snapshot.thinned
        or not snapshot.has(Kind.POD_EVENTS, Kind.CLAIMS)
        or any(not claim.provider_id for claim in snapshot.claims)  # which stops every pool
        or any(skew_of(view, crd) for name, crd in snapshot.crds.items() if name == names.CLAIM_CRD)
        or any(c.created > pod.since for c in snapshot.claims)
    ):
        return _unknown(view, pod, None)
    return Cause(
        "Karpenter has said nothing and launched nothing since", advice.restart(view), code=CauseCode.CONTROLLER_STUCK
    )


def _unknown(view: ClusterView, pod: PendingPod, said: str | None) -> Cause:
    return Cause("", advice.search_log(view, pod.name), CauseCode.UNKNOWN, quote=said)
