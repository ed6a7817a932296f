"""launch-loop: a pool whose claims keep failing."""

from collections import Counter
from collections.abc import Iterator

from healer.model import names
from healer.model.findings import Finding, Impact
from healer.model.snapshot import Kind
from healer.model.text import pluralize, shorten
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared import evidence
from healer.rules.shared.launch_causes import failure_cause, node_class_cause
from healer.rules.shared.launches import fails_to_register, launch_loops
from healer.rules.shared.rule import Rule


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for name, failures in launch_loops(view).items():
        pool = view.pools[name]
        registration = pool.condition("NodeRegistrationHealthy") if fails_to_register(pool) else None
        facts = [evidence.condition(view, pool, registration.type)] if registration else []
        starts = [registration.since or pool.created] if registration else []
        reason, message = (registration.reason, registration.message) if registration else ("", "")
        rate = "Its claims keep failing"
        if failures:
            tally = Counter(failure.reason for failure in failures).most_common()
            typical = next(failure for failure in reversed(failures) if failure.reason == tally[0][0])
            reason, message = typical.reason, typical.message
            rate = f"{pluralize(len(failures), 'claim')} failed in the last {view.ago(failures[0].at)}"
            facts += [f"{pluralize(times, 'claim')} failed with {why}" for why, times in tally]
            facts.append(f"{typical.claim}, {view.ago(typical.at)} ago: {shorten(typical.message)}")
            starts.append(failures[0].at)
        cause = node_class_cause(view, pool) or failure_cause(view, pool, reason, message)
        yield Finding(
            object=pool.ref,
            labels={names.POOL_LABEL: name, **pool.labels},
            summary=f"{rate}, most likely because {cause.text}",
            evidence=tuple(facts),
            since=min(starts),
            advice=cause.advice,
            hints=cause.hints,
            impact=Impact(pools=1),
        )


RULE = Rule(name="launch-loop", after="0s", about=Kind.POOLS, find=find)
