"""What healer did or would have done, to whom, and how each case ended: `healer history`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from healer.actions.declaration import keeps_the_machine
from healer.diagnosis.leaving import recent_departures
from healer.model.departures import Span
from healer.model.durations import HOUR, exact, format_age
from healer.model.history import Day, Episode, History, PauseRecord
from healer.model.objects import Ref
from healer.model.repairs import Ending
from healer.model.snapshot import Cluster
from healer.model.text import counted
from healer.model.typed_names import bare_name
from healer.model.view import ClusterView
from healer.policy.rules import SHORTEST_WITHOUT_EVICTION, RuleSettings
from healer.policy.schema import Policy
from healer.policy.values import Mode
from healer.report.departures import DepartureReport, departure_report
from healer.report.document import SCHEMA_VERSION, Part
from healer.report.timeline import Moment, of_departures, of_episodes
from healer.report.wording import errors_of
from healer.rules import RULES
from healer.state.episodes import MOST_EPISODES, total

_ROUNDED_TO = timedelta(minutes=5)
_A_GAP = timedelta(minutes=16)


class EpisodeMachine(Part, frozen=True, kw_only=True):
    id: str
    type: str | None


class EpisodeReport(Part, frozen=True, kw_only=True):
    rule: str
    object: Ref
    machine: EpisodeMachine | None
    pods: tuple[str, ...]
    unnamed_pods: int  # beyond those; their names gave way in a full record
    began: datetime
    due: datetime
    ended: datetime | None
    dry_run: bool
    disrupts: bool
    actions: tuple[str, ...]
    asked_by: str | None
    ending: str
    held_minutes: int  # summed over its pods
    lost: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.object.short_kind}/{self.object.name}"


class Suggestion(Part, frozen=True, kw_only=True):
    rule: str
    recovered: int
    longest: str
    after: str  # which would have spared them all
    held_after: str | None = None  # to set with it, since `after` alone would change this too
    held_after_today: str | None = None


class Blips(Part, frozen=True, kw_only=True):
    """Nodes with a stateful pod that healer saw fall silent, and come back by themselves."""

    seen: int
    would_replace: int  # at most, with the shortest wait that a policy can set
    pools: str  # of those
    longest_seconds: int


class Totals(Part, frozen=True, kw_only=True):
    """Sums over whole days, in UTC. With a name or an end, they count only the episodes that are shown."""

    repairs: int
    nodes_repaired: int
    pods_freed: int
    volumes_freed: int
    mean_seconds_to_heal: int | None
    would_have_acted: int
    recovered: int
    pauses: list[PauseRecord]
    held_minutes: int
    is_capped: bool  # there were more episodes than the history has room for, so these are lower bounds


class DepartureTotal(Part, frozen=True, kw_only=True):
    pool: str | None
    cause: str
    count: int


class Gap(Part, frozen=True, kw_only=True):
    start: datetime
    end: datetime


class HistoryReport(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    since: datetime
    until: datetime
    observed_at: datetime
    is_recorded: bool
    episodes: list[EpisodeReport]  # the oldest first
    totals: Totals
    suggestions: list[Suggestion]
    blips: Blips
    timeline: list[Moment]  # where a name was asked about
    name: str | None
    cluster: Cluster
    healer_version: str | None  # of the installation
    mode: str
    policy: tuple[str, ...]  # in words
    watched_seconds: int
    not_watched: list[Gap]
    departures: list[DepartureReport]  # the newest first
    departures_since: datetime
    departure_totals: list[DepartureTotal]
    warnings: tuple[str, ...]


class FleetHistory(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    clusters: list[HistoryReport]


def build_history(
    history: History, watched: Sequence[Span], view: ClusterView, policy: Policy, name: str | None, period: Span
) -> HistoryReport:
    now = view.now
    since = period.start
    until = period.end
    installation = view.state.installation
    episodes = episodes_in(history, view, name, period)
    reports = [_episode(episode, now) for episode in episodes]
    departures = recent_departures(view, view.snapshot.past.departures, name)
    departures = [each for each in departures if each.ended >= since and (each.left or each.ended) <= until]
    overlapping = (each for each in watched if each.end >= since and each.start <= until)
    spans = [Span(max(each.start, since), min(each.end, until)) for each in overlapping]
    edges = [since, *(edge for span in spans for edge in (span.start, span.end)), until]
    moments = [*of_episodes(episodes), *of_departures(departures)] if name else []
    return HistoryReport(
        since=since,
        until=until,
        observed_at=now,
        is_recorded=bool(history.days or history.pauses),
        episodes=reports,
        totals=_totals(history, episodes, reports, period, now, is_of_a_name=bool(name)),
        suggestions=_suggestions(episodes, policy),
        blips=_blips(history, name, period),
        timeline=sorted(moments, key=lambda moment: moment.at),
        name=name,
        cluster=Cluster(view.cluster_name, view.snapshot.cluster.uid, view.snapshot.cluster.context),
        healer_version=installation.healer_version if installation else None,
        mode=view.idle or "This installation heals",
        policy=tuple(_in_words(policy)),
        watched_seconds=round(sum((span.end - span.start).total_seconds() for span in spans)),
        not_watched=[Gap(start=a, end=b) for a, b in zip(edges[::2], edges[1::2], strict=True) if b - a > _A_GAP],
        departures=list(map(departure_report, departures)),
        departures_since=min(filter(None, [view.snapshot.past.departures_since, now - HOUR])),
        departure_totals=[
            DepartureTotal(pool=pool, cause=cause, count=count)
            for (pool, cause), count in Counter(
                (departure.pool, departure.cause) for departure in departures
            ).most_common()
        ],
        warnings=(*view.snapshot.warnings, *errors_of(view.snapshot.sources)),
    )


def episodes_in(history: History, view: ClusterView, name: str | None, period: Span) -> list[Episode]:
    return [
        episode
        for episode in history.episodes
        if (episode.ended or view.now) >= period.start and episode.began <= period.end
        if not name or episode.concerns(name, view.snapshot.asker.namespace)
    ]


def _blips(history: History, name: str | None, period: Span) -> Blips:
    seen = [blip for blip in history.blips if period.start <= blip.at <= period.end]
    seen = [blip for blip in seen if not name or bare_name(name) == blip.pool]
    too_long = [blip for blip in seen if blip.seconds >= SHORTEST_WITHOUT_EVICTION.total_seconds()]
    return Blips(
        seen=len(seen),
        would_replace=len(too_long),
        pools=counted(blip.pool for blip in too_long),
        longest_seconds=max((blip.seconds for blip in seen), default=0),
    )


def _totals(
    history: History,
    episodes: list[Episode],
    reports: list[EpisodeReport],
    period: Span,
    now: datetime,
    *,
    is_of_a_name: bool,
) -> Totals:
    since = period.start
    own = [day for date, day in history.days.items() if date >= since.date().isoformat()]
    days = total(own)
    missed = max((day.without_room for day in own), default=0)
    whole_days = [episode for episode in history.episodes if (episode.ended or now).date() >= since.date()]
    is_capped = bool(missed) or days.repairs + days.would_have_acted > len(whole_days) >= MOST_EPISODES
    if is_of_a_name or period.end < now:
        days = total([_count(episode) for episode in episodes])
        missed = 0
    pauses = [pause for pause in history.pauses if (pause.until or now) >= since and pause.at <= period.end]
    return Totals(
        repairs=days.repairs,
        nodes_repaired=days.nodes_repaired,
        pods_freed=days.pods_freed,
        volumes_freed=days.volumes_freed,
        mean_seconds_to_heal=round(days.seconds_to_heal / days.repairs) if days.repairs else None,
        would_have_acted=days.would_have_acted + missed,
        recovered=days.recovered,
        pauses=[] if is_of_a_name else pauses,
        held_minutes=sum(report.held_minutes for report in reports),
        is_capped=is_capped,
    )


def _count(episode: Episode) -> Day:
    if episode.dry_run:
        return Day(would_have_acted=1, recovered=int(episode.ending is Ending.RECOVERED))
    if episode.ending is not Ending.HEALED or episode.ended is None:
        return Day()
    seconds = round((episode.ended - episode.began).total_seconds())
    return Day(repairs=1, nodes_repaired=int(bool(episode.machine)), seconds_to_heal=seconds)


def _in_words(policy: Policy) -> Iterator[str]:
    for name, rule in policy.by_rule.items():
        for each in (each for each in rule.variants if each.mode is Mode.HEAL and RULES[name].actions):
            held = f" ({exact(each.held_after)} for a held pod)" if "held_after" in RULES[name].options else ""
            yield f"{each.entry.removeprefix('rules.')} heals after {exact(each.after)}{held}"
    limits = policy.limits
    yield f"At most {limits.hourly} disruptions an hour, {limits.concurrent_disruptions} at a time"
    yield from (f"Only {window.describe()}" for window in policy.windows)
    yield from (override.describe() for override in policy.overrides)


def _episode(episode: Episode, now: datetime) -> EpisodeReport:
    own = ("machine", "held_minutes")
    shared = {name: getattr(episode, name) for name in EpisodeReport.__struct_fields__ if name not in own}
    instance = EpisodeMachine(id=episode.machine, type=episode.machine_type) if episode.machine else None
    held = ((episode.ended or now) - (episode.down_since or now)) * episode.pods_down
    return EpisodeReport(machine=instance, held_minutes=max(0, round(held.total_seconds() / 60)), **shared)


def _suggestions(episodes: list[Episode], policy: Policy) -> list[Suggestion]:
    recovered: dict[str, list[Episode]] = {}
    for episode in episodes:
        would_end_it = episode.disrupts and not all(map(keeps_the_machine, episode.actions))
        if would_end_it and episode.ending is Ending.RECOVERED and not episode.asked_by and episode.rule in RULES:
            recovered.setdefault(episode.rule, []).append(episode)
    return [_suggestion(rule, own, policy.by_rule[rule].base) for rule, own in recovered.items()]


def _suggestion(rule: str, recovered: list[Episode], today: RuleSettings) -> Suggestion:
    """The wait for a held pod grows only as far as the machines that held one need it to."""
    suggestion = Suggestion(
        rule=rule,
        recovered=len(recovered),
        longest=format_age(max(map(_lasted, recovered))),
        after=exact(_to_spare(recovered, today.after)),
    )
    if "held_after" not in RULES[rule].options:
        return suggestion
    held_after = _to_spare([episode for episode in recovered if episode.pods_down], today.held_after)
    return replace(suggestion, held_after=exact(held_after), held_after_today=exact(today.held_after))


def _lasted(episode: Episode) -> timedelta:
    return (episode.ended or episode.began) - episode.began


def _to_spare(recovered: list[Episode], at_least: timedelta) -> timedelta:
    return max([at_least, *((math.floor(_lasted(each) / _ROUNDED_TO) + 1) * _ROUNDED_TO for each in recovered)])
