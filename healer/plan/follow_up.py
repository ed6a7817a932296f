"""What became of the repairs that earlier passes began: `healed`, or a call for a person."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Decision, Finding, Outcome
from healer.model.hosts import Host
from healer.model.reasons import Blocker, Reason
from healer.model.state import OpenRepair, State
from healer.model.view import ClusterView
from healer.state.repairs import key_of, what_remains

EFFECT_COMES_WITHIN = timedelta(minutes=30)


def overdue(repair: OpenRepair, view: ClusterView, wait: timedelta = EFFECT_COMES_WITHIN) -> Blocker | None:
    remains = what_remains(repair, view)
    if remains is None or view.now - repair.at < wait:
        return None
    return Blocker(
        Reason.NEEDS_PERSON,
        f"healer took its last step at {format_time(repair.at)}, and the repair has not finished: {remains}",
        f"Search Karpenter's log for {repair.object.name}, and look at the machine in the cloud's console.",
    )


def finished(state: State, view: ClusterView) -> Iterator[Decision]:
    return (healed(each, view) for each in state.repairs if each.at <= view.now and not what_remains(each, view))


def stalled(state: State, view: ClusterView, findings: Sequence[Finding]) -> Iterator[Decision]:
    """Overdue repairs that no rule speaks of any more."""
    spoken_of = {key_of(finding) for finding in findings}
    spoken_of |= {ref.uid or ref.name for finding in findings for ref in finding.covers}
    for repair in state.repairs:
        if repair.key not in spoken_of and (blocker := overdue(repair, view)):
            yield Decision(_finding(repair, view, "Its repair began, and has not finished"), Outcome.BLOCKED, blocker)


def healed(repair: OpenRepair, view: ClusterView) -> Decision:
    is_volume = repair.object.kind == "VolumeAttachment"
    summary = "The volume is detached" if is_volume else "Its machine has ended, and nothing is left on it"
    return Decision(_finding(repair, view, summary), Outcome.HEALED, is_follow_up=True)


def _finding(repair: OpenRepair, view: ClusterView, summary: str) -> Finding:
    return Finding(
        rule=repair.rule,
        object=repair.object,
        host=None if repair.object.kind == "VolumeAttachment" else Host(repair.key, None),
        labels={names.POOL_LABEL: repair.pool} if repair.pool else {},
        summary=summary,
        evidence=(f"healer took its last step {view.ago(repair.at)} ago",),
        since=repair.since,
        advice="",
    )
