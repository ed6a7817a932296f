"""The data that a machine's own disks may hold. Storage that healer does not know counts as data."""

import re
from collections.abc import Iterator

from healer.model.machines import Machine
from healer.model.objects import Pod
from healer.model.pinned import pinned_volumes, scratch_claims
from healer.model.sickness import Data, DataKind, SickMachine
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings

# By its own documentation, each of these mounts a cloud's storage service or a file server.
REMOTE_DRIVERS = frozenset(
    {
        "ebs.csi.aws.com",
        "efs.csi.aws.com",
        "filecache.csi.aws.com",
        "fsx.csi.aws.com",
        "fsx.openzfs.csi.aws.com",
        "s3.csi.aws.com",
        "azurelustre.csi.azure.com",
        "blob.csi.azure.com",
        "disk.csi.azure.com",
        "file.csi.azure.com",
        "nfs.csi.k8s.io",
        "smb.csi.k8s.io",
    }
)
# Every new machine has these too. A folder under /tmp or /usr/local is someone's own.
_SYSTEM_PATH = re.compile(
    r"/(dev|proc|sys|run|etc|boot|s?bin|lib(32|64)?|opt/cni|usr/(local/)?(s?bin|lib(32|64|exec)?|include|src)"
    r"|var/(run|log|lock|lib/(docker|containerd|containers|kubelet|cni)))(/.*)?"
    r"|/(tmp|var/tmp|usr)|/usr/share/(zoneinfo|ca-certificates)(/.*)?|.*\.sock(et)?"
)
_PLUGIN_PATH = "/var/lib/kubelet/plugins"
# In a pool with no Ready node to compare with, every volume of a network driver may seem to be on every machine.
_MOST_NAMED_VOLUMES = 30


def on_its_disks(machine: Machine, view: ClusterView) -> list[Data]:
    """What the machine is seen to hold, and what earlier passes saw there since it fell sick."""
    record = view.record_of(machine)
    found = {
        *_pinned_volumes(machine, view),
        *_host_directories(machine),
        *_pinned_pods(machine, view),
        *_last_copies(machine, view),
        *_of_unknown_drivers(machine, view),
        *(data for data in record.data if _still_matters(data, view)),
    }
    if machine.is_defended and record == SickMachine() and not found:
        return [Data(DataKind.UNRECORDED, "the data for which an earlier pass defended it")]
    return sorted(found, key=lambda data: (list(DataKind).index(data.kind), data.what))


def to_keep(machine: Machine, view: ClusterView, settings: RuleSettings) -> list[Data]:
    """Return the data on the machine's own disks that the policy does not give up."""
    return [data for data in on_its_disks(machine, view) if not settings.gives_up(data.kind)]


def why_unknown(machine: Machine, view: ClusterView) -> str | None:
    """Say which failed read could hide data on this machine."""
    snapshot = view.snapshot
    if not snapshot.has(Kind.VOLUMES):
        return "The PersistentVolumes could not be read, and one may be local to this machine"
    if snapshot.failed(Kind.PENDING):
        return "The Pending pods could not be read, and one may have left its data on this machine"
    if not snapshot.has(Kind.PDBS) and any(map(lives_on_empty_dir, machine.workloads)):
        return "The PodDisruptionBudgets could not be read, and a pod's emptyDir may be the last copy"
    return None


def host_directories_of(pod: Pod) -> list[str]:
    """An agent's own folders are no data: every new machine gets the agent, which fills them again."""
    if pod.belongs_to_node or (pod.finished and not pod.was_evicted):
        return []
    return [path for path in pod.host_paths if not _SYSTEM_PATH.fullmatch(path)]


def lives_on_empty_dir(pod: Pod) -> bool:
    """A pod that has a PersistentVolumeClaim keeps its data there, and only scratch files in an emptyDir."""
    return pod.has_empty_dir and not pod.volume_claims and (pod.is_stateful or pod.is_an_operators)


def _pinned_volumes(machine: Machine, view: ClusterView) -> Iterator[Data]:
    volumes = pinned_volumes(machine, view)
    for volume in volumes[:_MOST_NAMED_VOLUMES]:
        yield Data(DataKind.PINNED_VOLUME, f"the local PersistentVolume {volume}", volume.name)
    if len(volumes) > _MOST_NAMED_VOLUMES:
        yield Data(DataKind.PINNED_VOLUME, "too many other local PersistentVolumes to name")


def _host_directories(machine: Machine) -> Iterator[Data]:
    for pod in machine.pods or ():
        for path in host_directories_of(pod):
            yield Data(DataKind.HOST_DIRECTORY, f"the host directory {path} ({pod.full_name})")


def _pinned_pods(machine: Machine, view: ClusterView) -> Iterator[Data]:
    for pod in view.pending_on_name(machine):
        yield Data(DataKind.PINNED_POD, f"whatever {pod.full_name} needs there: that pod asks for it by name")


def _last_copies(machine: Machine, view: ClusterView) -> Iterator[Data]:
    for pod in filter(lives_on_empty_dir, machine.workloads):
        for budget in view.budgets_over(pod):
            if budget.healthy == 0:
                what = f"the emptyDir of {pod.full_name}, whose PodDisruptionBudget {budget.name} has no healthy pod"
                yield Data(DataKind.EMPTY_DIR, what, budget.full_name)


def _of_unknown_drivers(machine: Machine, view: ClusterView) -> Iterator[Data]:
    scratch = scratch_claims(machine)
    for driver, volumes in view.volumes_by_unknown_driver.items():
        is_in_use = any(volume.claim not in scratch for volume in volumes)
        if is_in_use and _may_run(driver, machine, view):
            yield Data(DataKind.UNKNOWN_DRIVER, f"any copy that the storage driver {driver} keeps there", driver)


def _may_run(driver: str, machine: Machine, view: ClusterView) -> bool:
    pods = machine.pods or ()
    claimed = (view.volumes_by_claim.get(claim) for pod in pods for claim in pod.claim_names)
    if any(volume and volume.driver == driver for volume in claimed):
        return True
    if any(attachment.driver == driver for attachment in machine.volumes):
        return True
    # The kubelet takes a driver off the Node's list when the driver's pod stops, as it may on a sick machine.
    agent_paths = [path for pod in pods if pod.belongs_to_node for path in pod.host_paths]
    if any(driver in path for path in agent_paths):
        return True
    if machine.node and machine.node.volume_drivers is not None:
        return driver in machine.node.volume_drivers
    return any(path.startswith(_PLUGIN_PATH) or not _SYSTEM_PATH.fullmatch(path) for path in agent_paths)


def _still_matters(data: Data, view: ClusterView) -> bool:
    """Remembered data stops counting once its claim is deleted, its driver is known, or another copy is healthy."""
    if not data.source:
        return True
    if data.kind is DataKind.EMPTY_DIR:
        return not any(budget.full_name == data.source and budget.healthy for budget in view.snapshot.budgets)
    if not view.snapshot.has(Kind.VOLUMES):
        return True
    if data.kind is DataKind.UNKNOWN_DRIVER:
        return data.source in view.volumes_by_unknown_driver
    return data.source in view.volumes
