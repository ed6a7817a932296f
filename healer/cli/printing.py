"""Results go to standard output; progress goes to standard error, and only on a terminal."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from healer.cli.options import Format
from healer.plan.result import PassResult
from healer.report.build import build_report
from healer.report.document import as_json, fleet_json
from healer.report.screen import Screen
from healer.report.table import print_fleet, print_report


def write(text: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console

    with Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto").status("Starting") as status:
        yield status.update


@dataclass(frozen=True)
class Printer:
    output: Format
    verbose: bool = False
    fail_on_findings: bool = False

    def show(self, results: Sequence[PassResult], *, fleet: bool = False) -> int:
        """Prints the report, and gives the exit code."""
        reports = [build_report(result) for result in results]
        if self.output is Format.JSON:
            write(fleet_json(reports) if fleet else as_json(reports[0]))
        elif self.output is Format.MARKDOWN:
            from healer.report.markdown import render_markdown

            write(render_markdown(reports))
        elif self.output is Format.HTML:
            from healer.report.html import render_html

            write(render_html(results))
        elif fleet:
            print_fleet(Screen(), reports, verbose=self.verbose)
        else:
            print_report(Screen(), reports[0], verbose=self.verbose)
        if not all(report.complete for report in reports):
            return 1
        return 3 if self.fail_on_findings and any(report.unresolved for report in reports) else 0
