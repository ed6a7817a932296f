"""One process of healer itself. Only its connections are simulated."""

import asyncio
import itertools
import math
from datetime import timedelta

from opentelemetry.metrics import NoOpMeter

from healer.cli.running import loop_of
from healer.cli.session import Session
from healer.cli.settings import Settings
from healer.errors import ServiceError
from healer.kube.api import Api, Home
from healer.kube.reader import Reader
from healer.model.state import InstallSource
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.service.probes import Probes
from healer.telemetry.metrics import Metrics
from tests.sim.api_server import LOGIN, ApiServer, Wire
from tests.sim.clouds import SimulatedClouds

_NUMBERS = itertools.count()


class Healer:
    def __init__(self, server: ApiServer, policy, *, calls: float = math.inf, interval: float = 60):
        """It is killed once it has made so many calls. Nothing that it asks for happens after that."""
        self.calls_left = calls
        reader = Reader(Api(Wire(server, self._call), Home("healer", True)))
        settings = Settings.model_construct(interval=timedelta(seconds=interval))
        clouds, name = SimulatedClouds(server, self._call), f"healer-{next(_NUMBERS)}"
        self.session = Session(settings, LOGIN, reader, clouds, "healer", InstallSource.POD, policy, name, None)
        self.executor = self.session.executor(lambda _: None)

    @property
    def was_killed(self) -> bool:
        return self.calls_left < 0

    async def _call(self) -> None:
        await asyncio.sleep(0.05)
        self.calls_left -= 1
        if self.was_killed:
            raise ServiceError("it was killed")

    async def run_once(self, request: Request | None = None, *, acts=True) -> PassResult:
        reconciler = self.session.reconciler(lambda _: None, None, self.executor.act if acts else None, heals=True)
        return await reconciler.run_pass(self.session.policy, request)

    async def run_loop(self, stop: asyncio.Event) -> None:
        probes, metrics = Probes(200, status_page=False), Metrics(NoOpMeter("healer"))
        await loop_of(self.session, Request(), probes, metrics, dry_run=False, record=False).run(stop)
