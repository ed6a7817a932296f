"""What a person is told of the repairs that earlier passes began: `healed`, or that one is overdue."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from shlex import quote

from healer.actions.cleanup import waiting_for_lost_volumes
from healer.actions.consequences import loss_sentences
from healer.actions.declaration import STAGES
from healer.model import names
from healer.model.down import held_pods
from healer.model.durations import format_time
from healer.model.findings import Decision, Finding, Harm, Outcome
from healer.model.machines import Machine
from healer.model.objects import Ref
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Ending, Repair, Stage
from healer.model.state import State
from healer.model.view import ClusterView
from healer.repair.progress import machine_of, progress_of


def overdue(repair: Repair, view: ClusterView, at_least: timedelta = timedelta(0)) -> Blocker | None:
    stage = STAGES[repair.stage]
    if max(view.now - repair.since, timedelta(0)) < max(stage.timeout, at_least):
        return None
    remains = _remains(repair, view)
    if not remains:
        return None
    message = f"Its repair has been in the stage {repair.stage} since {format_time(repair.since)}: {remains}"
    return Blocker(Reason.NEEDS_PERSON, message, stage.then.format(name=quote(repair.object.name)))


def _remains(repair: Repair, view: ClusterView) -> str | None:
    progress = progress_of(repair, view, ())
    if progress is None:
        return "the cluster or the cloud could not be read"
    return progress.remains.get(repair.stage) or next(iter(progress.remains.values()), None)


def unspoken(
    state: State, view: ClusterView, shown: Sequence[Finding], matches: Sequence[Finding]
) -> Iterator[Decision]:
    """Open repairs that no finding stands for. While one is open, all is not well."""
    spoken_of = {finding.key for finding in shown}
    spoken_of |= {ref.uid or ref.name for finding in shown for ref in finding.covers}
    matched = {finding.key for finding in matches}
    for repair in (each for each in state.repairs if each.is_open and each.key not in spoken_of):
        holds_something = repair.stage in (Stage.DETACH, Stage.DATA_LOST) or _still_down(repair, view)
        if holds_something or (repair.key not in matched and overdue(repair, view)):
            yield under_way(repair, view)


def _still_down(repair: Repair, view: ClusterView) -> tuple[Ref, ...]:
    held = held_pods(machine_of(repair, view), view)
    return (*(pod.ref for pod in held), *(pod.ref for pod in waiting_for_lost_volumes(repair, view)))


def under_way(repair: Repair, view: ClusterView) -> Decision:
    finding = _finding(repair, "Its repair began, and has not finished")
    harm = replace(finding.harm, down=_still_down(repair, view), down_since=repair.toll.down_since or repair.since)
    finding = replace(finding, harm=harm)
    blocker = overdue(repair, view)
    outcome = Outcome.BLOCKED if blocker else Outcome.STARTED
    return Decision(finding, outcome, blocker, f"Still to do: {_remains(repair, view)}", stage=repair.stage)


def ended(repair: Repair) -> Decision:
    """Tell of a repair that is over. One that someone else finished is only reported."""
    opening = {
        Ending.RECOVERED: "It recovered by itself",
        Ending.REMOVED: "Something else removed it",
    }.get(repair.ending, "Its repair is done")
    finding = _finding(repair, f"{opening}. Before that: {repair.summary}" if repair.summary else opening)
    finding = replace(finding, advice=f"See who removed it with `healer explain {quote(repair.object.name)}`.")
    if repair.ending is not Ending.REMOVED and not repair.toll.lost_volumes:
        finding = replace(
            finding, harm=replace(finding.harm, down=tuple(Ref("Pod", pod) for pod in repair.course.down))
        )
    return Decision(
        finding,
        Outcome.REPORTED if repair.ending is Ending.REMOVED else Outcome.HEALED,
        note=loss_sentences(repair.toll.lost).rstrip(".") or None,
        asked_by=repair.asked_by,
        earlier_actions=repair.actions,
    )


def is_worth_telling(repair: Repair) -> bool:
    return repair.ending is Ending.HEALED or bool(repair.toll.lost)


def _finding(repair: Repair, summary: str) -> Finding:
    return Finding(
        rule=repair.rule,
        object=repair.object,
        machine=Machine(repair.key, None) if repair.machine or repair.uids else None,
        labels=dict(repair.labels) | ({names.POOL_LABEL: repair.pool} if repair.pool else {}),
        summary=summary,
        evidence=(f"healer took its first step at {format_time(repair.opened)}",),
        pods=repair.pods,
        since=repair.began,
        harm=Harm(lost=repair.toll.lost),
    )
