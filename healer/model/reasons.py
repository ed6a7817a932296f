"""Why a finding is waiting, blocked or failed. The names are stable: scripts depend on them."""

from enum import StrEnum

from msgspec import Struct


class Reason(StrEnum):
    TOO_RECENT = "TooRecent"
    SEEN_ONCE = "SeenOnce"
    PAUSED = "Paused"
    IGNORED = "Ignored"
    KUBELET_ALIVE = "KubeletAlive"
    MACHINE_UNKNOWN = "MachineUnknown"
    MACHINE_EXISTS = "MachineExists"
    AMBIGUOUS_MACHINE = "AmbiguousMachine"
    SOURCE_UNAVAILABLE = "SourceUnavailable"
    STATE_DAMAGED = "StateDamaged"
    LEASE_HELD = "LeaseHeld"
    LEASE_LOST = "LeaseLost"
    BREAKER_OPEN = "BreakerOpen"
    CONCURRENCY_LIMIT = "ConcurrencyLimit"
    POOL_LIMIT = "PoolLimit"
    HOURLY_LIMIT = "HourlyLimit"
    CLEANUP_LIMIT = "CleanupLimit"
    OUTSIDE_WINDOW = "OutsideWindow"
    DO_NOT_DISRUPT = "DoNotDisrupt"
    PODS_REMAIN = "PodsRemain"
    REPLACEMENT_LOOP = "ReplacementLoop"
    LAUNCH_LOOP = "LaunchLoop"
    OWN_NODE = "OwnNode"
    NOT_OURS = "NotOurs"
    CLUSTER_NAME_UNKNOWN = "ClusterNameUnknown"
    MACHINE_API = "MachineApi"
    CLOUD_REFUSED = "CloudRefused"
    FOREIGN_FINALIZER = "ForeignFinalizer"
    NAME_IN_USE = "NameInUse"
    UNINSTALL_UNDER_WAY = "UninstallUnderWay"
    NO_CRD_SOURCE = "NoCrdSource"
    KARPENTER_RUNNING = "KarpenterRunning"
    NEEDS_PERSON = "NeedsPerson"
    NOT_IN_PLAN = "NotInPlan"
    CHANGED = "Changed"
    INTERRUPTED = "Interrupted"
    STEP_FAILED = "StepFailed"


class Blocker(Struct, frozen=True):
    reason: Reason
    message: str
    fix: str = ""  # what a person can do about it, where the finding's own advice does not say


ASK_THE_DOCTOR = "Run `healer doctor`. With --from, add the files that are missing."


def unread(message: str) -> Blocker:
    return Blocker(Reason.SOURCE_UNAVAILABLE, message, ASK_THE_DOCTOR)


def unknown(message: str) -> Blocker:
    return Blocker(Reason.MACHINE_UNKNOWN, message, ASK_THE_DOCTOR)
