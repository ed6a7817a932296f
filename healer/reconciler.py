"""One pass: observe, diagnose, plan, act, report. A dry run is the pass without `act`."""

import asyncio
from dataclasses import dataclass

from msgspec.structs import replace

from healer.execute.executor import PlanExecutor
from healer.model.snapshot import Snapshot
from healer.model.state import Installation, State
from healer.observe.observer import ExtraReads, Observer
from healer.observe.refresh import Refresher
from healer.plan.planner import Plan, make_plan
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.policy.schema import Policy
from healer.state.memory import with_unsaved
from healer.tasks import unless_stopped
from healer.telemetry.tracing import span

_LARGEST_STORED_POLICY = 50_000


@dataclass(frozen=True)
class Reconciler:
    observer: Observer
    executor: PlanExecutor | None
    installation: Installation | None = None  # what a healing pass records of itself
    webhook: str | None = None
    time_limit: float = 480.0

    async def run_pass(
        self, policy: Policy, request: Request, stop: asyncio.Event, unsaved: State | None = None
    ) -> PassResult:
        """`stop` ends the pass after the step in hand; the time limit sets it too."""
        timer = asyncio.get_running_loop().call_later(self.time_limit, stop.set)
        try:
            plan = await unless_stopped(self.plan(policy, request, unsaved=unsaved), stop)
            return await self.act(plan, stop)
        finally:
            timer.cancel()

    async def plan(
        self, policy: Policy, request: Request, extra: ExtraReads | None = None, unsaved: State | None = None
    ) -> Plan:
        with span("observe"):
            snapshot = await self.observer.observe(policy, extra)
        with span("plan"):
            return plan_for(replace(snapshot, state=with_unsaved(snapshot.state, unsaved)), policy, request)

    async def act(self, plan: Plan, stop: asyncio.Event) -> PassResult:
        if plan.request.review:
            plan.request.review.check_cluster(plan.view.snapshot)
        if self.executor is None:
            return PassResult.of_dry_run(plan)
        with span("act"):
            refresh = Refresher(self.observer, plan.view.snapshot, plan.policy)
            result = await self.executor.act(plan, refresh, stop, self._installation(plan.policy))
        if self.webhook and result.state.outbox:
            await self.executor.notify(self.webhook, replace(plan.view.snapshot.cluster, name=plan.view.cluster_name))
        return result

    def _installation(self, policy: Policy) -> Installation | None:
        stored = policy.as_stored()
        fits = len(stored) <= _LARGEST_STORED_POLICY
        return replace(self.installation, policy=stored if fits else None) if self.installation else None


def plan_for(snapshot: Snapshot, policy: Policy, request: Request | None = None) -> Plan:
    return make_plan(policy.view(snapshot), policy, request)
