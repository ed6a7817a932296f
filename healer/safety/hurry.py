"""When waiting for a NotReady machine saves nothing, because Kubernetes has already given its pods up."""

from datetime import datetime, timedelta

from healer.model.machines import Machine
from healer.model.marks import has_do_not_disrupt
from healer.model.view import ClusterView
from healer.safety import stakes
from healer.safety.breaker import Failure
from healer.safety.half_open import TOGETHER

_MARKED_AFTER = timedelta(minutes=5)  # a pod's default toleration of a silent node
_MARKED_WITHIN = timedelta(minutes=8)
_LOOKS_EVERY = timedelta(seconds=10)


def is_silent(machine: Machine) -> bool:
    return machine.node is not None and not machine.kubelet_alive


def is_given_up(machine: Machine) -> bool:
    """Its kubelet is silent and every pod is marked for deletion, so that nothing is left to drain."""
    return is_silent(machine) and bool(machine.workloads) and all(pod.deleted for pod in machine.workloads)


def may_hurry(machine: Machine, view: ClusterView, since: datetime, failures: list[Failure]) -> bool:
    held = stakes.held_pods(machine, view) if is_given_up(machine) else []
    # A pod that is marked for deletion may go on working under a dead kubelet.
    if not held or any(has_do_not_disrupt(pod, view.now) for pod in machine.workloads if pod not in held):
        return False
    return not any(each.key != machine.key and abs(each.began - since) < TOGETHER for each in failures)


def when_pods_get_marked(machine: Machine, view: ClusterView, since: datetime) -> datetime | None:
    """The loop watches no running pod, so it looks around that time."""
    is_awaited = is_silent(machine) and not is_given_up(machine) and stakes.tied_pods(machine, view)
    return (
        max(since + _MARKED_AFTER, view.now + _LOOKS_EVERY)
        if is_awaited and view.now - since < _MARKED_WITHIN
        else None
    )
