"""healer itself, wired to the adapters in memory."""

import contextlib
import math

from healer.execute.gate import Gate
from healer.execute.recorder import StateRecorder
from healer.execute.repair import Clients
from healer.execute.runner import Runner
from healer.model.findings import Outcome
from healer.model.snapshot import Cluster
from healer.observe.observer import Observer, ObserverConfig
from healer.observe.refresh import Refresher
from healer.plan.result import PassResult
from healer.reconciler import Reconciler
from healer.tasks import SharedRead, all_of

from .adapters import Cloud, Killed, Reader, Store, Writer
from .clock import clock


class _NoAuditLog:
    async def record(self, finding, step):
        pass

    record_pods = record


class Healer:
    def __init__(self, world, judge):
        self.reader, self.store, self.writer = Reader(world), Store(world), Writer(world, judge)
        config = ObserverConfig(Cluster(), frozenset(), None, None, 240)
        self.observer = Observer(self.reader, Cloud(world), self.store, None, config, lambda text: None)

    async def run_pass(self, policy, lifetime=math.inf) -> PassResult | None:
        """None if it is killed, after `lifetime` seconds."""
        self.reader.world.healer_dies_at = clock() + lifetime
        with contextlib.suppress(Killed):
            return await Reconciler(self.observer.observe, self.act).run_pass(policy)
        return None

    async def act(self, plan, stop) -> PassResult:
        """As PlanExecutor does, less the Lease: there is one healer."""

        async def attachments():
            return (await self.reader.attachments(lambda each: True)).items

        recorder, writer = StateRecorder(plan, self.store), self.writer
        clients = Clients(self.reader, SharedRead(attachments, 0), stop, writer, writer, self.store, None, lambda: None)
        gate = Gate(plan, clients, Refresher(self.observer, plan.view, plan.policy))
        await recorder.note_observations(None)
        taken = await all_of(Runner(decision, plan, gate, _NoAuditLog()).run() for decision in plan.planned)
        decisions = (*taken, *(each for each in plan.decisions if each.outcome is not Outcome.PLANNED))
        decisions += plan.finished
        await recorder.note_outcomes(decisions, notifies=False)
        return PassResult(plan, decisions, recorder.state, dry_run=False)
