"""`healer history`, on one cluster or a fleet."""

import re
from datetime import UTC, datetime, timedelta

from healer.cli.controls import Clusters
from healer.cli.invocation import Invocation
from healer.cli.options import Format
from healer.cli.printing import write
from healer.cli.session import open_session
from healer.errors import InputError
from healer.model.departures import Span
from healer.model.durations import bounded, format_time, parse_duration
from healer.observe.returns import read_returns
from healer.report.document import as_json
from healer.report.history import FleetHistory, HistoryReport, build_history, episodes_in
from healer.report.history_markdown import render_history
from healer.report.history_table import print_fleet_history, print_history
from healer.report.screen import Screen
from healer.safety.view import view_of
from healer.state.returns import with_returns
from healer.store.history import load_history

_MOST_LOOKED_UP = 10  # episodes


def _when(flag: str, text: str) -> datetime | timedelta:
    """Read a time, or how long ago it was."""
    try:
        if not re.match(r"[0-9]{4}-", text):
            return parse_duration(text)
        moment = datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}. A time is written like 2026-06-05T02:30.") from None
    return bounded(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _period(since: datetime | timedelta, until: datetime | timedelta, now: datetime) -> Span:
    start = now - since if isinstance(since, timedelta) else since
    end = now - until if isinstance(until, timedelta) else min(until, now)
    if start > end:
        raise InputError(f"--since is {format_time(start)}, which is after the period's end, {format_time(end)}.")
    return Span(start, end)


def history(clusters: Clusters, name: str | None, since: str, until: str | None, output: Format) -> int:
    start = _when("--since", since)
    end = _when("--until", until or "0s")

    async def read(invocation: Invocation, context: str | None) -> HistoryReport:
        async with open_session(invocation, context) as session:
            stored, _ = await load_history(session.reader.api, session.namespace)
            snapshot, watched = await session.observer(lambda _: None).observe_the_past(session.policy, name)
            view = view_of(snapshot, session.policy)
            period = _period(start, end, view.now)
            if name:  # no pass may have looked since a person's repair
                latest = episodes_in(stored, view, name, period)[-_MOST_LOOKED_UP:]
                stored = with_returns(stored, await read_returns(session.reader, latest))
            return build_history(stored, watched, view, session.policy, name, period)

    found, is_whole = clusters.each(read)
    reports = list(found.values())
    if output is Format.JSON:
        write(as_json(FleetHistory(clusters=reports) if clusters.is_fleet else reports[0]))
    elif output is Format.MARKDOWN:
        write(render_history(reports, is_fleet=clusters.is_fleet))
    elif output is Format.HTML:
        from healer.report import html

        write(html.render_history(reports, is_fleet=clusters.is_fleet))
    else:
        if clusters.is_fleet:
            print_fleet_history(Screen(), reports)
        else:
            print_history(Screen(), reports[0])
    return 0 if is_whole else 1
