"""Repeating the pass, as the one leader among the replicas."""

import asyncio
import contextlib
import random
import time

import structlog

from healer.errors import ServiceError
from healer.execute.lease import Lease
from healer.kube.mirror import MirroringReader
from healer.model.findings import Decision
from healer.model.objects import Node
from healer.model.state import State
from healer.observe.observer import Observer
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.policy.schema import Policy
from healer.reconciler import Reconciler
from healer.service.ghosts import GhostLane
from healer.service.glance import Glance
from healer.service.policy_file import PolicyFile
from healer.service.probes import Probes
from healer.service.scheduler import PassScheduler
from healer.tasks import StoppedError, all_of, cancel, unless_stopped
from healer.telemetry.metrics import Metrics
from healer.telemetry.tracing import span

_JITTER = 0.1
log = structlog.get_logger()


class Loop:
    def __init__(
        self,
        reader: MirroringReader,
        observer: Observer,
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
        self._reader = reader
        self._scheduler = PassScheduler(reader.api.connection.when, lambda: policy.policy, removed)
        self._glance = Glance(observer, reader, request, interval)
        self._ghosts: GhostLane | None = None
        if leadership and reconciler.act:
            self._ghosts = GhostLane(
                observer, reader, reconciler.act, request, lambda: policy.policy, self._publish_few
            )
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
        self._interrupt()

    def _interrupt(self) -> None:
        self._pass_over.set()
        self._glance.forget()
        if self._ghosts:
            self._ghosts.interrupt()

    async def _tick(self) -> None:
        while True:
            if not self._is_leading:
                self._probes.expect_progress_within(1)
            if self._policy.reload():
                self._interrupt()  # what the old policy planned may be what the new one forbids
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
        nodes, claims, is_woken = self._reader.mirrored_nodes, self._reader.mirrored_claims, True
        following = [
            nodes.follow(self._node_changed, self._scheduler.wake),
            claims.follow(lambda *_: None, lambda: None),
        ]
        watching = list(map(asyncio.create_task, following))
        clearing = [asyncio.create_task(self._ghosts.run(self._term_over))] if self._ghosts else []
        try:
            while not self._term_over.is_set():
                took = await self._one_pass(may_glance=not is_woken)
                pause = self._interval * random.uniform(1 - _JITTER, 1 + _JITTER)
                self._probes.expect_progress_within(pause)
                with contextlib.suppress(StoppedError):
                    is_woken = await unless_stopped(self._scheduler.sleep(pause, rest=min(took, 5.0)), self._term_over)
            await all_of(clearing)  # which finishes the step in hand
        finally:
            await cancel(*watching, *clearing)
            self._is_leading, self._probes.last = False, None
            self._metrics.set("healer_leader", False)
            self._metrics.forget_pass()

    def _node_changed(self, node: Node, is_gone: bool) -> None:
        self._scheduler.node_changed(node, is_gone)
        if self._ghosts:
            self._ghosts.scheduler.node_changed(node, is_gone)

    async def _one_pass(self, *, may_glance: bool) -> float:
        began, self._pass_over = time.monotonic(), asyncio.Event()
        self._probes.expect_progress_within(self._reconciler.time_limit)
        self._scheduler.pass_begins()
        policy = self._policy.policy
        with span("pass", dry_run=self._leadership is None):
            try:
                if may_glance and await unless_stopped(self._is_as_it_was(policy, began), self._pass_over):
                    return time.monotonic() - began
                self._glance.forget()
                result = await self._reconciler.run_pass(policy, self._request, self._pass_over, self._unsaved)
            except StoppedError:
                log.info("pass abandoned before it acted")
            except Exception:
                log.exception("pass crashed")
                self._glance.forget()
                self._metrics.count_pass(complete=False)
            else:
                self._publish(result, time.monotonic() - began)
        return time.monotonic() - began

    async def _is_as_it_was(self, policy: Policy, began: float) -> bool:
        if not await self._glance.shows_no_change(policy, self._unsaved):
            return False
        self._metrics.record_pass(self._reader.api.now, time.monotonic() - began, complete=True)
        log.info("pass ended", complete=True, findings=len(self._logged), listed=False)
        return True

    def _publish_few(self, result: PassResult, seconds: float) -> None:
        self._metrics.record_repairs(result, seconds)
        self._glance.forget()
        for decision in result.decisions:
            _log_finding(decision)

    def _publish(self, result: PassResult, seconds: float) -> None:
        if not self._pass_over.is_set():
            self._glance.start_from(result)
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
                _log_finding(decision)
        self._logged = set(current)
        errors = {source.name: source.error for source in result.sources if not source.ok}
        (log.info if result.is_complete else log.warning)(
            "pass ended",
            complete=result.is_complete,
            findings=len(result.decisions),
            errors=errors or None,
            listed=True,
        )


def _log_finding(decision: Decision) -> None:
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
