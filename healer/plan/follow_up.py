"""What a person is told of the repairs that earlier passes began: `healed`, or that one is overdue."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from shlex import quote

from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Decision, Finding, Outcome
from healer.model.hosts import Host
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Repair
from healer.model.state import State
from healer.model.view import ClusterView
from healer.repair.ladder import LADDER
from healer.repair.progress import progress_of


def overdue(repair: Repair, view: ClusterView, at_least: timedelta = timedelta(0)) -> Blocker | None:
    rung, progress = LADDER[repair.stage], progress_of(repair, view, ())
    if view.now - repair.since < max(rung.timeout, at_least):
        return None
    remains = next(iter(progress.remains.values()), None) if progress else "the cluster or the cloud could not be read"
    message = f"Its repair has been in the stage {repair.stage} since {format_time(repair.since)}: {remains}"
    return Blocker(Reason.NEEDS_PERSON, message, rung.then.format(name=quote(repair.object.name))) if remains else None


def stalled(state: State, view: ClusterView, findings: Sequence[Finding]) -> Iterator[Decision]:
    """Overdue repairs that no rule speaks of any more."""
    spoken_of = {finding.key for finding in findings}
    spoken_of |= {ref.uid or ref.name for finding in findings for ref in finding.covers}
    for repair in state.repairs:
        if repair.is_open and repair.key not in spoken_of and (blocker := overdue(repair, view)):
            finding = _finding(repair, "Its repair began, and has not finished")
            yield Decision(finding, Outcome.BLOCKED, blocker, stage=repair.stage)


def healed(repair: Repair) -> Decision:
    summary = f"Its repair is done. Before that: {repair.summary}" if repair.summary else "Its repair is done"
    return Decision(_finding(repair, summary), Outcome.HEALED, asked_by=repair.asked_by, earlier_actions=repair.actions)


def _finding(repair: Repair, summary: str) -> Finding:
    return Finding(
        rule=repair.rule,
        object=repair.object,
        host=Host(repair.key, None) if repair.machine or repair.uids else None,
        labels={names.POOL_LABEL: repair.pool} if repair.pool else {},
        summary=summary,
        evidence=(f"healer took its first step at {format_time(repair.opened)}",),
        pods=repair.pods,
        since=repair.began,
    )
