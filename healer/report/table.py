"""The report for a terminal: who is down first, then what needs a person, in 80 columns."""

from collections import Counter
from collections.abc import Iterator, Sequence

from healer.model.snapshot import Source
from healer.report import wording
from healer.report.cluster_map import LEGEND, Cell, ClusterMap, Health
from healer.report.document import Report
from healer.report.finding_table import print_headline, print_in_full, print_in_words
from healer.report.folding import sections
from healer.report.screen import Screen

_INDENT = 10
_A_STORM = 10  # machines with findings
_MOST_MAP_ROWS = 8
_FEW = 3  # findings, or groups of like ones
_ALL_TOLD_UP_TO = 8  # beyond that, all but the first few get one sentence


def print_report(
    screen: Screen, report: Report, cluster_map: ClusterMap, *, verbose: bool = False, name: str | None = None
) -> None:
    style = "bold red" if not report.complete else "bold green" if wording.is_all_well(report) else "bold"
    screen.line(f"{name or report.title}: {wording.headline(report)}", style)
    print_trouble(screen, report.sources, wording.cautions(report))
    if not report.findings:
        screen.line(wording.coverage(report), "dim")
        return
    found = sections(report, fold=not verbose)
    every = [block for blocks in found.values() for block in blocks]
    causes = [block for block in every if not block.first.explained_by]
    told = every if len(every) <= _ALL_TOLD_UP_TO else causes[:_FEW]
    hinted: set[str] = set()
    for section, blocks in found.items():
        screen.blank()
        screen.line(section, "bold underline")
        for number, block in enumerate(blocks):
            if verbose:
                if number:
                    screen.blank()
                print_in_full(screen, block.first, hinted)
            elif any(block is each for each in told):
                print_in_words(screen, block, report.idle, hinted, with_evidence=len(every) <= _FEW)
            else:
                print_headline(screen, block)
    if any(sum(finding.machine is not None for finding in block.findings) >= _A_STORM for block in every) or (
        verbose and sum(finding.machine is not None for finding in report.findings) >= _A_STORM
    ):
        screen.blank()
        _print_map(screen, cluster_map)
    screen.blank()
    for sentence in _closing(report, verbose=verbose):
        screen.line(sentence, "dim")


def _closing(report: Report, *, verbose: bool) -> Iterator[str]:
    if report.dry_run:
        would_act = report.idle and any(finding.outcome == "planned" for finding in report.findings)
        yield "Nothing was changed." + (f" {report.idle}, so nothing is repaired by itself." if would_act else "")
    if verbose or report.budget.hourly_left < report.budget.hourly_limit:
        yield wording.budget_left(report.budget)
    if report.next and not verbose:
        yield report.next


def print_trouble(screen: Screen, sources: Sequence[Source], warnings: Sequence[str]) -> None:
    for error in wording.errors_of(sources):
        screen.line(error, label="error".ljust(_INDENT), label_style="bold red")
    for warning in warnings:
        screen.line(warning, label="warning".ljust(_INDENT), label_style="bold yellow")


def _print_map(screen: Screen, cluster_map: ClusterMap) -> None:
    """The pools with the most findings."""

    def cell(cells: list[Cell]) -> str:
        tally = Counter(each.health for each in cells)
        odd = [f"{number} {LEGEND[health][2]}" for health, number in tally.items() if health is not Health.READY]
        if not cells:
            return ""
        return f"{', '.join(odd)} of {len(cells)}" if odd else f"{len(cells)} Ready"

    rows = sorted(
        cluster_map.rows, key=lambda row: -sum(bool(c.finding) for cells in row.zones.values() for c in cells)
    )
    rows = [row for row in rows if row.size]
    body = [(row.pool, *(cell(row.zones.get(zone, [])) for zone in cluster_map.zones)) for row in rows[:_MOST_MAP_ROWS]]
    screen.table(("POOL", *cluster_map.zones), body)
    if rest := rows[_MOST_MAP_ROWS:]:
        screen.line(f"And {len(rest)} more pools, which `-o html` shows.", "dim")


def print_fleet(screen: Screen, clusters: Sequence[tuple[Report, ClusterMap]], *, verbose: bool = False) -> None:
    screen.table(list(map(str.upper, wording.FLEET_HEADING)), [wording.fleet_row(report) for report, _ in clusters])
    for report, cluster_map in clusters:
        if not wording.is_all_well(report):
            screen.blank()
            print_report(screen, report, cluster_map, verbose=verbose, name=report.title_in_fleet)
