"""Other people's word and work come first: the pause, `healer/ignore`, and safety rule 13."""

from healer.model import marks, names
from healer.model.durations import exact, format_time
from healer.model.hosts import Host
from healer.model.machines import MachineState
from healer.model.objects import Object, Ref
from healer.model.pool_budgets import forbids_repair
from healer.model.providers import provider_of
from healer.model.reasons import Blocker, Reason, unread
from healer.model.snapshot import Kind
from healer.model.state import HOUR, State
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.safety.case import Case, Despite, Terms


def told_to_stop(target: Ref, view: ClusterView, state: State, terms: Terms) -> Blocker | None:
    """These hold every kind of action."""
    snapshot, host = view.snapshot, view.host_of(target)
    if not snapshot.has(Kind.STATE):
        return unread("healer's state could not be read, so it may be paused")
    if Despite.PAUSE not in terms.despite and (paused := terms.policy.pause_blocker(state, view.now)):
        return paused
    objects: list[Object] = (
        [*host.objects, *host.vanished] if host else [*snapshot.crds.values(), *snapshot.attachments]
    )
    objects += [view.pools[host.pool]] if host and host.pool in view.pools else []
    marked = [str(item.ref) for item in objects if (host or item.ref == target) and marks.is_ignored(item, view.now)]
    # What cannot be read now is as it was last seen.
    if host and not snapshot.has(Kind.CLAIMS) and host.key in state.ignored:
        marked.append("Its NodeClaim")
    if host and not snapshot.has(Kind.POOLS) and f"pool/{host.pool}" in state.ignored:
        marked.append(f"NodePool/{host.pool}")
    return Blocker(Reason.IGNORED, f"{marked[0]} is marked {names.IGNORE}") if marked else None


def is_not_stopped(case: Case) -> Blocker | None:
    return told_to_stop(case.step.target, case.view, case.state, case.terms)


def is_not_marked(case: Case) -> Blocker | None:
    """The marks hold against `healer heal` too: whoever may disrupt the machine can take them off."""
    if marked := [str(item.ref) for item in case.host.objects if marks.is_do_not_repair(item)]:
        return Blocker(Reason.DO_NOT_REPAIR, f"{names.DO_NOT_REPAIR} protects {join_names(marked)}")
    if case.terms.settings.ignore_pod_protection:
        return None
    return do_not_disrupt([*case.host.objects, *(case.host.pods or ())], case.view)


def do_not_disrupt(items: list[Object], view: ClusterView) -> Blocker | None:
    marked = [item.title for item in items if marks.is_do_not_disrupt(item, view.now)]
    return Blocker(Reason.DO_NOT_DISRUPT, f"{names.DO_NOT_DISRUPT} protects {join_names(marked)}") if marked else None


def no_live_pods_remain(case: Case) -> Blocker | None:
    pods = [pod.full_name for pod in case.host.workloads]
    if not (pods and case.host.kubelet_alive) or case.terms.settings.ignore_pod_protection:
        return None
    return Blocker(Reason.PODS_REMAIN, f"The kubelet is alive and these pods remain: {join_names(pods, 5)}")


def others_come_first(case: Case) -> Blocker | None:
    """Only a person who asks for this one machine may pass these."""
    guards = () if case.terms.attended else (_pool_is_frozen, _zone_is_shifted, _under_repair, _local_volume, _boots)
    return next(filter(None, (guard(case, case.host) for guard in guards)), None)


def _pool_is_frozen(case: Case, host: Host) -> Blocker | None:
    pool = None if case.terms.settings.ignore_pool_budgets else case.view.pools.get(host.pool or "")
    for budget in pool.budgets if pool else ():
        if forbids_repair(budget, case.view.now):
            when = f", for {budget.duration} from {budget.schedule!r}" if budget.schedule else ""
            return Blocker(Reason.POOL_BUDGET, f'NodePool/{host.pool} has the budget nodes: "{budget.nodes}"{when}')
    return None


def _zone_is_shifted(case: Case, host: Host) -> Blocker | None:
    if not case.view.snapshot.has(Kind.EVENTS):
        return unread("Without the Events, its zone could be shifted away, or another repair under way")
    since = case.state.shifted_zones.get(host.zone or "")
    return Blocker(Reason.ZONAL_SHIFT, f"A zonal shift left {host.zone} at {format_time(since)}") if since else None


def _under_repair(case: Case, host: Host) -> Blocker | None:
    view, node, provider = case.view, host.node, provider_of(host.id.scope if host.id else None)
    rebooting = any(claim.is_true("Rebooting") for claim in host.claims)
    if rebooting or (node and any(taint.key == names.REBOOTING for taint in node.taints)):
        return Blocker(Reason.OTHER_REPAIR, "Karpenter is repairing it: it is Rebooting")
    for event in view.snapshot.events:
        is_its_repair = event.reason in provider.repair_events and event.about.name in host.node_names
        if is_its_repair and view.now - event.last < HOUR:
            return Blocker(Reason.OTHER_REPAIR, f"AKS is repairing it: {event.reason}, {view.ago(event.last)} ago")
    if node and host.claims and view.karpenter.repairs_nodes:
        watched = filter(None, (node.readiness, *map(node.condition, provider.own_repair_conditions)))
        starts = [view.bad_since(node, condition) for condition in watched if condition.status != "True"]
        if starts and view.now < (overdue := min(starts) + provider.own_repair_overdue_after):
            message = f"Karpenter's NodeRepair is on, and has until {format_time(overdue)} to repair it"
            return Blocker(Reason.OTHER_REPAIR, message, until=overdue)
    return None


def _local_volume(case: Case, host: Host) -> Blocker | None:
    if case.terms.settings.ignore_local_volumes:
        return None
    if not case.view.snapshot.has(Kind.VOLUMES):
        return unread("The PersistentVolumes could not be read, and one may be local to this machine")
    held = join_names(map(str, host.local_volumes(case.view.snapshot)))
    return Blocker(Reason.LOCAL_VOLUME, f"Its disk holds the local PersistentVolume {held}") if held else None


def _boots(case: Case, host: Host) -> Blocker | None:
    """Or was stopped, perhaps on purpose. Where the cloud does not say when, that counts from healer's first sight."""
    machine, settings, now = host.machine, case.terms.settings, case.view.now
    if machine and host.state is MachineState.STOPPED:
        done, at, wait = "stopped", host.stopped_since(case.state.first_seen, now), settings.stopped_after
    elif machine and machine.started:
        done, at, wait = "started", machine.started, settings.after
    else:
        return None
    message = f"Its machine was {done} {case.view.ago(at)} ago. healer leaves a {done} machine alone for {exact(wait)}"
    return Blocker(Reason.TOO_RECENT, message, until=at + wait) if wait and now < at + wait else None
