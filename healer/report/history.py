"""What healer did or would have done, to whom, and how each case ended: `healer history`."""

import math
from datetime import datetime, timedelta

from healer.model.durations import exact, format_age, format_time
from healer.model.history import Episode, History, PauseRecord
from healer.model.objects import Ref
from healer.model.repairs import Ending
from healer.model.text import join_names, pluralize
from healer.report.document import SCHEMA_VERSION, Part
from healer.report.screen import Screen
from healer.state.episodes import total

_ROUNDED_TO = timedelta(minutes=5)
_SHOWN = 20
_STYLES = {"healed": "bold green", "recovered": "bold yellow", "removed": "bold", "open": "bold cyan"}


class EpisodeMachine(Part, frozen=True, kw_only=True):
    id: str
    type: str | None


class EpisodeReport(Part, frozen=True, kw_only=True):
    rule: str
    object: Ref
    machine: EpisodeMachine | None
    pods: tuple[str, ...]
    began: datetime
    due: datetime
    ended: datetime | None
    dry_run: bool
    disrupts: bool
    actions: tuple[str, ...]
    asked_by: str | None
    ending: str


class Suggestion(Part, frozen=True, kw_only=True):
    rule: str
    recovered: int
    longest: str
    after: str  # which would have spared them all


class Totals(Part, frozen=True, kw_only=True):
    """By whole days, in UTC, and of the whole cluster."""

    repairs: int
    nodes_repaired: int
    pods_freed: int
    volumes_freed: int
    mean_seconds_to_heal: int | None
    would_have_acted: int
    recovered: int
    pauses: list[PauseRecord]


class HistoryReport(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    since: datetime
    observed_at: datetime
    is_recorded: bool
    episodes: list[EpisodeReport]  # the oldest first
    totals: Totals
    suggestions: list[Suggestion]


def concerns(episode: Episode, name: str) -> bool:
    pods = {
        form
        for pod in episode.pods
        for form in (pod, f"pod/{pod}", pod.partition("/")[2], f"pod/{pod.partition('/')[2]}")
    }
    return name in {episode.rule, episode.machine, episode.object.name, str(episode.object), *pods}


def build_history(history: History, name: str | None, since: datetime, now: datetime) -> HistoryReport:
    episodes = [
        each for each in history.episodes if (each.ended or now) >= since and (not name or concerns(each, name))
    ]
    days = total([day for date, day in history.days.items() if date >= since.date().isoformat()])
    return HistoryReport(
        since=since,
        observed_at=now,
        is_recorded=bool(history.days or history.pauses),
        episodes=[_episode(each) for each in episodes],
        totals=Totals(
            repairs=days.repairs,
            nodes_repaired=days.nodes_repaired,
            pods_freed=days.pods_freed,
            volumes_freed=days.volumes_freed,
            mean_seconds_to_heal=round(days.seconds_to_heal / days.repairs) if days.repairs else None,
            would_have_acted=days.would_have_acted,
            recovered=days.recovered,
            pauses=[each for each in history.pauses if (each.until or now) >= since],
        ),
        suggestions=_suggestions(episodes),
    )


def _episode(episode: Episode) -> EpisodeReport:
    shared = {name: getattr(episode, name) for name in EpisodeReport.__struct_fields__ if name != "machine"}
    machine = EpisodeMachine(id=episode.machine, type=episode.machine_type) if episode.machine else None
    return EpisodeReport(machine=machine, **shared)


def _suggestions(episodes: list[Episode]) -> list[Suggestion]:
    lasted: dict[str, list[timedelta]] = {}
    for each in episodes:
        if each.disrupts and each.ending is Ending.RECOVERED and each.ended and not each.asked_by:
            lasted.setdefault(each.rule, []).append(each.ended - each.began)
    return [
        Suggestion(
            rule=rule,
            recovered=len(times),
            longest=format_age(max(times)),
            after=exact((math.floor(max(times) / _ROUNDED_TO) + 1) * _ROUNDED_TO),
        )
        for rule, times in lasted.items()
    ]


def print_history(screen: Screen, report: HistoryReport) -> None:
    if not report.is_recorded:
        screen.line(
            "Nothing is recorded yet. A healing run keeps a history, and so does `healer run --dry-run --record`."
        )
        return
    screen.line(f"Since {format_time(report.since)}", "bold")
    _print_totals(screen, report)
    newest = sorted(report.episodes, key=lambda each: (each.disrupts, each.due), reverse=True)
    shown = newest[: max(_SHOWN, sum(each.disrupts for each in newest))]
    for episode in shown:
        screen.blank()
        _print_episode(screen, episode, report.observed_at)
    if rest := newest[len(shown) :]:
        screen.blank()
        screen.line(f"And {len(rest)} earlier repairs that ended no machine, which `-o json` shows.", "dim")


def _print_totals(screen: Screen, report: HistoryReport) -> None:
    totals = report.totals
    if totals.would_have_acted or totals.recovered:
        acted = pluralize(totals.would_have_acted, "time")
        screen.line(f"In a dry run, healer would have acted {acted}. {totals.recovered} of those recovered without it.")
    for each in report.suggestions:
        screen.line(
            f"{each.rule} would have ended {pluralize(each.recovered, 'machine')} that recovered, the slowest after "
            f"{each.longest}. To spare such machines, set `after: {each.after}` for that rule.",
            "bold yellow",
        )
    if totals.mean_seconds_to_heal is not None or totals.pods_freed:
        mean = format_age(timedelta(seconds=totals.mean_seconds_to_heal or 0))
        screen.line(
            f"healer finished {pluralize(totals.repairs, 'repair')}, "
            f"{totals.nodes_repaired} of them of nodes, on average "
            f"{mean} after the fault began. It freed {pluralize(totals.pods_freed, 'pod')} and "
            f"{pluralize(totals.volumes_freed, 'volume')}."
        )
    elif not totals.would_have_acted:
        screen.line("healer finished no repair.")
    for pause in totals.pauses:
        until = f" until {format_time(pause.until)}" if pause.until else ""
        lifted = f" (lifted by {pause.lifted_by})" if pause.lifted_by else ""
        screen.line(f"{pause.by} paused it from {format_time(pause.at)}{until}{lifted}: {pause.reason}")


def _print_episode(screen: Screen, episode: EpisodeReport, now: datetime) -> None:
    lasted = format_age((episode.ended or now) - episode.began)
    ending = {
        "healed": f"It was healed {lasted} after the fault began.",
        "recovered": f"It recovered by itself, {lasted} after the fault began.",
        "removed": f"Something else removed it, {lasted} after the fault began.",
        "open": f"It has not ended; the fault began {lasted} ago.",
    }[episode.ending]
    title = f"{episode.rule}  {episode.object.short_kind}/{episode.object.name}"
    screen.line(title, "bold", label=episode.ending.ljust(10), label_style=_STYLES[episode.ending])
    asked = f", asked by {episode.asked_by}," if episode.asked_by else ""
    took = "would have taken" if episode.dry_run else "took"
    screen.line(
        f"At {format_time(episode.due)} healer{asked} {took} the steps "
        f"{', '.join(episode.actions) or '(not kept)'}. {ending}",
        indent=10,
    )
    if episode.machine:
        screen.line(
            " ".join(filter(None, [episode.machine.id, episode.machine.type])),
            indent=10,
            label="Machine: ",
            label_style="dim",
        )
    if episode.pods:
        screen.line(join_names(episode.pods, 10), indent=10, label="Pods:    ", label_style="dim")
