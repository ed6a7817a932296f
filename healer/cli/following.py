"""`healer heal --wait`: one pass after another on one machine, until its repair has ended or needs the person."""

import asyncio
import contextlib
import sys
from dataclasses import replace

from healer.actions import in_words
from healer.model.findings import Decision, Outcome
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Ending, Repair
from healer.model.text import join_names, pluralize
from healer.plan.follow_up import ended, under_way
from healer.plan.request import Request, Review
from healer.plan.result import PassResult
from healer.reconciler import Reconciler
from healer.report.screen import Screen
from healer.tasks import StoppedError, clock

_PAUSE = 3.0  # seconds
_BLOCKERS_PASS_WITHIN = 90.0  # as when a kubelet's last Lease must first run out
_FINAL = (Reason.NEEDS_PERSON, Reason.REBOOT_FAILED, Reason.FOREIGN_FINALIZER, Reason.PAUSED, Reason.IGNORED)


async def follow(first: PassResult, reconciler: Reconciler, stop: asyncio.Event) -> PassResult:
    if [each.outcome for each in first.decisions] != [Outcome.STARTED]:
        return first
    asked = first.plan.request
    (decision,) = first.decisions
    nothing = Review(first.plan.view.snapshot.cluster.uid, {})
    request = replace(asked, name=decision.finding.object.name, follows=True, review=nothing if asked.reboot else None)
    result = first
    steps = decision.steps
    told = ""
    record = _record_of(decision, first)
    went_on_at = clock()
    while decision.outcome is not Outcome.HEALED and not stop.is_set() and (record is None or record.is_open):
        if decision.outcome is Outcome.STARTED:
            went_on_at = clock()
        elif decision.reason in _FINAL or clock() - went_on_at > _BLOCKERS_PASS_WITHIN:
            break
        if (news := _news(decision)) != told:
            Screen(sys.stderr).line(news, label=f"{result.plan.view.now:%H:%M:%S}  ", label_style="dim")
            told = news
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(
                stop.wait(), max(_PAUSE, (result.plan.view.snapshot.latest - result.plan.view.now).total_seconds())
            )
        with contextlib.suppress(StoppedError):
            result = await reconciler.run_pass(first.plan.policy, request, stop)
            record, decision = _latest(decision, record, result)
            steps += tuple(decision.done)
    if stop.is_set() and decision.outcome is not Outcome.HEALED:
        left = f"healer was interrupted. What is left: {decision.message or decision.finding.summary}"
        fix = replace(decision, outcome=Outcome.STARTED, asked_by=asked.asked_by).next or ""
        decision = replace(decision, outcome=Outcome.BLOCKED, blocker=Blocker(Reason.INTERRUPTED, left, fix))
    if decision.outcome is Outcome.HEALED:
        decision = replace(
            decision, note=" ".join(filter(None, [_freed(first.decisions[0], asked), decision.note])) or None
        )
    return replace(result, decisions=(replace(decision, steps=steps),))


def _freed(first: Decision, asked: Request) -> str | None:
    """The last pass no longer sees what the machine held, so this goes by the first."""
    pods = first.down
    if asked.reboot or not pods:
        return None
    volumes = first.finding.impact.volumes
    freed = join_names(pods) + (f" and {pluralize(volumes, 'volume')}" if volumes else "")
    return f"{freed} {'is' if len(pods) == 1 and not volumes else 'are'} free."


def _news(decision: Decision) -> str:
    machine = decision.finding.machine
    if decision.done:
        actions = (str(step.action) for step in decision.done)
        return f"healer {in_words.done(actions, machine.id.name if machine and machine.id else None)}."
    return f"{(decision.message or decision.finding.summary).removesuffix('.')}."


def _record_of(decision: Decision, result: PassResult) -> Repair | None:
    own = (each for each in (*result.filed, *reversed(result.state.repairs)) if each.key == decision.finding.key)
    return next(own, None)


def _latest(before: Decision, record: Repair | None, result: PassResult) -> tuple[Repair | None, Decision]:
    """An installation may take any step, and file the repair, between two passes."""
    decision = next(iter(result.decisions), None)
    latest = _record_of(before, result)
    if latest is None and decision is None and result.plan.saw_everything:
        return None, ended(record) if record else replace(before, outcome=Outcome.HEALED, note=None, steps=())
    if latest and latest.ending is Ending.RECOVERED:
        return latest, replace(ended(latest), note="It recovered by itself")
    if latest and not latest.is_open and not (decision and decision.outcome is Outcome.HEALED):
        return latest, ended(latest)
    latest = latest or record
    return latest, decision or (under_way(latest, result.plan.view) if latest else replace(before, steps=()))
