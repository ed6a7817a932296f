"""Clearing a new ghost on its own, without waiting for the fleet to be read or for another repair to end.

The mirrors only name the Nodes and claims to read. Whatever needs the whole cluster is left to a full pass.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta

import structlog

from healer.kube.mirror import MirroringReader
from healer.model.findings import Decision, Outcome
from healer.model.objects import Node
from healer.observe.observer import Observer
from healer.plan.planner import Plan, make_plan
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.policy.schema import Policy
from healer.rules import RULES
from healer.safety.view import view_of
from healer.service.scheduler import PassScheduler, urgent_after
from healer.tasks import StoppedError, clock, unless_stopped
from healer.telemetry.tracing import span

Act = Callable[[Plan, asyncio.Event], Awaitable[PassResult]]
_NEW_FOR = timedelta(minutes=5)
_MOST_AT_ONCE = 20  # for more, lists are the cheaper way
_LOOKS_EVERY, _GATHERING = 3.0, 0.1
_LISTS_WAIT_FOR = 0.5  # seconds; about as long as it takes to reach the taint
log = structlog.get_logger()


class GhostLane:
    def __init__(
        self,
        observer: Observer,
        live: MirroringReader,
        act: Act,
        request: Request,
        policy: Callable[[], Policy],
        publish: Callable[[PassResult, float], None],
    ) -> None:
        self._observer, self._live, self._act, self._request = observer, live, act, request
        self._policy, self._publish = policy, publish
        self.scheduler = PassScheduler(live.api.connection.when, policy, None, _LOOKS_EVERY, _GATHERING)
        self._stop = asyncio.Event()

    def interrupt(self) -> None:
        """What is under way ends after the step in hand."""
        self._stop.set()
        self._stop = asyncio.Event()

    async def run(self, until: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as clearing:
            while not until.is_set():
                try:
                    await unless_stopped(self.scheduler.sleep(3600, rest=0), until)
                except StoppedError:
                    break
                self.scheduler.pass_begins()
                clearing.create_task(self._clear(self._policy(), self._stop))
            self.interrupt()

    async def _clear(self, policy: Policy, stop: asyncio.Event) -> None:
        began = clock()
        try:
            nodes, claims = self._nominees(policy)
            if not 0 < len(nodes) <= _MOST_AT_ONCE:
                return
            self._live.api.way.take(_LISTS_WAIT_FOR)
            with span("new ghosts"):
                snapshot = await unless_stopped(self._observer.observe_few(nodes, claims), stop)
                plan = make_plan(view_of(snapshot, policy), policy, self._request)
                self.scheduler.pass_ended(PassResult.of_dry_run(plan))
                chosen = tuple(filter(_can_go_alone, plan.decisions))
                if chosen and all(source.ok for source in snapshot.sources):
                    alone = replace(plan, decisions=chosen, state=snapshot.state, finished=())
                    self._publish(await self._act(alone, stop), clock() - began)
        except StoppedError:
            pass
        except Exception:
            log.exception("looking at new ghosts crashed")  # the full pass that the same change woke goes on

    def _nominees(self, policy: Policy) -> tuple[list[str], list[str]]:
        nodes, now = self._live.mirrored_nodes.items.values(), self._live.api.now

        def is_new(node: Node) -> bool:
            since = node.readiness.since
            return bool(since and since > node.created and now - since - urgent_after(policy, node) < _NEW_FOR)

        keys = {node.machine.key for node in nodes if not node.is_ready and node.machine and is_new(node)}
        claims = self._live.mirrored_claims.items.values()
        return (
            [node.name for node in nodes if node.machine and node.machine.key in keys],
            [claim.name for claim in claims if claim.machine and claim.machine.key in keys],
        )


def _can_go_alone(decision: Decision) -> bool:
    """Only a list can show that one of Karpenter's Nodes has no claim."""
    host = decision.finding.host
    is_urgent = decision.outcome is Outcome.PLANNED and RULES[decision.finding.rule].is_urgent
    return bool(is_urgent and host and len(host.nodes) == 1 and (host.claims or not host.is_karpenters))
