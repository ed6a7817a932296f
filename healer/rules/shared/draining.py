"""What the rules that drain a node have in common."""

from collections.abc import Iterator
from shlex import quote

from healer.model import names
from healer.model.findings import Action, Finding, Step
from healer.model.machines import Machine
from healer.model.objects import Node
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.rules.shared import evidence

DRAINING = (Action.CORDON, Action.EVICT_PODS, Action.TERMINATE, Action.UNCORDON)


def undo_drain(view: ClusterView, machine: Machine, node: Node, rule: str) -> Iterator[Finding]:
    """For a node that no longer has the fault for which this rule began to drain it."""
    if node.annotations.get(names.DRAINING) != rule or not view.snapshot.has(Kind.CLAIMS):
        return
    if machine.deleted or machine.is_ending or not machine.exists or not node.is_ready:
        return
    yield Finding(
        object=node.ref,
        machine=machine,
        summary="It recovered before anything irreversible was done",
        evidence=(evidence.condition(view, node, "Ready"), machine.describe_instance()),
        since=view.now,
        advice=f"Return it to service with `kubectl uncordon {quote(node.name)}`.",
        steps=(Step(Action.UNCORDON, node.ref),),
        must_finish=True,
    )
