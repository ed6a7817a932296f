"""What lies nearest to a finding, gathered in one step for every rule. Advice follows from that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from healer.diagnosis import neighbours
from healer.model import faults
from healer.model.causes import CauseCode
from healer.model.events import HARMLESS_WARNINGS
from healer.model.findings import Finding
from healer.model.machines import HEARTBEAT_LASTS, Machine
from healer.model.objects import Event
from healer.model.quotes import excerpt
from healer.model.text import join_names
from healer.model.view import ClusterView, once_per_view

DISK_IS_FULL = "Give the node class a larger disk, or find the pod whose logs or files fill it."
_TELLS_WITHIN = timedelta(minutes=30)  # before the fault
_MOST_WARNINGS = 2
_OF_A_NODES_HEALTH = (CauseCode.NODE_CONDITION, CauseCode.POD_SANDBOX, CauseCode.NO_POD_ADDRESSES, CauseCode.FLAPPING)
_FAULTS_OF_HEALTH = (faults.NOT_READY, faults.CONDITION, faults.UNINITIALIZED)
# By the reason of a node's Warning Event.
_LESSONS = {
    "SystemOOM": "It ran out of memory, and its replacement will die the same way. "
    "Set memory limits on its pods, or reserve more memory for the kubelet.",
    "OOMKilling": "It ran out of memory. Set memory limits on its pods, or reserve more memory for the kubelet.",
    **dict.fromkeys(("FreeDiskSpaceFailed", "ImageGCFailed"), f"Its disk is full. {DISK_IS_FULL}"),
}
_TRAITS: dict[str, Callable[[Machine], str | None]] = {
    "image": lambda machine: machine.claim.image if machine.claim else None,
    "instance type": lambda machine: machine.size,
    "zone": lambda machine: machine.zone,
}


@dataclass(frozen=True)
class Clue:
    fact: str
    lesson: str | None = None


def with_clues(finding: Finding, view: ClusterView) -> Finding:
    clues: list[Clue] = []
    for gather in (_against_its_neighbours, _last_warnings, _what_sets_them_apart, _stale_leader):
        clues += gather(finding, view)
    if not clues:
        return finding
    lessons = [clue.lesson for clue in clues if clue.lesson and not _is_said(clue.lesson, finding.advice)]
    evidence = (*finding.evidence[:1], *(clue.fact for clue in clues), *finding.evidence[1:])
    return replace(
        finding, evidence=tuple(dict.fromkeys(evidence)), hints=tuple(dict.fromkeys([*finding.hints, *lessons]))
    )


def _is_said(lesson: str, advice: str) -> bool:
    return bool(advice) and (advice in lesson or lesson in advice)


def _against_its_neighbours(finding: Finding, view: ClusterView) -> Iterator[Clue]:
    machine = finding.machine
    is_about_its_health = finding.cause in _OF_A_NODES_HEALTH or (finding.fault or "").startswith(_FAULTS_OF_HEALTH)
    if machine and is_about_its_health and not machine.deleted:
        for difference in neighbours.differences(machine, view):
            yield Clue(difference.fact, difference.advice)


def _last_warnings(finding: Finding, view: ClusterView) -> Iterator[Clue]:
    machine = finding.machine
    if machine is None or machine.node is None or not machine.exists:
        return
    events = [each for each in view.all_events_about("Node", machine.node.name) if each.warning]
    own = [event for event in events if _bears_on_the_fault(event, machine, finding.since, view)]
    for each in sorted(own, key=lambda each: each.reason not in _LESSONS)[:_MOST_WARNINGS]:
        fact = f"{view.ago(each.last)} ago its Node had the Event {each.reason}: {excerpt(each.message, 200)}"
        yield Clue(fact, _LESSONS.get(each.reason))


def _bears_on_the_fault(event: Event, machine: Machine, since: datetime, view: ClusterView) -> bool:
    """A warning that it had long before, or that healthy nodes have too, does not."""
    if event.source in ("healer", "karpenter") or event.reason in HARMLESS_WARNINGS:
        return False
    if event.last <= since - _TELLS_WITHIN or event.last < machine.nodes[0].created:
        return False
    if event.reason in _LESSONS:
        return True
    others = neighbours.healthy_neighbours(machine, view)
    is_usual = any(view.events_about("Node", other.name, event.reason) for other in others)
    return event.first > since - _TELLS_WITHIN and not is_usual


def _what_sets_them_apart(finding: Finding, view: ClusterView) -> Iterator[Clue]:
    """Only what no working machine of the pool has, where several failed or a launch keeps failing."""
    is_a_loop = finding.cause == CauseCode.NEVER_JOINS
    pool = finding.object.name if is_a_loop else finding.machine.pool if finding.machine and finding.fault else None
    if pool is None:
        return
    failing, _ = _failing_and_working(view, pool)
    if is_a_loop or (len(failing) > 1 and finding.machine in failing):
        yield from _clues_from_traits(view, pool)


@once_per_view
def _failing_and_working(view: ClusterView, pool: str) -> tuple[set[Machine], set[Machine]]:
    """Split a pool's launched machines by whether they are Ready, leaving out those that are being deleted."""
    members = {machine for machine in view.by_pool.get(pool, ()) if machine.id and not machine.deleted}
    working = {machine for machine in members if machine.node and machine.node.is_ready}
    return members - working, working


@once_per_view
def _clues_from_traits(view: ClusterView, pool: str) -> list[Clue]:
    failing, working = _failing_and_working(view, pool)
    return list(_traits_of_the_failing(failing, working)) if working else []


def _traits_of_the_failing(failing: set[Machine], working: set[Machine]) -> Iterator[Clue]:
    for trait, read in _TRAITS.items():
        theirs = {read(machine) for machine in failing}
        others = {read(machine) for machine in working}
        if (
            len(theirs) == 1
            and all(theirs | others)
            and theirs.isdisjoint(others)
            and (trait == "image" or len(failing) > 2)
        ):
            fact = (
                f"The failing machines have the {trait} {min(map(str, theirs))}, "
                f"and the working ones {join_names(map(str, others))}"
            )
            yield Clue(fact, "Pin the node class to the image that works." if trait == "image" else None)


def _stale_leader(finding: Finding, view: ClusterView) -> Iterator[Clue]:
    if finding.cause in (CauseCode.UNKNOWN, CauseCode.CONTROLLER_STUCK, CauseCode.CONTROLLER_DOWN) and (
        fact := stale_leader(view)
    ):
        yield Clue(fact, "No replica of Karpenter is at work. Look at its pods first.")


def stale_leader(view: ClusterView) -> str | None:
    """Azure's own chart turns the election off, and may leave an old Lease behind."""
    controllers = view.snapshot.controllers
    if any(controller.settings.get("DISABLE_LEADER_ELECTION", "").lower() == "true" for controller in controllers):
        return None
    renewed = max((each.renewed for each in view.snapshot.leaders.values() if each.renewed), default=view.now)
    is_stale = view.now - renewed > HEARTBEAT_LASTS
    return f"Karpenter's leader election Lease was last renewed {view.ago(renewed)} ago" if is_stale else None
