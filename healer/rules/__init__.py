"""One file a rule, each with one declaration, `RULE`. No I/O."""

from importlib import import_module

from healer.rules.declaration import Rule

# In the order in which they claim a machine.
_FILES = (
    "ghost_node",
    "orphaned_nodeclaim",
    "stranded_nodeclaim",
    "not_ready_node",
    "missing_crd",
    "unclaimed_node",
    "uninitialized_node",
    "duplicate_nodeclaim",
    "leaked_instance",
    "stuck_deletion",
    "unhealthy_node",
    "stuck_volume",
    "stuck_pod",
    "unreadable_crd",
    "stale_crd",
    "launch_loop",
    "stalled_nodepool",
    "controller_down",
    "dead_webhook",
    "pending_pods",
    "blocked_disruption",
    "node_churn",
)
RULES: dict[str, Rule] = {rule.name: rule for rule in (import_module(f"{__name__}.{file}").RULE for file in _FILES)}
