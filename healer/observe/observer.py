"""Observing, in stages: find the clouds; list them; list the cluster; pick suspects; look closer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from healer.clouds.base import Clouds
from healer.errors import ServiceError
from healer.kube.backups import Backups
from healer.kube.reader import Reader
from healer.kube.state import StateStore
from healer.model.crds import Offer
from healer.model.snapshot import Cluster, Kind, Snapshot, Source
from healer.model.text import count
from healer.observe.cluster import ClusterReads
from healer.observe.crds import read_crd_details
from healer.observe.draft import Draft
from healer.observe.machines import CloudReads, scope_of_last_resort, scopes_in
from healer.plan.suspects import pick
from healer.policy.schema import Policy
from healer.tasks import all_of


@dataclass(frozen=True)
class Vantage:
    """Where healer stands, and what it has been told."""

    cluster: Cluster
    scopes: frozenset[str]
    own_node: str | None
    own_pod: str | None
    patience: float


@dataclass(frozen=True)
class Interest:
    """What a command wants to see, beyond the suspects."""

    focus: str | None = None
    any_policy: bool = False
    offers: Mapping[str, Offer] = field(default_factory=dict)


def unreachable(cluster: Cluster, error: str) -> Snapshot:
    """Of a cluster that gave no answer, and so no time either."""
    source = Source("kubernetes", False, error)
    return Snapshot(
        now=datetime.now(UTC).replace(microsecond=0), cluster=cluster, sources=(source,), unread=frozenset(Kind)
    )


@dataclass
class Observer:
    reader: Reader
    clouds: Clouds
    store: StateStore
    backups: Backups
    vantage: Vantage
    progress: Callable[[str], None]
    _last_scopes: set[str] = field(default_factory=set)

    async def observe(self, policy: Policy, interest: Interest | None = None) -> Snapshot:
        self.progress("Reaching the API server")
        vantage, uid, denied = self.vantage, None, None
        try:
            try:
                uid = await self.reader.cluster_uid()
            except ServiceError as error:
                if error.status != 403:
                    raise
                denied = str(error)
            # Taken before any Lease is read, so that a slow pass cannot make a live kubelet look dead.
            now = self.reader.api.now
        except ServiceError as error:
            return unreachable(vantage.cluster, str(error))
        cluster = Cluster(vantage.cluster.name, uid, vantage.cluster.context)
        draft = Draft(
            Snapshot(now=now, cluster=cluster, own_node=vantage.own_node, own_pod=vantage.own_pod), vantage.patience
        )
        draft.errors["kubernetes"] = denied
        await self._list_everything(draft, policy)
        await self._look_closer(draft, policy, interest or Interest())
        draft.set(read_until=self.reader.api.now)
        return draft.finish()

    async def _list_everything(self, draft: Draft, policy: Policy) -> None:
        cluster, cloud = ClusterReads(draft, self.reader), CloudReads(draft, self.clouds)
        await all_of([cluster.state(self.store), cluster.crds(), cluster.controllers(policy.karpenter.selector)])
        if not self._last_scopes:
            await cluster.nodes_and_claims(sample=True)
        scopes = {*self.vantage.scopes, *self._last_scopes, *scopes_in(draft.snapshot)}

        async def machines_then_objects() -> None:
            # The cloud comes first, so that a launch in between cannot look like a leak. A region that only
            # the whole list of nodes reveals therefore costs a second list.
            pending = scopes
            while True:
                self.progress(f"Listing machines in {count(len(pending), 'place')}")
                await cloud.listings(pending)
                self.progress("Listing Nodes and NodeClaims")
                await cluster.nodes_and_claims()
                pending = scopes_in(draft.snapshot) - set(draft.snapshot.views)
                if not draft.snapshot.views and not pending:
                    pending = scope_of_last_resort(policy.fleet(draft.snapshot))
                if not pending:
                    return

        others = [cluster.heartbeats(), cluster.pools(), cluster.classes_and_overlays(), cluster.events()]
        await all_of([*others, machines_then_objects()])
        self._last_scopes = scopes_in(draft.snapshot)

    async def _look_closer(self, draft: Draft, policy: Policy, interest: Interest) -> None:
        cluster, cloud = ClusterReads(draft, self.reader), CloudReads(draft, self.clouds)
        fleet = policy.fleet(draft.snapshot)
        suspects = pick(fleet, policy, interest.focus, any_policy=interest.any_policy)
        self.progress(f"Looking closer at {count(max(len(suspects.nodes), len(suspects.machines)), 'suspect')}")
        wants_stuck_volumes = interest.any_policy or interest.focus or policy.by_rule["stuck-volume"].is_enabled

        async def volumes() -> None:
            if not draft.snapshot.has(Kind.NODES) and not suspects.nodes:
                return
            await cluster.attachments(suspects.nodes)
            vanished = sorted({each.node for each in draft.snapshot.attachments} - set(fleet.nodes))
            if wants_stuck_volumes and draft.snapshot.has(Kind.NODES):
                await all_of([cluster.pods(vanished), cloud.namesakes(vanished)])

        focused = [host for host in fleet.by_key.values() if interest.focus and host.answers_to(interest.focus)]
        chronicled = [item.name for host in focused for item in host.objects]
        await all_of(
            [
                cloud.look_up(suspects.machines),
                cluster.pods(suspects.nodes),
                read_crd_details(draft, self.reader, self.backups, fleet, policy, interest.offers),
                *([volumes()] if suspects.nodes or wants_stuck_volumes else []),
                *([cluster.budgets()] if suspects.draining else []),
                *([cluster.events(chronicled)] if chronicled else []),
            ]
        )
