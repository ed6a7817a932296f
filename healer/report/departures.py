"""A machine that has left, as `explain` and `history` show it."""

from datetime import datetime

from healer.model.departures import Departure
from healer.model.durations import format_age, format_time
from healer.model.text import join_names
from healer.report.document import Part
from healer.report.screen import Screen


class DepartureReport(Part, frozen=True, kw_only=True):
    node: str | None
    node_claim: str | None
    machine: str | None
    pool: str | None
    zone: str | None
    machine_type: str | None
    capacity_type: str | None
    began: datetime | None
    ended: datetime
    cause: str
    summary: str
    pods: tuple[str, ...]
    unnamed_pods: int  # beyond those; their names gave way in a full record

    @property
    def title(self) -> str:
        return self.node or self.node_claim or self.machine or ""

    @property
    def facts(self) -> str:
        lived = f"lived {format_age(self.ended - self.began)}" if self.began else None
        known = (
            self.node_claim,
            self.machine,
            self.machine_type,
            self.capacity_type,
            self.pool and f"pool {self.pool}",
        )
        return ", ".join(each for each in (*known, lived) if each and each != self.title)


def departure_report(departure: Departure) -> DepartureReport:
    shared = {name: getattr(departure, name) for name in DepartureReport.__struct_fields__ if name != "summary"}
    return DepartureReport(summary=departure.describe(), **shared)


def print_departure(screen: Screen, departure: DepartureReport) -> None:
    pods = join_names(departure.pods, 10, departure.unnamed_pods)
    ran = f" It ran {'' if departure.pods else 'pods: '}{pods}." if pods else ""
    screen.line(f"{departure.title} was removed at {format_time(departure.ended)}.", "bold")
    screen.line(f"{departure.summary.removesuffix('.')}.{ran}", indent=2)
    if departure.facts:
        screen.line(departure.facts, "dim", indent=2)
