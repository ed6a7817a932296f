"""Which objects deserve a closer look. Everything else costs no call of its own."""

from collections.abc import Sequence

from healer.model.machines import Machine
from healer.model.objects import Node
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.schema import Policy
from healer.rules import RULES


def pick(
    view: ClusterView, policy: Policy, asked_about: Sequence[str] = (), *, any_policy: bool = False
) -> tuple[list[Machine], list[Machine]]:
    """The suspects, and those that only need a look-up. `any_policy` adds what another policy might call bad."""
    rules = [rule for name, rule in RULES.items() if any_policy or policy.by_rule[name].is_enabled or asked_about]
    wanted = {
        machine
        for rule in rules
        if rule.can_run(view.snapshot)
        for machine in rule.suspects(view, policy.by_rule[rule.name])
    }
    wanted.update(filter(None, map(view.machine_named, asked_about)))
    suspects = []
    unlisted = []
    for machine in view.machines:
        listed = view.snapshot.listing.get(machine.key)
        cloud = view.snapshot.views.get(machine.id.scope if machine.id else "")
        if (
            machine in wanted
            or _is_troubled(machine, view)
            or (any_policy and any(_has_odd_condition(node) for node in machine.nodes))
        ):
            suspects.append(machine)
        # A live node that a good listing leaves out is looked up too: it vouches for the cloud, or contradicts it.
        elif machine.id and not machine.id.scale_set and not (listed and listed.exists) and cloud and not cloud.error:
            unlisted.append(machine)
    return suspects, unlisted


def _is_troubled(machine: Machine, view: ClusterView) -> bool:
    if not machine.objects and not machine.vanished:
        return machine.instance is not None and machine.instance.belongs_to(view.cluster_name)
    if machine.is_defended or view.state.open_repair(machine.key, machine.uids):
        return True
    return not machine.nodes or machine.deleted is not None or not all(node.is_ready for node in machine.nodes)


def _has_odd_condition(node: Node) -> bool:
    """By convention a condition named ...Ready is good when True, and any other when False."""
    return any((found.status == "True") != found.type.endswith("Ready") for found in node.conditions)


def needed_kinds(policy: Policy, *, any_policy: bool = False) -> set[Kind]:
    """Return what the enabled rules need to have read."""
    rules = (rule for name, rule in RULES.items() if any_policy or policy.by_rule[name].is_enabled)
    return {kind for rule in rules for kind in (*rule.needs, rule.about) if kind}
