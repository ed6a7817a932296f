"""Making a pass over the cache at each interval, and soon after a change that could matter, as the one leader."""

import asyncio
import contextlib
import gc
import itertools
import math
import random
from collections.abc import Iterator

import structlog
from aiolimiter import AsyncLimiter

from healer.errors import ServiceError
from healer.execute.departures import DepartureLog
from healer.execute.lease import Lease
from healer.model.findings import Decision
from healer.model.objects import Node, NodeClaim
from healer.model.state import State
from healer.plan.result import PassResult
from healer.reconciler import Reconciler
from healer.service.policy_file import PolicyFile
from healer.service.probes import Probes
from healer.service.queue import next_visits
from healer.service.worker import Worker
from healer.tasks import StoppedError, cancel, clock, unless_stopped
from healer.telemetry.metrics import Metrics
from healer.telemetry.tracing import span

_JITTER = 0.1
_GATHERING = 0.3  # seconds; nodes tend to fail together
_PASS_WAITS_FOR = 5.0  # its repairs, which then go on beside the next
_FULL_COLLECTION_EVERY = 60  # passes

log = structlog.get_logger()


class Loop:
    def __init__(
        self,
        reconciler: Reconciler,
        worker: Worker,
        policy: PolicyFile,
        leadership: Lease | None,  # None for a dry run, which must never keep a healing loop from leading
        probes: Probes,
        metrics: Metrics,
        departures: DepartureLog,
    ) -> None:
        self._reconciler = reconciler
        self._worker = worker
        self._policy = policy
        self._leadership = leadership
        self._probes = probes
        self._metrics = metrics
        self._departures = departures
        # However many nodes change, early passes come three at once at most, and then one in ten seconds.
        self._early_passes = AsyncLimiter(3, 30)
        self._quick_passes = AsyncLimiter(10, 5)
        self._is_leading = False
        self._term_over = asyncio.Event()
        self._stops: set[asyncio.Event] = set()
        self._unsaved: State | None = None
        self._published = -math.inf  # when that pass began, by a clock that never jumps
        self._logged: set[object] = set()
        self._collections = itertools.count(1)
        worker.cache.changed = self._changed
        worker.cache.ask_for_a_pass = worker.passes.add

    async def run(self, stop: asyncio.Event) -> None:
        self._metrics.set("healer_dry_run", self._leadership is None)
        self._metrics.set("healer_leader", False)
        ticking = asyncio.create_task(self._tick())
        stopping = asyncio.create_task(stop.wait())
        stopping.add_done_callback(self._end_term)
        try:
            while not stop.is_set():
                self._term_over = asyncio.Event()
                if self._leadership is None:
                    await self._lead()
                else:
                    await self._stand_for_election(self._leadership)
        finally:
            self._probes.is_stopping = True
            await cancel(ticking, stopping)

    def _end_term(self, _cause: object) -> None:
        self._term_over.set()
        self._interrupt()

    def _interrupt(self) -> None:
        """What is under way ends after the step in hand."""
        for stop in self._stops:
            stop.set()

    async def _tick(self) -> None:
        while True:
            if not self._is_leading:
                self._probes.expect_progress_within(1)
            if self._policy.reload():
                self._interrupt()  # what the old policy planned may be what the new one forbids
                self._worker.passes.add()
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
        try:
            async with contextlib.aclosing(self._worker.cache), asyncio.TaskGroup() as tasks:
                working = tasks.create_task(self._work(tasks))
                while not self._term_over.is_set():
                    await self._make_a_pass(tasks)
                    self._collect_garbage()
                    pause = self._worker.cache.interval * random.uniform(1 - _JITTER, 1 + _JITTER)
                    self._probes.expect_progress_within(pause)
                    with contextlib.suppress(StoppedError, TimeoutError):
                        await asyncio.wait_for(unless_stopped(self._until_woken(), self._term_over), pause)
                working.cancel()
        finally:
            self._is_leading = False
            self._probes.last = None
            self._metrics.set("healer_leader", False)
            self._metrics.forget_pass()

    def _changed(self, item: object, is_gone: bool) -> None:
        if isinstance(item, Node | NodeClaim):
            self._departures.watch.changed(item, is_gone)
        if isinstance(item, Node):
            self._worker.node_changed(item, is_gone, self._policy.policy)

    async def _until_woken(self) -> None:
        await self._worker.passes.wait()
        await asyncio.sleep(_GATHERING)
        await self._early_passes.acquire()

    @contextlib.contextmanager
    def _stoppable(self, name: str) -> Iterator[asyncio.Event]:
        """Run one pass, whose crash ends no other."""
        self._stops.add(stop := asyncio.Event())
        if self._term_over.is_set():
            stop.set()
        with span(name, dry_run=self._leadership is None):
            try:
                yield stop
            except StoppedError:
                log.info(f"{name} abandoned before it acted")
            except ServiceError as error:
                log.warning(f"{name} failed", cause=str(error))
            except Exception:
                log.exception(f"{name} crashed")
                self._metrics.count_pass(complete=False)
            finally:
                self._stops.remove(stop)

    async def _work(self, tasks: asyncio.TaskGroup) -> None:
        async def quick_pass(names: list[str]) -> None:
            with self._stoppable("quick pass") as stop, self._worker.cache.api.connection.priority.taken():
                if result := await self._worker.quick_pass(names, self._policy.policy, stop):
                    self._follow_up(result)
                    for decision in (each for each in result.decisions if each.done):
                        _log_finding(decision)

        while True:
            await self._worker.machines.wait()
            await self._quick_passes.acquire()
            tasks.create_task(quick_pass(self._worker.machines.take()))

    async def _make_a_pass(self, tasks: asyncio.TaskGroup) -> None:
        began = clock()
        planned = asyncio.Event()
        worker = self._worker
        looked_into = dict(worker.removed)

        async def run() -> None:
            with self._stoppable("pass") as stop:
                result = await self._reconciler.run_pass(
                    self._policy.policy, worker.request, stop, self._unsaved, planned.set
                )
                worker.forget_removed(looked_into, result)
                self._follow_up(result)
                seconds = clock() - began
                self._metrics.count_departures(await self._departures.note(result.plan.view))
                self._publish(result, began, seconds)
            planned.set()

        self._probes.expect_progress_within(self._reconciler.time_limit)
        worker.passes.take()
        running = tasks.create_task(run())
        await planned.wait()
        await asyncio.wait([running], timeout=_PASS_WAITS_FOR)

    def _collect_garbage(self) -> None:
        """Free what the pass held. A caught error, even a 404, leaves its whole snapshot in a reference cycle."""
        is_full = next(self._collections) % _FULL_COLLECTION_EVERY == 0
        gc.collect(generation=2 if is_full else 1)

    def _follow_up(self, result: PassResult) -> None:
        self._metrics.count_repairs(result)
        for name, moment, is_alone in next_visits(result):
            queue = self._worker.machines if is_alone else self._worker.passes
            queue.add(name, self._worker.cache.api.connection.when(moment))

    def _publish(self, result: PassResult, began: float, seconds: float) -> None:
        if began >= self._published:  # a later pass may have ended first
            self._published = began
            self._unsaved = result.state if result.dry_run else None
            self._metrics.record(result, seconds)
            self._probes.keep(result)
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
