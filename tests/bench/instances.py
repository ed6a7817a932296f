"""An instance as DescribeInstances gives it: about 5 kB of XML, of which healer needs a few fields."""

from tests.lab import karpenter
from tests.lab.clock import moment
from tests.lab.ec2 import ACCOUNT, STATE_CODES

from .member import CLUSTER, Member, digest


def _xml(value: object) -> str:
    if isinstance(value, dict):
        return "".join(f"<{tag}>{_xml(content)}</{tag}>" for tag, content in value.items())
    if isinstance(value, list):
        return "".join(f"<item>{_xml(item)}</item>" for item in value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def reservation(member: Member, state: str = "running") -> str:
    launched = moment("5h").strftime("%Y-%m-%dT%H:%M:%S.000Z")
    network = {"subnetId": f"subnet-0{digest(member.zone)[:16]}", "vpcId": f"vpc-0{digest(CLUSTER)[:16]}"}
    address = {"privateIpAddress": member.address, "privateDnsName": member.name}
    groups = [{"groupId": f"sg-0{digest(name)[:16]}", "groupName": f"{CLUSTER}-{name}"} for name in ("node", "cluster")]
    attached = {"status": "attached", "attachTime": launched, "deleteOnTermination": True}
    secondary = {"privateIpAddress": f"100.64.{member.address.split('.', 2)[2]}", "privateDnsName": member.name}
    interface = {
        "networkInterfaceId": member.id_of("eni"),
        **network,
        "description": "",
        "ownerId": ACCOUNT,
        "status": "in-use",
        "macAddress": "0a:00:00:" + member.number.to_bytes(3).hex(":"),
        **address,
        "sourceDestCheck": True,
        "groupSet": groups,
        "attachment": {"attachmentId": member.id_of("eni-attach"), "deviceIndex": 0, **attached, "networkCardIndex": 0},
        "privateIpAddressesSet": [address | {"primary": True}, secondary | {"primary": False}],
        "ipv6AddressesSet": [],
        "interfaceType": "interface",
    }
    tags = karpenter.tags("aws", CLUSTER, member.pool, member.claim_name) | {
        "Name": member.name,
        "aws:ec2:fleet-id": f"fleet-{member.uuid_of('fleet')}",
        "aws:ec2launchtemplate:id": f"lt-0{digest(member.pool)[:16]}",
        "aws:ec2launchtemplate:version": "1",
    }
    instance = {
        "instanceId": member.instance_id,
        "imageId": f"ami-0{digest('image')[:16]}",
        "instanceState": {"code": STATE_CODES[state], "name": state},
        **address,
        "dnsName": "",
        "reason": "",
        "amiLaunchIndex": 0,
        "productCodes": [],
        "instanceType": karpenter.INSTANCE_TYPES["aws"],
        "launchTime": launched,
        "placement": {"availabilityZone": member.zone, "groupName": "", "tenancy": "default"},
        "monitoring": {"state": "disabled"},
        **network,
        "sourceDestCheck": True,
        "groupSet": groups,
        "architecture": "x86_64",
        "rootDeviceType": "ebs",
        "rootDeviceName": "/dev/xvda",
        "blockDeviceMapping": [{"deviceName": "/dev/xvda", "ebs": {"volumeId": member.id_of("vol"), **attached}}],
        "instanceLifecycle": "spot",
        "spotInstanceRequestId": member.id_of("sir")[:12],
        "virtualizationType": "hvm",
        "clientToken": member.uuid_of("token"),
        "tagSet": [{"key": key, "value": value} for key, value in tags.items()],
        "hypervisor": "xen",
        "networkInterfaceSet": [interface],
        "iamInstanceProfile": {"arn": f"arn:aws:iam::{ACCOUNT}:instance-profile/{CLUSTER}-nodes", "id": "PROFILE"},
        "ebsOptimized": False,
        "enaSupport": True,
        "cpuOptions": {"coreCount": 1, "threadsPerCore": 2},
        "capacityReservationSpecification": {"capacityReservationPreference": "open"},
        "hibernationOptions": {"configured": False},
        "enclaveOptions": {"enabled": False},
        "metadataOptions": {
            "state": "applied",
            "httpTokens": "required",
            "httpPutResponseHopLimit": 1,
            "httpEndpoint": "enabled",
            "httpProtocolIpv6": "disabled",
            "instanceMetadataTags": "disabled",
        },
        "maintenanceOptions": {"autoRecovery": "default"},
        "currentInstanceBootMode": "uefi",
        "platformDetails": "Linux/UNIX",
        "usageOperation": "RunInstances",
        "usageOperationUpdateTime": launched,
        "operator": {"managed": False},
    }
    return _xml([{"reservationId": member.id_of("r"), "ownerId": ACCOUNT, "groupSet": [], "instancesSet": [instance]}])
