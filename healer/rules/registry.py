"""The rules, in the order in which they claim a machine."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from healer.model.findings import Finding
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.policy.schema import Policy
from healer.rules import (
    duplicate_nodeclaim,
    ghost_node,
    launch_loop,
    leaked_instance,
    missing_crd,
    not_ready_node,
    orphaned_nodeclaim,
    stale_crd,
    stalled_nodepool,
    stranded_nodeclaim,
    stuck_deletion,
    stuck_volume,
    unclaimed_node,
    uninitialized_node,
    unreadable_crd,
)

RULES: dict[str, Callable[[ClusterView, RulePolicy], Iterable[Finding]]] = {
    "ghost-node": ghost_node.find,
    "orphaned-nodeclaim": orphaned_nodeclaim.find,
    "stranded-nodeclaim": stranded_nodeclaim.find,
    "not-ready-node": not_ready_node.find,
    "missing-crd": missing_crd.find,
    "unclaimed-node": unclaimed_node.find,
    "uninitialized-node": uninitialized_node.find,
    "duplicate-nodeclaim": duplicate_nodeclaim.find,
    "leaked-instance": leaked_instance.find,
    "stuck-deletion": stuck_deletion.find,
    "stuck-volume": stuck_volume.find,
    "unreadable-crd": unreadable_crd.find,
    "stale-crd": stale_crd.find,
    "launch-loop": launch_loop.find,
    "stalled-nodepool": stalled_nodepool.find,
}


def diagnose(view: ClusterView, policy: Policy) -> list[Finding]:
    """Every rule's matches, disabled rules' too: the breaker counts faults that nobody asked to see."""
    return [
        replace(finding, rule=name, labels=finding.host.labels if finding.host else finding.labels)
        for name, find in RULES.items()
        for finding in find(view, policy.by_rule[name])
    ]
