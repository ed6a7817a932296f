"""The most likely reason that a pool cannot launch."""

import re
from dataclasses import dataclass

from healer.model import names
from healer.model.objects import NodePool
from healer.model.providers import CLASS_CRDS
from healer.model.releases import OVERLAY_LAUNCH
from healer.model.snapshot import Kind
from healer.model.text import join_names, shorten
from healer.model.view import ClusterView
from healer.rules.shared import evidence
from healer.rules.shared.launches import NEVER_JOINED

_QUOTA = re.compile(r"quota|vcpulimit|vcpu limit", re.IGNORECASE)
_CAPACITY = re.compile(r"capacity|SKUNotAvailable|AllocationFail", re.IGNORECASE)
_JOINING = (NEVER_JOINED, "RegistrationFailed", "AsyncProvisioningError")


@dataclass(frozen=True)
class Cause:
    text: str
    advice: str
    hints: tuple[str, ...] = ()
    code: str | None = None


def missing_crd_cause(view: ClusterView) -> Cause | None:
    if not view.missing_crds:
        return None
    return Cause(f"the CRD {join_names(view.missing_crds)} is missing", "Restore it: see the missing-crd finding.")


def node_class_cause(view: ClusterView, pool: NodePool) -> Cause | None:
    wanted = pool.node_class
    known_kinds = [names.CRD_KINDS[crd] for crd in CLASS_CRDS if crd in view.snapshot.crds]
    name = f"{wanted.kind or 'node class'} {wanted.name}"
    found = next(
        (item for item in view.snapshot.classes if item.name == wanted.name and wanted.kind in ("", item.kind)), None
    )
    if found is None:
        if wanted.kind in known_kinds and view.snapshot.has(Kind.CLASSES):
            return Cause(f"its {name} does not exist", "Create it, or point the pool's nodeClassRef at another.")
        return None
    if found.deleted:
        return Cause(f"its {name} is being deleted", "Point the pool's nodeClassRef at another.")
    ready = found.condition("Ready")
    if ready and ready.status != "True":
        parts = [str(part) for part in found.conditions if part.status == "False" and part is not ready]
        why = shorten("; ".join(parts) or str(ready), 200)
        return Cause(f"its {name} is not ready: {why}", f"Look at {evidence.describe_command(found)}.")
    return None


def failure_cause(view: ClusterView, pool: NodePool, reason: str, message: str) -> Cause:
    said = f"{reason} {message}"
    if _QUOTA.search(said):
        return Cause("a cloud quota is used up", "Raise the quota, or let the pool use other instance families.")
    if _CAPACITY.search(said):
        return _overlay_cause(view, pool, message) or Cause(
            "the cloud has no capacity for what it asks",
            "Let the pool use more instance types, zones or capacity types.",
        )
    if reason in _JOINING:
        return Cause(
            "its machines launch but never join the cluster",
            "Read a machine's boot log, and check its role, its network path to the API server and its user data. "
            "Deleting claims would only speed up the loop.",
        )
    return missing_crd_cause(view) or Cause(
        f"launches fail with {shorten(f'{reason}: {message}', 200)}", "Search Karpenter's log for that reason."
    )


def _overlay_cause(view: ClusterView, pool: NodePool, message: str) -> Cause | None:
    karpenter = view.karpenter
    may_be_affected = karpenter.provider in (None, OVERLAY_LAUNCH.provider) and (
        karpenter.version is None or OVERLAY_LAUNCH.affects(OVERLAY_LAUNCH.provider, karpenter.version)
    )
    for overlay in sorted(view.snapshot.overlays, key=lambda overlay: overlay.name):
        applies = overlay.capacity and (not overlay.pools or pool.name in overlay.pools)
        if applies and (may_be_affected or any(resource in message for resource in overlay.capacity)):
            return Cause(
                f"its claims request {join_names(overlay.capacity)}, "
                f"which only the NodeOverlay {overlay.name} provides",
                f"Upgrade Karpenter, or take the capacity out of the NodeOverlay {overlay.name}.",
                (OVERLAY_LAUNCH.hint,) if may_be_affected else (),
            )
    return None
