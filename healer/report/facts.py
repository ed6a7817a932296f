"""What a finding says is at stake. Every format renders this one list, so that none can leave a part out."""

from dataclasses import dataclass

from healer.report.document import FindingReport


@dataclass(frozen=True)
class Fact:
    label: str
    short_label: str  # for a terminal's narrow column
    items: tuple[str, ...]
    are_names: bool = False  # else each item is a phrase
    unnamed: int = 0  # beyond the items


def stakes_of(finding: FindingReport) -> list[Fact]:
    facts = [
        Fact("Down", "Down", finding.down_pods or finding.held_pods, are_names=True, unnamed=finding.unnamed_down),
        Fact("At risk", "Risk", tuple(risk.what for risk in finding.at_risk)),
        Fact("Lost", "Lost", finding.lost),
        Fact("Kept", "Kept", (finding.defence,) if finding.defence else ()),
        Fact("Karpenter's log", "Log", tuple(line for line in finding.log if line not in finding.summary)),
    ]
    return [fact for fact in facts if fact.items]
