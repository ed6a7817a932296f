"""A Snapshot with its three views of each machine joined: what the rules and the guards look at."""

import re
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime, timedelta
from functools import cached_property, wraps
from typing import Any, TypeVar, TypeVarTuple

from msgspec.structs import replace

from healer.model.crds import CRD
from healer.model.durations import format_age, format_time
from healer.model.grouping import grouped
from healer.model.instance_ids import short_name
from healer.model.instances import Instance, InstanceState
from healer.model.karpenter import Karpenter
from healer.model.machines import Machine, join
from healer.model.objects import (
    Condition,
    DisruptionBudget,
    Event,
    Node,
    NodeClaim,
    NodeClass,
    NodePool,
    PersistentVolume,
    Pod,
    Ref,
    VolumeAttachment,
)
from healer.model.pool_choice import PoolChoice, PoolChooser
from healer.model.providers import parse_provider_id
from healer.model.scheduling import PendingPod, Placement
from healer.model.selectors import parse_selector, selects
from healer.model.sickness import FailedLaunch, SickMachine
from healer.model.snapshot import Kind, Snapshot, Source
from healer.model.starting import StartFailure, start_failure
from healer.model.typed_names import bare_name

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# After a longer gap between passes, a node may have been healthy for a good while unseen.
_LONGEST_GAP = timedelta(minutes=10)
_RUNS_WITHIN = timedelta(minutes=65)  # even an hourly CronJob has run by then
_LONGEST_NAME_PREFIX = 58


