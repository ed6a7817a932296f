"""The state's bounded record of what was done, and of what is still to be announced."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from healer.model.findings import Decision, Finding, Outcome
from healer.model.names import POOL_LABEL
from healer.model.state import Entry, FailedPosts, Notice, State
from healer.model.text import counted, join_names, shorten
from healer.state.notice_texts import is_left_waiting, occasion, tell

_MOST_ENTRIES = 100
_MOST_ANNOUNCED = 2000
_MOST_NOTICES = 30
_MOST_ALIKE = 3
_MOST_PODS = 10
_ROUTINE = ("acted", "would-act")
_SENT_FOR = timedelta(days=1)  # then a fault that lasts is told afresh
_LONGEST_BACK_OFF = 60  # minutes

Route = Callable[[Mapping[str, str]], tuple[str, ...]]
News = dict[str, Notice]  # each under what tells it from all others: its subject, a slash, and the change


def with_entries(state: State, decisions: Iterable[Decision], now: datetime) -> State:
    history = list(state.history)
    for decision in decisions:
        if decision.done or decision.outcome in (Outcome.HEALED, Outcome.FAILED):
            entry = Entry(
                at=now,
                rule=decision.finding.rule,
                object=decision.finding.object,
                outcome=decision.outcome,
                actions=decision.actions,
                message=shorten(decision.message or decision.finding.summary, 200),
                asked_by=decision.asked_by,
            )
            # One failure that repeats each minute must not push everything else out.
            history = [old for old in history if replace(old, at=entry.at, message=entry.message) != entry]
            history = [*history[1 - _MOST_ENTRIES :], entry]
    return replace(state, history=tuple(history))


def _short(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def news_of_breakers(state: State, cooldown: timedelta, now: datetime, route: Route) -> News:
    return {
        f"{_short(scope)}/open": Notice(
            at=now, type="breaker-opened", text=opened.describe(scope, cooldown), to=route(_labels_of(scope))
        )
        for scope, opened in sorted(state.breakers.items())
    }


def _labels_of(scope: str) -> dict[str, str]:
    """A zone's or the cluster's circuit breaker concerns every pool."""
    return {POOL_LABEL: scope.removeprefix("pool ")} if scope.startswith("pool ") else {}


def news_of(decisions: Iterable[Decision], now: datetime, route: Route) -> News:
    news = {}
    for decision in decisions:
        is_of_a_node = decision.finding.machine or decision.finding.object.kind == "NodePool"
        if (told := tell(decision, now)) and (to := route(decision.finding.labels if is_of_a_node else {})):
            finding = decision.finding
            change = _short(told.change) if told.type == "acted" else told.change
            news[f"{_short(*finding.identity)}/{change}"] = Notice(
                at=now,
                type=told.type,
                to=to,
                text=shorten(told.text, 500),
                rule=finding.rule,
                object=finding.object,
                outcome=decision.outcome,
                pool=finding.pool,
                zone=finding.machine.zone if finding.machine else None,
                pods=tuple(dict.fromkeys([*(pod.name for pod in finding.harm.down), *decision.pods]))[:_MOST_PODS],
                next=shorten(decision.next or "", 400) or None,
            )
    return news


def to_warn_of(state: State, decisions: Iterable[Decision], now: datetime) -> dict[str, Decision]:
    """Return the overdue decisions that no Event has told of yet, each under its key in `announced`."""
    due = {
        f"{_short(*decision.finding.identity)}/event{occasion(decision, now)}": decision
        for decision in decisions
        if is_left_waiting(decision)
    }
    return {key: due[key] for key in sorted(due.keys() - set(state.announced))}


def with_announced(state: State, keys: Iterable[str]) -> State:
    return replace(state, announced=tuple(dict.fromkeys([*state.announced, *keys]))[-_MOST_ANNOUNCED:])


def with_news(state: State, news: Mapping[str, Notice]) -> State:
    """Announce each change once. A repair that is healed is over, so nothing is remembered of it."""
    known = set(state.announced)
    over = {key[:8] for key, each in news.items() if each.outcome == Outcome.HEALED}
    news = {key: each for key, each in news.items() if each.to}
    state = with_announced(state, news)
    state = replace(state, announced=tuple(key for key in state.announced if key[:8] not in over))
    return with_notices(
        state,
        _folded([replace(each, id=_short(key) + _short(each.at)) for key, each in news.items() if key not in known]),
    )


def without_past_news(state: State, findings: Iterable[Finding], breakers: News, saw_everything: bool) -> State:
    """What was announced is remembered for as long as its subject lasts. Out of sight is not over."""
    lasting = {*(_short(*finding.identity) for finding in findings), *(key[:8] for key in breakers)}
    kept = (key for key in state.announced if key[:8] in lasting or not (saw_everything or key.endswith("/open")))
    return replace(state, announced=tuple(kept))


def _folded(notices: Sequence[Notice]) -> list[Notice]:
    """Like ones become one, which counts them by pool and zone."""
    alike: dict[tuple[str | None, ...], list[Notice]] = {}
    for notice in notices:
        alike.setdefault((notice.type, notice.rule, notice.outcome, *notice.to), []).append(notice)
    folded = []
    for first, *rest in alike.values():
        if len(rest) < _MOST_ALIKE or first.rule is None:
            folded += [first, *rest]
            continue
        places = [counted(getattr(each, place) for each in (first, *rest)) for place in ("pool", "zone")]
        others = join_names((each.object.name for each in rest if each.object), 10)
        text = f"{first.text}. And {len(rest)} more alike: {others}. {'. '.join(filter(None, places))}"
        pods = tuple(dict.fromkeys(pod for each in (first, *rest) for pod in each.pods))[:_MOST_PODS]
        folded.append(replace(first, text=shorten(text, 1200), pods=pods, count=len(rest) + 1))
    return folded


def is_routine(notice: Notice) -> bool:
    return notice.type in _ROUTINE


def with_notices(state: State, notices: Iterable[Notice]) -> State:
    """Put notices into the outbox. When that is full, routine ones give way first."""
    outbox = [
        each if each.id else replace(each, id=_short(each) + _short(each.at)) for each in (*state.outbox, *notices)
    ]
    # One webhook that is down must not use up another's room.
    ranked = sorted(outbox, key=lambda each: not is_routine(each))
    webhooks = {name for notice in outbox for name in notice.to}
    kept = {each for name in webhooks for each in [each for each in ranked if name in each.to][-_MOST_NOTICES:]}
    kept = set([each for each in ranked if each in kept][-_MOST_NOTICES * 4 :])
    return replace(state, outbox=tuple(dict.fromkeys(notice for notice in outbox if notice in kept)))


def only_for(state: State, webhooks: set[str]) -> State:
    for name in {name for notice in state.outbox for name in notice.to} - webhooks:
        state = without_delivered(state, state.outbox, name)
    return state


def without_delivered(state: State, sent: Iterable[Notice], webhook: str) -> State:
    ids = {each.id for each in sent}
    left = (
        replace(notice, to=tuple(n for n in notice.to if n != webhook)) if notice.id in ids else notice
        for notice in state.outbox
    )
    outbox = tuple(each for each in left if each.to)
    waiting = {name for notice in outbox for name in notice.to}
    failed_posts = {name: failed for name, failed in state.failed_posts.items() if name in waiting}
    return replace(state, outbox=outbox, failed_posts=failed_posts)


def is_expired(notice: Notice, now: datetime) -> bool:
    return now - notice.at > _SENT_FOR


def is_due(state: State, webhook: str, now: datetime) -> bool:
    failed = state.failed_posts.get(webhook)
    if failed is None:
        return True
    # A wait that is longer than any back-off was set by a clock that has since been put back.
    return not timedelta(0) < failed.next_try - now <= timedelta(minutes=_LONGEST_BACK_OFF)


def with_failed_post(state: State, webhook: str, now: datetime, retry_after: float) -> State:
    """The next pass tries again. From then on the wait doubles, from a minute to an hour."""
    count = state.failed_posts[webhook].count + 1 if webhook in state.failed_posts else 1
    seconds = 0 if count == 1 else 60 * 2 ** min(count - 2, 6)
    wait = timedelta(seconds=min(max(seconds, retry_after), _LONGEST_BACK_OFF * 60))
    return replace(state, failed_posts=state.failed_posts | {webhook: FailedPosts(count=count, next_try=now + wait)})
