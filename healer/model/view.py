"""A Snapshot with its views joined and judged: what the rules look at."""

from datetime import datetime
from functools import cached_property

from healer.model import proof
from healer.model.durations import format_age
from healer.model.hosts import Host, join
from healer.model.karpenter import identify
from healer.model.machines import MachineState
from healer.model.objects import Node, NodePool
from healer.model.snapshot import Kind, Snapshot, Source


class ClusterView:
    def __init__(self, snapshot: Snapshot, provider: str | None = None, version: str | None = None) -> None:
        self.snapshot = snapshot
        self.now = snapshot.now
        self.state = snapshot.state
        self.karpenter = identify(snapshot, provider, version)
        self.by_key = join(snapshot)
        self._by_scope: dict[str, list[Host]] = {scope: [] for scope in snapshot.views}
        for host in self.by_key.values():
            host.machine = snapshot.lookups.get(host.key) or snapshot.listing.get(host.key)
            if host.id and host.id.scope in self._by_scope:
                self._by_scope[host.id.scope].append(host)
        self.distrust = {scope: proof.distrust_of(scope, hosts, snapshot) for scope, hosts in self._by_scope.items()}
        for host in self.by_key.values():
            host.state, host.unknown_reason = proof.resolve_state(host, snapshot, self.distrust_for(host))
        # Foreign hosts stay in `by_key`, so that their machines are not taken for leaks.
        self.hosts = [host for host in self.by_key.values() if not host.is_foreign]
        self.managed = [host for host in self.hosts if host.objects and host.is_karpenters]

    def distrust_for(self, host: Host) -> str | None:
        return self.distrust.get(host.id.scope) if host.id else None

    def ago(self, moment: datetime) -> str:
        return format_age(self.now - moment)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.snapshot.nodes}

    @cached_property
    def pools(self) -> dict[str, NodePool]:
        return {pool.name: pool for pool in sorted(self.snapshot.pools, key=lambda pool: pool.name)}

    @cached_property
    def by_pool(self) -> dict[str | None, list[Host]]:
        members: dict[str | None, list[Host]] = {}
        for host in self.managed:
            members.setdefault(host.pool, []).append(host)
        return members

    @cached_property
    def cluster_name(self) -> str | None:
        if self.snapshot.cluster.name:
            return self.snapshot.cluster.name
        if self.karpenter.controller and (name := self.karpenter.controller.settings.get("CLUSTER_NAME")):
            return name
        live = [host for host in self.managed if host.kubelet_alive and host.id]
        if any(host.machine is None or host.machine.state is MachineState.UNKNOWN for host in live):
            return None  # the one that could not be read might disagree
        tagged = [set(host.machine.clusters) for host in live if host.machine and host.machine.exists]
        shared = set.intersection(*tagged) if tagged else set()
        return shared.pop() if len(shared) == 1 else None

    @cached_property
    def unidentified(self) -> list[Host]:
        return [host for host in self.hosts if host.id is None]

    @cached_property
    def unjoinable_nodes(self) -> list[Node]:
        """Karpenter nodes that could be any machine, so that none is provably without a Node."""
        return [host.node for host in self.unidentified if host.node and host.is_karpenters]

    @cached_property
    def missing_crds(self) -> list[str]:
        if not self.snapshot.has(Kind.CRDS):
            return []
        return [crd for crd in self.karpenter.needed_crds if crd not in self.snapshot.crds]

    @cached_property
    def sources(self) -> tuple[Source, ...]:
        """The snapshot's sources, with a view that cannot be trusted counted as failed."""
        return tuple(
            Source(source.name, False, f"This view is untrustworthy: {self.distrust[source.name]}")
            if source.ok and self._distrust_matters(source.name)
            else source
            for source in self.snapshot.sources
        )

    def _distrust_matters(self, scope: str) -> bool:
        """A new instance that EC2 does not know yet is ordinary. An old one left unexplained is not."""
        return bool(self.distrust.get(scope)) and any(
            host.machine and host.machine.state is MachineState.NOT_FOUND and not proof.is_young(host, self.now)
            for host in self._by_scope[scope]
            if not host.is_foreign
        )
