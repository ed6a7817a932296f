"""Whether a full pass is worth its cost, judged from the mirrors.

What is seen here goes no further than a yes or a no, so no plan, gate or record can rest on a mirror.
"""

from collections.abc import Hashable
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar, cast

import msgspec

from healer.kube.api import Decode, Listing
from healer.kube.mirror import MirroringReader
from healer.kube.reader import Reader
from healer.model import names
from healer.model.crds import Crd
from healer.model.findings import Outcome
from healer.model.hosts import HEARTBEAT_LASTS
from healer.model.machines import Machine
from healer.model.objects import Node
from healer.model.state import State
from healer.observe.observer import ExtraReads, Observer
from healer.plan.planner import Plan
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.policy.schema import Policy
from healer.reconciler import Reconciler
from healer.state.memory import observed_part
from healer.tasks import all_of, clock

T = TypeVar("T")
_MOST_INTERVALS = 20
_LIST_EVERY = timedelta(minutes=20)  # for a dropped event, and a leak that the cluster shows no sign of
_WITH_SIGHTINGS = timedelta(minutes=7)  # which count as unbroken only while full passes are 10 minutes apart at most
_MOST_NEW_MACHINES = 20  # each would cost a look-up


class _FromMirrors(Reader):
    def __init__(self, live: MirroringReader) -> None:
        super().__init__(live.api)
        self._live = live

    async def nodes(self, *, sample: bool = False) -> Listing[Node]:
        return Listing(list(self._live.mirrored_nodes.items.values()))

    async def custom(self, name: str, crd: Crd | None, decode: Decode[T], *, sample: bool = False) -> Listing[T]:
        if name == names.CLAIM_CRD:
            return cast(Listing[T], Listing(list(self._live.mirrored_claims.items.values())))
        return await super().custom(name, crd, decode, sample=sample)


class Glance:
    def __init__(self, observer: Observer, live: MirroringReader, request: Request, interval: float) -> None:
        self._observer, self._live = replace(observer, reader=_FromMirrors(live)), live
        self._request, self._interval = request, interval
        self._gist: Hashable = None
        self._listing: dict[str, Machine] = {}
        self._machines: frozenset[str] = frozenset()
        self._good_until = 0.0

    def start_from(self, result: PassResult) -> None:
        """A full pass. Only one that left nothing to wait for or to follow can stand for later ones."""
        plan, state = result.plan, result.state
        at_rest = {Outcome.REPORTED, Outcome.BLOCKED, *([Outcome.PLANNED] if result.dry_run else [])}
        is_settled = result.is_complete and all(each.outcome in at_rest for each in result.decisions)
        if is_settled and not (state.breakers or state.repairs or state.disruptions or state.outbox):
            longest = _WITH_SIGHTINGS if plan.state.first_seen else _LIST_EVERY
            self._good_until = clock() + min(_MOST_INTERVALS * self._interval, longest.total_seconds())
            self._gist, self._listing = _gist(plan), plan.view.snapshot.listing
            self._machines = frozenset(plan.view.by_key)

    def forget(self) -> None:
        self._good_until, self._listing = 0.0, {}

    async def shows_no_change(self, policy: Policy, unsaved: State | None) -> bool:
        nodes, claims = self._live.mirrored_nodes, self._live.mirrored_claims
        if clock() >= self._good_until or not all(await all_of([nodes.catch_up(), claims.catch_up()])):
            return False
        machines = {node.machine.key for node in nodes.items.values() if node.machine}
        if len(machines - self._machines) > _MOST_NEW_MACHINES:
            return False
        extra = ExtraReads(earlier_listing=self._listing)
        dry_run = Reconciler(lambda policy: self._observer.observe(policy, extra))
        result = await dry_run.run_pass(policy, self._request, unsaved=unsaved)
        return result.is_complete and _gist(result.plan) == self._gist


def _gist(plan: Plan) -> Hashable:
    """All that a full pass would tell, remember or back up."""
    view, state = plan.view, plan.state
    remembered = msgspec.structs.replace(observed_part(state), observed_at=None)
    # A Node that seems Ready and has stopped renewing its Lease gives a dropped event away.
    ready = (host for host in view.hosts if host.node and host.node.is_ready)
    return (
        frozenset(
            (each.finding.identity, each.finding.cause, each.outcome, each.blocker and each.blocker.reason)
            for each in plan.decisions
        ),
        msgspec.json.encode([remembered, state.ignored, state.disruptions, state.repairs], order="sorted"),
        (state.pause_at(view.now), len(plan.finished), bool(state.outbox)),
        frozenset(host.key for host in ready if host.heartbeat and view.now - host.heartbeat > HEARTBEAT_LASTS),
        frozenset((name, crd.digest) for name, crd in view.snapshot.crds.items()),
        view.karpenter.version_text,
        view.snapshot.warnings,
    )
