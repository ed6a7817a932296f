"""One outage, one finding: which findings follow from which."""

from collections.abc import Sequence
from dataclasses import replace

from healer.model.findings import Decision, Finding


def with_explanations(decisions: Sequence[Decision]) -> tuple[Decision, ...]:
    """A finding that explains others comes before them. A mere symptom only adds its pods to it."""
    main = {decision.finding.object: decision.finding for decision in decisions if not decision.finding.subkey}

    def root_of(finding: Finding) -> Finding:
        seen = [finding]
        while cause := next((main[ref] for ref in seen[-1].depends_on if ref in main and main[ref] not in seen), None):
            seen.append(cause)
        return seen[-1]

    roots = {
        decision.finding: root for decision in decisions if (root := root_of(decision.finding)) is not decision.finding
    }
    hurt: dict[Finding, list[str]] = {}
    symptoms: dict[Finding, list[Finding]] = {}
    for finding, root in roots.items():
        hurt.setdefault(root, []).extend(finding.pods)
        if finding.is_symptom:
            symptoms.setdefault(root, []).append(finding)
    explained = [
        replace(
            decision,
            explained_by=roots.get(decision.finding),
            more_pods=tuple(hurt.get(decision.finding, ())),
            symptoms=tuple(symptoms.get(decision.finding, ())),
        )
        for decision in decisions
        if not (decision.finding.is_symptom and decision.finding in roots)
    ]
    places: dict[Finding, int] = {}
    for place, each in enumerate(decisions):
        places.setdefault(roots.get(each.finding, each.finding), place)
    return tuple(
        sorted(explained, key=lambda each: (places[each.explained_by or each.finding], bool(each.explained_by)))
    )
