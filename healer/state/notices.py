"""The state's bounded record of what was done, and of what is still to be announced."""

import hashlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from healer.model.findings import Decision, Finding, Outcome
from healer.model.reasons import Reason, needs_a_person
from healer.model.state import Entry, Notice, State
from healer.model.text import counted, join_names, shorten
from healer.plan.planner import Plan

_MOST_ENTRIES = 100
_MOST_ANNOUNCED = 2000
_MOST_NOTICES = 30
_MOST_ALIKE = 3


def with_history(state: State, plan: Plan, decisions: Sequence[Decision]) -> State:
    history = list(state.history)
    for decision in decisions:
        if decision.done or decision.is_follow_up or decision.outcome is Outcome.FAILED:
            entry = Entry(
                at=plan.view.now,
                rule=decision.finding.rule,
                object=decision.finding.object,
                outcome=decision.outcome,
                actions=tuple(str(step.action) for step in decision.done),
                message=shorten(decision.message or decision.finding.summary, 200),
                asked_by=plan.request.asker,
            )
            # One failure that repeats each minute must not push everything else out.
            history = [old for old in history if replace(old, at=entry.at, message=entry.message) != entry]
            history = [*history[1 - _MOST_ENTRIES :], entry]
    return replace(state, history=tuple(history))


def _short(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def _subject(finding: Finding) -> str:
    return _short(*finding.identity)


def _news(plan: Plan, decisions: Sequence[Decision], dry_run: bool) -> Iterator[tuple[str, Notice]]:
    """What needs a person comes first."""
    now = plan.view.now
    for scope, opened in sorted(plan.state.breakers.items()):
        text = opened.describe(scope, plan.policy.limits.breaker_cooldown)
        yield f"{_short(scope)}/open", Notice(at=now, type="breaker-opened", text=text)
    for decision in sorted(decisions, key=lambda each: (each.outcome is not Outcome.FAILED, not _needs_a_person(each))):
        if told := _tell(decision, plan, dry_run):
            finding, (kind, change, text) = decision.finding, told
            notice = Notice(
                at=now,
                type=kind,
                text=shorten(text, 400),
                rule=finding.rule,
                object=finding.object,
                outcome=decision.outcome,
                pool=finding.host.pool if finding.host else None,
                zone=finding.host.zone if finding.host else None,
            )
            yield f"{_subject(finding)}/{change}", notice


def _needs_a_person(decision: Decision) -> bool:
    """But for what an open circuit breaker or another finding speaks for, and a kubelet's last minute."""
    reason = decision.blocker.reason if decision.blocker else None
    is_told = decision.explained_by or reason in (Reason.BREAKER_OPEN, Reason.KUBELET_ALIVE)
    return needs_a_person(decision.outcome, reason) and not is_told


def _tell(decision: Decision, plan: Plan, dry_run: bool) -> tuple[str, str, str] | None:
    """The notice's type, what tells it from others about the same finding, and its text."""
    finding, actions = decision.finding, ", ".join(dict.fromkeys(str(step.action) for step in decision.done))
    if decision.outcome is Outcome.FAILED:
        return "step-failed", "failed", f"{finding.rule} failed on {finding.object}: {decision.message}"
    if _needs_a_person(decision):
        text = ". ".join(
            filter(None, [f"{finding.rule} needs a person: {finding.object}", finding.summary, decision.message])
        )
        return "needs-person", "person", text
    if dry_run and decision.outcome is Outcome.PLANNED:
        return "would-act", "would", f"Dry run: {finding.rule} would repair {finding.object}. {decision.consequence}"
    if not actions and not decision.is_follow_up:
        return None
    asked = f", asked for by {plan.request.asker}" if plan.request.asker else ""
    text = f"{finding.rule} {decision.outcome}: {finding.object}{asked}. {finding.summary}" + f" ({actions})" * bool(
        actions
    )
    return "acted", _short(decision.outcome.value, actions), text


def with_notices(state: State, plan: Plan, decisions: Sequence[Decision], *, dry_run: bool) -> State:
    """Once for each change: what was announced is remembered for as long as its subject lasts."""
    news = dict(_news(plan, decisions, dry_run))
    findings = (*plan.matches, *(each.finding for each in decisions))
    lasting = {*map(_subject, findings), *map(_short, plan.state.breakers)}
    if not plan.saw_everything:  # out of sight is not over
        lasting |= {key.split("/")[0] for key in state.announced if not key.endswith("/open")}
    lasting -= {_subject(decision.finding) for decision in decisions if decision.outcome is Outcome.HEALED}
    announced = [key for key in dict.fromkeys([*state.announced, *news]) if key.split("/")[0] in lasting]
    fresh = _folded([notice for key, notice in news.items() if key not in state.announced])
    return with_outbox(replace(state, announced=tuple(announced[-_MOST_ANNOUNCED:])), [*state.outbox, *fresh])


def _folded(notices: Sequence[Notice]) -> list[Notice]:
    """Like ones become one, which counts them by pool and zone."""
    alike: dict[tuple[str | None, ...], list[Notice]] = {}
    for each in notices:
        alike.setdefault((each.type, each.rule, each.outcome), []).append(each)
    folded = []
    for first, *rest in alike.values():
        if len(rest) < _MOST_ALIKE or first.rule is None:
            folded += [first, *rest]
            continue
        places = [counted(getattr(each, place) for each in (first, *rest)) for place in ("pool", "zone")]
        others = join_names((each.object.name for each in rest if each.object), 10)
        text = f"{first.text}. And {len(rest)} more alike: {others}. {'. '.join(filter(None, places))}"
        folded.append(replace(first, text=shorten(text, 1200), count=len(rest) + 1))
    if len(folded) > _MOST_NOTICES:
        more = f"And {len(folded) - _MOST_NOTICES + 1} more in the same pass"
        folded[_MOST_NOTICES - 1 :] = [Notice(at=folded[0].at, type="more", text=more)]
    return folded


def with_notice(state: State, notice: Notice) -> State:
    """For the installation's next pass to send, if it sends any."""
    return with_outbox(state, [*state.outbox, notice]) if state.installation and state.installation.notifies else state


def with_outbox(state: State, notices: Sequence[Notice]) -> State:
    return replace(state, outbox=tuple(notices[-_MOST_NOTICES:]))
