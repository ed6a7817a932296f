"""An explanation for a terminal."""

from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import replace

from healer.model.durations import format_age
from healer.model.findings import HEAL
from healer.report.departures import print_departure
from healer.report.explanation import Explanation, Held, View
from healer.report.finding_table import in_brief, print_in_full, print_in_words
from healer.report.folding import Block
from healer.report.screen import Screen
from healer.report.table import print_trouble

_MOST_HELD = 15


def print_explanation(screen: Screen, explanation: Explanation) -> None:
    def ago(moment: datetime | None) -> str:
        return f"{format_age(explanation.observed_at - moment)} ago" if moment else ""

    for line in explanation.lead:
        screen.line(line, "bold")
    is_there = bool(explanation.finding or explanation.views or explanation.trail)
    if not is_there:
        _print_departures(screen, explanation)
    print_trouble(screen, explanation.sources, explanation.warnings)
    if not (explanation.finding and explanation.finding.down_pods):
        for link in explanation.trail:
            screen.line(f"{link}.")
    finding = explanation.finding
    if finding:
        screen.blank()
        said = " ".join(explanation.lead)
        is_said = finding.next and (finding.next in said or f"`{HEAL} " in said)
        # The lead has named the pods that are down, and the lists below name the others.
        unsaid = replace(
            in_brief(finding) if explanation.pods else finding,
            pods=() if explanation.pods else finding.pods,
            down_pods=(),
            down_pod_count=0,
            held_pods=(),
            message=None if finding.message and finding.message in said else finding.message,
            next=None if is_said else finding.next,
        )
        print_in_full(screen, unsaid)
    elif is_there or not explanation.departures:
        screen.line(f"{explanation.name}: no finding.", "bold")
    if not finding and (is_there or not explanation.departures):
        screen.blank()
        screen.line(explanation.next, label="What happens next: ", label_style="bold")
    if explanation.related:
        _heading(screen, "Related")
        hinted = set(finding.hints if finding else ())
        for related in explanation.related[:_MOST_HELD]:
            print_in_words(screen, Block([related], []), explanation.idle, hinted, with_evidence=True)
    if explanation.views:
        screen.blank()
        _print_views(screen, list(explanation.views.values()), ago)
    if explanation.timeline:
        _heading(screen, "Timeline")
        evidence = " ".join(finding.evidence) if finding else ""
        for moment in (each for each in explanation.timeline if each.text.rpartition(": ")[2] not in evidence):
            screen.line(moment.text, label=f"{ago(moment.at):<12}{moment.source:<10} ", label_style="dim")
    _print_held(screen, "Pods", explanation.pods or ())
    _print_held(screen, "Volumes", explanation.volumes)
    if is_there and explanation.departures:
        _heading(screen, "Nodes that were removed")
        _print_departures(screen, explanation)
    for each in explanation.verdicts:
        if "disabled" in each.verdict or (each.verdict != "no match" and "[" in each.entry):
            screen.blank()
            screen.line(
                f"{each.rule}: {each.verdict}. Policy: {each.mode}, after {each.after}, by {each.entry}.", "dim"
            )


def _print_departures(screen: Screen, explanation: Explanation) -> None:
    for departure in explanation.departures[:_MOST_HELD]:
        print_departure(screen, departure)
    if rest := explanation.departures[_MOST_HELD:]:
        screen.line(f"And {len(rest)} earlier ones, which -o json shows.", "dim")


def _print_views(screen: Screen, views: list[View], ago: Callable[[datetime | None], str]) -> None:
    fields: dict[str, Callable[[View], str | None]] = {
        "Name": lambda view: view.name,
        "State": lambda view: view.state,
        "Created": lambda view: ago(view.created),
        "Deleted": lambda view: ago(view.deleted),
        "Pool": lambda view: view.pool,
        "Zone": lambda view: view.zone,
        "Held by": lambda view: " ".join(view.finalizers).replace("karpenter.sh/termination", "Karpenter's finalizer"),
    }
    rows = [(label, *(read(view) or "-" for view in views)) for label, read in fields.items() if any(map(read, views))]
    screen.table(("", "NODE", "NODECLAIM", "CLOUD"), rows)


def _print_held(screen: Screen, title: str, held: Sequence[Held]) -> None:
    if held:
        _heading(screen, f"{title} ({len(held)})")
        for each in held[:_MOST_HELD]:
            screen.line(f"{each.name} ({each.state})", indent=2)
        if len(held) > _MOST_HELD:
            screen.line(f"and {len(held) - _MOST_HELD} more, which -o json shows", "dim", indent=2)


def _heading(screen: Screen, text: str) -> None:
    screen.blank()
    screen.line(text, "bold")
