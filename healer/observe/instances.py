"""Reading the clouds into a snapshot."""

import asyncio
import os
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from healer.clouds.base import Clouds
from healer.errors import ServiceError
from healer.model import names
from healer.model.instance_ids import InstanceId, can_be_listed, short_name
from healer.model.instances import CloudView, Instance, InstanceState
from healer.model.machines import Machine
from healer.model.objects import Node, NodeClaim
from healer.model.providers import PROVIDERS, provider_of
from healer.model.snapshot import Snapshot
from healer.model.text import pluralize
from healer.model.view import ClusterView
from healer.observe.builder import SnapshotBuilder
from healer.tasks import all_of, clock

_ASKED_FOR = 15
_ASKED_BESIDE_A_GHOST = 1  # seconds


def scopes_in(snapshot: Snapshot) -> set[str]:
    objects: list[Node | NodeClaim] = [*snapshot.nodes, *snapshot.claims]
    scopes: set[str] = set()
    for item in objects:
        if item.machine and item.machine.scope not in scopes and not item.is_foreign:
            scopes.add(item.machine.scope)
    scopes |= {seen.machine.scope for seen in snapshot.state.last_seen}
    scopes |= {repair.scope for repair in snapshot.state.repairs if repair.scope and repair.is_open}
    return set(filter(can_be_listed, scopes))


def scope_of_last_resort(view: ClusterView) -> set[str]:
    """Where Karpenter would launch, for a cluster with no machine to say so, and a question that needs an answer."""
    snapshot = view.snapshot
    controller = view.karpenter.controller
    if snapshot.views or not (snapshot.claims or names.CLAIM_CRD in view.missing_crds):
        return set()
    settings = controller.settings if controller else {}
    regions = [node.labels[names.REGION_LABEL] for node in snapshot.nodes if names.REGION_LABEL in node.labels]
    marked = next((provider for provider in PROVIDERS.values() if provider.setting_mark in settings), None)
    scope = (marked or provider_of(view.karpenter.provider)).karpenters_scope(settings, regions, os.environ)
    return {scope} if scope and can_be_listed(scope) else set()


@dataclass(frozen=True)
class KeptListings:
    """The loop lists each cloud every few minutes, and keeps that up with what it looks up in between."""

    lasts: float = 0
    by_scope: dict[str, tuple[float, dict[str, Instance]]] = field(default_factory=dict)


