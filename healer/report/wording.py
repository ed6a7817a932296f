"""The sentences that every format of a report shares."""

from collections import Counter
from collections.abc import Sequence

from healer.actions import in_words
from healer.model.providers import provider_of
from healer.model.reasons import needs_a_person
from healer.model.snapshot import Kind, Source
from healer.model.text import about, are_down, join_names, pluralize
from healer.repair.budget import Budget
from healer.report.document import FindingReport, Report
from healer.rules import RULES

_SUBJECTS = {
    Kind.NODES: "Nodes",
    Kind.CLAIMS: "NodeClaims",
    None: "instances",
    Kind.ATTACHMENTS: "volumes",
    Kind.CRDS: "CRDs",
    Kind.POOLS: "NodePools",
    Kind.CONTROLLERS: "Karpenter's controller",
    Kind.WEBHOOKS: "webhooks",
    Kind.PENDING: "Pending pods",
    Kind.STATEFUL_SETS: "StatefulSets' pods",
}
OUTCOMES = ("failed", "healed", "started", "planned", "blocked", "reported", "waiting")


def is_all_well(report: Report) -> bool:
    return report.complete and not (
        report.findings or report.warnings or report.unchecked or report.paused or report.breakers
    )


def tally(report: Report) -> str:
    outcomes = Counter(finding.outcome for finding in report.findings)
    return ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in OUTCOMES if outcomes[outcome])


def headline(report: Report) -> str:
    looked_at = f"{pluralize(report.counts.nodes, 'node')}, {pluralize(report.counts.node_claims, 'NodeClaim')}"
    if report.findings:
        return " ".join(
            filter(None, ["" if report.complete else "Incomplete.", _who_is_down(report), _who_acts(report)])
        )
    if not report.complete:
        return "Incomplete, so faults may have been missed."
    if report.pool:
        return "No findings."
    return f"All is well: {looked_at}." if is_all_well(report) else f"No findings: {looked_at}."


def _who_is_down(report: Report) -> str:
    named = {pod for finding in report.findings for pod in finding.down_pods}
    if not named:
        return ""
    # Two findings may share a pod that neither names, so their counts cannot be added up.
    counts = [finding.down_pod_count for finding in report.findings if finding.down_pods]
    number = max(len(named), *counts)
    is_cut = len(counts) > 1 and any(finding.unnamed_down for finding in report.findings)
    return f"{'At least ' if is_cut else ''}{pluralize(number, 'pod')} {'is' if number == 1 else 'are'} down."


def _who_acts(report: Report) -> str:
    yours = [each for each in report.findings if needs_a_person(each.outcome, each.reason)]
    outcomes = Counter(each.outcome for each in report.findings if not needs_a_person(each.outcome, each.reason))
    deeds = {"repaired": outcomes["healed"], "is repairing": outcomes["started"], "can repair": outcomes["planned"]}
    parts = [f"healer {verb} {pluralize(number, 'thing')}" for verb, number in deeds.items() if number]
    states = {
        ("needs you", "need you"): len(yours),
        ("is waiting", "are waiting"): outcomes["waiting"] + outcomes["blocked"],
    }
    for verbs, number in states.items():
        if number:
            parts.append(f"{number if parts else pluralize(number, 'thing')} {verbs[number > 1]}")
    *first, last = parts
    return f"{', '.join(first)}, and {last}." if first else f"{last}."


def what_is_wrong(finding: FindingReport) -> str:
    sentence = f"{about(finding.object.in_words, finding.summary).removesuffix('.')}."
    is_said = finding.down_pods == (finding.object.name,) and not finding.unnamed_down
    if is_said or not finding.down_pods:
        return sentence
    return f"{are_down(finding.down_pods, finding.unnamed_down)}. {sentence}"


def what_healer_does(finding: FindingReport, idle: str | None) -> list[str]:
    """Say it in sentences. `idle` is why no pass will act by itself."""
    machine = finding.machine.id if finding.machine else None
    steps = {result: [each.action for each in finding.steps if each.result == result] for result in ("done", "planned")}
    sentences = []
    if steps["done"]:
        sentences.append(f"healer {in_words.done(steps['done'], machine)}")
    if finding.outcome == "planned":
        when = "healer would" if idle else "In its next pass, healer will"
        sentences.append(f"{when} {in_words.to_do(steps['planned'], machine)}")
    if finding.outcome == "healed":
        sentences.append("The repair is done")
    if finding.message:
        opening = {"blocked": "healer holds back. ", "failed": "A step failed. "}.get(finding.outcome, "")
        sentences.append(opening + finding.message)
    return [f"{sentence.removesuffix('.')}." for sentence in sentences]


def coverage(report: Report) -> str:
    """Say what was checked, so that a report without findings does not seem to say more than that."""
    subjects = dict.fromkeys(_SUBJECTS.get(RULES[name].about, str(RULES[name].about)) for name in report.checked)
    ran = f"{len(report.checked)} of {len(RULES)} rules ran"
    return (
        f"{ran}, over {', '.join(subjects)}. healer does not check your workloads' own health."
        if subjects
        else f"{ran}."
    )


def warnings(report: Report) -> list[str]:
    """Return the report's warnings, and one for the rules that could not run."""
    by_reason: dict[str, list[str]] = {}
    for rule in report.unchecked:
        by_reason.setdefault(rule.reason, []).append(rule.rule)
    unchecked = [f"{reason}. Not checked: {', '.join(rules)}." for reason, rules in by_reason.items()]
    if len(unchecked) > 2:  # the errors above say why
        unchecked = [f"Not checked: {', '.join(rule.rule for rule in report.unchecked)}."]
    return [*report.warnings, *unchecked]


def cautions(report: Report) -> list[str]:
    return [*warnings(report), *filter(None, [report.paused]), *(each.message for each in report.breakers)]


def errors_of(sources: Sequence[Source]) -> list[str]:
    """Return one line for each cause, however many sources share it. All missing permissions count as one."""
    by_cause: dict[str | None, list[Source]] = {}
    for source in sources:
        if source.error:
            by_cause.setdefault(None if source.forbidden else source.error, []).append(source)
    return [f"{join_names(source.name for source in failed)}: {failed[0].error}" for failed in by_cause.values()]


def budget_left(left: Budget) -> str:
    return (
        f"healer may replace {pluralize(left.hourly_left, 'more node')} this hour, {left.concurrent_limit} at a time."
    )


def karpenter(report: Report) -> str:
    found = report.karpenter
    if not found.installed:
        return "not seen" if report.complete else "unknown"
    name = "managed AKS" if found.managed else provider_of(found.provider).title
    return f"{name} {found.version}" if found.version else name


def concerns(report: Report) -> list[str]:
    """What sets a cluster apart in a fleet."""
    return [
        *([] if report.complete else ["incomplete"]),
        *(f"lacks {crd}" for crd in report.karpenter.missing_crds),
        *(f"known fault {fault.name}, fixed in {fault.fixed_in}" for fault in report.karpenter.known_faults),
        *(["paused"] if report.paused else []),
        *{f"circuit breaker {'half open' if each.half_open else 'open'}": None for each in report.breakers},
    ]


FLEET_HEADING = ("Cluster", "Karpenter", "Nodes", "Findings", "Concerns")


def fleet_row(report: Report) -> list[str]:
    found = tally(report) or ("none" if report.complete else "unknown")
    return [
        report.title_in_fleet,
        karpenter(report),
        str(report.counts.nodes),
        found,
        "; ".join(concerns(report)) or "none",
    ]
