"""An explanation for a terminal."""

from collections.abc import Callable, Sequence
from datetime import datetime

from healer.model.durations import format_age
from healer.report.explanation import Explanation, Held, View
from healer.report.screen import Screen
from healer.report.table import print_finding, print_trouble

_MOST_HELD = 15


def print_explanation(screen: Screen, explanation: Explanation) -> None:
    def ago(moment: datetime | None) -> str:
        return f"{format_age(explanation.observed_at - moment)} ago" if moment else ""

    print_trouble(screen, explanation.sources, explanation.warnings)
    for link in explanation.trail:
        screen.line(f"{link}.")
    if explanation.finding:
        print_finding(screen, explanation.finding, verbose=True)
    else:
        screen.line(f"{explanation.name}: no finding.", "bold")
    screen.blank()
    screen.line(explanation.next, label="What happens next: ", label_style="bold")
    for finding in explanation.related[:_MOST_HELD]:
        screen.blank()
        print_finding(screen, finding, verbose=False)
    if explanation.views:
        screen.blank()
        _print_views(screen, list(explanation.views.values()), ago)
    if explanation.timeline:
        _heading(screen, "Timeline")
        for moment in explanation.timeline:
            screen.line(moment.text, label=f"{ago(moment.at):<12}{moment.source:<11}", label_style="dim")
    _print_held(screen, "Pods", explanation.pods or ())
    _print_held(screen, "Volumes", explanation.volumes)
    if explanation.verdicts:
        screen.blank()
        rows = [
            (
                each.rule,
                each.verdict,
                f"{each.mode}, after {each.after}" + (f", by {each.entry}" if "[" in each.entry else ""),
            )
            for each in explanation.verdicts
        ]
        screen.table(("RULE", "VERDICT", "POLICY"), rows)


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
