"""Works off the queue of machines, so that a new ghost waits for no pass and for no other repair."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta

from healer.kube import sources
from healer.kube.cache import Cache
from healer.model.findings import Decision, Outcome
from healer.model.objects import Node
from healer.model.snapshot import Kind
from healer.observe.observer import Observer
from healer.plan.planner import make_plan
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.policy.schema import Policy
from healer.reconciler import Act
from healer.rules import RULES
from healer.safety.view import view_of
from healer.service.queue import Queue
from healer.tasks import clock, unless_stopped

_MOST_AT_ONCE = 20  # for more, a pass is the cheaper way
_MOST_REMOVED = 1000
_REMOVED_MATTER_FOR = 600  # seconds; Kubernetes removes their pods within a few minutes


@dataclass
class Worker:
    observer: Observer
    cache: Cache
    repair: Act | None  # None in a dry run
    request: Request
    removed: dict[str, Node]  # Nodes that went while NotReady, for the next pass to look into
    machines: Queue = field(default_factory=Queue)  # by the Node's name
    passes: Queue = field(default_factory=Queue)
    _failed: dict[str, object] = field(default_factory=dict)
    _removed_at: dict[str, float] = field(default_factory=dict)

    def forget_removed(self, looked_into: Iterable[str], result: PassResult) -> None:
        """Forget the Nodes that a pass looked into, once the state knows what they left, or it is too late to see."""
        is_read = result.plan.view.snapshot.has(Kind.NODES, Kind.PODS, Kind.ATTACHMENTS, Kind.STATE)
        is_noted = is_read and not result.failures
        for name in looked_into:
            if is_noted or clock() - self._removed_at.get(name, 0) > _REMOVED_MATTER_FOR:
                self.removed.pop(name, None)
                self._removed_at.pop(name, None)

    def node_changed(self, node: Node, is_gone: bool, policy: Policy) -> None:
        ready = node.readiness
        before = self._failed.pop(node.uid, None)
        since = ready.since or node.created
        is_booting = ready.status == "False" and since - node.created < timedelta(seconds=1)
        if node.is_foreign or node.is_ready or is_booting:
            return
        if is_gone:
            if len(self.removed) < _MOST_REMOVED:
                self.removed[node.name] = node
                self._removed_at[node.name] = clock()
            self.machines.add(node.name)
            return
        self._failed[node.uid] = since
        if since != before:
            after = min(policy.by_rule[name].settings_for(node.labels).after for name in RULES if RULES[name].is_urgent)
            self.machines.add(node.name, self.cache.api.connection.when(since + after))

    async def quick_pass(self, names: list[str], policy: Policy, stop: asyncio.Event) -> PassResult | None:
        """Reads those machines live, and clears the ghosts among them. Whatever needs more is left to a pass."""
        nodes = self.cache.last_seen(sources.NODES)
        if len(names) > _MOST_AT_ONCE:
            self.passes.add()
            # A mass clean-up removes Nodes in bursts. The pass looks into those, and a new ghost need not wait for it.
            still_there = {node.name for node in nodes}
            names = [name for name in names if name in still_there]
        if not names or len(names) > _MOST_AT_ONCE:
            return None
        keys = {node.machine.key for node in nodes if node.machine and node.name in names}
        node_names = [node.name for node in nodes if node.machine and node.machine.key in keys]
        claim_names = [
            each.name for each in self.cache.last_seen(sources.CLAIMS) if each.machine and each.machine.key in keys
        ]
        removed = [self.removed[name] for name in names if name in self.removed]
        snapshot = await unless_stopped(self.observer.observe_machines(node_names, claim_names, removed), stop)
        plan = make_plan(view_of(snapshot, policy), policy, self.request)
        is_whole = self.repair is not None and all(source.ok for source in snapshot.sources)
        ghosts = tuple(decision for decision in plan.decisions if is_whole and _can_go_alone(decision))
        if snapshot.vanished_nodes or any(
            _needs_a_whole_pass(decision) for decision in plan.decisions if decision not in ghosts
        ):
            self.passes.add()
        if not (ghosts and self.repair):
            return PassResult.of_dry_run(plan)
        result = await self.repair(replace(plan, decisions=ghosts, state=snapshot.state), stop)
        return replace(
            result, decisions=(*result.decisions, *(decision for decision in plan.decisions if decision not in ghosts))
        )


def _can_go_alone(decision: Decision) -> bool:
    """Only a list can show that one of Karpenter's Nodes has no claim."""
    machine = decision.finding.machine
    is_urgent = decision.outcome is Outcome.PLANNED and RULES[decision.finding.rule].is_urgent
    return bool(is_urgent and machine and len(machine.nodes) == 1 and (machine.claims or not machine.is_karpenters))


def _needs_a_whole_pass(decision: Decision) -> bool:
    """A machine that is shutting down comes back to this queue."""
    return not (decision.finding.machine and decision.finding.machine.is_ending)
