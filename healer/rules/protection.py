"""Karpenter's do-not-disrupt, on pods, nodes and claims."""

from collections.abc import Iterable
from datetime import datetime

from healer.model import names
from healer.model.durations import parse_duration
from healer.model.objects import Node, NodeClaim, Pod
from healer.model.reasons import Blocker, Reason
from healer.model.text import join_names


def is_protected(item: Node | NodeClaim | Pod, now: datetime) -> bool:
    if isinstance(item, Pod) and (item.finished or item.deleted):
        return False
    if any(item.annotations.get(name) == "true" for name in names.OLD_DO_NOT_DISRUPT):
        return True
    value = item.annotations.get(names.DO_NOT_DISRUPT, "")
    if value.lower() == "true":
        return True
    try:
        lasts = parse_duration(value)
    except ValueError:
        return False
    start = item.started if isinstance(item, Pod) else item.created
    return bool(lasts) and (start is None or now - start < lasts)


def protection_hold(items: Iterable[Node | NodeClaim | Pod], now: datetime) -> Blocker | None:
    protected = [
        f"Pod/{item.full_name}" if isinstance(item, Pod) else str(item.ref) for item in items if is_protected(item, now)
    ]
    if not protected:
        return None
    return Blocker(
        Reason.DO_NOT_DISRUPT,
        f"{names.DO_NOT_DISRUPT} protects {join_names(protected)}",
        "Remove the annotation, or set ignorePodProtection for this rule.",
    )


def pods_remain(pods: Iterable[Pod]) -> Blocker:
    return Blocker(
        Reason.PODS_REMAIN,
        f"The kubelet is alive and these pods remain: {join_names((pod.full_name for pod in pods), 5)}",
        "Move or delete those pods, or set ignorePodProtection for this rule.",
    )
