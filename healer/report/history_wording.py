"""The sentences, tables and plot that every format of the history shares."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from healer.actions import in_words
from healer.actions.consequences import loss_sentences
from healer.model.durations import exact, format_age, format_time
from healer.model.text import join_names, pluralize
from healer.policy.rules import SHORTEST_WITHOUT_EVICTION
from healer.report.history import Blips, EpisodeReport, HistoryReport, Suggestion

_MOST_GAPS = 3
_MOST_BARS = 48
_STEPS = [timedelta(hours=hours) for hours in (1 / 6, 1, 3, 6, 24, 48)]
FLEET_HEADING = ("Cluster", "healer", "Watched", "Repairs", "Would have acted", "Pod-minutes held", "Nodes removed")
EPISODE_HEADING = ("When", "Rule", "Object", "Steps", "Ending", "Pod-minutes held", "Pods")
TIMELINE_HEADING = ("Time (UTC)", "Who", "What happened")
DEPARTURE_HEADING = ("Pool", "Cause", "Machines")
LATEST_HEADING = ("When", "The latest machines", "Why", "Pods")


def watching(report: HistoryReport) -> str:
    period = format_age(report.until - report.since)
    gaps = sorted(report.not_watched, key=lambda each: each.start - each.end)
    named = [f"from {format_time(each.start)} to {format_time(each.end)}" for each in gaps[:_MOST_GAPS]]
    more = f", and in {pluralize(len(gaps) - _MOST_GAPS, 'shorter gap')}" if len(gaps) > _MOST_GAPS else ""
    text = f"healer watched for {format_age(timedelta(seconds=report.watched_seconds))} of these {period}."
    return text + (f" It has no record of watching {', or '.join(named)}{more}." if gaps else "")


def deeds(report: HistoryReport) -> Iterator[str]:
    totals = report.totals
    least = "at least " if report.totals.is_capped else ""
    if not report.is_recorded:
        yield "No repair is recorded yet. A healing run keeps a history, and so does `healer run --dry-run --record`."
        return
    if losses := [episode.object.name for episode in report.episodes if episode.lost]:
        yield f"Data was lost with {pluralize(len(losses), 'machine')}: {join_names(losses)}."
    if totals.would_have_acted or totals.recovered:
        acted = pluralize(totals.would_have_acted, "time")
        yield f"In a dry run, healer would have acted {least}{acted}. {totals.recovered} of those recovered without it."
    yield from map(_advice, report.suggestions)
    if totals.repairs:
        mean = format_age(timedelta(seconds=totals.mean_seconds_to_heal or 0))
        freed = f" It freed {pluralize(totals.pods_freed, 'pod')} and {pluralize(totals.volumes_freed, 'volume')}."
        done = f"healer finished {pluralize(totals.repairs, 'repair')}, {totals.nodes_repaired} of them of nodes"
        yield f"{done}, on average {mean} after the fault began." + (
            "" if report.name or report.until < report.observed_at else freed
        )
    elif not totals.would_have_acted:
        yield f"healer finished no repair{f' that concerned {report.name}' if report.name else ''}."
    if totals.held_minutes:
        yield f"Pods were held for {least}{pluralize(totals.held_minutes, 'minute')} in all."
    if report.blips.seen or not report.name:
        yield _cost_of_hurry(report.blips)
    if totals.is_capped:
        yield f"These totals are capped: the history had room for only {len(report.episodes)} of the cases."
    for pause in totals.pauses:
        until = f" until {format_time(pause.until)}" if pause.until else ""
        lifted = f" (lifted by {pause.lifted_by})" if pause.lifted_by else ""
        what = "its terminations and reboots" if pause.replacements_only else "it"
        yield f"{pause.by} paused {what} from {format_time(pause.at)}{until}{lifted}: {pause.reason}"


def _advice(suggestion: Suggestion) -> str:
    machines = pluralize(suggestion.recovered, "machine")
    text = f"{suggestion.rule} would have ended {machines} that recovered, the slowest after {suggestion.longest}. "
    text += f"To spare such machines, set `after: {suggestion.after}`"
    if suggestion.held_after is None:
        return f"{text} for that rule."
    text += f" and `heldAfter: {suggestion.held_after}` for that rule."
    if suggestion.held_after == suggestion.held_after_today:
        return f"{text} Set both: `after` alone would make a pod that is down wait as long."
    return f"{text} A pod that is down then waits {suggestion.held_after}, and no longer {suggestion.held_after_today}."


def _cost_of_hurry(blips: Blips) -> str:
    if not blips.seen:
        return "healer saw no node with a stateful pod fall silent and come back by itself."
    longest = format_age(timedelta(seconds=blips.longest_seconds))
    seen = f"{pluralize(blips.seen, 'time')}, a node with a stateful pod fell silent and came back by itself"
    cost = f"up to {blips.would_replace} of them ({blips.pools})" if blips.would_replace else "none of them"
    quick = f"`waitForEviction: false` and `heldAfter: {exact(SHORTEST_WITHOUT_EVICTION)}`"
    return f"{seen}, after {longest} at most. With {quick}, healer would have replaced {cost}."


def timeline_rows(report: HistoryReport) -> list[list[str]]:
    return [[format_time(moment.at), moment.source, moment.text] for moment in report.timeline]


def leavers(report: HistoryReport) -> str:
    number = len(report.departures)
    removed = f"{pluralize(number, 'node')} {'was' if number == 1 else 'were'} removed"
    if not number:
        removed = f"No removed node is on record{' under that name' if report.name else ''}"
    return f"{removed}. The record of removed nodes reaches back to {format_time(report.departures_since)}."


def ending(episode: EpisodeReport, now: datetime) -> str:
    lasted = format_age((episode.ended or now) - episode.began)
    text = {
        "healed": f"It was healed {lasted} after the fault began.",
        "recovered": f"It recovered by itself, {lasted} after the fault began.",
        "removed": f"Something else removed it, {lasted} after the fault began.",
        "open": f"It has not ended; the fault began {lasted} ago.",
    }[episode.ending]
    return f"{loss_sentences(episode.lost)} {text}".strip()


def steps(episode: EpisodeReport) -> str:
    asked = f", asked by {episode.asked_by}," if episode.asked_by else ""
    done = in_words.done(episode.actions, episode.machine.id if episode.machine else None)
    return f"healer{asked} {'would have ' if episode.dry_run else ''}{done or 'took steps that were not recorded'}"


def episode_rows(report: HistoryReport) -> list[list[str]]:
    return [
        [
            *(format_time(episode.due), episode.rule, episode.title),
            steps(episode),
            *(
                ending(episode, report.observed_at),
                str(episode.held_minutes),
                join_names(episode.pods, 5, episode.unnamed_pods),
            ),
        ]
        for episode in reversed(report.episodes)
    ]


def departure_rows(report: HistoryReport) -> list[list[str]]:
    return [[each.pool or "(none)", each.cause, str(each.count)] for each in report.departure_totals]


def latest_rows(report: HistoryReport) -> list[list[str]]:
    return [
        [
            format_time(departure.ended),
            departure.title,
            departure.summary,
            join_names(departure.pods, 3, departure.unnamed_pods),
        ]
        for departure in report.departures[:20]
    ]


def fleet_row(report: HistoryReport) -> list[str]:
    totals = report.totals
    more = "+" if report.totals.is_capped else ""
    return [
        *(report.cluster.context or report.cluster.title, report.healer_version or "none"),
        *(format_age(timedelta(seconds=report.watched_seconds)), str(totals.repairs)),
        *(f"{totals.would_have_acted}{more}", f"{totals.held_minutes}{more}", str(len(report.departures))),
    ]


@dataclass(frozen=True)
class Bar:
    start: datetime
    counts: dict[str, int]  # by kind, in the plot's order
    is_watched: bool

    @property
    def total(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class Plot:
    title: str
    step: timedelta
    kinds: list[str]
    bars: list[Bar]

    @property
    def highest(self) -> int:
        return max(bar.total for bar in self.bars)


def plots(report: HistoryReport) -> Iterator[Plot]:
    cases = [
        (episode.due, f"would have: {episode.rule}" if episode.dry_run else episode.rule) for episode in report.episodes
    ]
    for title, points in (
        ("Repairs", cases),
        ("Nodes removed", [(departure.ended, departure.cause) for departure in report.departures]),
    ):
        if points and not report.name:  # one incident has its timeline
            yield _plot(title, points, report)


def _plot(title: str, points: list[tuple[datetime, str]], report: HistoryReport) -> Plot:
    step = next((each for each in _STEPS if (report.until - report.since) / each <= _MOST_BARS), _STEPS[-1])
    seconds = step.total_seconds()
    first, last = (math.floor(each.timestamp() / seconds) for each in (report.since, report.until))
    counts = Counter((min(last, max(first, math.floor(at.timestamp() / seconds))), kind) for at, kind in points)
    kinds = [kind for kind, _ in Counter(kind for _, kind in points).most_common()]
    bars = []
    for number in range(first, last + 1):
        start = datetime.fromtimestamp(number * seconds, UTC)
        begin = max(start, report.since)
        end = min(start + step, report.until)
        is_watched = not any(gap.start <= begin and end <= gap.end for gap in report.not_watched)
        bars.append(Bar(start, {kind: counts[number, kind] for kind in kinds if counts[number, kind]}, is_watched))
    return Plot(title, step, kinds, bars)
