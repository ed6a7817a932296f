"""Whether a decision is news, and the words in which a notice or an Event tells it."""

from dataclasses import dataclass
from datetime import datetime

from healer.actions import in_words
from healer.actions.declaration import keeps_the_machine
from healer.model.durations import format_age
from healer.model.findings import Action, Decision, Finding, Outcome
from healer.model.reasons import Reason, needs_a_person
from healer.model.text import about, join_names


@dataclass(frozen=True)
class Told:
    type: str
    change: str  # what tells it from other notices about the same finding
    text: str


def _needs_a_person(decision: Decision) -> bool:
    """Whether a person must act, and hears of it from no breaker or other finding. A dying kubelet may wait."""
    is_told = decision.explained_by or decision.reason in (Reason.BREAKER_OPEN, Reason.KUBELET_ALIVE)
    return needs_a_person(decision.outcome, decision.reason) and not is_told


def is_left_waiting(decision: Decision) -> bool:
    """Safety rule 14. Not while healer is taking its steps."""
    return decision.is_overdue and not decision.done and decision.outcome is not Outcome.HEALED


def occasion(decision: Decision, now: datetime) -> str:
    """It changes with the reason, and daily."""
    return f"{decision.reason or decision.outcome}{(now - decision.finding.since).days}"


def call_for_help(decision: Decision, now: datetime) -> str:
    parts = [_who_is_down(decision, now), _what_is_wrong(decision), decision.message]
    if decision.defence and decision.defence.is_urgent:
        parts.insert(1, decision.defence.text)
    return _sentences(*parts, None if decision.blocker else decision.idle)


def tell(decision: Decision, now: datetime) -> Told | None:
    """Every text opens with the pod that is down, where there is one."""
    finding = decision.finding
    down = _who_is_down(decision, now)
    if finding.harm.lost and decision.earlier_actions:
        return _tell_of_loss(decision)
    if is_left_waiting(decision) and decision.outcome not in (Outcome.FAILED, Outcome.PLANNED):
        return Told("needs-person", f"waits{occasion(decision, now)}", call_for_help(decision, now))
    if decision.outcome is Outcome.FAILED:
        failed = f"A step failed on {finding.object.in_words}: {decision.message}"
        return Told("step-failed", "failed", _sentences(down, failed))
    if _needs_a_person(decision):
        text = _sentences(down, _what_is_wrong(decision), decision.message, "This needs a person")
        return Told("needs-person", f"person{decision.reason or ''}", text)
    if decision.outcome is Outcome.PLANNED:
        would = f"Dry run: healer would repair {finding.object.in_words}. {decision.consequence}"
        if decision.is_overdue:
            return Told(
                "needs-person", f"waits{occasion(decision, now)}", _sentences(call_for_help(decision, now), would)
            )
        return Told("would-act", "would", _sentences(down, would))
    if not decision.actions and decision.outcome is not Outcome.HEALED:
        return None
    change = f"{decision.outcome.value} {', '.join(decision.actions)}"
    return Told("acted", change, _sentences(down, _what_is_wrong(decision), _what_was_done(decision)))


def _who_is_down(decision: Decision, now: datetime) -> str | None:
    pods = decision.harmed
    if not pods:
        return None
    number = decision.count(pods)
    names = join_names(pods, unnamed=number - len(pods))
    if decision.outcome is Outcome.HEALED:
        return f"{names} {'is' if number == 1 else 'are'} no longer held"
    since = min(_down_since(each) for each in (decision.finding, *decision.symptoms) if each.harm.down)
    return f"{names} {'has' if number == 1 else 'have'} been down for {format_age(now - since)}"


def _down_since(finding: Finding) -> datetime:
    """A machine's pods stopped serving when it failed, which is before Kubernetes gave them up."""
    has_failed = finding.machine is not None and finding.machine.is_not_ready
    return finding.since if has_failed else finding.harm.down_since or finding.since


def _what_is_wrong(decision: Decision) -> str:
    return about(decision.finding.object.in_words, decision.finding.summary)


def _what_was_done(decision: Decision) -> str | None:
    machine = decision.finding.machine
    done = in_words.done(decision.actions, machine.id.name if machine and machine.id else None)
    asked = f", asked by {decision.asked_by}," if decision.asked_by else ""
    return f"healer{asked} {done}" if done else None


def _sentences(*parts: str | None) -> str:
    return ". ".join(part.removesuffix(".") for part in parts if part)


def _tell_of_loss(decision: Decision) -> Told:
    """Nobody is woken over what a dead machine took along, unless healer had kept it and nobody gave it up."""
    was_kept = any(map(keeps_the_machine, decision.actions))
    was_given_up = str(Action.CORDON) in decision.actions
    kind = "needs-person" if was_kept and not was_given_up else "acted"
    return Told(kind, "lost", _sentences(decision.message, _what_is_wrong(decision)))
