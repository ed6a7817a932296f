"""From a cloud's own error code to a cause and a fix. A code that is not here is quoted, never guessed at."""

import re

from healer.model.joining import JoinFault
from healer.rules.shared.cause import Cause

_KMS = (
    "Enable the key, and let Karpenter's role use it: kms:CreateGrant, kms:Decrypt and "
    "kms:GenerateDataKeyWithoutPlaintext. See the default key with `aws ec2 get-ebs-default-kms-key-id`."
)
_SEE_QUOTAS = "Ask for more, or let the pool use other instance families. See the quotas with "
_MORE_CHOICE = "Let the pool use more instance types, zones or capacity types."
# Each row: the codes, the cause, what it means, the fix.
_TABLE: tuple[tuple[str, str, str, str], ...] = (
    (
        "InsufficientFreeAddressesInSubnet",
        "SubnetFull",
        "the subnet {subnet} has no free IP addresses",
        "Add a larger subnet to the node class. See what is left with "
        "`aws ec2 describe-subnets --query 'Subnets[].[SubnetId,AvailableIpAddressCount]'`.",
    ),
    (
        "SubnetIsFull",
        "SubnetFull",
        "the subnet {subnet} has no free IP addresses",
        "Set a larger subnet as the AKSNodeClass's vnetSubnetID, or lower its maxPods.",
    ),
    (
        "VcpuLimitExceeded MaxSpotInstanceCountExceeded MaxFleetCountExceeded InstanceLimitExceeded",
        "Quota",
        "an EC2 quota is used up",
        _SEE_QUOTAS + "`aws service-quotas list-service-quotas --service-code ec2`.",
    ),
    (
        "QuotaExceeded SubscriptionQuotaReached",
        "Quota",
        "an Azure quota is used up",
        _SEE_QUOTAS + "`az vm list-usage -o table -l REGION`.",
    ),
    (
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
        "Permission",
        "the account has no service-linked role for Spot",
        "Run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`.",
    ),
    (
        "UnauthorizedOperation AccessDenied AuthorizationFailed LinkedAuthorizationFailed RequestDisallowedByPolicy",
        "Permission",
        "the cloud refuses Karpenter's identity",
        "Grant Karpenter's identity the action that the error names, or exempt it from the policy that denies it.",
    ),
    (
        "InsufficientInstanceCapacity UnfulfillableCapacity Unsupported ReservationCapacityExceeded SkuNotAvailable "
        "AllocationFailed ZonalAllocationFailed OverconstrainedAllocationRequest OverconstrainedZonalAllocationRequest",
        "NoCapacity",
        "the cloud has no capacity for what it asks",
        _MORE_CHOICE,
    ),
    (
        "Client.InvalidKMSKey",
        "DiesAtLaunch",
        "EC2 ends each instance at launch: it cannot use the disk's KMS key",
        _KMS,
    ),
    ("Client.InternalError", "DiesAtLaunch", "EC2 ends each instance at launch, most often over a KMS key", _KMS),
    (
        "Client.VolumeLimitExceeded",
        "DiesAtLaunch",
        "EC2 ends each instance at launch: the account's EBS quota is used up",
        "Delete unused volumes, or raise the quota: `aws service-quotas list-service-quotas --service-code ebs`.",
    ),
    (
        "Client.InvalidSnapshot.NotFound",
        "DiesAtLaunch",
        "EC2 ends each instance at launch: a snapshot of its disks is gone",
        "Correct the snapshotID in the EC2NodeClass's blockDeviceMappings, or choose another image.",
    ),
    (
        "ExitStatus50",
        "NeverJoins",
        "its VMs have no outbound path to the internet",
        "Allow AKS's required outbound addresses in the subnet's firewall, route table and security group.",
    ),
    (
        "ExitStatus51",
        "NeverJoins",
        "its VMs cannot reach the API server",
        "Allow port 443 from the subnet to the API server, also in its authorized IP ranges.",
    ),
    (
        "ExitStatus52 ExitStatus53",
        "NeverJoins",
        "its VMs cannot resolve DNS names",
        "Make the virtual network's DNS servers forward to 168.63.129.16, and link the cluster's private zone.",
    ),
    (
        "ExitStatus84 ExitStatus85",
        "NeverJoins",
        "its VMs cannot install the GPU driver",
        "Let the pool use another GPU size or image family.",
    ),
    (
        JoinFault.NODEADM,
        "NeverJoins",
        "nodeadm rejects its configuration, by the boot log",
        "Correct the NodeConfig in the EC2NodeClass's userData.",
    ),
    (
        JoinFault.IMAGE_FAMILY,
        "NeverJoins",
        "its image does not understand AL2023's user data, by the boot log",
        "Set the EC2NodeClass's amiFamily to that of the image, or select an AL2023 image.",
    ),
    (
        JoinFault.BOTTLEROCKET,
        "NeverJoins",
        "Bottlerocket rejects its user data, by the boot log",
        "Correct the TOML in the EC2NodeClass's userData.",
    ),
    (
        JoinFault.NO_ACCESS_ENTRY,
        "NeverJoins",
        "the nodes' IAM role has no access entry",
        "Run `aws eks create-access-entry --type EC2_LINUX --cluster-name CLUSTER --principal-arn NODE_ROLE`.",
    ),
    (
        JoinFault.WRONG_ACCESS_ENTRY,
        "NeverJoins",
        "the access entry of the nodes' IAM role is not of a type for nodes",
        "Delete that access entry, and create it again with `--type EC2_LINUX`, or EC2_WINDOWS.",
    ),
)
_BY_CODE = {code.lower(): row for row in _TABLE for code in row[0].split()}
# Where a message carries the code. Karpenter's own `aws-error-code=` says UnfulfillableCapacity whatever happened.
_CODE = re.compile(r"(?:with fleet error\(s\), |ERROR CODE: |api error |StateReason |JoinFault )([A-Z][\w.]*\w)")
_EXIT_STATUS = re.compile(r"exit status[=: ]+(\d+)")
_SUBNET = re.compile(r"(?<=subnet ')[\w-]+|(?<=/subnets/)[\w.-]+")
# What Karpenter says once it has taken the code out.
_IN_WORDS = {"quota": "QuotaExceeded", "unable to allocate resources": "AllocationFailed"}
NO_CAPACITY = Cause("the cloud has no capacity for what it asks", _MORE_CHOICE, code="NoCapacity")