class ClusterView:
    """`safety.view.view_of` makes one. Until it has filled in what is proven, every machine is unknown."""

    def __init__(self, snapshot: Snapshot, karpenter: Karpenter) -> None:
        self.snapshot = snapshot
        self.now = snapshot.now
        self.state = snapshot.state
        self.karpenter = karpenter
        self.by_key = join(snapshot)
        # Foreign machines stay in `by_key`, so that their instances are not taken for leaks.
        self.machines = [machine for machine in self.by_key.values() if not machine.is_foreign]
        self.managed = [machine for machine in self.machines if machine.objects and machine.is_karpenters]
        self.distrust: dict[str, str | None] = {}  # by scope: why not-found proves nothing there
        self.doubted_zones: frozenset[str | None] = frozenset()  # which may be cut off
        self.stale_leases: str | None = None  # why the clock or the view must be wrong
        self.cluster_name: str | None = None
        self.name_dispute: str | None = None  # who calls the cluster what, where they disagree
        self.vpcs: frozenset[str] = frozenset()  # those of the cluster's nodes
        self.shifted_zones: dict[str, datetime] = {}
        # Why a pool cannot launch; under None, why none can. None itself until `diagnose` has said.
        self.launch_stops: dict[str | None, str] | None = None
        self.failed_launches: dict[str | None, FailedLaunch] = {}  # each pool's latest
        self.remote_volume_drivers: frozenset[str] = frozenset()  # those that keep no data on the cluster's machines
        self.pools_that_cannot_join: frozenset[str] = frozenset()
        self.answers: dict[Hashable, Any] = {}  # what `once_per_view` has worked out

    def ago(self, moment: datetime) -> str:
        return format_age(self.now - moment)

    @property
    def idle(self) -> str | None:
        """Why no pass will act by itself."""
        installation = self.state.installation
        is_dry_run = (
            installation and installation.dry_run
            if self.snapshot.standpoint.is_dry_run is None
            else self.snapshot.standpoint.is_dry_run
        )
        if is_dry_run is None:
            return "No installation of healer was seen"
        if is_dry_run:
            return "This installation is a dry run"
        last_pass = self.state.last_pass
        if last_pass and not self.snapshot.standpoint.is_installations_pass and self.now - last_pass > _RUNS_WITHIN:
            return f"healer has made no pass since {format_time(last_pass)}"
        return None

    def record_of(self, machine: Machine) -> SickMachine:
        """What earlier passes saw of a sick machine."""
        record = self.state.sick.get(machine.key, SickMachine())
        if machine.node is None:
            return record
        if record.node_uid not in ("", machine.node.uid):
            record = SickMachine()
        # Format 2 of the state knew a boot only by its Node.
        boot = self.state.sick.get(f"node/{machine.node.uid}")
        return replace(record, boot_id=boot.boot_id, rebooted=boot.rebooted) if boot else record

    def has_launched_since(self, pool: str | None, moment: datetime) -> bool:
        """Whether a NodeClaim made since then has joined the cluster. Without a pool, any counts."""
        return pool in self._last_launches and self._last_launches[pool] >= moment

    @cached_property
    def _last_launches(self) -> dict[str | None, datetime]:
        latest: dict[str | None, datetime] = {}
        for machine in self.managed:
            for claim in machine.claims:
                if claim.is_true("Registered"):
                    for pool in (machine.pool, None):
                        latest[pool] = max(claim.created, latest.get(pool, claim.created))
        return latest

    def first_seen(self, key: str) -> datetime:
        return self.state.first_seen.get(key, self.now)

    def bad_since(self, node: Node, condition: Condition) -> datetime:
        """When it began, moved later by any time in between that the node may have spent healthy.

        A flap between False and Unknown resets lastTransitionTime, and so does a spell of Ready between two passes.
        They look alike afterwards, so the time from the last pass to the latest transition is never counted.
        """
        # A condition without a time of its own may be minutes old on a node that is weeks old.
        since = max(condition.since, node.tainted_since(condition) or condition.since) if condition.since else None
        first = self.state.first_seen.get(node.fault_key(condition.type))
        last_pass = self.state.observed_at
        if first is None or last_pass is None or self.now - last_pass > _LONGEST_GAP:
            return since or self.now
        return min(since, first + max(timedelta(0), since - last_pass)) if since else first

    def machine_of(self, target: Ref) -> Machine | None:
        return self._by_ref.get(target)

    def pods_on(self, node: Node) -> tuple[Pod, ...] | None:
        """Return the pods that take room on it, or None where they were not read."""
        pods = self.snapshot.pods.get(node.name, self.snapshot.compared_pods.get(node.name))
        return None if pods is None else tuple(pod for pod in pods if not pod.finished)

    def machine_named(self, name: str) -> Machine | None:
        """A Node's name may end at its first dot, where that leaves no doubt."""
        if machine := next(iter(self.machines_answering_to(name)), None):
            return machine
        alike = self._by_short_node_name.get(bare_name(name).lower(), [])
        return alike[0] if len(alike) == 1 else None

    def machines_answering_to(self, name: str) -> list[Machine]:
        parsed = parse_provider_id(name)
        near = self._by_own_name.get(parsed.key if parsed else _without_its_kind(name), ())
        return [machine for machine in near if machine.answers_to(name)]

    @cached_property
    def _by_own_name(self) -> dict[str, list[Machine]]:
        return grouped((name, machine) for machine in self.by_key.values() for name in _own_names(machine))

    @cached_property
    def _by_short_node_name(self) -> dict[str, list[Machine]]:
        machines = self.by_key.values()
        return grouped((name, machine) for machine in machines for name in set(map(short_name, machine.node_names)))

    def may_have_a_node(self, claim: NodeClaim) -> bool:
        """A Node under its name that is plainly another machine has only reused the name."""
        node = self.nodes.get(claim.node_name)
        return node is not None and node.machine is None

    def is_elsewhere(self, instance: Instance) -> bool:
        """Whether the machine is in another VPC, or tagged only for another cluster."""
        is_in_another_vpc = instance.vpc and self.vpcs and instance.vpc not in self.vpcs
        is_anothers = instance.clusters and self.cluster_name and self.cluster_name not in instance.clusters
        return bool(is_in_another_vpc or is_anothers)

    def instances_named(self, node_name: str) -> list[Instance]:
        """A private DNS name is unique only in its VPC."""
        return [each for each in self._by_short_name.get(short_name(node_name), ()) if not self.is_elsewhere(each)]

    def namesakes(self, node_name: str) -> list[str] | None:
        """The machines that bear the name of a Node that has gone. None where the cloud could not be asked."""
        found = self.snapshot.instances_by_node_name.get(node_name)
        elsewhere = {
            each.id.name for each in self._by_short_name.get(short_name(node_name), ()) if self.is_elsewhere(each)
        }
        return None if found is None else [name for name in found if name not in elsewhere]

    def events_about(self, kind: str, name: str, *reasons: str) -> list[Event]:
        """The newest first. A pod is named as namespace/name."""
        return [event for event in self.all_events_about(kind, name) if event.reason in reasons]

    def all_events_about(self, kind: str, name: str | None) -> list[Event]:
        return self._events.get((kind, name or ""), [])

    def pool_of_claim(self, name: str) -> str | None:
        """A claim is named after its pool, cut to length, plus a suffix."""
        return self._by_prefix.get(name[: name.rfind("-") + 1]) or self._by_prefix.get(name[:_LONGEST_NAME_PREFIX])

    @cached_property
    def _by_prefix(self) -> dict[str, str]:
        return {f"{name}-"[:_LONGEST_NAME_PREFIX]: name for name in self.pools}

    @cached_property
    def _events(self) -> dict[tuple[str, str], list[Event]]:
        newest_first = sorted(self.snapshot.events, key=lambda event: (event.last, event.message), reverse=True)
        return grouped(((event.about.kind, event.about.name), event) for event in newest_first)

    @cached_property
    def unscheduled(self) -> dict[Placement, list[PendingPod]]:
        """The pods that wait for Karpenter, the oldest first."""
        found: dict[Placement, list[PendingPod]] = {}
        for pod in sorted(self.snapshot.pending_pods, key=lambda pod: (pod.since, pod.namespace, pod.name)):
            if not pod.node and not pod.daemon_set:
                found.setdefault(pod.placement, []).append(pod)
        return {placement: pods for placement, pods in found.items() if not placement.avoids_karpenter}

    @cached_property
    def stands_for(self) -> dict[str, int]:
        """By a Pending pod's namespace/name: how many it stands for, where that is more than itself."""
        return {pod.full_name: pod.stands_for for pod in self.snapshot.pending_pods if pod.stands_for > 1}

    @cached_property
    def pool_chooser(self) -> PoolChooser:
        return PoolChooser(self.pools)

    @cached_property
    def start_failures(self) -> dict[str, list[StartFailure]]:
        """By node: the pods that are bound to it, and whose mount, attachment or sandbox keeps failing."""
        found: dict[str, list[StartFailure]] = {}
        for pod in self.snapshot.pending_pods:
            if pod.node and (failure := start_failure(pod, self.all_events_about("Pod", pod.full_name), self.now)):
                found.setdefault(pod.node, []).append(failure)
        return found

    def waiting_for(self, *pools: NodePool) -> list[PendingPod]:
        """Return the Pending pods that could run in any of these pools."""
        waiting = []
        for choice, pods in self._unscheduled_by_choice.items():
            if any(pool.name in choice.tolerated for pool in pools):
                waiting += pods
        return waiting

    @cached_property
    def _unscheduled_by_choice(self) -> dict[PoolChoice, list[PendingPod]]:
        found: dict[PoolChoice, list[PendingPod]] = {}
        for placement, pods in self.unscheduled.items():
            found.setdefault(self.pool_chooser.choose(placement), []).extend(pods)
        return found

    @cached_property
    def nominations(self) -> dict[str, list[tuple[PendingPod, str, datetime]]]:
        """By pool: each pod that still waits, a NodeClaim that Karpenter promised it, and when."""
        found: dict[str, list[tuple[PendingPod, str, datetime]]] = {}
        for choice, pods in self._unscheduled_by_choice.items():
            for pod in pods:
                for event in self.events_about("Pod", pod.full_name, "Nominated"):
                    named = re.search(r"nodeclaim/([\w.-]+)", event.message)
                    if named and (pool := self.pool_of_claim(named[1])) and pool in choice.tolerated:
                        found.setdefault(pool, []).append((pod, named[1], event.last))
        return found

    @cached_property
    def budgets_by_label(self) -> dict[tuple[str, tuple[str, str] | None], list[DisruptionBudget]]:
        """Under its namespace and one label that each of its pods must have, if there is one."""
        found: dict[tuple[str, tuple[str, str] | None], list[DisruptionBudget]] = {}
        for budget in (each for each in self.snapshot.budgets if each.selector is not None):
            terms = parse_selector(budget.selector) if budget.selector else ()
            labels = ((term.key, term.values[0]) for term in terms if term.operator == "in" and len(term.values) == 1)
            found.setdefault((budget.namespace, next(labels, None)), []).append(budget)
        return found

    def budgets_over(self, pod: Pod) -> list[DisruptionBudget]:
        keys = (None, *pod.labels.items())
        near = (budget for key in keys for budget in self.budgets_by_label.get((pod.namespace, key), ()))
        matching = (budget for budget in near if selects(budget.selector or "", pod.labels))
        return sorted(matching, key=lambda budget: budget.name)

    def class_of(self, pool: NodePool) -> NodeClass | None:
        wanted = pool.node_class
        classes = self.snapshot.classes
        return next(
            (
                node_class
                for node_class in classes
                if node_class.name == wanted.name and wanted.kind in ("", node_class.kind)
            ),
            None,
        )

    @cached_property
    def karpenter_refs(self) -> tuple[Ref, ...]:
        """What all of Karpenter's work depends on."""
        crds = [Ref(CRD, name) for name in self.missing_crds]
        crds += [crd.ref for name, crd in self.snapshot.crds.items() if name in self.snapshot.list_failures]
        webhooks = (each.configuration for each in self.snapshot.webhooks)
        return (
            *crds,
            *(Ref("Deployment", controller.full_name, controller.uid) for controller in self.snapshot.controllers),
            *webhooks,
        )

    @cached_property
    def _by_ref(self) -> dict[Ref, Machine]:
        refs = {item.ref: machine for machine in self.by_key.values() for item in (*machine.objects, *machine.vanished)}
        return refs | {machine.instance_ref: machine for machine in self.by_key.values() if machine.id}

    @cached_property
    def _by_short_name(self) -> dict[str, list[Instance]]:
        instances = (self.snapshot.listing | self.snapshot.found_by_name).values()
        return grouped((name, instance) for instance in instances for name in instance.names)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.snapshot.nodes}

    @cached_property
    def pools(self) -> dict[str, NodePool]:
        return {pool.name: pool for pool in sorted(self.snapshot.pools, key=lambda pool: pool.name)}

    @cached_property
    def volumes(self) -> dict[str, PersistentVolume]:
        return {volume.name: volume for volume in self.snapshot.volumes if volume.claim}

    def waiting_for_volumes(self, attachments: Iterable[VolumeAttachment]) -> list[PendingPod]:
        """The pods that cannot start while these hold their volumes."""
        volumes = ((attachment.node, self.volumes.get(attachment.volume)) for attachment in attachments)
        return [
            pod
            for node, volume in volumes
            if volume and not volume.is_shared
            for pod in self.pending_by_claim.get(volume.claim, ())
            if pod.node != node
        ]

    @cached_property
    def volumes_by_claim(self) -> dict[str, PersistentVolume]:
        return {volume.claim: volume for volume in self.volumes.values()}

    @cached_property
    def pending_by_claim(self) -> dict[str, list[PendingPod]]:
        pods = self.snapshot.pending_pods
        return grouped((f"{pod.namespace}/{claim}", pod) for pod in pods for claim in pod.volume_claims)

    def pending_on_name(self, machine: Machine) -> list[PendingPod]:
        """The Pending pods that ask for this machine by name."""
        found = {pod.uid: pod for name in sorted(machine.short_names) for pod in self._pending_by_node.get(name, ())}
        return list(found.values())

    @cached_property
    def _pending_by_node(self) -> dict[str, list[PendingPod]]:
        pods = (pod for pod in self.snapshot.pending_pods if not pod.daemon_set)
        return grouped((name, pod) for pod in pods for name in pod.placement.node_names)

    @cached_property
    def volumes_by_unknown_driver(self) -> dict[str, list[PersistentVolume]]:
        found: dict[str, list[PersistentVolume]] = {}
        for volume in self.volumes.values():
            if volume.driver and volume.driver not in self.remote_volume_drivers:
                found.setdefault(volume.driver, []).append(volume)
        return found

    @cached_property
    def by_pool(self) -> dict[str | None, list[Machine]]:
        return grouped((machine.pool, machine) for machine in self.managed)

    @cached_property
    def by_scope(self) -> dict[str, list[Machine]]:
        members: dict[str, list[Machine]] = {scope: [] for scope in self.snapshot.views}
        for machine in self.machines:
            if machine.id and machine.id.scope in members:
                members[machine.id.scope].append(machine)
        return members

    @cached_property
    def unidentified(self) -> list[Machine]:
        return [machine for machine in self.machines if machine.id is None]

    @cached_property
    def unjoinable_nodes(self) -> list[Node]:
        """Karpenter nodes that could be any machine, so that none is provably without a Node."""
        return [machine.node for machine in self.unidentified if machine.node and machine.is_karpenters]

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
            machine.instance and machine.instance.state is InstanceState.NOT_FOUND and not machine.is_young(self.now)
            for machine in self.by_scope[scope]
        )


def _own_names(machine: Machine) -> set[str]:
    known = (*machine.objects, *machine.vanished, *([machine.id] if machine.id else []))
    return {machine.key, *(_without_its_kind(each.name) for each in known)}


def _without_its_kind(name: str) -> str:
    return name.rpartition("/")[2].lower()


def once_per_view(work: Callable[[ClusterView, *Arguments], T]) -> Callable[[ClusterView, *Arguments], T]:
    """Keep the answer with the view. In a storm, every node of a pool asks the same about all the others."""

    @wraps(work)
    def remembering(view: ClusterView, *arguments: *Arguments) -> T:
        question = (work, arguments)
        if question not in view.answers:
            view.answers[question] = work(view, *arguments)
        answer: T = view.answers[question]
        return answer

    return remembering
