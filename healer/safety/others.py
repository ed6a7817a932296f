"""Other people's word and work come first: the pause, `healer/ignore`, and safety rule 13."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from healer.model import marks, names
from healer.model.durations import HOUR, format_time
from healer.model.machines import Machine
from healer.model.objects import Object, Ref
from healer.model.pool_budgets import forbids_repair
from healer.model.providers import provider_of
from healer.model.reasons import Blocker, Reason, unread
from healer.model.snapshot import Kind
from healer.model.state import EVERYTHING, State
from healer.model.text import join_names
from healer.model.view import ClusterView, once_per_view
from healer.safety import data, touches
from healer.safety.guard_input import GuardInput, Override, StepContext

_KARPENTER_REBOOTS_WITHIN = timedelta(minutes=25)  # then it gives up


@dataclass(frozen=True)
class _Owner:
    kind: Kind
    crd: str
    key: str  # in the state's list of what was last seen with `healer/ignore`
    title: str


def told_to_stop(target: Ref, view: ClusterView, state: State, context: StepContext) -> Blocker | None:
    """Say whether a pause or `healer/ignore` holds the target, or may, since something could not be read."""
    machine = view.machine_of(target)
    return _seen_to_be_stopped(target, view, state, context) or (_may_be_ignored(machine, view) if machine else None)


def _seen_to_be_stopped(target: Ref, view: ClusterView, state: State, context: StepContext) -> Blocker | None:
    snapshot = view.snapshot
    machine = view.machine_of(target)
    if not snapshot.has(Kind.STATE):
        return unread("healer's state could not be read, so it may be paused")
    if snapshot.state_is_illegible:
        return Blocker(Reason.STATE_DAMAGED, f"healer may be paused. {snapshot.state_damage}")
    if Override.PAUSE not in context.despite and context.policy.stops_everything(state, view.now):
        return context.policy.pause_blocker(state, view.now)
    objects: list[Object] = [*machine.objects, *machine.vanished] if machine else []
    objects += [view.pools[machine.pool]] if machine and machine.pool in view.pools else []
    marked = [item.ref for item in objects if marks.is_ignored(item, view.now)]
    if target in _ignored_crds_and_attachments(view):
        marked.append(target)
    if marked:
        return Blocker(Reason.IGNORED, f"{marked[0]} is marked {names.IGNORE}")
    return _was_ignored(machine, view, state) if machine else None


@once_per_view
def _ignored_crds_and_attachments(view: ClusterView) -> set[Ref]:
    objects: list[Object] = [*view.snapshot.crds.values(), *view.snapshot.attachments]
    return {item.ref for item in objects if marks.is_ignored(item, view.now)}


def _unread_owners(machine: Machine, view: ClusterView) -> Iterator[_Owner]:
    """The machine's NodeClaim and NodePool, where they could not be read."""
    if not (machine.is_karpenters or machine.pool):
        return
    if not view.snapshot.has(Kind.CLAIMS) and not machine.claims:
        yield _Owner(Kind.CLAIMS, names.CLAIM_CRD, machine.key, "Its NodeClaim")
    if not view.snapshot.has(Kind.POOLS) and machine.pool not in view.pools:
        yield _Owner(Kind.POOLS, names.POOL_CRD, f"pool/{machine.pool}", f"NodePool/{machine.pool}")


def _was_ignored(machine: Machine, view: ClusterView, state: State) -> Blocker | None:
    for owner in _unread_owners(machine, view):
        if owner.key in state.ignored or EVERYTHING in state.ignored:
            return Blocker(Reason.IGNORED, f"{owner.title} is marked {names.IGNORE}")
    return None


def _may_be_ignored(machine: Machine, view: ClusterView) -> Blocker | None:
    """While a CRD is broken nobody can change its objects, so their marks are as they were last seen."""
    snapshot = view.snapshot
    for owner in _unread_owners(machine, view):
        installed = snapshot.crds.get(owner.crd)
        is_missing_or_under_repair = installed.is_under_repair if installed else snapshot.has(Kind.CRDS)
        is_broken = owner.crd in snapshot.list_failures or is_missing_or_under_repair
        if snapshot.failed(owner.kind) and (not is_broken or snapshot.state_damage):
            return unread(f"{owner.title} could not be read, and may be marked {names.IGNORE}")
    return None


def is_not_stopped(given: GuardInput) -> Blocker | None:
    return told_to_stop(given.step.target, given.view, given.state, given.context)


def replacements_are_not_paused(given: GuardInput) -> Blocker | None:
    if Override.PAUSE in given.context.despite:
        return None
    return given.context.policy.pause_blocker(given.state, given.view.now)


def is_not_seen_to_be_stopped(given: GuardInput) -> Blocker | None:
    """A defence cannot wait for a NodeClaim or NodePool to be readable, so it goes by their marks as last seen."""
    return _seen_to_be_stopped(given.step.target, given.view, given.state, given.context)


