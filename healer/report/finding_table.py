"""One finding, or a block of like ones, for a terminal: in plain sentences, or with every fact and code."""

from msgspec import structs

from healer.actions import in_words
from healer.model.text import about, are_down, join_names
from healer.report import wording
from healer.report.document import FindingReport
from healer.report.facts import stakes_of
from healer.report.folding import Block
from healer.report.screen import OUTCOME_STYLES, Screen

_OUTCOME_WIDTH = 10
_MOST_EVIDENCE = 2


def print_headline(screen: Screen, block: Block) -> None:
    """Say what is wrong. What follows from another finding is indented under it."""
    first = block.first
    text = wording.what_is_wrong(first)
    if block.is_folded:
        down = f"{are_down(block.down, block.unnamed_down)}. " if block.down else ""
        example = about(first.object.name, first.summary).removesuffix(".")
        text = f"{down}{block.title} are alike{f', with {block.held} in all' if block.held else ''}. {example}."
    screen.line(text, indent=_margin(first) - 2, label="- ", label_style=OUTCOME_STYLES[first.outcome])


def print_in_words(screen: Screen, block: Block, idle: str | None, hinted: set[str], *, with_evidence: bool) -> None:
    """Say what is wrong, what is at stake, what healer does about it, and what a person can do."""

    def say(text: str | None, label: str = "", style: str = "") -> None:
        if text:
            screen.line(text, style, indent=_margin(first), label=f"{label}: " if label else "", label_style="bold")

    first = block.first
    print_headline(screen, block)
    if block.is_folded:
        names = [finding.object.name for finding in block.findings]
        say(join_names(names, len(names) if block.needs_a_person else 2), "Names")
        for label, counts in block.places if first.object.kind != "NodePool" else ():
            say(counts, label)
    elif with_evidence:
        for fact in _news_in(first)[:_MOST_EVIDENCE]:
            say(f"{fact.removesuffix('.')}.", style="dim")
        others = [pod for pod in first.pods if pod not in first.down_pods]
        if others:
            say(join_names(others, 3, max(0, first.pod_count - first.down_pod_count - len(others))), "Pods")

    for stake in (each for each in stakes_of(first) if not each.are_names):
        for item in (each for each in stake.items if each not in (first.message or "")):
            say(item, stake.label)
    say(" ".join(wording.what_healer_does(first, idle)))
    for hint in (hint for hint in first.hints if hint not in hinted):
        say(hint, "Hint")
    hinted.update(first.hints)
    say(first.next, "" if "now: `" in (first.next or "").partition(". ")[0] else "Next")


def _margin(finding: FindingReport) -> int:
    return 4 if finding.explained_by else 2


def _news_in(finding: FindingReport) -> list[str]:
    """Leave out the evidence that only repeats what the summary quotes."""
    return [fact for fact in finding.evidence if fact.rpartition(": ")[2].rstrip(".)") not in finding.summary]


def in_brief(finding: FindingReport) -> FindingReport:
    """The first sentence of its effect says whether a machine is ended. The rest lists what it holds."""
    first, stop, _ = (finding.consequence or "").partition(". ")
    return structs.replace(finding, consequence=first + stop.strip() or None)


def print_in_full(screen: Screen, finding: FindingReport, hinted: set[str] | None = None) -> None:
    """Print every fact and step, under the names that JSON and the policy use."""
    hinted = set() if hinted is None else hinted
    heading = f"{finding.rule}  {finding.object.short_kind}/{finding.object.name}"
    outcome = finding.outcome.ljust(_OUTCOME_WIDTH)
    screen.line(heading, "bold", label=outcome, label_style=OUTCOME_STYLES[finding.outcome])
    _detail(screen, "", f"{finding.summary.removesuffix('.')}.")
    for fact in finding.evidence:
        if fact not in finding.summary:
            _detail(screen, "- ", fact, "dim")
    _detail(screen, "Cause:", finding.cause)
    more = finding.pod_count - len(finding.pods)
    _detail(screen, "Pods:", ", ".join(finding.pods) + (f" and {more} more" if more and finding.pods else ""))

    effect = None if finding.outcome == "healed" else finding.consequence
    for stake in stakes_of(finding):
        unsaid = [item for item in stake.items if item not in f"{finding.message} {effect}"]
        for line in [join_names(stake.items, 10, stake.unnamed)] if stake.are_names else unsaid:
            _detail(screen, f"{stake.short_label}:", line)
    for step in (step for step in finding.steps if step.result != "skipped"):
        _detail(screen, f"{step.result}: ", f"{step.action} {step.target}{f' ({step.detail})' if step.detail else ''}")
    if finding.reason and finding.message:
        _detail(screen, "Why:", f"{finding.message} [{finding.reason}]")
    else:
        _detail(screen, "Note:", finding.message)
    for hint in (hint for hint in finding.hints if hint not in hinted):
        _detail(screen, "Hint:", hint)
    hinted.update(finding.hints)
    _detail(screen, "Next:", finding.next)
    _detail(screen, "Effect:", effect)


def _detail(screen: Screen, label: str, text: str | None, style: str = "") -> None:
    if text:
        screen.line(
            text,
            style,
            indent=_OUTCOME_WIDTH,
            label=label.ljust(8) if label.endswith(":") else label,
            label_style="dim",
        )


def print_question(screen: Screen, finding: FindingReport) -> None:
    """Print all that a person must know before they agree to a repair."""
    screen.line(wording.what_is_wrong(finding), "bold")
    for fact in _news_in(finding):
        screen.line(fact, "dim", label="- ")
    screen.blank()
    planned = [step.action for step in finding.steps if step.result == "planned"]
    if planned:
        screen.line(f"healer will {in_words.to_do(planned, finding.machine.id if finding.machine else None)}.")
    for text in filter(None, (finding.message, finding.consequence)):
        screen.line(f"{text.removesuffix('.')}.")
    for stake in (each for each in stakes_of(finding) if not each.are_names):
        for item in (each for each in stake.items if each not in (finding.consequence or "")):
            screen.line(item, label=f"{stake.label}: ", label_style="bold")
