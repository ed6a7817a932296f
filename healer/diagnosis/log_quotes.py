"""Which errors of Karpenter's log are about the object at hand."""

from collections.abc import Collection
from datetime import timedelta

from healer.model.causes import CauseCode
from healer.model.findings import Finding
from healer.model.karpenter_log import LogError
from healer.model.objects import Ref
from healer.model.view import ClusterView

_TELLS_FOR = timedelta(hours=1)
_MOST_QUOTES = 3
# Nothing that healer has read explains these, so an error that names no object may.
_UNEXPLAINED = (CauseCode.UNKNOWN, CauseCode.CONTROLLER_STUCK, CauseCode.NO_READY_REPLICA, CauseCode.NO_LEADER)
_HARMLESS = ("pricing", "the object has been modified", "context canceled")


def errors_about(finding: Finding, view: ClusterView) -> list[LogError]:
    """Return the latest few. Those that name the object come before those that name none."""
    if not view.snapshot.log:
        return []
    wanted = _objects_of(finding, view)
    machine = finding.machine
    machine_name = machine.id.name if machine and machine.id else None
    pool = finding.object.name if finding.object.kind == "NodePool" else None
    recent = [
        error
        for error in view.snapshot.log
        if (error.at is None or view.now - error.at < _TELLS_FOR)
        and not any(sign in f"{error.controller} {error.text}" for sign in _HARMLESS)
    ]
    found = []
    for error in recent:
        claims = (ref.name for ref in error.about if ref.kind == "NodeClaim")
        is_of_its_pool = pool is not None and pool in map(view.pool_of_claim, claims) and not _is_an_ending(error)
        if is_of_its_pool or not wanted.isdisjoint(error.about) or (machine_name and machine_name in error.text):
            found.append(error)
    is_about_karpenter = finding.object.kind in ("Deployment", "CustomResourceDefinition")
    if not found and (finding.cause in _UNEXPLAINED or is_about_karpenter):
        found = [error for error in recent if not error.about]
    return list({error.text: error for error in found[:_MOST_QUOTES]}.values())


def _is_an_ending(error: LogError) -> bool:
    return "terminat" in f"{error.controller} {error.text[:60]}"


def _objects_of(finding: Finding, view: ClusterView) -> set[Ref]:
    refs: Collection[Ref] = [
        finding.object,
        *(item.ref for item in (finding.machine.objects if finding.machine else ())),
    ]
    wanted = {Ref(ref.kind, ref.name) for ref in refs}
    if finding.machine is None:
        wanted |= {Ref("Pod", name) for name in finding.pods}
        if pool := view.pools.get(finding.pool or ""):
            wanted.add(Ref(pool.node_class.kind, pool.node_class.name))
    return wanted
