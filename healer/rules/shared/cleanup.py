"""The steps that clear away a dead machine's objects."""

from dataclasses import replace

from healer.model import names
from healer.model.findings import Action, Finding, Remedy, Step
from healer.model.hosts import Host
from healer.model.objects import Node, NodeClaim
from healer.rules.shared import evidence


def cleared_with_its_node(claim: NodeClaim) -> str:
    """The sighting by which the next pass knows a claim that a killed clean-up left behind."""
    return f"ghost/{claim.uid}"


def with_cleanup(finding: Finding, host: Host) -> Finding:
    objects: list[Node | NodeClaim] = [*host.nodes[:1], *host.claims]  # Node before claim
    removals = [
        Step(Action.DELETE_NODE if item is host.node else Action.DELETE_CLAIM, item.ref)
        for item in objects
        if not item.deleted
    ]
    removals += [Step(Action.REMOVE_FINALIZER, item.ref) for item in objects if names.FINALIZER in item.finalizers]
    if not removals and not host.pods and (blocker := evidence.foreign_finalizers(objects)):
        return replace(finding, remedy=Remedy.CLEANUP, blocker=finding.blocker or blocker)
    steps = [Step(Action.CONFIRM_GONE, host.machine_ref)]
    if host.node:
        # Removing the Node before its volumes detach would cost six minutes.
        actions = (Action.TAINT, Action.FORCE_DELETE_PODS, Action.WAIT_FOR_VOLUMES)
        steps += [Step(action, host.node.ref) for action in actions]
    return replace(finding, remedy=Remedy.CLEANUP, steps=(*steps, *removals))
