"""The history for a terminal."""

from collections.abc import Sequence
from datetime import datetime

from healer.model.durations import format_time
from healer.model.text import join_names
from healer.report import history_wording as wording
from healer.report.departures import print_departure
from healer.report.history import EpisodeReport, HistoryReport
from healer.report.screen import Screen
from healer.report.table import print_trouble

_SHOWN = 20
_LATEST_DEPARTURES = 5
_STYLES = {"healed": "bold green", "recovered": "bold yellow", "removed": "bold", "open": "bold cyan"}


def print_fleet_history(screen: Screen, reports: Sequence[HistoryReport]) -> None:
    screen.table(list(map(str.upper, wording.FLEET_HEADING)), list(map(wording.fleet_row, reports)))
    for report in (each for each in reports if each.episodes or each.departures or each.warnings):
        screen.blank()
        print_history(screen, report)


def print_history(screen: Screen, report: HistoryReport) -> None:
    period = f"from {format_time(report.since)} to {format_time(report.until)}"
    screen.line(f"{report.name or report.cluster.title}, {period}", "bold")
    print_trouble(screen, (), report.warnings)
    if report.timeline:
        screen.blank()
        screen.table(list(map(str.upper, wording.TIMELINE_HEADING)), wording.timeline_rows(report))
        screen.blank()
    for sentence in (*wording.deeds(report), wording.watching(report)):
        screen.line(sentence)
    newest = sorted(report.episodes, key=lambda each: (each.disrupts, each.due), reverse=True)
    shown = newest[: max(_SHOWN, sum(each.disrupts for each in newest))]
    for episode in shown:
        screen.blank()
        _print_episode(screen, episode, report.observed_at)
    screen.blank()
    if rest := newest[len(shown) :]:
        screen.line(f"And {len(rest)} earlier repairs that ended no machine, which `-o json` shows.", "dim")
    screen.line(wording.leavers(report), "bold")
    if len(report.departures) > 1:
        screen.table(list(map(str.upper, wording.DEPARTURE_HEADING)), wording.departure_rows(report))
    for departure in report.departures[: _SHOWN if report.name else _LATEST_DEPARTURES]:
        screen.blank()
        print_departure(screen, departure)


def _print_episode(screen: Screen, episode: EpisodeReport, now: datetime) -> None:
    screen.line(
        f"{episode.rule}  {episode.title}", "bold", label=episode.ending.ljust(10), label_style=_STYLES[episode.ending]
    )
    sentences = [f"From {format_time(episode.due)} {wording.steps(episode)}.", wording.ending(episode, now)]
    screen.line(" ".join(reversed(sentences) if episode.lost else sentences), indent=10)
    if episode.machine:
        instance = " ".join(filter(None, [episode.machine.id, episode.machine.type]))
        screen.line(instance, indent=10, label="Machine: ", label_style="dim")
    if episode.pods or episode.unnamed_pods:
        screen.line(join_names(episode.pods, 10, episode.unnamed_pods), indent=10, label="Pods:    ", label_style="dim")
