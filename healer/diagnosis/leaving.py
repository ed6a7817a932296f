"""Who removed a machine, from what each way of leaving leaves behind. Where nothing says, the cause is Unknown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from healer.model import names
from healer.model.departures import Departure, Why
from healer.model.durations import parse_time
from healer.model.events import OF_A_LIFE
from healer.model.instances import Instance
from healer.model.machines import Machine
from healer.model.objects import Event, Node, NodeClaim
from healer.model.providers import PROVIDERS, provider_of
from healer.model.repairs import Stage
from healer.model.snapshot import Kind
from healer.model.text import shorten
from healer.model.view import ClusterView

_BY_DISRUPTION = {each: Why(each) for each in ("Underutilized", "Empty", "Drifted")} | {"Unhealthy": Why.REPAIR}
_CLEAN_UPS = ("ghost-node", "orphaned-nodeclaim")  # of a machine that was gone already
_FIRST_WITH_DRAINED = (1, 6, 0)
_MOST_PODS = 60
Verdict = tuple[Why, str | None]


@dataclass
class Traces:
    """All that is known of one machine. From Events alone there are no objects."""

    id: str
    claim_name: str | None = None
    node_name: str | None = None
    claim: NodeClaim | None = None
    node: Node | None = None
    instance: Instance | None = None
    ended: datetime | None = None
    pods: set[str] = field(default_factory=set)
    pods_counted: int = 0  # by a repair's record, which may not name them all
    events: list[Event] = field(default_factory=list)

    def event(self, *reasons: str) -> Event | None:
        return min((each for each in self.events if each.reason in reasons), key=lambda each: each.first, default=None)

    @property
    def deleted(self) -> datetime | None:
        asked = self.event("DisruptionTerminating", "TerminatingOnInterruption", "HealerDeleteNodeclaim")
        times = [each.deleted for each in (self.claim, self.node) if each]
        return min(filter(None, [*times, asked.first if asked else None]), default=None)


def departure_of(traces: Traces, view: ClusterView) -> Departure:
    uids = (None, traces.id, traces.node_name, traces.node and traces.node.uid)
    traces.events = [
        event for event in view.all_events_about("NodeClaim", traces.claim_name) if event.about.uid in uids
    ]
    traces.events += (
        event
        for event in view.all_events_about("Node", traces.node_name)
        # A name can serve several machines. Without the Node itself, only what its claim was told too is its own.
        if (traces.node and event.about.uid in uids and event.last >= traces.node.created) or not traces.claim_name
    )
    known = traces.claim or traces.node
    instance_id = known.machine if known else traces.instance.id if traces.instance else None
    machine = Machine("", instance_id, [traces.node] if traces.node else [], [traces.claim] if traces.claim else [])
    machine.instance = traces.instance
    launched = traces.event("Launched")
    found = (judge(traces, view) for judge in _JUDGES)
    cause, detail = next(filter(None, found), (Why.UNKNOWN, None))
    return Departure(
        id=traces.id,
        node=traces.node_name,
        node_claim=traces.claim_name,
        machine=instance_id.name if instance_id else None,
        pool=machine.pool or view.pool_of_claim(traces.claim_name or ""),
        zone=machine.zone,
        machine_type=machine.size,
        capacity_type=machine.capacity_type,
        began=launched.first if launched and not known else known.created if known else machine.born,
        left=traces.deleted,
        ended=traces.ended or max((event.last for event in traces.events), default=view.now),
        cause=cause,
        detail=shorten(detail, 150) if detail else None,
        pods=tuple(sorted(traces.pods)),
        unnamed_pods=max(0, traces.pods_counted - len(traces.pods)),
    ).naming(_MOST_PODS)


def _by_healer(traces: Traces, view: ClusterView) -> Verdict | None:
    uids = {traces.id, traces.node and traces.node.uid}
    for repair in view.state.repairs:
        began_it = repair.charged and repair.charged <= (traces.deleted or repair.charged) + timedelta(seconds=5)
        ends_it = repair.stage is not Stage.REBOOT and {"delete-nodeclaim", "terminate-instance"} & set(repair.actions)
        if began_it and ends_it and not uids.isdisjoint(repair.uids):
            return Why.HEALER, repair.rule + (f", asked for by {repair.asked_by}" if repair.asked_by else "")
    deletion = traces.event("HealerDeleteNodeclaim")
    return (Why.HEALER, deletion.message.partition(":")[0]) if deletion and not _is_a_clean_up(deletion) else None


def _by_disruption(traces: Traces, view: ClusterView) -> Verdict | None:
    said = traces.event("DisruptionTerminating")
    cause = _disruption(said.message.rpartition(": ")[2]) if said else None
    drift = traces.claim.condition("Drifted") if traces.claim and cause is Why.DRIFTED else None
    return (cause, drift.reason if drift else None) if cause else None


def _by_the_cloud(traces: Traces, view: ClusterView) -> Verdict | None:
    """A warning that came during a drain did not cause it."""
    reason = (traces.instance and traces.instance.state_reason) or ""
    warning = traces.event("SpotInterrupted", "CapacityReservationInstanceInterrupted")
    came_first = not _was_deleted_before(traces, traces.instance.stopped if traces.instance else None)
    if (warning and not _was_deleted_before(traces, warning.first)) or (
        reason.startswith("Server.Spot") and came_first
    ):
        return Why.SPOT_INTERRUPTION, warning.message if warning else reason
    return (Why.MAINTENANCE, reason) if reason.startswith("Server.Scheduled") and came_first else None


def _as_unhealthy(traces: Traces, view: ClusterView) -> Verdict | None:
    """One Event stands for a failed status check, from 1.12 on, and for scheduled maintenance."""
    if not (said := traces.event("InstanceUnhealthy")) or _was_deleted_before(traces, said.first):
        return None
    if view.karpenter.version and view.karpenter.version < (1, 12, 0):
        return Why.MAINTENANCE, None
    claim = traces.claim
    first = provider_of(view.karpenter.provider).releases.stamps_status_checks
    if claim and first and view.karpenter.version and view.karpenter.version >= first:
        deadline = parse_time(claim.annotations.get(names.TERMINATION_DEADLINE))
        is_stamped = deadline is not None and deadline <= (claim.deleted or said.last) + timedelta(seconds=5)
        return (Why.STATUS_CHECK if is_stamped else Why.MAINTENANCE), None
    if traces.node and _failed_before(traces.node, said.first):
        return Why.STATUS_CHECK, "its Node had stopped answering by then"
    return (
        Why.UNKNOWN,
        "EC2 told Karpenter of a failed status check or of maintenance, and its Event does not say which",
    )


def _by_its_claim(traces: Traces, view: ClusterView) -> Verdict | None:
    """Karpenter writes no Event for these."""
    if (claim := traces.claim) is None or claim.deleted is None:
        return None
    if claim.expire_seconds and (claim.deleted - claim.created).total_seconds() >= claim.expire_seconds - 1:
        return Why.EXPIRED, None
    deadline = parse_time(claim.annotations.get(names.TERMINATION_DEADLINE))
    if deadline and deadline <= claim.deleted and claim.grace_seconds != 0:  # its repair sets this before it deletes
        return Why.REPAIR, None
    chosen = claim.condition("DisruptionReason") if claim.is_true("DisruptionReason") else None
    cause = _disruption(chosen.reason) if chosen else None
    return (cause, None) if cause else None


def _disruption(reason: str) -> Why | None:
    """Up to 1.5, Karpenter adds what it did, as in Underutilized/Delete."""
    return _BY_DISRUPTION.get(reason.partition("/")[0].title())


def _by_a_spot_notice(traces: Traces, view: ClusterView) -> Verdict | None:
    """Azure's provider hands such a node to node repair, which would otherwise get the blame."""
    node = traces.node
    kind = provider_of(node.machine.scope).spot_notice_condition if node and node.machine else None
    notice = node.condition(kind) if node and kind and node.is_true(kind) else None
    if notice is None or _was_deleted_before(traces, notice.since):
        return None
    return Why.SPOT_INTERRUPTION, notice.message or notice.type