class CloudReads:
    def __init__(self, builder: SnapshotBuilder, clouds: Clouds, kept: KeptListings | None = None) -> None:
        self._builder = builder
        self._clouds = clouds
        self._kept = kept or KeptListings()
        self._reused: set[str] = set()

    async def listings(self, scopes: Iterable[str], *, only_the_account: bool = False) -> None:
        await all_of(self._listing(scope, only_the_account) for scope in sorted(scopes))

    async def _machines(self, scope: str) -> list[Instance]:
        until, kept = self._kept.by_scope.pop(scope, (0, {}))
        # One is asked about, so that a cloud which has stopped answering does not pass for a quiet one.
        sample = next((each for each in kept.values() if each.exists), None)
        if sample and clock() < until and (await self._clouds.look_up_one(sample.id)).state is sample.state:
            self._reused.add(scope)
        else:
            self._reused.discard(scope)
            kept.clear()  # first, so that there are never two in memory
            until = clock() + self._kept.lasts
            kept = {each.id.key: each for each in await self._clouds[scope].machines(scope)}
        self._kept.by_scope[scope] = until, kept
        return list(kept.values())

    async def update_listings(self, awaiting_proof: Container[str]) -> None:
        """An earlier listing gives way to a look-up. But not-found is proof only if a new listing agrees."""
        for scope in sorted(self._reused):
            kept = self._kept.by_scope[scope][1]
            snapshot = self._builder.snapshot
            answers = {key: each for key, each in snapshot.lookups.items() if each.id.scope == scope}
            missing = {key for key, each in answers.items() if each.state is InstanceState.NOT_FOUND and key in kept}
            if any(key in awaiting_proof and kept[key].exists for key in missing):
                del self._kept.by_scope[scope]
                await self.listings([scope])
                continue
            kept |= {key: each for key, each in answers.items() if each.karpenter}
            for key in missing:
                del kept[key]
            self._builder.set(
                listing={key: each for key, each in (snapshot.listing | kept).items() if key not in missing}
            )

    async def _listing(self, scope: str, only_the_account: bool) -> None:
        confirmed = await self._builder.attempt(scope, self._clouds[scope].confirm_account(scope))
        instances = (
            [] if confirmed is None or only_the_account else await self._builder.attempt(scope, self._machines(scope))
        )
        error = self._builder.errors[scope]
        can_prove = bool(error) and confirmed is not None and provider_of(scope).shows_terminated
        snapshot = self._builder.snapshot
        elsewhere = {key: instance for key, instance in snapshot.listing.items() if instance.id.scope != scope}
        self._builder.set(
            views={**snapshot.views, scope: CloudView(error, bool(confirmed), can_prove)},
            listing=elsewhere | {instance.id.key: instance for instance in instances or ()},
        )

    async def look_up(self, machines: Iterable[Machine]) -> None:
        """Zone by zone: while one is cut off, a call that names any of its instances fails."""
        batches: dict[tuple[str, str | None], list[InstanceId]] = {}
        for machine in machines:
            cloud = self._builder.snapshot.views.get(machine.id.scope) if machine.id else None
            if machine.id and cloud and (not cloud.error or cloud.answers_count):
                batches.setdefault((machine.id.scope, machine.zone), []).append(machine.id)
        await all_of(self._look_up(scope, batch) for (scope, _), batch in batches.items())

    async def others_named_like(self, machines: Iterable[Machine]) -> None:
        """Ask which machines bear the names of Nodes that seem dead. A listing may hold only Karpenter's."""
        snapshot = self._builder.snapshot
        wanted: dict[str, list[str]] = {}
        for machine in machines:
            answer = snapshot.lookups.get(machine.key)
            is_gone = answer is not None and answer.state in (InstanceState.GONE, InstanceState.NOT_FOUND)
            if machine.id and machine.nodes and is_gone and not snapshot.views[machine.id.scope].error:
                wanted.setdefault(machine.id.scope, []).extend(node.name for node in machine.nodes)
        for scope, node_names in wanted.items():
            found = await self._builder.attempt(scope, self._clouds[scope].named(scope, node_names, listed=True)) or ()
            short_names = set(map(short_name, node_names))
            named = {each.id.key: each for each in found if each.exists and each.names & short_names}
            self._builder.set(found_by_name=self._builder.snapshot.found_by_name | named)

    async def why_not_joined(self, machines: Iterable[Machine], view: ClusterView) -> None:
        """Every right that this needs is optional, so a refusal only warns. A ghost does not wait for it."""
        builder = self._builder
        has_ghost = any(not each.exists for each in builder.snapshot.lookups.values())
        deadline = clock() + (_ASKED_BESIDE_A_GHOST if has_ghost else _ASKED_FOR)

        async def ask_about(instance: Instance) -> None:
            # A role whose other nodes are Ready may join, whatever its access entry looks like.
            works = any(
                machine.kubelet_alive and machine.instance and machine.instance.profile == instance.profile
                for machine in view.machines
            )
            cluster = None if works and instance.profile else view.cluster_name
            for what, ask in self._clouds[instance.id.scope].join_checks(instance, cluster).items():
                try:
                    async with asyncio.timeout_at(deadline):
                        fault = await ask()
                except (ServiceError, TimeoutError) as error:
                    cause = str(error) or "no answer in time"
                    builder.warn(f"{instance.id.name} has not joined, and healer could not read {what}: {cause}")
                    continue
                if fault:
                    builder.set(join_faults=builder.snapshot.join_faults | {instance.id.key: fault})
                    if fault not in provider_of(instance.id.scope).weak_join_faults:
                        return

        found = (builder.snapshot.lookups.get(machine.key) for machine in machines)
        await all_of(ask_about(instance) for instance in found if instance and instance.exists)

    async def _look_up(self, scope: str, ids: Sequence[InstanceId]) -> None:
        answers = await self._builder.attempt(scope, self._clouds[scope].look_up(ids))
        answers = answers or [Instance(instance, InstanceState.UNKNOWN, "the look-up did not end") for instance in ids]
        if unknown := [answer for answer in answers if answer.state is InstanceState.UNKNOWN]:
            self._builder.fail(scope, f"{pluralize(len(unknown), 'look-up')} failed. {unknown[0].describe()}")
        self._builder.set(lookups={**self._builder.snapshot.lookups, **{answer.id.key: answer for answer in answers}})

    async def instances_by_node_name(self, node_names: Sequence[str], *, listed: bool = False) -> None:
        snapshot = self._builder.snapshot
        known = {name: found for name, found in snapshot.instances_by_node_name.items() if name not in node_names}
        self._builder.set(instances_by_node_name=known)
        if not node_names or not snapshot.views or any(cloud_view.error for cloud_view in snapshot.views.values()):
            return
        found = await all_of(
            self._builder.attempt(scope, self._clouds[scope].named(scope, node_names, listed=listed))
            for scope in snapshot.views
        )
        if None in found:
            return
        instances = [*snapshot.listing.values(), *(instance for each in found for instance in each or ())]
        existing = [instance for instance in instances if instance.state is not InstanceState.GONE]
        same_name = {name: {instance.id.name for instance in existing if instance.bears(name)} for name in node_names}
        named = {each.id.key: each for each in existing if any(map(each.bears, node_names))}
        self._builder.set(
            instances_by_node_name=known | {name: tuple(sorted(bearing)) for name, bearing in same_name.items()},
            found_by_name=self._builder.snapshot.found_by_name | named,
        )
