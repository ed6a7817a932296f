"""The order in which a person should read findings, and like ones folded into one block. Every format shares it."""

from dataclasses import dataclass
from enum import StrEnum

from healer.model.reasons import LEFT_TO_OTHERS, needs_a_person
from healer.model.text import counted, pluralize
from healer.report.document import FindingReport, Report

_FOLDS_FROM = 3


class Section(StrEnum):
    DOWN = "Pods are down"
    NEEDS_A_PERSON = "These need you"
    HEALERS = "healer can repair these"
    WATCHING = "healer is watching these"
    REPAIRED = "healer repaired these"


@dataclass(frozen=True)
class Block:
    findings: list[FindingReport]
    numbers: list[int]  # their places in the report, from 1

    @property
    def first(self) -> FindingReport:
        return self.findings[0]

    @property
    def is_folded(self) -> bool:
        return len(self.findings) > 1

    @property
    def title(self) -> str:
        return pluralize(len(self.findings), self.first.object.short_kind)

    @property
    def held(self) -> str:
        """What they hold or hurt, in all."""
        totals = {"pod": sum(finding.pod_count for finding in self.findings)}
        totals["volume"] = sum(finding.impact.volumes for finding in self.findings)
        return " and ".join(pluralize(number, noun) for noun, number in totals.items() if number)

    @property
    def needs_a_person(self) -> bool:
        return needs_a_person(self.first.outcome, self.first.reason)

    @property
    def down(self) -> list[str]:
        return list(dict.fromkeys(pod for finding in self.findings for pod in finding.down_pods))

    @property
    def unnamed_down(self) -> int:
        return sum(finding.unnamed_down for finding in self.findings)

    @property
    def places(self) -> list[tuple[str, str]]:
        by = {
            "Pools": (finding.pool for finding in self.findings),
            "Zones": (finding.zone for finding in self.findings),
        }
        return [(label, counts) for label, names in by.items() if (counts := counted(names))]


def section_of(finding: FindingReport) -> Section:
    if finding.down_pods:
        return Section.DOWN
    if needs_a_person(finding.outcome, finding.reason):
        return Section.NEEDS_A_PERSON
    if finding.outcome == "healed":
        return Section.REPAIRED
    return Section.WATCHING if finding.outcome == "waiting" or finding.reason in LEFT_TO_OTHERS else Section.HEALERS


def sections(report: Report, *, fold: bool = True) -> dict[Section, list[Block]]:
    """Sort the findings into sections, the most harmful first. One that another explains stands behind it."""
    placed = {(finding.rule, finding.object): section_of(finding) for finding in report.findings}
    alike: dict[tuple[object, ...], Block] = {}
    for number, each in enumerate(report.findings, 1):
        root = each.explained_by
        own = section_of(each)
        section = placed.get((root.rule, root.object), own) if root and each.outcome == "reported" else own
        # Findings on pools and CRDs each say something of their own, unless they share an explanation.
        is_of_a_kind = fold and (root or each.machine or each.object.kind in ("NodeClaim", "VolumeAttachment"))
        key = (section, each.rule, each.outcome, each.reason, each.cause, root, None if is_of_a_kind else number)
        block = alike.setdefault(key, Block([], []))
        block.findings.append(each)
        block.numbers.append(number)
    found: dict[Section, list[Block]] = {}
    for section in Section:
        for block in (block for key, block in alike.items() if key[0] is section):
            singles = [Block([each], [number]) for each, number in zip(block.findings, block.numbers, strict=True)]
            found.setdefault(section, []).extend([block] if len(singles) >= _FOLDS_FROM else singles)
    return found
