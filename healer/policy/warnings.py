"""What a valid policy says that its author can hardly have meant."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from healer.model import names
from healer.model.providers import KARPENTER_LABELS
from healer.model.selectors import Requirement
from healer.policy.rules import RulePolicy, RuleSettings
from healer.policy.schema import Policy
from healer.policy.values import Mode
from healer.policy.windows import next_common_opening

_KNOWN_CONDITIONS = {name.lower(): name for name in ("Ready", *names.BAD_IF_FALSE, *names.BAD_IF_TRUE)}
_KNOWN_LABELS = {name.lower(): name for name in (*KARPENTER_LABELS, names.ZONE_LABEL, "karpenter.sh/capacity-type")}

_ANY_MOMENT = datetime(2030, 1, 1, tzinfo=UTC)


def warnings(policy: Policy, acting: Collection[str]) -> Iterator[str]:
    """`acting` names the rules that have a repair."""
    for name, rule in policy.by_rule.items():
        if name not in acting:
            for settings in (each for each in rule.variants if each.mode is Mode.HEAL):
                yield f"{settings.entry} says heal, but this rule never acts: it only reports."
        for settings in {each.conditions: each for each in reversed(rule.variants)}.values():
            yield from _about_conditions(settings)
        yield from _about_overrides(rule)
    for entry, terms in _pool_overrides(policy):
        yield from _about_a_selector(entry, terms)
    for index, override in enumerate(policy.overrides):
        if not next_common_opening([policy.windows, override.windows], _ANY_MOMENT):
            yield f"The windows of overrides[{index}] never overlap with the policy's own, so they never open."


def unmatched(policy: Policy, rules: Iterable[str], labels: Sequence[Mapping[str, str]]) -> Iterator[str]:
    """Warn of the top-level overrides, and of those rules' own, that match none of these sets of labels."""
    selectors = _pool_overrides(policy)
    selectors += [(settings.entry, terms) for name in rules for terms, settings in policy.by_rule[name].overrides]
    for entry, terms in selectors:
        if not any(all(term.matches(each) for term in terms) for each in labels):
            yield f"{entry} matches nothing in this cluster, so it protects nothing."


def _pool_overrides(policy: Policy) -> list[tuple[str, tuple[Requirement, ...]]]:
    return [(f"overrides[{index}] ({each.selector})", each.terms) for index, each in enumerate(policy.overrides)]


def _about_conditions(settings: RuleSettings) -> Iterator[str]:
    kinds = [condition.type for condition in settings.conditions]
    for kind in kinds:
        if (known := _KNOWN_CONDITIONS.get(kind.lower(), kind)) != kind:
            yield f"{settings.entry} names the condition {kind}, which no node has. Did you mean {known}?"
    ready = [condition for condition in settings.conditions if condition.type.lower() == "ready"]
    missed = [status for status in ("False", "Unknown") if not any(status in each.status for each in ready)]
    if not ready:
        yield f"{settings.entry} has conditions without Ready, so this rule does not see a NotReady node."
    elif missed:
        yield f"{settings.entry} has conditions without Ready={missed[0]}, so this rule does not see such a node."
    if settings.mode is not Mode.HEAL and any(condition.mode is Mode.HEAL for condition in settings.conditions):
        yield f"{settings.entry} says mode: {settings.mode}, which holds for a condition that says heal too."


def _about_overrides(rule: RulePolicy) -> Iterator[str]:
    for place, (terms, settings) in enumerate(rule.overrides):
        yield from _about_a_selector(settings.entry, terms)
        earlier = (other for wider, other in rule.overrides[:place] if all(_follows(terms, term) for term in wider))
        if _can_match(terms) and (first := next(earlier, None)):
            yield f"{settings.entry} never applies: {first.entry} comes first, and matches all that it does."


def _about_a_selector(entry: str, terms: Sequence[Requirement]) -> Iterator[str]:
    for term in terms:
        if (known := _KNOWN_LABELS.get(term.key.lower(), term.key)) != term.key:
            yield f"{entry} selects by {term.key}, which no node has. Did you mean {known}?"
    if not _can_match(terms):
        yield f"{entry} can match nothing: its terms contradict each other."


def _can_match(terms: Sequence[Requirement]) -> bool:
    return all(_possible(terms, term.key) for term in terms)


def _possible(terms: Sequence[Requirement], key: str, *also: Requirement) -> list[dict[str, str]]:
    """A sample of the states of one label that these terms allow: each named value, another one, and none."""
    own = [term for term in terms if term.key == key]
    values = {value for term in (*own, *also) for value in term.values} | {"\0"}
    numbers = {str(int(value) + step) for value in values if value.isdecimal() and len(value) < 19 for step in (-1, 1)}
    return [each for each in ({}, *({key: value} for value in values | numbers)) if all(t.matches(each) for t in own)]


def _follows(terms: Sequence[Requirement], term: Requirement) -> bool:
    return all(map(term.matches, _possible(terms, term.key, term)))
