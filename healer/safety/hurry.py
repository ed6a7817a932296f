"""The short wait, for a machine whose pods Kubernetes has given up. It must be earned."""

from datetime import datetime, timedelta

from healer.model.down import held_pods, pods_down, tied_pods
from healer.model.durations import exact
from healer.model.machines import HEARTBEAT_LASTS, Machine
from healer.model.marks import has_do_not_disrupt
from healer.model.reasons import Blocker, Reason
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.safety import capacity
from healer.safety.breaker import Failure
from healer.safety.guard_input import GuardInput
from healer.safety.half_open import TOGETHER

MARKED_AFTER = timedelta(minutes=5)  # a pod's default toleration of a NotReady node
_MARKED_WITHIN = timedelta(minutes=8)
_LOOKS_EVERY = timedelta(seconds=10)


def is_given_up(machine: Machine) -> bool:
    """Whether its kubelet is silent and every pod is marked for deletion, so that nothing is left to drain."""
    if machine.silent_since is None or machine.pods is None:
        return False
    return bool(machine.workloads or machine.volumes) and all(pod.deleted for pod in machine.workloads)


def holds_a_pod(machine: Machine, view: ClusterView, settings: RuleSettings) -> bool:
    """Whether a pod waits for this silent machine, and no pod on it is still wanted there."""
    if machine.silent_since is None or machine.pods is None or _has_protected_work(machine, view):
        return False
    if not settings.wait_for_eviction:
        return bool(pods_down(machine, view))
    return all(pod.deleted for pod in machine.workloads) and bool(held_pods(machine, view))


def _has_protected_work(machine: Machine, view: ClusterView) -> bool:
    """A pod that is marked for deletion may go on working under a dead kubelet."""
    tied = tied_pods(machine, view)
    return any(has_do_not_disrupt(pod, view.now) for pod in machine.workloads if pod not in tied)


def failed_alone(machine: Machine, since: datetime, failures: list[Failure]) -> bool:
    return not any(other.key != machine.key and abs(other.began - since) < TOGETHER for other in failures)


def short_wait_is_earned(given: GuardInput) -> Blocker | None:
    """Before the full wait is over, a machine is ended only if its pool was seen to launch."""
    context = given.context
    now = given.view.now
    full_wait_ends = context.since + context.settings.after
    if not context.is_hurried or context.requested_by_user or now >= full_wait_ends:
        return None
    if given.machine.active_disruption(given.state, context.since, now):
        return None
    doubt = capacity.why_no_launch_was_seen(given.machine, given.view)
    if doubt is None:
        return None
    message = f"It holds a pod, but healer waits the full {exact(context.settings.after)}: {doubt}"
    return Blocker(Reason.TOO_RECENT, message, until=full_wait_ends)


def when_it_will_hold_a_pod(
    machine: Machine, view: ClusterView, since: datetime, settings: RuleSettings
) -> datetime | None:
    """The loop watches no running pod and no Lease's end, so it looks again around the time that this returns."""
    if not (machine.has_lost_contact or machine.silent_since) or view.now - since >= _MARKED_WITHIN:
        return None
    if is_given_up(machine) or not tied_pods(machine, view) or _has_protected_work(machine, view):
        return None
    if settings.wait_for_eviction:
        return max(since + MARKED_AFTER, view.now + _LOOKS_EVERY)
    if machine.kubelet_alive and machine.heartbeat:
        return machine.heartbeat + HEARTBEAT_LASTS + timedelta(seconds=1)
    return None
