"""Why a finding is waiting, blocked or failed. The names are stable: scripts depend on them."""

from datetime import datetime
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
    ONE_AT_A_TIME = "OneAtATime"
    CONCURRENCY_LIMIT = "ConcurrencyLimit"
    POOL_LIMIT = "PoolLimit"
    HOURLY_LIMIT = "HourlyLimit"
    CLEANUP_LIMIT = "CleanupLimit"
    OUTSIDE_WINDOW = "OutsideWindow"
    DO_NOT_DISRUPT = "DoNotDisrupt"
    DO_NOT_REPAIR = "DoNotRepair"
    POOL_BUDGET = "PoolBudget"
    ZONAL_SHIFT = "ZonalShift"
    OTHER_REPAIR = "OtherRepair"
    LOCAL_VOLUME = "LocalVolume"
    CANNOT_BE_REPLACED = "CannotBeReplaced"
    STILL_SERVING = "StillServing"
    REBOOT_FAILED = "RebootFailed"
    KARPENTER_DOWN = "KarpenterDown"
    STALE_LEASES = "StaleLeases"
    UNSAFE_STEP = "UnsafeStep"
    PODS_REMAIN = "PodsRemain"
    REPLACEMENT_LOOP = "ReplacementLoop"
    SAME_REPLACEMENT = "SameReplacement"
    SUSPECT_POD = "SuspectPod"
    LAUNCH_LOOP = "LaunchLoop"
    OWN_NODE = "OwnNode"
    NOT_OURS = "NotOurs"
    CLUSTER_NAME_UNKNOWN = "ClusterNameUnknown"
    MACHINE_API = "MachineApi"
    ADMISSION_REFUSED = "AdmissionRefused"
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


WAITS_ITS_TURN = (Reason.CONCURRENCY_LIMIT, Reason.POOL_LIMIT, Reason.CLEANUP_LIMIT, Reason.ONE_AT_A_TIME)
# A person has decided already, or another repairer is at work.
LEFT_TO_OTHERS = (Reason.PAUSED, Reason.IGNORED, Reason.OTHER_REPAIR)
_LIFT_BY_THEMSELVES = (
    *(*WAITS_ITS_TURN, Reason.HOURLY_LIMIT, Reason.OUTSIDE_WINDOW),
    *(Reason.CHANGED, Reason.INTERRUPTED, Reason.LEASE_HELD, Reason.LEASE_LOST, Reason.NOT_IN_PLAN),
)
MAY_BE_SET_ASIDE = {Reason.PAUSED: "pause", Reason.BREAKER_OPEN: "breaker"} | dict.fromkeys(
    (Reason.CONCURRENCY_LIMIT, Reason.POOL_LIMIT, Reason.HOURLY_LIMIT), "budget"
)
_NEED_NOBODY = (*LEFT_TO_OTHERS, *_LIFT_BY_THEMSELVES)


def needs_a_person(outcome: str, reason: str | None) -> bool:
    return outcome in ("failed", "reported") or (outcome == "blocked" and reason not in _NEED_NOBODY)


_ASK_THE_DOCTOR = "Run `healer doctor`. With --from, add the files that are missing."
_USUAL_FIXES = {
    Reason.IGNORED: "Remove the annotation or label.",
    Reason.KUBELET_ALIVE: "Wait a minute if the machine has just ended. If this lasts, check the Node's providerID.",
    Reason.MACHINE_UNKNOWN: _ASK_THE_DOCTOR,
    Reason.AMBIGUOUS_MACHINE: "Remove the stale object by hand.",
    Reason.SOURCE_UNAVAILABLE: _ASK_THE_DOCTOR,
    Reason.STATE_DAMAGED: "Run `healer resume`, which sets the damaged text aside.",
    Reason.BREAKER_OPEN: "Look for one shared cause, such as the network or a rollout. "
    "The circuit breaker closes once the nodes are back, or half opens once their replacements have been healthy "
    "for an hour.",
    Reason.ONE_AT_A_TIME: "Wait for its turn: it may yet come back.",
    Reason.CONCURRENCY_LIMIT: "Wait, or raise limits.concurrentDisruptions.",
    Reason.POOL_LIMIT: "Wait, or raise limits.concurrentDisruptionsPerPool.",
    Reason.HOURLY_LIMIT: "Wait, or raise limits.disruptionsPerHour.",
    Reason.CLEANUP_LIMIT: "Wait for the next pass, or raise limits.cleanupsPerPass.",
    Reason.DO_NOT_DISRUPT: "Remove the annotation, or set ignorePodProtection for this rule.",
    Reason.DO_NOT_REPAIR: "Remove the annotation.",
    Reason.POOL_BUDGET: "Raise the disruption budget, or set ignorePoolBudgets for this rule.",
    Reason.ZONAL_SHIFT: "Wait for the shift to end. If it has ended unseen, run `healer resume`.",
    Reason.OTHER_REPAIR: "Wait for that repair.",
    Reason.OUTSIDE_WINDOW: "Wait for the window.",
    Reason.CANNOT_BE_REPLACED: "Fix that first, and healer then replaces the machine.",
    Reason.STILL_SERVING: "Scale that workload up, or loosen its PodDisruptionBudget.",
    Reason.KARPENTER_DOWN: "Get Karpenter running first: until then nothing would replace the machine.",
    Reason.STALE_LEASES: "Check the clocks of the nodes and the control plane, and that kube-controller-manager runs.",
    Reason.UNSAFE_STEP: "Report this as a bug in healer: a rule proposed a step that it should not have.",
    Reason.PODS_REMAIN: "Move or delete those pods, or set ignorePodProtection for this rule.",
    Reason.REPLACEMENT_LOOP: "Fix the cause in the pool's image or DaemonSets, then run `healer resume`.",
    Reason.OWN_NODE: "Move healer off Karpenter's nodes.",
    Reason.CLUSTER_NAME_UNKNOWN: "Set HEALER_CLUSTER_NAME to the name that Karpenter tags its machines with.",
    Reason.MACHINE_API: "Remove it with `az aks nodepool delete-machines`.",
    Reason.ADMISSION_REFUSED: "Exempt healer's service account from that policy, or bring that webhook back.",
    Reason.CLOUD_REFUSED: "Lift the cloud's protection of the machine.",
}


class Blocker(Struct, frozen=True):
    reason: Reason
    message: str
    own_fix: str = ""
    until: datetime | None = None  # where it lifts by itself at a known time

    @property
    def fix(self) -> str:
        """What a person can do about it. Empty where the finding's own advice says."""
        return self.own_fix or _USUAL_FIXES.get(self.reason, "")


def unread(message: str) -> Blocker:
    return Blocker(Reason.SOURCE_UNAVAILABLE, message)


def unknown(message: str) -> Blocker:
    return Blocker(Reason.MACHINE_UNKNOWN, message)


def unsafe(message: str) -> Blocker:
    return Blocker(Reason.UNSAFE_STEP, message)
