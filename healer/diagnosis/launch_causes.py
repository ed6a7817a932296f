"""The reason that a pool cannot launch."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from shlex import quote

from healer.diagnosis import advice, error_codes
from healer.diagnosis.launches import DIED, NEVER_JOINED, NEVER_USED, Failure, failures_by_pool, undeclared_taints
from healer.diagnosis.pod_against_nodes import newest_nodes, why_not_on
from healer.model.causes import Cause, CauseCode
from healer.model.durations import HOUR
from healer.model.findings import BRIEFLY
from healer.model.karpenter import Karpenter
from healer.model.objects import NodeClass, NodePool, Term
from healer.model.providers import CLASS_CRDS, CRD_KINDS, PROVIDERS, cloud_of_class, provider_of
from healer.model.sickness import FailedLaunch
from healer.model.snapshot import Kind
from healer.model.text import join_names, shorten
from healer.model.view import ClusterView

_CLASS_FIXES = {
    "AMIsReady": "Correct its amiSelectorTerms: the image may have been deregistered, or not exist for this version.",
    "ImagesReady": "Choose an imageFamily that exists for this Kubernetes version.",
    "SubnetsReady": "Correct the subnets that it selects, or their tags.",
    "SecurityGroupsReady": "Correct its securityGroupSelectorTerms, or the groups' tags.",
    "InstanceProfileReady": "Check that its role exists, and that Karpenter may manage instance profiles.",
    "ValidationSucceeded": "Correct the setting, or grant Karpenter the right, that the message names.",
}
REFUSALS = ("InsufficientCapacityError", "AsyncProvisioningError")
_NO_CAPACITY = Cause(
    "the cloud has no capacity for what it asks",
    "Let the pool use more instance types, zones or capacity types.",
    CauseCode.NO_CAPACITY,
)


def missing_crd_cause(view: ClusterView) -> Cause | None:
    if not view.missing_crds:
        return None
    text = f"the CRD {join_names(view.missing_crds)} is missing"
    return Cause(text, "Install the CRDs of the running release again.", code=CauseCode.MISSING_CRD)


def node_class_cause(view: ClusterView, pool: NodePool) -> Cause | None:
    wanted = pool.node_class
    found = view.class_of(pool)
    name = f"{wanted.kind or 'node class'} {wanted.name}"
    if found is None:
        known_kinds = [CRD_KINDS[crd] for crd in CLASS_CRDS if crd in view.snapshot.crds]
        if wanted.kind not in known_kinds or not view.snapshot.has(Kind.CLASSES):
            return None
        fault = "does not exist", "Create it, or point the pool's nodeClassRef at another."
    elif not (fault := _fault_of(view, found, pool))[0]:
        return None
    return Cause(f"its {name} {fault[0]}", fault[1], CauseCode.NODE_CLASS, class_fault=fault[0])


def _fault_of(view: ClusterView, node_class: NodeClass, pool: NodePool) -> tuple[str, str]:
    ready = node_class.condition("Ready")
    by_pool = pool.condition("NodeClassReady")
    if node_class.deleted:
        return "is being deleted", "Point the pool's nodeClassRef at another."
    if ready is None and by_pool and by_pool.status != "True":
        why = (
            "Karpenter is not reconciling it, most often for want of a cloud permission or a route to the cloud's API."
        )
        return "was never reconciled: it has no status", f"{why} {advice.search_log(view, node_class.name)}"
    if ready is None or ready.status == "True":
        return "", ""
    parts = [condition for condition in node_class.conditions if condition.status != "True" and condition is not ready]
    first = min(parts, key=lambda each: (each.status != "False", each.reason == "DependenciesNotReady"), default=ready)
    fix = _CLASS_FIXES.get(first.type) if first.status == "False" else None
    edit = f"`kubectl edit {node_class.kind.lower()} {quote(node_class.name)}`"
    return f"is not ready: {first.quoted()}", f"{fix} Use {edit}." if fix else advice.search_log(view, node_class.name)


def failure_cause(view: ClusterView, pool: NodePool, failures: Sequence[Failure]) -> Cause:
    """Return the cause of the code that most failures carry. The newest Event is often one without it."""
    cloud = cloud_of_class(pool.node_class.kind) or view.karpenter.provider
    coded = [(code, each) for each in failures if (code := each.code(cloud))]
    if coded:
        codes = [code for code, _ in coded]
        code, failure = max(reversed(coded), key=lambda pair: codes.count(pair[0]))
        unknown = _unknown(view, failure, code)
        cause = error_codes.cause_of(code, failure.message, cloud) or unknown
    else:
        reasons = [each.reason for each in failures]
        failure = max(reversed(failures), key=lambda each: (each.reason != NEVER_USED, reasons.count(each.reason)))
        code = ""
        cause = _uncoded(view, pool, failure, cloud)
    if cause.code == CauseCode.NO_CAPACITY:
        cause = _overlay_cause(view, pool, failure.message) or cause
    said = error_codes.telling_part(code, failure.message)
    if not said or failure.reason == "RegistrationFailed":  # whose message only repeats it
        return cause
    facts = (*cause.facts, f"That was {view.ago(failure.at)} ago ({failure.claim})")
    speaker = provider_of(cloud).cloud_title if failure.reason == DIED else "Karpenter"
    return replace(cause, quote=said, speaker=speaker, facts=facts)


def _unknown(view: ClusterView, failure: Failure, code: str) -> Cause:
    fix = f"Correct what that message names. {advice.search_log(view, failure.claim)}"
    return Cause(f"launches fail with {code}", fix, CauseCode.UNKNOWN)


def failed_launches(view: ClusterView) -> dict[str | None, FailedLaunch]:
    """Each pool's latest failure, with the cause of all those that no launch has followed."""
    found: dict[str | None, FailedLaunch] = {}
    for name, failures in failures_by_pool(view).items():
        pool = view.pools.get(name or "")
        standing = [failure for failure in failures if not view.has_launched_since(name, failure.at)] if pool else []
        if pool and standing:
            cause = failure_cause(view, pool, standing)
            found[name] = FailedLaunch(standing[-1].at, shorten(cause.text, 150), cause.spares_replacements)
    return found


