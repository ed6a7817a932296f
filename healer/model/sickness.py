"""What healer remembers of one sick machine. It lasts until the machine is gone, or has been Ready for a day."""

from enum import StrEnum

from healer.model.durations import Time
from healer.model.record import Record


class DataKind(StrEnum):
    PINNED_VOLUME = "PinnedVolume"
    HOST_DIRECTORY = "HostDirectory"
    PINNED_POD = "PinnedPod"
    EMPTY_DIR = "EmptyDir"
    UNKNOWN_DRIVER = "UnknownDriver"
    UNRECORDED = "Unrecorded"  # healer defended the machine, and its record of why has been lost


class Data(Record, frozen=True, order=True):
    """Something that a machine's own disks may hold."""

    kind: DataKind
    what: str
    source: str = ""  # the volume, driver or PodDisruptionBudget that shows whether it still matters


class FailedLaunch(Record, frozen=True):
    at: Time
    why: str
    spares_replacements: bool = False  # it concerns only some pods, or the end of a machine makes room for the next


class SickMachine(Record, frozen=True, kw_only=True):
    node_uid: str = ""  # an Azure VM's name can come back, on another machine
    failed: Time | None = None  # when it last turned NotReady
    was_silent: bool = False  # it was then Ready=Unknown, where a kubelet that speaks says Ready=False
    data: tuple[Data, ...] = ()
    workloads: tuple[str, ...] = ()  # digests of the stateful ones that had a pod on it
    failed_launch: FailedLaunch | None = None  # its pool's last, which an Event shows for only an hour
    boot_id: str = ""
    rebooted: Time | None = None  # when that was first seen
    cordoned: Time | None = None  # by someone else


class Sighting(Record, frozen=True):
    """A machine that held a pod when healer began to repair it."""

    machine: str
    at: Time