def _never_joined(traces: Traces, view: ClusterView) -> Verdict | None:
    if traces.claim:
        never = not traces.claim.is_true("Registered") and not traces.node
    else:  # Registered comes after Launched, so it would still be there
        never = bool(traces.event("Launched")) and not traces.event("Registered", "Drained")
    failure = traces.event("AsyncProvisioningError")
    why = failure.message if failure else traces.instance.state_reason if traces.instance else None
    return (Why.NEVER_JOINED, why) if never or failure else None


def _vanished(traces: Traces, view: ClusterView) -> Verdict | None:
    instance = traces.instance
    claim = traces.claim
    node = traces.node
    deleted = traces.deleted
    ended_first = (
        instance and instance.is_ending_or_ended and instance.stopped and deleted and instance.stopped < deleted
    )
    # Karpenter drains whatever it removes, unless the cloud no longer knows the machine.
    writes_drained = view.karpenter.managed or (view.karpenter.version or (0, 0, 0)) >= _FIRST_WITH_DRAINED
    undrained = writes_drained and claim and not claim.condition("Drained") and node and _failed_before(node, deleted)
    was_told = traces.event("TerminatingOnInterruption") and not traces.event("InstanceStopping")
    if ended_first or undrained or was_told or any(map(_is_a_clean_up, traces.events)):
        return Why.VANISHED, instance.state_reason if instance else None
    return (Why.UNKNOWN, "it was stopped, so Karpenter removed it") if traces.event("InstanceStopping") else None