def remembered_refusal(view: ClusterView, pool: NodePool, since: datetime) -> Cause | None:
    """A provider sets a refused size aside, for up to a day on Azure, and then blames the pool's requirements."""
    by_pool = failures_by_pool(view)
    if own := [each for each in by_pool.get(pool.name, ()) if each.reason in REFUSALS]:
        return failure_cause(view, pool, own)
    no_size_left = provider_of(cloud_of_class(pool.node_class.kind)).no_size_left
    # A spot quota takes spot away from every pool. After an hour even the refusal's own Event is gone.
    failures = (failure for own in by_pool.values() for failure in own)
    another_was_refused = any(failure.reason in REFUSALS and failure.at <= since + BRIEFLY for failure in failures)
    is_spot_only = Term("karpenter.sh/capacity-type", "In", ("spot",)) in pool.requirements
    has_launched_before = view.now - since > HOUR and pool.is_true("NodeRegistrationHealthy")
    return no_size_left if (another_was_refused and is_spot_only) or has_launched_before else None


def _uncoded(view: ClusterView, pool: NodePool, failure: Failure, cloud: str | None) -> Cause:
    if failure.reason in (NEVER_JOINED, "RegistrationFailed"):
        fix = f"{provider_of(cloud).how_to_check_joining} Then check the node class's user data and image."
        return Cause("its machines launch but never join the cluster", fix, CauseCode.NEVER_JOINS)
    if failure.reason == NEVER_USED:
        return _never_used(view, pool)
    if failure.reason == "InsufficientCapacityError":
        return provider_of(cloud).refusal_without_a_code or _NO_CAPACITY
    return missing_crd_cause(view) or _unknown(view, failure, failure.reason)


def _never_used(view: ClusterView, pool: NodePool) -> Cause:
    if taints := undeclared_taints(view, pool):
        entry = f"`startupTaints: [{{key: {taints[0].key}, effect: {taints[0].effect}}}]`"
        return Cause(
            f"its new nodes carry the taint {join_names(map(str, taints))}, which the pool does not declare, "
            "so they stay empty and Karpenter launches others",
            f"Add {entry} to the pool's spec.template.spec, and check the agent that should remove that taint.",
            code=CauseCode.NEVER_USED,
            spares_replacements=True,
        )
    opening = "its nodes are launched for pods that never land on them"
    promised = [pod for pod, _, _ in view.nominations.get(pool.name, ())] or view.waiting_for(pool)
    for pod in promised[:1]:
        for node in newest_nodes(view, pool):
            if cause := why_not_on(view, pod, node, opening, CauseCode.NEVER_USED):
                return cause
    said = promised[0].message if promised else None
    fix = "Correct what the scheduler names. A taint that an agent removes belongs in the pool's startupTaints."
    return Cause(opening, fix, CauseCode.NEVER_USED, quote=said, speaker="The scheduler", spares_replacements=True)


def _overlay_cause(view: ClusterView, pool: NodePool, message: str) -> Cause | None:
    hints = _overlay_faults(view.karpenter)
    for overlay in sorted(view.snapshot.overlays, key=lambda overlay: overlay.name):
        applies = overlay.capacity and (not overlay.pools or pool.name in overlay.pools)
        if applies and (hints or any(resource in message for resource in overlay.capacity)):
            return Cause(
                f"its claims request {join_names(overlay.capacity)}, "
                f"which only the NodeOverlay {overlay.name} provides",
                f"Upgrade Karpenter, or take the capacity out of the NodeOverlay {overlay.name}.",
                CauseCode.OVERLAY,
                hints=hints,
                spares_replacements=True,
            )
    return None


def _overlay_faults(karpenter: Karpenter) -> tuple[str, ...]:
    """Return the hints of the known faults that this Karpenter may have with a NodeOverlay's capacity."""
    providers = (provider for provider in PROVIDERS.values() if karpenter.provider in (None, provider.name))
    faults = (fault for provider in providers for fault in provider.releases.known_faults)
    return tuple(
        fault.hint
        for fault in faults
        if fault.shows_as is CauseCode.OVERLAY and (karpenter.version is None or fault.affects(karpenter.version))
    )
