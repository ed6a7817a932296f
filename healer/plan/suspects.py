"""Which objects deserve a closer look. Everything else costs no call of its own."""

from collections.abc import Sequence

from healer.model.hosts import Host
from healer.model.objects import Node
from healer.model.view import ClusterView
from healer.policy.schema import Policy
from healer.rules import RULES


def pick(
    view: ClusterView, policy: Policy, focus: Sequence[str] = (), *, any_policy: bool = False
) -> tuple[list[Host], list[Host]]:
    """The suspects, and those that only need a look-up. `any_policy` adds what another policy might call bad."""
    rules = [rule for name, rule in RULES.items() if any_policy or policy.by_rule[name].is_enabled or focus]
    wanted = {
        host
        for rule in rules
        if view.snapshot.has(*rule.needs)
        for host in rule.suspects(view, policy.by_rule[rule.name])
    }
    suspects, unlisted = [], []
    for host in view.hosts:
        listed, cloud = view.snapshot.listing.get(host.key), view.snapshot.views.get(host.id.scope if host.id else "")
        if (
            host in wanted
            or _is_troubled(host, view)
            or any(map(host.answers_to, focus))
            or (any_policy and any(_has_odd_condition(node) for node in host.nodes))
        ):
            suspects.append(host)
        # A live node that a good listing leaves out is looked up too: it is a witness, or a contradiction.
        elif host.id and not host.id.scale_set and not (listed and listed.exists) and cloud and not cloud.error:
            unlisted.append(host)
    return suspects, unlisted


def _is_troubled(host: Host, view: ClusterView) -> bool:
    if not host.objects and not host.vanished:
        return host.machine is not None and host.machine.belongs_to(view.cluster_name)
    return not host.nodes or host.deleted is not None or not all(node.is_ready for node in host.nodes)


def _has_odd_condition(node: Node) -> bool:
    """By convention a condition named ...Ready is good when True, and any other when False."""
    return any((found.status == "True") != found.type.endswith("Ready") for found in node.conditions)
