"""What EC2's error codes mean for a launch, and what to do about each."""

from healer.clouds.aws.join_faults import JoinFault
from healer.clouds.common_errors import DENIED, NO_CAPACITY, OF_ITS_CLASS, SEE_QUOTAS, THROTTLED
from healer.model.causes import CauseCode
from healer.model.provider import ErrorCode

CHECK_JOINING = (
    "Check that an access entry or the aws-auth ConfigMap maps the nodes' IAM role: "
    "`kubectl -n kube-system get configmap aws-auth -o yaml`. "
    "Then check that their subnets and security groups reach the API server on port 443."
)
_KMS = (
    "Enable the key, and let Karpenter's role use it: kms:CreateGrant, kms:Decrypt and "
    "kms:GenerateDataKeyWithoutPlaintext. See the default key with `aws ec2 get-ebs-default-kms-key-id`."
)

# On a NodeClaim, the AWS provider puts a reason of its own in place of EC2's code.
ERROR_CODES: tuple[ErrorCode, ...] = (
    (
        "InsufficientFreeAddressesInSubnet",
        CauseCode.SUBNET_FULL,
        "the subnet {subnet} has no free IP addresses",
        "Add a larger subnet to the node class. See what is left with "
        "`aws ec2 describe-subnets --query 'Subnets[].[SubnetId,AvailableIpAddressCount]'`.",
    ),
    (
        "VcpuLimitExceeded MaxSpotInstanceCountExceeded MaxFleetCountExceeded InstanceLimitExceeded "
        "SpotQuotaExceeded FleetQuotaExceeded",
        CauseCode.QUOTA,
        "an EC2 quota is used up",
        SEE_QUOTAS + "`aws service-quotas list-service-quotas --service-code ec2`.",
    ),
    (
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted SpotSLRCreationFailed",
        CauseCode.PERMISSION,
        "the account has no service-linked role for Spot",
        "Run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`.",
    ),
    (
        "Client.InvalidKMSKey",
        CauseCode.DIES_AT_LAUNCH,
        "EC2 ends each instance at launch: it cannot use the disk's KMS key",
        _KMS,
    ),
    (
        "Client.InternalError",
        CauseCode.DIES_AT_LAUNCH,
        "EC2 ends each instance at launch, most often over a KMS key",
        _KMS,
    ),
    (
        "Client.VolumeLimitExceeded",
        CauseCode.DIES_AT_LAUNCH,
        "EC2 ends each instance at launch: the account's EBS quota is used up",
        "Delete unused volumes, or raise the quota: `aws service-quotas list-service-quotas --service-code ebs`.",
    ),
    (
        "Client.InvalidSnapshot.NotFound",
        CauseCode.DIES_AT_LAUNCH,
        "EC2 ends each instance at launch: a snapshot of its disks is gone",
        "Correct the snapshotID in the EC2NodeClass's blockDeviceMappings, or choose another image.",
    ),
    (
        JoinFault.NODEADM,
        CauseCode.NEVER_JOINS,
        "nodeadm rejects its configuration, by the boot log",
        "Correct the NodeConfig in the EC2NodeClass's userData.",
    ),
    (
        JoinFault.NO_PATH_TO_EC2,
        CauseCode.NEVER_JOINS,
        "its machines cannot reach EC2's API, by the boot log",
        "Give the node class's subnets a route through a NAT gateway, or a VPC endpoint for EC2, and check their DNS.",
    ),
    (
        JoinFault.BOTTLEROCKET,
        CauseCode.NEVER_JOINS,
        "Bottlerocket rejects its user data, by the boot log",
        "Correct the TOML in the EC2NodeClass's userData.",
    ),
    (
        JoinFault.KUBELET_STARTED,
        CauseCode.NEVER_JOINS,
        "its machines start their kubelets, by the boot log, and those never register",
        CHECK_JOINING,
    ),
    (
        "OperationNotPermitted",
        CauseCode.MACHINE_NOT_ENDING,
        "the instance has termination protection",
        "Lift it with `aws ec2 modify-instance-attribute --no-disable-api-termination --instance-id INSTANCE`.",
    ),
    (
        JoinFault.NO_ACCESS_ENTRY,
        CauseCode.NEVER_JOINS,
        "the nodes' IAM role has no access entry",
        "Run `aws eks create-access-entry --type EC2_LINUX --cluster-name CLUSTER --principal-arn NODE_ROLE`.",
    ),
    (
        JoinFault.WRONG_ACCESS_ENTRY,
        CauseCode.NEVER_JOINS,
        "the access entry of the nodes' IAM role is not of a type for nodes",
        "Give the node class a role whose access entry has the type EC2_LINUX. Do not delete an entry that is in use.",
    ),
    (
        "UnauthorizedOperation AccessDenied Unauthorized",
        CauseCode.PERMISSION,
        "the cloud refuses Karpenter's identity",
        DENIED,
    ),
    (
        "AMIAuthorizationFailure",
        CauseCode.PERMISSION,
        "this account may not use its image",
        "Have the image shared with this account, or choose another.",
    ),
    ("InsufficientInstanceCapacity UnfulfillableCapacity Unsupported ReservationCapacityExceeded", *NO_CAPACITY),
    (
        "AMINotFound InvalidAMIID",
        CauseCode.NODE_CLASS,
        "its image is gone or invalid",
        "Correct the EC2NodeClass's amiSelectorTerms.",
    ),
    (
        "InstanceProfileNameInvalid",
        CauseCode.NODE_CLASS,
        "its instance profile does not exist",
        "Correct the EC2NodeClass's role or instanceProfile.",
    ),
    (
        "SecurityGroupSubnetVPCMismatch",
        CauseCode.NODE_CLASS,
        "its subnets and security groups are in different VPCs",
        "Correct the EC2NodeClass's selectors.",
    ),
    (
        "SubnetResolutionFailed",
        CauseCode.NODE_CLASS,
        "no subnet of its node class is in a zone that it may use",
        "Correct the EC2NodeClass's subnetSelectorTerms.",
    ),
    (
        "UserDataSizeLimitExceeded",
        CauseCode.NODE_CLASS,
        "its user data is too large",
        "Shorten the EC2NodeClass's userData.",
    ),
    ("NodeClassReadinessUnknown InstanceTypeResolutionFailed", *OF_ITS_CLASS),
    (
        "InstanceTypeFilteringFailed",
        CauseCode.NO_INSTANCE_TYPE,
        "too few instance types meet its minValues",
        "Lower the pool's minValues.",
    ),
    (
        "LaunchTemplateNotFound",
        CauseCode.UNKNOWN,
        "its launch templates vanish",
        "Find out in CloudTrail who deletes them.",
    ),
    ("InternalError", CauseCode.UNKNOWN, "EC2 has an internal error", "Look at the AWS Health Dashboard."),
    ("RequestLimitExceeded", *THROTTLED),
    (
        "AccountPendingVerification",
        CauseCode.PERMISSION,
        "AWS is still verifying this account for the region",
        "Wait, or ask AWS's support.",
    ),
    (
        "FreeTierIneligible",
        CauseCode.PERMISSION,
        "this account may launch only Free Tier types",
        "Upgrade the account's plan.",
    ),
)
