"""The Events that healer reads. A large cluster has tens of thousands of others."""

from healer.model import names
from healer.model.objects import Event
from healer.model.providers import PROVIDERS

# Each with the field selector that finds it.
OF_UNBOUND_PODS = {
    "FailedScheduling": "reason=FailedScheduling,source!=default-scheduler",
    "Nominated": "reason=Nominated",
}
SANDBOX_FAILED = "FailedCreatePodSandBox"
ATTACH_FAILED = "FailedAttachVolume"
OF_BOUND_PODS = {reason: f"reason={reason}" for reason in (SANDBOX_FAILED, ATTACH_FAILED, "FailedMount")}
# These make up most of a cluster's Events, and say nothing of why a pod waits.
OF_ANY_PODS_LIFE = ("Pulling", "Pulled", "Created", "Started", "Unhealthy", "BackOff", "Killing", "Scheduled")
# A sound kubelet says these as it starts, or of how its pods are set up.
HARMLESS_WARNINGS = (
    *("InvalidDiskCapacity", "CgroupV1", "PossibleMemoryBackedVolumesOnDisk"),
    *("MissingClusterDNS", "DNSConfigForming", "CheckLimitsForResolvConf"),
)
# These show that a NodeClaim had a machine, and how it went.
OF_A_LIFE = {
    *("Launched", "Registered", "Drained", "AsyncProvisioningError", "DisruptionTerminating"),
    *("SpotInterrupted", "TerminatingOnInterruption", "HealerDeleteNodeclaim", "HealerRemoveFinalizer"),
}
_NORMAL = {
    *(*OF_A_LIFE, "Finalized", names.NOT_READY),
    *(names.SHIFT_BEGAN, names.SHIFT_ENDED, names.NODE_REMOVED, names.DISRUPTION_BLOCKED, names.REBOOTED),
    *(reason for provider in PROVIDERS.values() for reason in provider.repair_events),
}


def is_evidence(event: Event) -> bool:
    if event.about.kind == "Pod":
        is_wanted = event.reason in OF_UNBOUND_PODS or event.reason in OF_BOUND_PODS
        return is_wanted and (event.reason != "FailedScheduling" or event.source.startswith("karpenter"))
    return event.reason in _NORMAL or (event.warning and event.about.kind in ("Node", "NodeClaim", "NodePool"))


def is_evidence_of_a_node(event: Event) -> bool:
    return event.about.kind != "Pod" and is_evidence(event)


def bears_on_a_repair(event: Event) -> bool:
    """Whether a guard may read the Event, or a count rests on it. Any other only explains."""
    if event.about.kind not in ("Node", "NodeClaim", "NodePool") or event.reason == names.DISRUPTION_BLOCKED:
        return False
    return event.reason in _NORMAL or event.about.kind != "Node"


def names_a_pods_node(event: Event) -> bool:
    """Whether the Event says which node a pod ran on, or names a DaemonSet, whose pods are no workload."""
    return event.reason in ("Scheduled", "Killing") or event.about.kind == "DaemonSet"
