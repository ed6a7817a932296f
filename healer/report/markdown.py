"""The report for a ticket, in CommonMark with GitHub's tables."""

import re
from collections.abc import Iterator, Sequence

from healer.model.durations import format_time
from healer.model.text import pluralize, printable
from healer.report import wording
from healer.report.document import FindingReport, Report
from healer.report.folding import Block, Section, sections

_MOST_NAMED = 10  # ticket systems cap a description near 65,000 characters
_MARKUP = re.compile(r"[\\`*_\[\]|~#$!]")
_LIST_MARKER = re.compile(r"^([0-9]+(?=[.)](?: |$))|(?=[-+=]))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# A command in healer's own advice, and the words that a ticket system would turn into a link or a mention.
_LITERAL = re.compile(r"`([^`]+)`|((?<![^\s`])[^\s`]*(?:://|www\.|@)[^\s`]*)", re.IGNORECASE)


def render_markdown(reports: Sequence[Report]) -> str:
    if len(reports) == 1:
        return "\n\n".join(_report(reports[0], reports[0].title, "#")) + "\n"
    overview = _table(wording.FLEET_HEADING, [list(map(_text, wording.fleet_row(each))) for each in reports])
    blocks = [f"# healer: {pluralize(len(reports), 'cluster')}", overview]
    blocks += [
        block
        for report in reports
        if not wording.is_all_well(report)
        for block in _report(report, report.title_in_fleet, "##")
    ]
    return "\n\n".join(blocks) + "\n"


def _code(text: str) -> str:
    """Nothing in a code span is markup, so long as the fence is longer than any run of backticks inside."""
    text = printable(text).strip() or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def _text(text: str) -> str:
    def plain(part: str) -> str:
        return _MARKUP.sub(lambda mark: f"\\{mark[0]}", part).translate(_ENTITIES)

    text, parts, position = printable(text).strip(), [], 0
    for found in _LITERAL.finditer(text):
        before = plain(text[position : found.start()])
        # Two spans that touched would read as one longer fence.
        parts += [before or (" " if position else ""), _code(found[1] or found[2])]
        position = found.end()
    return _LIST_MARKER.sub(r"\1\\", "".join([*parts, plain(text[position:])]))


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def cell(text: str) -> str:
        # A table is split at bars before code spans are read, and renderers disagree on escaped ones.
        return text.replace("\\|", "|").replace("|", "\N{BROKEN BAR}")

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in [heading, ["---"] * len(heading), *rows])


def _report(report: Report, title: str, level: str) -> Iterator[str]:
    yield f"{level} {_text(title)}: {wording.headline(report)}"
    notes = [f"- **Error:** {_text(error)}" for error in wording.errors_of(report.sources)]
    if notes := notes + [f"- **Warning:** {_text(warning)}" for warning in wording.cautions(report)]:
        yield "\n".join(notes)
    yield (
        f"Observed at {format_time(report.observed_at)} by healer {_text(report.healer_version)}. "
        f"Karpenter: {_text(wording.karpenter(report))}. {'Dry run: nothing changed. ' if report.dry_run else ''}"
        f"{wording.budget_left(report.budget)}"
    )
    if not report.findings:
        yield wording.coverage(report)
    for section, blocks in sections(report).items():
        yield f"{level}# {section}"
        for block in blocks:
            yield f"{level}## {block.first.rule}: {block.title if block.is_folded else _code(str(block.first.object))}"
            yield from _folded(block, names_all=section is Section.NEEDS_A_PERSON) if block.is_folded else ()
            yield from _finding(block.first)


def _folded(block: Block, *, names_all: bool) -> Iterator[str]:
    shown = block.findings if names_all else block.findings[:_MOST_NAMED]
    more = f" and {len(block.findings) - len(shown)} more" * (len(shown) < len(block.findings))
    facts = [*((label, _text(counts)) for label, counts in block.places), ("In all", block.held)]
    facts.append(("Names", ", ".join(_code(each.object.name) for each in shown) + more))
    yield "\n".join(f"- {label}: {text}" for label, text in facts if text)
    yield f"The first is {_code(str(block.first.object))}:"


def _finding(finding: FindingReport) -> Iterator[str]:
    yield f"**{finding.outcome.title()}.** {_text(finding.summary.removesuffix('.'))}."
    if finding.evidence:
        yield "\n".join(f"- {_text(fact)}" for fact in finding.evidence)
    if finding.pods:
        yield f"**Pods:** {', '.join(map(_code, finding.pods[:_MOST_NAMED]))} ({finding.pod_count} in all)"
    if finding.held_pods:
        yield f"**Held:** {', '.join(map(_code, finding.held_pods[:_MOST_NAMED]))}"
    yield from (f"**At risk:** {_text(risk.what)}" for risk in finding.at_risk)
    if finding.consequence and finding.outcome == "planned":
        yield f"**Effect:** {_text(finding.consequence)}"
    if finding.steps:
        yield "Steps:"
        yield "\n".join(
            f"{number}. {step.action} {_code(step.target)}: {step.result}"
            + (f" ({_text(step.detail)})" if step.detail else "")
            for number, step in enumerate(finding.steps, 1)
        )
    if finding.message:
        label = f"**Why** ({_code(finding.reason)}):" if finding.reason else "**Note:**"
        yield f"{label} {_text(finding.message)}"
    yield from (f"**Hint:** {_text(hint)}" for hint in finding.hints)
    if finding.next:
        yield f"**Next:** {_text(finding.next)}"
