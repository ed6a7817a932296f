"""What Azure's error codes mean for a launch, and what to do about each."""

from healer.clouds.common_errors import DENIED, MORE_CHOICE, OF_ITS_CLASS, SEE_QUOTAS, THROTTLED
from healer.model.causes import Cause, CauseCode
from healer.model.provider import ErrorCode

_QUOTAS = "`az vm list-usage -o table -l REGION`."

ERROR_CODES: tuple[ErrorCode, ...] = (
    (
        "SubnetIsFull",
        CauseCode.SUBNET_FULL,
        "the subnet {subnet} has no free IP addresses",
        "Set a larger subnet as the AKSNodeClass's vnetSubnetID, or lower its maxPods.",
    ),
    (
        "ExitStatus50",
        CauseCode.NEVER_JOINS,
        "its VMs have no outbound path to the internet",
        "Allow AKS's required outbound addresses in the subnet's firewall, route table and security group.",
    ),
    (
        "ExitStatus51",
        CauseCode.NEVER_JOINS,
        "its VMs cannot reach the API server",
        "Allow port 443 from the subnet to the API server, also in its authorized IP ranges.",
    ),
    (
        "ExitStatus52 ExitStatus53",
        CauseCode.NEVER_JOINS,
        "its VMs cannot resolve DNS names",
        "Make the virtual network's DNS servers forward to 168.63.129.16, and link the cluster's private zone.",
    ),
    (
        "ExitStatus83 ExitStatus84 ExitStatus85 ExitStatus86 ExitStatus87",
        CauseCode.NEVER_JOINS,
        "its VMs cannot install the GPU driver",
        "Let the pool use another GPU size or image family.",
    ),
    (
        "ExitStatus34",
        CauseCode.NEVER_JOINS,
        "the kubelet does not start on its VMs",
        "Correct the AKSNodeClass's kubelet settings, or the pool's labels and taints, which the kubelet is given.",
    ),
    (
        "RequestDisallowedByPolicy",
        CauseCode.PERMISSION,
        "an Azure policy denies its VMs",
        "Limit the pool and its node class to what that policy allows, or exempt the node resource group from it.",
    ),
    (
        "ScopeLocked",
        CauseCode.PERMISSION,
        "a lock is on the VM or its resource group",
        "Find it with `az lock list -o table`, and delete it.",
    ),
    (
        "VMExtensionProvisioningError VMExtensionProvisioningTimeout",
        CauseCode.NEVER_JOINS,
        "the bootstrap script fails on its VMs",
        "Check that the subnet reaches the API server, DNS and AKS's required outbound addresses. "
        "The script's exit status is in the Activity Log of the node resource group.",
    ),
    (
        "QuotaExceeded SubscriptionQuotaReached",
        CauseCode.QUOTA,
        "an Azure quota is used up",
        SEE_QUOTAS + _QUOTAS,
    ),
    (
        "RegionalQuota",
        CauseCode.QUOTA,
        "Azure's quota for the whole region is used up",
        f"Ask for more: other families do not help. See the quotas with {_QUOTAS}",
    ),
    (
        "AuthorizationFailed LinkedAuthorizationFailed DenyAssignmentAuthorizationFailed",
        CauseCode.PERMISSION,
        "the cloud refuses Karpenter's identity",
        DENIED,
    ),
    (
        "SkuNotAvailable AllocationFailed ZonalAllocationFailed OverconstrainedAllocationRequest "
        "OverconstrainedZonalAllocationRequest "
        "AllocationFailure ZonalAllocationFailure OverconstrainedAllocationFailure "
        "OverconstrainedZonalAllocationFailure",
        CauseCode.NO_CAPACITY,
        "Azure refused its launches, for want of capacity",
        MORE_CHOICE,
    ),
    (
        "InvalidResourceReference",
        CauseCode.NODE_CLASS,
        "its subnet, or something else that it refers to, does not exist",
        "Correct the AKSNodeClass's vnetSubnetID.",
    ),
    ("NodeClassReadinessUnknown InstanceTypeResolutionFailed", *OF_ITS_CLASS),
    ("TooManyRequests SubscriptionRequestsThrottled", *THROTTLED),
)

# The provider's own phrases, for where it has taken the code out. A single word could be part of a name.
PHRASES = {
    r"regional (\S+ )?vCPU quota( limit)? for (subscription|spot)": "RegionalQuota",
    r"vCPU quota for \S+ has been reached": "QuotaExceeded",
    r"unable to allocate resources": "AllocationFailed",
    r"the requested SKU is unavailable": "SkuNotAvailable",
    r"creating VM CSE": "VMExtensionProvisioningError",
}
REFUSED = Cause(
    "Azure refused its launches, over a quota or for want of capacity: the cluster does not show which",
    f"See the quotas with {_QUOTAS} If none is used up, let the pool use more sizes, zones or capacity types.",
    CauseCode.NO_CAPACITY,
)
NO_SIZE_LEFT = Cause(
    "no size is left to it. Either Azure has refused them, over a quota or capacity, or none meets its requirements",
    f"{REFUSED.advice} Or loosen the pool's requirements.",
    CauseCode.NO_INSTANCE_TYPE,
)
