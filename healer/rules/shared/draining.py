"""What the rules that drain a node have in common."""

from collections.abc import Iterator
from shlex import quote

from healer.model import names
from healer.model.findings import Action, Finding, Step
from healer.model.hosts import Host
from healer.model.objects import Node
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.rules.shared import evidence

DRAINING = (Action.CORDON, Action.EVICT_PODS, Action.TERMINATE, Action.UNCORDON)


def undo_drain(view: ClusterView, host: Host, node: Node, rule: str) -> Iterator[Finding]:
    """For a node that no longer has the fault for which this rule began to drain it."""
    if node.annotations.get(names.DRAINING) != rule or not view.snapshot.has(Kind.CLAIMS):
        return
    if host.deleted or host.is_ending or not host.exists or not node.is_ready:
        return
    yield Finding(
        object=node.ref,
        host=host,
        summary="It recovered before anything irreversible was done",
        evidence=(evidence.condition(view, node, "Ready"), host.describe_machine()),
        since=view.now,
        advice=f"Return it to service with `kubectl uncordon {quote(node.name)}`.",
        steps=(Step(Action.UNCORDON, node.ref),),
        must_finish=True,
    )
