"""Running the rules over a cluster."""

from collections.abc import Iterator
from dataclasses import replace

from healer.model.findings import Finding
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.plan.request import Request
from healer.policy.schema import Policy
from healer.rules import RULES


def diagnose(view: ClusterView, policy: Policy, request: Request) -> list[Finding]:
    """Every rule's matches, disabled rules' too: the circuit breaker counts faults that nobody asked to see."""
    return [
        replace(finding, rule=name, labels=finding.host.labels if finding.host else finding.labels)
        for name, rule in RULES.items()
        if view.snapshot.has(*rule.needs)
        for finding in rule.find(view, request.policy_of(name, policy))
    ]


def unchecked(view: ClusterView, policy: Policy) -> Iterator[tuple[str, str]]:
    """Each enabled rule that could not run, or saw only some of its objects, and why."""
    unlisted = [f"machines of {scope}" for scope, cloud in view.snapshot.views.items() if cloud.error]
    for name, rule in RULES.items():
        kinds = {*filter(None, [rule.about]), *rule.needs, *([Kind.INSTANCES] if rule.rests_on_the_cloud else [])}
        unread = [str(kind).replace("-", " ") for kind in kinds if not view.snapshot.has(kind)]
        unread += unlisted if rule.about is None else []
        if unread and policy.by_rule[name].is_enabled:
            yield name, f"The {join_names(unread)} were not all read"


def checked(view: ClusterView, policy: Policy, request: Request) -> Iterator[str]:
    skipped = dict(unchecked(view, policy))
    for name, rule in RULES.items():
        is_wanted = policy.by_rule[name].is_enabled and name in (request.rules or RULES)
        if is_wanted and name not in skipped and rule.has_subjects(view):
            yield name