def is_not_marked(given: GuardInput) -> Blocker | None:
    """The marks hold against `healer heal` too: whoever may disrupt the machine can take them off."""
    if marked := [str(item.ref) for item in given.machine.objects if marks.is_do_not_repair(item)]:
        return Blocker(Reason.DO_NOT_REPAIR, f"{names.DO_NOT_REPAIR} protects {join_names(marked)}")
    if given.context.settings.ignore_pod_protection:
        return None
    return do_not_disrupt([*given.machine.objects, *(given.machine.pods or ())], given.view)


def do_not_disrupt(items: list[Object], view: ClusterView) -> Blocker | None:
    marked = [item.title for item in items if marks.is_do_not_disrupt(item, view.now)]
    return Blocker(Reason.DO_NOT_DISRUPT, f"{names.DO_NOT_DISRUPT} protects {join_names(marked)}") if marked else None


def no_live_pods_remain(given: GuardInput) -> Blocker | None:
    pods = [pod.full_name for pod in given.machine.workloads]
    if not (pods and given.machine.kubelet_alive) or given.context.settings.ignore_pod_protection:
        return None
    return Blocker(Reason.PODS_REMAIN, f"The kubelet is alive and these pods remain: {join_names(pods, 5)}")


def others_come_first(given: GuardInput) -> Blocker | None:
    """Only a person who asks for this one machine may pass these."""
    if given.context.requested_by_user:
        return None
    return _pool_is_frozen(given) or _zone_is_shifted(given) or _under_repair(given) or touches.is_left_alone(given)


def _pool_is_frozen(given: GuardInput) -> Blocker | None:
    machine = given.machine
    pool = None if given.context.settings.ignore_pool_budgets else given.view.pools.get(machine.pool or "")
    if pool:
        for budget in pool.budgets:
            if forbids_repair(budget, given.view.now):
                when = f", for {budget.duration} from {budget.schedule!r}" if budget.schedule else ""
                return Blocker(
                    Reason.POOL_BUDGET,
                    f'NodePool/{machine.pool} has the disruption budget nodes: "{budget.nodes}"{when}',
                )
    return None


def _zone_is_shifted(given: GuardInput) -> Blocker | None:
    machine = given.machine
    if not given.view.snapshot.has(Kind.EVENTS):
        return unread("Without the Events, its zone could be shifted away, or another repair under way")
    since = given.view.shifted_zones.get(machine.zone or "")
    return Blocker(Reason.ZONAL_SHIFT, f"A zonal shift has moved traffic away from {machine.zone}") if since else None


def _under_repair(given: GuardInput) -> Blocker | None:
    """Another's repair may end the machine, so healer never waits for one to begin where data is at risk."""
    machine = given.machine
    has_data = bool(data.to_keep(machine, given.view, given.context.settings))
    if message := _karpenters_reboot(machine, given.view) or clouds_repair(machine, given.view):
        fix = "If that does not bring it back, its data may be lost. Save what you can now." if has_data else ""
        return Blocker(Reason.OTHER_REPAIR, message, fix)
    if has_data or given.context.is_hurried:
        return None
    return _karpenters_turn(machine, given.view)


def _karpenters_reboot(machine: Machine, view: ClusterView) -> str | None:
    conditions = (claim.condition("Rebooting") for claim in machine.claims)
    began = [condition.since for condition in conditions if condition and condition.status == "True"]
    began += [taint.added for node in machine.nodes for taint in node.taints if taint.key == names.REBOOTING]
    if began and view.now - min(filter(None, began), default=view.now) < _KARPENTER_REBOOTS_WITHIN:
        return "Karpenter is repairing it: it is Rebooting"
    return None


def clouds_repair(machine: Machine, view: ClusterView) -> str | None:
    """Describe the cloud's own repair of a node, unless that has failed or is overdue."""
    if machine.node is None:
        return None
    events = view.events_about("Node", machine.node.name, *provider_of(machine.scope).repair_events)
    events = [event for event in events if view.now - event.last < HOUR]
    if not events or events[0].reason.endswith("Error") or view.now - min(event.first for event in events) >= HOUR:
        return None
    return f"AKS is repairing it: {events[0].reason}, {view.ago(events[0].last)} ago"


def _karpenters_turn(machine: Machine, view: ClusterView) -> Blocker | None:
    node = machine.node
    if node is None or not machine.claims or not view.karpenter.repairs_nodes:
        return None
    provider = provider_of(machine.scope)
    watched = filter(None, (node.readiness, *map(node.condition, provider.own_repair_conditions)))
    starts = [view.bad_since(node, condition) for condition in watched if condition.status != "True"]
    if not starts:
        return None
    overdue = min(starts) + provider.own_repair_overdue_after
    if view.now >= overdue:
        return None
    message = f"Karpenter's NodeRepair is on, and has until {format_time(overdue)} to repair it"
    return Blocker(Reason.OTHER_REPAIR, message, until=overdue)
