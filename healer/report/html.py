"""A report or a history as one page that needs nothing else: no script, no font and no request."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from healer.model.durations import format_age, format_time
from healer.model.text import are_down, pluralize, printable
from healer.plan.result import PassResult
from healer.report import history_wording, wording
from healer.report.build import build_report
from healer.report.cluster_map import LEGEND, map_cluster
from healer.report.document import FindingReport, Report
from healer.report.drill import STAGE_HEADING, DrillReport
from healer.report.facts import stakes_of
from healer.report.folding import sections
from healer.report.history import HistoryReport

_COMMAND = re.compile(r"`([^`]+)`")


def render_html(results: Sequence[PassResult]) -> str:
    clusters = [(build_report(result), map_cluster(result)) for result in results]
    return _environment().get_template("page.html").render(clusters=clusters)


def render_history(reports: Sequence[HistoryReport], *, is_fleet: bool) -> str:
    return _environment().get_template("history.html").render(reports=reports, is_fleet=is_fleet, past=history_wording)


def render_drill(report: DrillReport) -> str:
    return _environment().get_template("drill.html").render(report=report, heading=STAGE_HEADING)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("healer.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_finalize,
    )
    style = (files("healer.report") / "templates" / "page.css").read_text(encoding="utf-8")
    environment.filters |= {"prose": _prose, "format_time": format_time, "format_age": format_age, "counted": pluralize}
    environment.filters["fleet_row"] = history_wording.fleet_row
    environment.globals |= {
        "style": Markup(style),
        # The page's policy allows this one style sheet by its digest, and nothing else at all.
        "style_digest": base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        "wording": wording,
        "legend": LEGEND,
        "outcomes": _outcomes,
        "sections": sections,
        "stakes_of": stakes_of,
        "are_down": are_down,
        "next_thing": _next_thing,
    }
    return environment


def _finalize(value: object) -> object:
    return value if isinstance(value, Markup) else printable(str(value))


def _prose(text: str) -> Markup:
    """Escaped, with the commands between backticks set as code."""
    parts = _COMMAND.split(printable(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


def _outcomes(report: Report) -> list[tuple[str, int]]:
    tally = Counter(finding.outcome for finding in report.findings)
    return [(outcome, tally[outcome]) for outcome in wording.OUTCOMES if tally[outcome]]


def _next_thing(finding: FindingReport) -> str:
    """The report names one only where a person is needed. On a page, every finding ends with one."""
    if finding.next:
        return finding.next
    if finding.outcome == "planned":
        return "Nothing: healer does this in its next pass."
    if finding.outcome == "waiting":
        when = f"from {format_time(finding.due)}" if finding.due else "in its next pass"
        return f"Nothing yet. healer decides again {when}."
    return "Nothing: it is repaired." if finding.outcome == "healed" else "Nothing: a later pass goes on with it."
