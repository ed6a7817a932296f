"""The report for a ticket, in CommonMark with GitHub's tables."""

from collections.abc import Iterator, Sequence

from healer.model.durations import format_time
from healer.model.text import pluralize
from healer.report import wording
from healer.report.commonmark import code, escaped, table
from healer.report.document import FindingReport, Report
from healer.report.facts import stakes_of
from healer.report.folding import Block, sections

_MOST_NAMED = 10  # ticket systems cap a description near 65,000 characters


def render_markdown(reports: Sequence[Report]) -> str:
    if len(reports) == 1:
        return "\n\n".join(_report(reports[0], reports[0].title, "#")) + "\n"
    overview = table(wording.FLEET_HEADING, [list(map(escaped, wording.fleet_row(report))) for report in reports])
    blocks = [f"# healer: {pluralize(len(reports), 'cluster')}", overview]
    blocks += [
        block
        for report in reports
        if not wording.is_all_well(report)
        for block in _report(report, report.title_in_fleet, "##")
    ]
    return "\n\n".join(blocks) + "\n"


def _report(report: Report, title: str, level: str) -> Iterator[str]:
    yield f"{level} {escaped(title)}: {wording.headline(report)}"
    notes = [f"- **Error:** {escaped(error)}" for error in wording.errors_of(report.sources)]
    if notes := notes + [f"- **Warning:** {escaped(warning)}" for warning in wording.cautions(report)]:
        yield "\n".join(notes)
    yield (
        f"Observed at {format_time(report.observed_at)} by healer {escaped(report.healer_version)}. "
        f"Karpenter: {escaped(wording.karpenter(report))}. {'Dry run: nothing changed. ' if report.dry_run else ''}"
        f"{wording.budget_left(report.budget)}"
    )
    if not report.findings:
        yield wording.coverage(report)
    for section, blocks in sections(report).items():
        yield f"{level}# {section}"
        for block in blocks:
            yield f"{level}## {block.first.rule}: {block.title if block.is_folded else code(str(block.first.object))}"
            if block.is_folded:
                yield from _folded(block, names_all=block.needs_a_person)
            yield from _finding(block.first)


def _folded(block: Block, *, names_all: bool) -> Iterator[str]:
    shown = block.findings if names_all else block.findings[:_MOST_NAMED]
    more = f" and {len(block.findings) - len(shown)} more" if len(shown) < len(block.findings) else ""
    facts = [*((label, escaped(counts)) for label, counts in block.places), ("In all", block.held)]
    facts.append(("Names", ", ".join(code(each.object.name) for each in shown) + more))
    yield "\n".join(f"- {label}: {text}" for label, text in facts if text)
    yield f"The first is {code(str(block.first.object))}:"


def _finding(finding: FindingReport) -> Iterator[str]:
    yield f"**{finding.outcome.title()}.** {escaped(finding.summary.removesuffix('.'))}."
    if finding.evidence:
        yield "\n".join(f"- {escaped(fact)}" for fact in finding.evidence)
    if finding.pods:
        yield f"**Pods:** {', '.join(map(code, finding.pods[:_MOST_NAMED]))} ({finding.pod_count} in all)"
    for fact in stakes_of(finding):
        if fact.are_names:
            named = fact.items[:_MOST_NAMED]
            number = len(fact.items) + fact.unnamed
            in_all = f" ({number} in all)" if number > len(named) else ""
            yield f"**{fact.label}:** {', '.join(map(code, named))}{in_all}"
        else:
            yield from (f"**{fact.label}:** {escaped(item)}" for item in fact.items)
    if finding.consequence and finding.outcome == "planned":
        yield f"**Effect:** {escaped(finding.consequence)}"
    if finding.steps:
        yield "Steps:"
        yield "\n".join(
            f"{number}. {step.action} {code(step.target)}: {step.result}"
            + (f" ({escaped(step.detail)})" if step.detail else "")
            for number, step in enumerate(finding.steps, 1)
        )
    if finding.message:
        label = f"**Why** ({code(finding.reason)}):" if finding.reason else "**Note:**"
        yield f"{label} {escaped(finding.message)}"
    yield from (f"**Hint:** {escaped(hint)}" for hint in finding.hints)
    if finding.next:
        yield f"**Next:** {escaped(finding.next)}"
