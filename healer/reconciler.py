"""One pass: observe, diagnose, plan, act, report. A dry run is the pass without `act`, and a replay observes a file."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from healer.model.snapshot import Snapshot
from healer.model.state import State
from healer.plan.planner import Plan, make_plan
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.policy.schema import Policy
from healer.safety.view import view_of
from healer.state.update import as_dry_run_sees, with_unsaved
from healer.tasks import unless_stopped
from healer.telemetry.tracing import span

Act = Callable[[Plan, asyncio.Event], Awaitable[PassResult]]


@dataclass(frozen=True)
class Reconciler:
    observe: Callable[[Policy], Awaitable[Snapshot]]
    act: Act | None = None
    time_limit: float = 480.0
    recalls_dry_runs: bool = False

    @classmethod
    def replaying(cls, snapshot: Snapshot) -> "Reconciler":
        async def observe(policy: Policy) -> Snapshot:
            return snapshot

        return cls(observe)

    async def run_pass(
        self,
        policy: Policy,
        request: Request | None = None,
        stop: asyncio.Event | None = None,
        unsaved: State | None = None,
        planned: Callable[[], None] = lambda: None,
    ) -> PassResult:
        """`stop` ends the pass after the step in hand; the time limit sets it too."""
        stop = stop or asyncio.Event()
        timer = asyncio.get_running_loop().call_later(self.time_limit, stop.set)
        try:
            with span("observe"):
                snapshot = await unless_stopped(self._observe(policy, unsaved), stop)
            with span("plan"):  # in a thread, so that it starves neither the Leases nor a ghost
                plan = await asyncio.to_thread(lambda: make_plan(view_of(snapshot, policy), policy, request))
            planned()
            if plan.request.review:
                plan.request.review.check_cluster(snapshot)
            if self.act is None:
                return PassResult.of_dry_run(plan)
            with span("act"):
                return await self.act(plan, stop)
        finally:
            timer.cancel()

    async def _observe(self, policy: Policy, unsaved: State | None) -> Snapshot:
        snapshot = await self.observe(policy)
        state = as_dry_run_sees(snapshot.state) if self.recalls_dry_runs else snapshot.state
        return replace(snapshot, state=with_unsaved(state, unsaved))
