"""A drill's verdict, as a document in every format."""

from datetime import datetime
from enum import StrEnum

from healer.model.durations import format_time
from healer.report.commonmark import escaped, table
from healer.report.document import SCHEMA_VERSION, Part
from healer.report.screen import Screen

STAGE_HEADING = ("Time (UTC)", "After", "What happened")


class Verdict(StrEnum):
    PASSED = "passed"
    INCONCLUSIVE = "inconclusive"  # the pod came back, and healer had no part in that
    FAILED = "failed"  # it did not come back, or not with its data
    ERROR = "error"  # a step of the drill itself could not be taken


class Stage(Part, frozen=True, kw_only=True):
    at: datetime
    seconds: int  # from the drill's start
    text: str

    @property
    def clock(self) -> str:
        return f"{self.seconds // 60:2}:{self.seconds % 60:02}"


class DrillReport(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    healer_version: str
    cluster: str
    id: str | None = None  # None where nothing was made
    verdict: Verdict
    summary: tuple[str, ...]
    healed_by: str | None = None  # "installation" or "command"
    down_seconds: int | None = None
    found_its_data: bool | None = None
    twin_down_seconds: int | None = None
    failed_step: str | None = None
    stages: tuple[Stage, ...] = ()
    snapshot: str | None = None  # the file that was saved
    is_cleaned_up: bool = True
    next: str | None = None

    @property
    def title(self) -> str:
        words = {Verdict.INCONCLUSIVE: "proved nothing", Verdict.ERROR: "could not be finished"}
        return f"The drill in {self.cluster} {words.get(self.verdict, self.verdict)}"

    @property
    def sentences(self) -> list[str]:
        return [*self.summary, *filter(None, [self.next])]

    @property
    def rows(self) -> list[list[str]]:
        return [[format_time(stage.at), stage.clock.strip(), stage.text] for stage in self.stages]


def print_drill(screen: Screen, report: DrillReport) -> None:
    """The stages have been shown as they came."""
    screen.line(f"{report.title}.", "bold green" if report.verdict is Verdict.PASSED else "bold red")
    for sentence in report.sentences:
        screen.line(sentence)


def drill_as_markdown(report: DrillReport) -> str:
    blocks = [f"# {escaped(report.title)}", *map(escaped, report.sentences)]
    if report.stages:
        blocks.append(table(STAGE_HEADING, [list(map(escaped, row)) for row in report.rows]))
    return "\n\n".join([*blocks, f"By healer {escaped(report.healer_version)}."]) + "\n"
