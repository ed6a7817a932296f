"""The history as a document for a ticket."""

import math
from collections.abc import Iterator, Sequence

from healer.model.durations import format_age, format_time
from healer.model.text import pluralize
from healer.report import history_wording as wording
from healer.report.commonmark import escaped, table
from healer.report.history import HistoryReport

_MOST_ROWS = 100
_LONGEST_BAR = 30  # ticket systems cap a description near 65,000 characters


def render_history(reports: Sequence[HistoryReport], *, is_fleet: bool) -> str:
    overview = [f"# healer's history: {pluralize(len(reports), 'cluster')}"] if is_fleet else []
    overview += _table(wording.FLEET_HEADING, list(map(wording.fleet_row, reports))) if is_fleet else []
    return (
        "\n\n".join([*overview, *(part for report in reports for part in _history(report, "##" if is_fleet else "#"))])
        + "\n"
    )


def _table(heading: Sequence[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        yield table(heading, [list(map(escaped, row)) for row in rows[:_MOST_ROWS]])
    if rest := rows[_MOST_ROWS:]:
        yield f"And {len(rest)} more, which `-o html` and `-o json` show."


def _history(report: HistoryReport, level: str) -> Iterator[str]:
    yield f"{level} healer's history of {escaped(' in '.join(filter(None, [report.name, report.cluster.title])))}"
    period = f"From {format_time(report.since)} to {format_time(report.until)}"
    version = f"Version {report.healer_version}" if report.healer_version else None
    facts = [period, version, report.mode, wording.watching(report), *(f"Warning: {each}" for each in report.warnings)]
    yield "\n".join(f"- {escaped(fact.removesuffix('.'))}." for fact in facts if fact)
    if report.timeline:
        yield f"{level}# Timeline"
        yield from _table(wording.TIMELINE_HEADING, wording.timeline_rows(report))
    yield f"{level}# What healer did, or would have done"
    yield from map(escaped, wording.deeds(report))
    yield from _table(wording.EPISODE_HEADING, wording.episode_rows(report))
    yield f"{level}# Nodes that were removed"
    yield wording.leavers(report)
    yield from _table(wording.DEPARTURE_HEADING, wording.departure_rows(report))
    yield from _table(wording.LATEST_HEADING, wording.latest_rows(report))
    for plot in wording.plots(report):
        yield f"{level}# {plot.title}, in each {format_age(plot.step)}"
        bars = ((bar, "\N{FULL BLOCK}" * math.ceil(bar.total * _LONGEST_BAR / plot.highest)) for bar in plot.bars)
        rows = [[format_time(bar.start), f"{drawn} {bar.total}"] for bar, drawn in bars if bar.total]
        yield from _table(("From", plot.title), rows)
    yield f"{level}# The policy today"
    yield "\n".join(f"- {escaped(each)}." for each in report.policy)
