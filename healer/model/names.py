"""The labels, annotations, taints and CRDs that healer reads or writes."""

from functools import lru_cache

FINALIZER = "karpenter.sh/termination"
POOL_LABEL = "karpenter.sh/nodepool"
ZONE_LABEL = "topology.kubernetes.io/zone"
HOSTNAME_LABEL = "kubernetes.io/hostname"
REGION_LABEL = "topology.kubernetes.io/region"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_REPAIR = "karpenter.sh/do-not-repair"
REBOOTING = "karpenter.sh/rebooting"
AKS_NODE_HEALTHY = "kubernetes.azure.com/NodeHealthy"
AKS_HOSTED = "kubernetes.azure.com/hostedvm"
OLD_DO_NOT_DISRUPT = ("karpenter.sh/do-not-evict", "karpenter.sh/do-not-consolidate")
AKS_MACHINE = "karpenter.azure.com/aks-machine-resource-id"
AUTO_MODE_GROUP = "eks.amazonaws.com"
CSI_NODE_ID = "csi.alpha.kubernetes.io/node-id"
CSI_DRIVERS = "csi.volume.kubernetes.io/nodeid"  # on a Node: a JSON map whose keys are the drivers that run there
MIRROR_POD = "kubernetes.io/config.mirror"
HELM_RELEASE = "meta.helm.sh/release-name"
HELM_NAMESPACE = "meta.helm.sh/release-namespace"
MANAGED_BY = "app.kubernetes.io/managed-by"

SHIFT_BEGAN = "ZonalShiftActive"
SHIFT_ENDED = "ZonalShiftCleared"  # reasons of Karpenter's Events

SHIFT_TAINT = "eks-arc-zonal-shift/impaired-zone"  # EKS puts it on every node of the zone
NOT_READY = "NodeNotReady"
TERMINATION_DEADLINE = "karpenter.sh/nodeclaim-termination-timestamp"
REBOOTED = "Rebooted"  # the reason of the kubelet's Event
NODE_REMOVED = "RemovingNode"
DISRUPTION_BLOCKED = "DisruptionBlocked"

# Node conditions: of the EKS node monitoring agent; then of node-problem-detector and AKS; then of Kubernetes itself.
BAD_IF_FALSE = {"KernelReady", "ContainerRuntimeReady", "NetworkingReady", "StorageReady", "AcceleratedHardwareReady"}
BAD_IF_FALSE |= {AKS_NODE_HEALTHY}
BAD_IF_TRUE = {
    *("KernelDeadlock", "ReadonlyFilesystem", "FilesystemCorruptionProblem", "GPUMissing", "XIDErrors"),
    *("KubeletProblem", "KubeletUnhealthy", "ContainerRuntimeProblem", "ContainerRuntimeUnhealthy"),
    *("FrequentKubeletRestart", "FrequentContainerdRestart"),
    *("DiskPressure", "MemoryPressure", "PIDPressure", "NetworkUnavailable"),
}
NOT_CREATED = ("ContainerCreating", "PodInitializing")  # a container waits for its pod's volumes and sandbox
READINESS_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
CORDON_TAINT = "node.kubernetes.io/unschedulable"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
OUR_TAINT_VALUE = "healer"

IGNORE = "healer/ignore"
DRILL = "healer/drill"  # a label and a taint, whose value is the id of the drill that made the object
DRAINING = "healer/draining"  # the rule that began the drain
DRAINING_SINCE = "healer/draining-since"
CORDONED = "healer/cordoned"  # only where the cordon is healer's own
DEFENDED = "healer/defended"  # which of Karpenter's opt-out annotations on this Node are healer's own
CREATED_UNDER = "healer/created-under"  # Karpenter's version, or UNKNOWN_VERSION
CREATED_DIGEST = "healer/created-digest"
CREATED_BESIDE = "healer/created-beside"
REPAIRING = "healer/repairing"
OWNERS_BEFORE_REPAIR = "healer/managed-fields-before-repair"
UNKNOWN_VERSION = "unknown"
KARPENTER_CHARTS = ("karpenter", "karpenter-crd")  # only these carry its version
WAKE_OVERLAY = "healer-wake"
LEADER_LEASE = "karpenter-leader-election"

POOL_CRD = "nodepools.karpenter.sh"
CLAIM_CRD = "nodeclaims.karpenter.sh"
OVERLAY_CRD = "nodeoverlays.karpenter.sh"
BUFFER_CRD = "capacitybuffers.autoscaling.x-k8s.io"

_KEPT_ANNOTATIONS = frozenset(
    {DO_NOT_DISRUPT, DO_NOT_REPAIR, *OLD_DO_NOT_DISRUPT, AKS_MACHINE, MIRROR_POD, HELM_RELEASE, HELM_NAMESPACE}
    | {TERMINATION_DEADLINE}
)


@lru_cache(256)
def is_kept(annotation: str) -> bool:
    """Other annotations are dropped on reading: they are large, and can hold a pod's environment."""
    return annotation in _KEPT_ANNOTATIONS or annotation.startswith("healer/")


def crd_file(crd: str) -> str:
    """The name of a CRD's file in the providers' repositories."""
    plural, group = crd.split(".", 1)
    return f"{group}_{plural}.yaml"
