"""Which pods are down because of a machine, and why. Nothing else in healer decides that."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from healer.model.events import ATTACH_FAILED
from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.model.objects import Pod, Ref
from healer.model.pinned import pinned_volumes
from healer.model.scheduling import PendingPod
from healer.model.starting import StartFailure
from healer.model.view import ClusterView

_LINGERS_AFTER = timedelta(minutes=1)  # past its grace period
_DETACHES_WITHIN = timedelta(minutes=8)


class Hold(Enum):
    NOT_RUNNING = auto()  # its node is not Ready, and Kubernetes has not given the pod up yet
    TERMINATING = auto()  # it is marked for deletion and cannot finish, and no successor starts until it has
    WAITS_FOR_VOLUME = auto()  # a single-node one, which the machine has
    WAITS_FOR_MACHINE = auto()  # by name, or for a volume on its own disks
    CANNOT_START = auto()  # it is bound to the node, where a mount, an attachment or its sandbox keeps failing


@dataclass(frozen=True)
class DownPod:
    ref: Ref
    hold: Hold
    since: datetime | None = None

    @property
    def is_held(self) -> bool:
        """Whether Kubernetes has done all that it can for the pod, so that only the machine stands in its way."""
        return self.hold is not Hold.NOT_RUNNING


def pods_down(machine: Machine, view: ClusterView) -> list[DownPod]:
    down = []
    for pod in tied_pods(machine, view):
        if hold := _hold_of(pod, machine, view):
            down.append(DownPod(Ref("Pod", pod.full_name, pod.uid), hold, pod.marked))
    for successor in view.waiting_for_volumes(machine.volumes):
        if not _is_ready(machine) or _lingers(successor.since, successor.since + _DETACHES_WITHIN, machine, view):
            down.append(DownPod(successor.ref, Hold.WAITS_FOR_VOLUME, successor.since))
    if machine.is_not_ready and machine.state is not InstanceState.GONE:
        known = {pod.ref for pod in down}
        waiting = (pod for pod in waiting_for_machine(machine, view) if pod.ref not in known)
        down += [DownPod(pod.ref, Hold.WAITS_FOR_MACHINE, pod.since) for pod in waiting]
    if machine.node and _is_ready(machine):
        failures = view.start_failures.get(machine.node.name, ())
        down += [DownPod(each.pod.ref, Hold.CANNOT_START, each.since) for each in failures if _is_the_nodes(each)]
    return down


def _is_the_nodes(failure: StartFailure) -> bool:
    """A volume that does not attach is the fault of its attachment, or of the machine that has it."""
    return failure.event.reason != ATTACH_FAILED


def held_pods(machine: Machine, view: ClusterView) -> list[DownPod]:
    return [pod for pod in pods_down(machine, view) if pod.is_held]


def tied_pods(machine: Machine, view: ClusterView) -> list[Pod]:
    """The machine's pods whose successors cannot start while they exist."""

    def is_tied(pod: Pod) -> bool:
        if pod.is_stateful or (pod.is_an_operators and pod.volume_claims):
            return True
        volumes = (view.volumes_by_claim.get(claim) for claim in pod.claim_names)
        return any(volume and not volume.is_shared for volume in volumes)

    return list(filter(is_tied, machine.workloads))


def waiting_for_machine(machine: Machine, view: ClusterView) -> list[PendingPod]:
    """The pods with no node that can run on this machine alone."""
    waiting = {pod.uid: pod for pod in view.pending_on_name(machine)}
    if view.pending_by_claim:
        for volume in pinned_volumes(machine, view):
            waiting |= {pod.uid: pod for pod in view.pending_by_claim.get(volume.claim, ()) if not pod.node}
    return list(waiting.values())


def _hold_of(pod: Pod, machine: Machine, view: ClusterView) -> Hold | None:
    if pod.is_forced and not pod.is_stuck:
        return None
    if _is_ready(machine):
        lingers = pod.deleted and _lingers(pod.marked or pod.deleted, pod.deleted + _LINGERS_AFTER, machine, view)
        return Hold.TERMINATING if lingers else None
    if machine.kubelet_alive and pod.is_ready:
        return None
    return Hold.TERMINATING if pod.deleted else Hold.NOT_RUNNING


def _is_ready(machine: Machine) -> bool:
    return machine.node is not None and machine.node.is_ready


def _lingers(began: datetime, deadline: datetime, machine: Machine, view: ClusterView) -> bool:
    """On a Ready node, pods and volumes come and go. One lingers if it is overdue, or left from the node's failure."""
    ready_since = machine.nodes[0].readiness.since
    return view.now > deadline or (ready_since is not None and began <= ready_since)
