"""The state's bounded record of what was done, and of what is still to be announced."""

import hashlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from healer.model.findings import Decision, Finding, Outcome
from healer.model.state import Entry, Notice, State
from healer.model.text import shorten
from healer.plan.planner import Plan

_MOST_ENTRIES = 100
_MOST_ANNOUNCED = 2000
_MOST_NOTICES = 30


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
                asked_by=plan.request.asked_by,
            )
            # One failure that repeats each minute must not push everything else out.
            history = [old for old in history if replace(old, at=entry.at, message=entry.message) != entry]
            history = [*history[1 - _MOST_ENTRIES :], entry]
    return replace(state, history=tuple(history))


def _short(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def _subject(finding: Finding) -> str:
    return _short(*finding.identity)


def _news(state: State, plan: Plan, decisions: Sequence[Decision]) -> Iterator[tuple[str, Notice]]:
    now = plan.view.now
    for scope, opened in sorted(state.breakers.items()):
        text = opened.describe(scope, plan.policy.limits.breaker_cooldown)
        yield f"{_short(scope)}/open", Notice(at=now, type="breaker-opened", text=text)
    for decision in sorted(decisions, key=lambda decision: decision.outcome is not Outcome.FAILED):
        finding, actions = decision.finding, ", ".join(dict.fromkeys(str(step.action) for step in decision.done))
        if decision.outcome is Outcome.FAILED:
            kind, text = "step-failed", f"{finding.rule} failed on {finding.object}: {decision.message}"
        elif decision.is_follow_up:
            kind, text = "acted", f"{finding.rule} healed: {finding.object}. {finding.summary}"
        elif actions:
            asked = f", asked for by {plan.request.asked_by}" if plan.request.asked_by else ""
            kind, text = (
                "acted",
                f"{finding.rule} {decision.outcome}: {finding.object}{asked}. {finding.summary} ({actions})",
            )
        else:
            continue
        change = "failed" if decision.outcome is Outcome.FAILED else _short(decision.outcome.value, actions)
        notice = Notice(
            at=now,
            type=kind,
            text=shorten(text, 400),
            rule=finding.rule,
            object=finding.object,
            outcome=decision.outcome,
        )
        yield f"{_subject(finding)}/{change}", notice


def with_notices(state: State, plan: Plan, decisions: Sequence[Decision]) -> State:
    """Once for each change: what was announced is remembered for as long as its subject lasts."""
    news = dict(_news(state, plan, decisions))
    lasting = {_subject(finding) for finding in plan.matches} | {_short(scope) for scope in state.breakers}
    if not all(source.ok for source in plan.view.sources):  # out of sight is not over
        lasting |= {key.split("/")[0] for key in state.announced if not key.endswith("/open")}
    lasting -= {_subject(decision.finding) for decision in decisions if decision.outcome is Outcome.HEALED}
    announced = [key for key in dict.fromkeys([*state.announced, *news]) if key.split("/")[0] in lasting]
    fresh = [notice for key, notice in news.items() if key not in state.announced]
    if len(fresh) > _MOST_NOTICES:
        rest = f"And {len(fresh) - _MOST_NOTICES + 1} more in the same pass"
        fresh[_MOST_NOTICES - 1 :] = [Notice(at=plan.view.now, type="more", text=rest)]
    return with_outbox(replace(state, announced=tuple(announced[-_MOST_ANNOUNCED:])), [*state.outbox, *fresh])


def with_outbox(state: State, notices: Sequence[Notice]) -> State:
    return replace(state, outbox=tuple(notices[-_MOST_NOTICES:]))
