"""What each Karpenter release needs, and what is known to be wrong with it."""

import re
from dataclasses import dataclass

from healer.model import names
from healer.model.providers import Version


def parse_version(text: str | None) -> Version | None:
    match = re.fullmatch(r"v?([0-9]{1,4})\.([0-9]{1,4})\.([0-9]{1,4})([-+].*)?", text or "")
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def show_version(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


@dataclass(frozen=True)
class Need:
    provider: str
    crd: str
    since: Version | None = None  # None: in every release that has NodeClaims
    gate: str | None = None


NEEDS = (
    Need("aws", names.POOL_CRD),
    Need("aws", names.CLAIM_CRD),
    Need("aws", names.EC2_CLASS_CRD),
    Need("aws", names.OVERLAY_CRD, (1, 7, 0), gate="NodeOverlay"),
    Need("aws", names.BUFFER_CRD, (1, 14, 0), gate="CapacityBuffer"),
    Need("azure", names.POOL_CRD),
    Need("azure", names.CLAIM_CRD),
    Need("azure", names.AKS_CLASS_CRD),
    Need("azure", names.OVERLAY_CRD, (1, 7, 0), gate="NodeOverlay"),
    Need("azure", names.OVERLAY_CRD, (1, 7, 2)),
)

# CRDs carry no version, so their age shows only in their fields. From the providers' tagged releases.
FIELD_ARRIVALS: tuple[tuple[str, str, str, Version], ...] = (
    ("aws", names.EC2_CLASS_CRD, "spec.capacityReservationSelectorTerms", (1, 3, 0)),
    ("aws", names.POOL_CRD, "status.nodeClassObservedGeneration", (1, 4, 0)),
    ("aws", names.POOL_CRD, "spec.replicas", (1, 8, 0)),
    ("aws", names.EC2_CLASS_CRD, "spec.ipPrefixCount", (1, 8, 0)),
    ("aws", names.EC2_CLASS_CRD, "spec.placementGroupSelector", (1, 11, 0)),
    ("aws", names.EC2_CLASS_CRD, "spec.cpuOptions", (1, 13, 0)),
    ("azure", names.AKS_CLASS_CRD, "spec.fipsMode", (1, 6, 2)),
    ("azure", names.AKS_CLASS_CRD, "spec.localDNS", (1, 6, 7)),
    ("azure", names.POOL_CRD, "spec.replicas", (1, 10, 0)),
    ("azure", names.AKS_CLASS_CRD, "spec.linuxOSConfig", (1, 10, 0)),
    ("azure", names.AKS_CLASS_CRD, "spec.gpu", (1, 12, 0)),
)


# From these on, a pool's Gt and Lt reach its NodeClaims as Gte and Lte.
FIRST_WITH_GTE = {"aws": (1, 9, 0)}


@dataclass(frozen=True)
class KnownFault:
    name: str
    provider: str
    since: Version
    fixed_in: Version
    hint: str

    def affects(self, provider: str | None, version: Version | None) -> bool:
        return provider == self.provider and version is not None and self.since <= version < self.fixed_in


STUCK_SPOT_TERMINATION = KnownFault(
    "stuck-spot-termination",
    "aws",
    (1, 12, 1),
    (1, 14, 1),
    "Karpenter can miss that a reclaimed instance is gone, and never finish the deletion. "
    "This is fixed in AWS provider 1.14.1; restarting Karpenter clears it.",
)
OVERLAY_LAUNCH = KnownFault(
    "overlay-launch",
    "azure",
    (1, 7, 0),
    (1, 12, 0),
    "From 1.7, the Azure provider ignores a NodeOverlay's added capacity at launch, so every claim that requests it "
    "fails. This is fixed in Azure provider 1.12.0.",
)
TOPOLOGY_SPREAD = KnownFault(
    "topology-spread",
    "aws",
    (1, 8, 4),
    (1, 8, 5),
    "Karpenter can fail to schedule pods that have topology spread constraints. Only AWS provider 1.8.4 does so.",
)
KNOWN_FAULTS = (STUCK_SPOT_TERMINATION, OVERLAY_LAUNCH, TOPOLOGY_SPREAD)

# From the AWS provider's upgrade guide and compatibility table.
NEW_RIGHTS = (
    ("aws", (1, 7, 0), "iam:ListInstanceProfiles"),
    ("aws", (1, 11, 0), "ec2:DescribePlacementGroups"),
    ("aws", (1, 12, 0), "ec2:DescribeInstanceStatus"),
)
DRIFTS_EVERY_NODE = (("aws", (1, 12, 0)),)
LEAST_KARPENTER = {
    (1, 31): (1, 0, 5),
    (1, 32): (1, 2, 0),
    (1, 33): (1, 5, 0),
    (1, 34): (1, 6, 0),
    (1, 35): (1, 9, 0),
    (1, 36): (1, 13, 0),
    (1, 37): (1, 15, 0),
}
LAST_WITH_AL2 = (1, 32)
