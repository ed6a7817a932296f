"""Workloads take turns: their machines are rebooted one at a time, and a pod that hangs its machines is named."""

import hashlib
from collections.abc import Iterable
from datetime import timedelta
from shlex import quote

from healer.model.down import tied_pods, waiting_for_machine
from healer.model.machines import Machine
from healer.model.objects import Pod
from healer.model.reasons import Blocker, Reason
from healer.model.repairs import Repair, Stage
from healer.model.sickness import Sighting
from healer.model.state import State
from healer.model.view import ClusterView
from healer.safety import data
from healer.safety.guard_input import GuardInput

_BACK_AT_THE_LATEST = timedelta(hours=1)  # after its Node is Ready
_SUSPECTED_FOR = timedelta(days=1)
_MOST_WORKLOADS = 20
_MOST_PODS = 200


def workloads_of(machine: Machine, view: ClusterView) -> tuple[str, ...]:
    """The stateful workloads that have a pod on the machine, or have had one since it fell sick."""
    with_data = (pod for pod in machine.pods or () if data.host_directories_of(pod))
    on_empty_dirs = filter(data.lives_on_empty_dir, machine.workloads)
    present = _workloads([*tied_pods(machine, view), *with_data, *on_empty_dirs], view)
    return tuple(sorted(present.union(view.record_of(machine).workloads)))[:_MOST_WORKLOADS]


def _workloads(pods: Iterable[Pod], view: ClusterView) -> set[str]:
    """Pods are of one workload if they share an owner or a PodDisruptionBudget. Only equality matters."""
    found = set()
    for pod in pods:
        found.add(f"{pod.namespace}/{pod.owner or pod.name}")
        found.update(f"PodDisruptionBudget {budget.full_name}" for budget in view.budgets_over(pod))
    return {hashlib.sha256(name.encode()).hexdigest()[:8] for name in found}


def is_back(machine: Machine, view: ClusterView) -> bool:
    """Whether its Node is Ready and its pods run again, or it has been Ready for an hour."""
    if machine.node is None or not machine.node.is_ready:
        return False
    if view.now - (machine.node.readiness.since or machine.node.created) >= _BACK_AT_THE_LATEST:
        return True
    # A kubelet that returns removes the pods that were marked, so the node is empty until their successors come.
    running = [pod for pod in machine.workloads if pod.is_ready and not pod.deleted]
    if not running or waiting_for_machine(machine, view):
        return False
    return _workloads(running, view).issuperset(view.record_of(machine).workloads)


def reboots_take_turns(given: GuardInput) -> Blocker | None:
    if given.context.by_hand:
        return None
    own = set(workloads_of(given.machine, given.view))
    for repair in given.state.repairs:
        is_another = repair.key != given.machine.key
        if is_another and own.intersection(repair.workloads) and (blocker := _waiting_for(repair, given)):
            return blocker
    return None


def _waiting_for(repair: Repair, given: GuardInput) -> Blocker | None:
    """Say why another machine's reboot holds this one's back."""
    view = given.view
    other = view.by_key.get(repair.key)
    if repair.rebooted is None or (repair.asked_by and repair.stage is not Stage.REBOOT):
        return None
    is_gone = other is None or not (other.exists or other.objects)
    if is_gone and not repair.toll.lost:
        return None
    has_time = view.now < repair.rebooted + given.context.settings.reboot_timeout
    shared = f"{repair.object.name} holds a pod of the same workload"
    if other and other.node and other.node.is_ready:
        # Only a machine that is defended or under repair has its pods read.
        if not repair.is_open and (not other.is_defended or is_back(other, view)):
            return None
        return Blocker(Reason.ONE_AT_A_TIME, f"{shared}, and its pods do not run again yet", _by_hand(given))
    if has_time:
        return Blocker(Reason.ONE_AT_A_TIME, f"{shared}, and its reboot goes first", _by_hand(given))
    if repair.refusal:
        return None
    return Blocker(Reason.REBOOT_FAILED, f"{shared}, and rebooting that one did not help", _by_hand(given))


def _by_hand(given: GuardInput) -> str:
    return f"To reboot this one all the same, run `healer heal {quote(given.machine.ref.name)} --reboot`."


def no_pod_is_the_cause(given: GuardInput) -> Blocker | None:
    if given.context.requested_by_user or not given.machine.is_not_ready:
        return None
    for name in _lasting_names(given.machine, given.view):
        earlier = _recent(given.state.held_on.get(name, ()), given.view)
        others = [sighting for sighting in earlier if sighting.machine != given.machine.key]
        if len(others) >= 2:
            message = f"{name} was on {len(others)} other machines that failed within a day, so it may be the cause"
            fix = "Check that pod's memory and disk limits. Then run `healer resume`."
            return Blocker(Reason.SUSPECT_POD, message, fix)
    return None


def with_sightings(state: State, machine: Machine, view: ClusterView) -> dict[str, tuple[Sighting, ...]]:
    """Note the pods on a NotReady machine that healer is about to disrupt."""
    held_on = recent_sightings(state, view)
    if machine.is_not_ready:
        for name in _lasting_names(machine, view):
            others = [sighting for sighting in held_on.pop(name, ()) if sighting.machine != machine.key]
            held_on[name] = (*others[-2:], Sighting(machine.key, view.now))
    return dict(list(held_on.items())[-_MOST_PODS:])


def recent_sightings(state: State, view: ClusterView) -> dict[str, tuple[Sighting, ...]]:
    recent = {name: _recent(sightings, view) for name, sightings in state.held_on.items()}
    return {name: sightings for name, sightings in recent.items() if sightings}


def _recent(sightings: Iterable[Sighting], view: ClusterView) -> tuple[Sighting, ...]:
    return tuple(sighting for sighting in sightings if view.now - sighting.at < _SUSPECTED_FOR)


def _lasting_names(machine: Machine, view: ClusterView) -> list[str]:
    """Name each tied pod as its successor is named too. A Deployment's pod has only its claim in common with that."""
    found = []
    for pod in tied_pods(machine, view):
        keeps_its_name = pod.is_stateful or pod.is_an_operators
        found.append(pod.full_name if keeps_its_name else f"The pod that claims {pod.claim_names[0]}")
    return found