_JUDGES = (
    _by_healer,
    _by_a_spot_notice,
    _by_disruption,
    _by_the_cloud,
    _as_unhealthy,
    _by_its_claim,
    _never_joined,
    _vanished,
)


def _is_a_clean_up(event: Event) -> bool:
    return event.reason.startswith("Healer") and event.message.startswith(_CLEAN_UPS)


def _was_deleted_before(traces: Traces, moment: datetime | None) -> bool:
    return bool(traces.deleted and moment and traces.deleted < moment - timedelta(seconds=2))


def _failed_before(node: Node, moment: datetime | None) -> bool:
    return not node.is_ready and bool(moment and node.readiness.since and node.readiness.since <= moment)


def traces_in_events(view: ClusterView) -> list[Traces]:
    """Return what the Events say of NodeClaims that had a machine and are gone. Events last an hour."""
    present = {claim.name for claim in view.snapshot.claims}
    found: dict[str, Traces] = {}
    if view.snapshot.has(Kind.CLAIMS):
        for event in view.snapshot.events:
            about = event.about
            if about.kind == "NodeClaim" and about.name not in present and event.reason in OF_A_LIFE:
                found.setdefault(about.name, Traces(about.uid or about.name, about.name))
    if found:
        for instance in view.snapshot.listing.values():
            if traces := found.get(instance.claim or ""):
                traces.instance = instance
                traces.node_name = instance.node_name
    return list(found.values())


def with_nodes_and_pods(found: Sequence[Traces], view: ClusterView, pod_events: Iterable[Event]) -> None:
    """No Event names both a NodeClaim and its Node, but Karpenter tells each the same in the same second."""
    pods = _pods_by_node(list(pod_events))
    told: dict[tuple[str, datetime, str], set[str]] = {}
    for event in view.snapshot.events:
        if event.reason in OF_A_LIFE or event.reason == "Finalized":
            told.setdefault((event.reason, event.first, event.about.kind), set()).add(event.about.name)
    repaired = {uid: each for each in view.state.repairs if each.object.kind == "Node" for uid in each.uids}
    for traces in found:
        if repair := repaired.get(traces.id):
            traces.node_name = traces.node_name or repair.object.name
            traces.pods |= set(repair.pods)
            traces.pods_counted = len(repair.pods) + repair.unnamed_pods
        for prefix in filter(None, (provider.node_name_prefix for provider in PROVIDERS.values())):
            name = f"{prefix}{traces.claim_name}"
            if not traces.node_name and (name in pods or view.all_events_about("Node", name)):
                traces.node_name = name
        for event in view.all_events_about("NodeClaim", traces.claim_name):
            claims, nodes = (told.get((event.reason, event.first, kind), set()) for kind in ("NodeClaim", "Node"))
            if not traces.node_name and len(claims) == len(nodes) == 1:
                traces.node_name = min(nodes)
        if traces.node_name not in view.nodes:
            traces.pods |= pods.get(traces.node_name or "", set())


def _pods_by_node(events: list[Event]) -> dict[str, set[str]]:
    """The scheduler names a pod's node, and so does the kubelet that stops it."""
    agents = tuple({f"{event.about.name}-" for event in events if event.about.kind == "DaemonSet"})
    found: dict[str, set[str]] = {}
    for each in (event for event in events if event.about.kind == "Pod" and not event.about.name.startswith(agents)):
        assigned = re.fullmatch(r"Successfully assigned \S+ to (\S+)", each.message)
        if node := assigned[1] if assigned else each.host:
            found.setdefault(node, set()).add(each.about.name)
    return found


def recent_departures(view: ClusterView, stored: Iterable[Departure], name: str | None = None) -> list[Departure]:
    """Return the stored departures and those that only the Events know of yet, the newest first."""
    traces = traces_in_events(view)
    with_nodes_and_pods(traces, view, view.snapshot.events)
    found = {each.id: departure_of(each, view) for each in traces} | {each.id: each for each in stored}
    namespace = view.snapshot.asker.namespace
    matches = [each for each in found.values() if name is None or each.answers_to(name, namespace)]
    if name and not matches:
        matches = [each for each in _of_nodes_alone(view) if each.answers_to(name, namespace)]
    return sorted(matches, key=lambda each: (each.ended, each.id), reverse=True)


def _of_nodes_alone(view: ClusterView) -> list[Departure]:
    """Return the departures of Nodes whose NodeClaims cannot be told apart. They would count twice in a total."""
    gone = {
        event.about.name
        for event in view.snapshot.events
        if event.about.kind == "Node" and event.reason in (*OF_A_LIFE, names.NODE_REMOVED)
    }
    traces = [
        Traces(name, node_name=name) for name in sorted(gone - view.nodes.keys()) if view.snapshot.has(Kind.NODES)
    ]
    with_nodes_and_pods(traces, view, view.snapshot.events)
    return [departure_of(each, view) for each in traces]
