"""Repeating the pass, as the one leader among the replicas."""

import asyncio
import contextlib
import random
import time

import structlog

from healer.errors import ServiceError
from healer.execute.lease import Lease
from healer.kube.api import Api
from healer.kube.watch import watch_nodes
from healer.model.objects import Node
from healer.model.state import State
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.reconciler import Reconciler
from healer.service.policy_file import PolicyFile
from healer.service.probes import Probes
from healer.service.scheduler import PassScheduler
from healer.tasks import StoppedError, cancel, unless_stopped
from healer.telemetry.metrics import Metrics
from healer.telemetry.tracing import span

_JITTER = 0.1
log = structlog.get_logger()


class Loop:
    def __init__(
        self,
        api: Api,
        reconciler: Reconciler,
        request: Request,
        policy: PolicyFile,
        leadership: Lease | None,  # None for a dry run, which must never keep a healing loop from leading
        interval: float,
        probes: Probes,
        metrics: Metrics,
        removed: dict[str, Node],
    ) -> None:
        self._reconciler, self._request, self._policy, self._leadership = reconciler, request, policy, leadership
        self._interval, self._probes, self._metrics = interval, probes, metrics
        self._api = api
        self._scheduler = PassScheduler(self._api.connection.when, lambda: policy.policy, removed)
        self._is_leading = False
        self._term_over = asyncio.Event()
        self._pass_over = asyncio.Event()
        self._unsaved: State | None = None
        self._logged: set[object] = set()

    async def run(self, stop: asyncio.Event) -> None:
        self._metrics.set("healer_dry_run", self._leadership is None)
        self._metrics.set("healer_leader", False)
        ticking, stopping = asyncio.create_task(self._tick()), asyncio.create_task(stop.wait())
        stopping.add_done_callback(self._end_term)
        try:
            while not stop.is_set():
                self._term_over = asyncio.Event()
                await (self._lead() if self._leadership is None else self._stand_for_election(self._leadership))
        finally:
            self._probes.is_stopping = True
            await cancel(ticking, stopping)

    def _end_term(self, _cause: object) -> None:
        self._term_over.set()
        self._pass_over.set()

    async def _tick(self) -> None:
        while True:
            if not self._is_leading:
                self._probes.expect_progress_within(1)
            if self._policy.reload():
                self._pass_over.set()  # what the old policy planned may be what the new one forbids
                self._scheduler.wake()
            self._metrics.set("healer_policy_rejected", self._policy.rejection is not None)
            await asyncio.sleep(1)

    async def _stand_for_election(self, leadership: Lease) -> None:
        try:
            await unless_stopped(leadership.acquire(), self._term_over)
        except StoppedError:
            return
        except ServiceError as error:
            log.warning("cannot stand for election", cause=str(error))
            await asyncio.sleep(random.uniform(1, 2))
            return
        async with leadership.kept() as renewing:
            renewing.add_done_callback(self._end_term)
            log.info("leading")
            await self._lead()
            renewing.remove_done_callback(self._end_term)
        log.info("no longer leading")

    async def _lead(self) -> None:
        self._is_leading = True
        self._metrics.set("healer_leader", True)
        watching = asyncio.create_task(watch_nodes(self._api, self._scheduler.node_changed, self._scheduler.wake))
        try:
            while not self._term_over.is_set():
                took = await self._one_pass()
                pause = self._interval * random.uniform(1 - _JITTER, 1 + _JITTER)
                self._probes.expect_progress_within(pause)
                with contextlib.suppress(StoppedError):
                    await unless_stopped(self._scheduler.sleep(pause, rest=min(took, 5.0)), self._term_over)
        finally:
            await cancel(watching)
            self._is_leading, self._probes.last = False, None
            self._metrics.set("healer_leader", False)
            self._metrics.forget_pass()

    async def _one_pass(self) -> float:
        began, self._pass_over = time.monotonic(), asyncio.Event()
        self._probes.expect_progress_within(self._reconciler.time_limit)
        self._scheduler.pass_begins()
        policy = self._policy.policy
        with span("pass", dry_run=self._leadership is None):
            try:
                result = await self._reconciler.run_pass(policy, self._request, self._pass_over, self._unsaved)
            except StoppedError:
                log.info("pass abandoned before it acted")
            except Exception:
                log.exception("pass crashed")
                self._metrics.count_pass(complete=False)
            else:
                self._publish(result, time.monotonic() - began)
        return time.monotonic() - began

    def _publish(self, result: PassResult, seconds: float) -> None:
        self._metrics.record(result, seconds)
        self._scheduler.pass_ended(result)
        self._probes.keep(result)
        if result.dry_run:
            self._unsaved = result.state
        self._log_changes(result)

    def _log_changes(self, result: PassResult) -> None:
        """A finding is logged when it appears or its outcome changes, not every minute."""
        current = {
            (each.finding.identity, each.outcome, each.blocker and each.blocker.reason): each
            for each in result.decisions
        }
        for key, decision in current.items():
            if key not in self._logged:
                finding = decision.finding
                log.info(
                    "finding",
                    rule=finding.rule,
                    object=str(finding.object),
                    outcome=str(decision.outcome),
                    summary=finding.summary,
                    message=decision.message,
                    evidence=list(finding.evidence),
                )
        self._logged = set(current)
        errors = {source.name: source.error for source in result.sources if not source.ok}
        (log.info if result.is_complete else log.warning)(
            "pass ended", complete=result.is_complete, findings=len(result.decisions), errors=errors or None
        )