def code_in(reason: str, message: str) -> str | None:
    text = message.partition("(aws-error-code=")[0]
    status, found = _EXIT_STATUS.search(text), _CODE.search(text)
    if status and f"exitstatus{status[1]}" in _BY_CODE:
        return f"ExitStatus{status[1]}"
    if found and found[1] != "OperationNotAllowed":  # Azure's word for a quota, and for much else
        return found[1]
    named = (word for word in (reason, *re.findall(r"[A-Z][\w.]*[a-z]", text)) if word.lower() in _BY_CODE)
    in_words = (code for words, code in _IN_WORDS.items() if words in text.lower())
    return next(named, None) or next(in_words, None) or (found[1] if found else None)


def cause_of(code: str, message: str) -> Cause | None:
    row = _BY_CODE.get(code.lower()) or _BY_CODE.get(code.lower().rpartition(".")[0])
    if row is None:
        return None
    subnet = _SUBNET.search(message)
    text = " ".join(row[2].format(subnet=subnet[0] if subnet else "").split())
    return Cause(
        text, row[3], code=row[1], spares_replacements=row[1] == "Quota" or code == "ReservationCapacityExceeded"
    )


def telling_part(code: str | None, message: str) -> str:
    """From the code on, without the URL, the rows of dashes and the request's ID around it."""
    text = re.sub(r"-{10,}", " ", message.partition("(aws-error-code=")[0])
    start = text.rfind(f"{code}:") if f"{code}:" in text else text.find(code) if code and code in text else 0
    return " ".join(text[start:].split())
