"""Why something is stuck, and what a person can do about it. Decisions go by the code and the facts, never the text."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from healer.model.quotes import excerpt


class CauseCode(StrEnum):
    """A finding's `cause`. The names are stable: scripts depend on them."""

    SUBNET_FULL = "SubnetFull"
    QUOTA = "Quota"
    NO_CAPACITY = "NoCapacity"
    THROTTLED = "Throttled"
    PERMISSION = "Permission"
    OVERLAY = "Overlay"
    NODE_CLASS = "NodeClass"
    MISSING_CRD = "MissingCrd"
    DIES_AT_LAUNCH = "DiesAtLaunch"
    NEVER_JOINS = "NeverJoins"
    NEVER_USED = "NeverUsed"
    NO_INSTANCE_TYPE = "NoInstanceType"
    OVERLAYS_NOT_EVALUATED = "OverlaysNotEvaluated"
    POOL_AT_LIMIT = "PoolAtLimit"
    TAINT = "Taint"
    TOO_LARGE = "TooLarge"
    NO_MATCHING_POOL = "NoMatchingPool"
    TOPOLOGY = "Topology"
    DAEMON_SET = "DaemonSet"
    STATIC_POOL = "StaticPool"
    SCHEDULER_DISAGREES = "SchedulerDisagrees"
    VOLUME = "Volume"
    CONTROLLER_DOWN = "ControllerDown"
    CONTROLLER_STUCK = "ControllerStuck"
    DO_NOT_DISRUPT = "DoNotDisrupt"
    POD_DISRUPTION_BUDGET = "PodDisruptionBudget"
    SEVERAL_BUDGETS = "SeveralBudgets"
    POOL_BUDGET = "PoolBudget"
    BUDGET_USED_UP = "BudgetUsedUp"
    PODS_FIT_NOWHERE = "PodsFitNowhere"
    EMPTY_NOT_REMOVED = "EmptyNotRemoved"
    PODS_TERMINATING = "PodsTerminating"
    MACHINE_NOT_ENDING = "MachineNotEnding"
    FOREIGN_FINALIZER = "ForeignFinalizer"
    IN_USE = "InUse"
    NODE_GONE = "NodeGone"
    ATTACH_FAILS = "AttachFails"
    DETACH_FAILS = "DetachFails"
    DRIFTED = "Drifted"
    UNDERUTILIZED = "Underutilized"
    SPOT_INTERRUPTION = "SpotInterruption"
    STARTUP_TAINT = "StartupTaint"
    NODE_CONDITION = "NodeCondition"
    NO_POD_ADDRESSES = "NoPodAddresses"
    DISK_FULL = "DiskFull"
    POD_SANDBOX = "PodSandbox"
    FLAPPING = "Flapping"
    NOT_READY = "NotReady"
    NO_READY_REPLICA = "NoReadyReplica"
    NO_LEADER = "NoLeader"
    SCALED_TO_ZERO = "ScaledToZero"
    GONE = "Gone"
    MOUNT_FAILS = "MountFails"
    TERMINATING = "Terminating"
    NEVER_READY = "NeverReady"
    REFUSED = "Refused"
    UNKNOWN = "Unknown"


@dataclass(frozen=True)
class Cause:
    text: str  # it follows "because", and is empty where the quote is all that is known
    advice: str
    code: CauseCode
    hints: tuple[str, ...] = ()
    quote: str | None = None  # the words that it rests on
    speaker: str = "Karpenter"  # whose words those are
    since: datetime | None = None  # where the cause itself shows when it began
    class_fault: str | None = None  # what is wrong with the node class, to follow its name
    spares_replacements: bool = False  # it concerns only some pods, or the end of a machine makes room for the next
    facts: tuple[str, ...] = ()  # more of what healer compared
    node: str | None = None  # the only one that the pod can run on, so any fault of that node explains this
    is_worked_out: bool = False  # by a comparison of healer's own, which says more than the quote

    def after(self, opening: str) -> str:
        """Return a summary: what happened, why, and the words of whoever refused."""
        summary = f"{opening}, because {self.text}" if self.text else opening
        if self.quote and not self.is_worked_out:
            return f"{summary}. {self.speaker} says: {excerpt(self.quote, 240)}"
        return summary if self.text else f"{opening}, and nothing that healer has read says why"

    @property
    def evidence(self) -> tuple[str, ...]:
        said = [f"{self.speaker} says: {excerpt(self.quote, 1000)}"] if self.quote else []
        return (*self.facts, *said) if self.is_worked_out else (*said, *self.facts)
