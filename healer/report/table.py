"""The report for a terminal: what matters first, in 80 columns."""

from collections import Counter
from collections.abc import Sequence

from healer.model.snapshot import Source
from healer.report import wording
from healer.report.document import FindingReport, Report
from healer.report.screen import OUTCOME_STYLES, Screen

_SHOWN_IN_FULL = 20
_INDENT = 10


def print_report(screen: Screen, report: Report, *, verbose: bool = False, name: str | None = None) -> None:
    name = name or report.cluster.name or report.cluster.context
    style = "bold red" if not report.complete else "bold green" if wording.is_all_well(report) else "bold"
    screen.line(f"{name}: {wording.headline(report)}" if name else wording.headline(report), style)
    print_trouble(screen, report.sources, wording.cautions(report))
    if not report.findings:
        screen.line(wording.coverage(report), "dim")
        return
    shown = report.findings if verbose else report.findings[:_SHOWN_IN_FULL]
    hinted: set[str] = set()
    for finding in shown:
        screen.blank()
        print_finding(screen, finding, verbose=verbose, hinted=hinted)
    screen.blank()
    if rest := report.findings[len(shown) :]:
        screen.line(f"And {len(rest)} more, which --verbose shows:", "bold")
        for (outcome, rule), number in Counter((each.outcome, each.rule) for each in rest).most_common():
            screen.line(f"{number} {rule}", label=outcome.ljust(_INDENT), label_style=OUTCOME_STYLES[outcome])
        screen.blank()
    screen.line(f"{'Dry run: nothing changed. ' if report.dry_run else ''}{wording.budget(report)}", "dim")


def print_trouble(screen: Screen, sources: Sequence[Source], warnings: Sequence[str]) -> None:
    for error in wording.errors_of(sources):
        screen.line(error, label="error".ljust(_INDENT), label_style="bold red")
    for warning in warnings:
        screen.line(warning, label="warning".ljust(_INDENT), label_style="bold yellow")


def print_finding(screen: Screen, finding: FindingReport, *, verbose: bool, hinted: set[str] | None = None) -> None:
    def detail(label: str, text: str, style: str = "") -> None:
        screen.line(text, style, indent=_INDENT, label=label, label_style="dim")

    kind = "CRD" if finding.object.kind == "CustomResourceDefinition" else finding.object.kind
    outcome, style = finding.outcome.ljust(_INDENT), OUTCOME_STYLES[finding.outcome]
    screen.line(f"{finding.rule}  {kind}/{finding.object.name}", "bold", label=outcome, label_style=style)
    detail("", f"{finding.summary}.".replace("..", "."))
    for fact in finding.evidence if verbose else finding.evidence[:2]:
        if fact not in finding.summary:
            detail("- ", fact, "dim")
    if finding.pods:
        more = f" and {finding.pod_count - 3} more" * (finding.pod_count > 3)
        detail(
            "Pods:  ",
            ", ".join(finding.pods) if verbose and finding.pod_count <= 50 else ", ".join(finding.pods[:3]) + more,
        )
    taken = [step for step in finding.steps if step.result != "skipped"]
    if verbose:
        for step in taken:
            detail(f"{step.result}: ", f"{step.action} {step.target}" + (f" ({step.detail})" if step.detail else ""))
    for result in () if verbose else dict.fromkeys(step.result for step in taken):
        actions = dict.fromkeys(step.action for step in taken if step.result == result)
        detail("Steps: " if result == "planned" else f"{result.title()}: ", ", ".join(actions))
    if finding.message:
        detail(
            "Why:   " if finding.reason else "Note:  ",
            finding.message + (f" [{finding.reason}]" if finding.reason else ""),
        )
    for hint in finding.hints:
        if hinted is None or hint not in hinted:
            detail("Hint:  ", hint)
    if hinted is not None:
        hinted.update(finding.hints)
    if finding.next:
        detail("Next:  ", finding.next)


def print_fleet(screen: Screen, reports: Sequence[Report], *, verbose: bool = False) -> None:
    rows = [("CONTEXT", "KARPENTER", "NODES", "FINDINGS", "CONCERNS")]
    for report in reports:
        concerns = "; ".join(wording.concerns(report)) or "-"
        rows.append(
            (report.title, wording.karpenter(report), str(report.counts.nodes), str(len(report.findings)), concerns)
        )
    first = min(max(len(row[0]) for row in rows) + 2, screen.width - 61) if screen.width > 70 else 10
    screen.grid(rows, (first, 14, 7, 10, max(12, screen.width - first - 29)))
    for report in reports:
        if not wording.is_all_well(report):
            screen.blank()
            print_report(screen, report, verbose=verbose, name=report.title)
