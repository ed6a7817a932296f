"""As much of EC2, EKS and SQS as Karpenter's AWS provider needs, and the truth about each instance."""

import asyncio
import fnmatch
import hashlib
import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from aiohttp import web

from tests.lab import objects
from tests.lab.background import HttpServer
from tests.lab.clock import ago

from .machines import POOL, Machine

REGION, ZONE, ACCOUNT, IMAGE, SIZE = "us-east-1", "us-east-1a", "123456789012", "ami-0123456789abcdef0", "m5.large"
PLACE = {"availabilityZone": ZONE, "availabilityZoneId": "use1-az1"}
INSTANCE_TYPE = {
    "instanceType": SIZE,
    "supportedUsageClasses": ["on-demand", "spot"],
    "supportedVirtualizationTypes": ["hvm"],
    "bareMetal": "false",
    "hypervisor": "nitro",
    "processorInfo": {"supportedArchitectures": ["x86_64"], "manufacturer": "Intel"},
    "vCpuInfo": {"defaultVCpus": 2, "defaultCores": 1},
    "memoryInfo": {"sizeInMiB": 8192},
    "networkInfo": {
        "maximumNetworkInterfaces": 3,
        "ipv4AddressesPerInterface": 10,
        "defaultNetworkCardIndex": 0,
        "encryptionInTransitSupported": "false",
        "networkCards": [{"networkCardIndex": 0, "maximumNetworkInterfaces": 3}],
    },
}
SUBNET = {"subnetId": "subnet-0a", "vpcId": "vpc-0a", "availableIpAddressCount": 4000, **PLACE}
FIXED = {
    "DescribeInstanceTypes": {"instanceTypeSet": [INSTANCE_TYPE]},
    "DescribeInstanceTypeOfferings": {"instanceTypeOfferingSet": [{"instanceType": SIZE, "location": ZONE}]},
    "DescribeSubnets": {"subnetSet": [SUBNET]},
    "DescribeSecurityGroups": {"securityGroupInfo": [{"groupId": "sg-0a", "groupName": "nodes"}]},
    "DescribeImages": {
        "imagesSet": [
            {"imageId": IMAGE, "name": "node", "architecture": "x86_64", "creationDate": "2026-01-01T00:00:00Z"}
            | {"imageState": "available"}
        ]
    },
    "DescribeSpotPriceHistory": {
        "spotPriceHistorySet": [
            {"instanceType": SIZE, "spotPrice": "0.03", "timestamp": "2026-01-01T00:00:00Z", "availabilityZone": ZONE}
        ]
    },
}


class Refusal(Exception):
    """Its arguments are EC2's code and message."""


@dataclass(kw_only=True)
class Instance(Machine):
    tags: dict[str, str]
    is_spot: bool = True

    def attribute(self, name: str) -> list[str]:
        own = {"instance-id": [self.id], "instance-state-name": [self.state], "tag-key": list(self.tags)}
        own |= {f"tag:{key}": [value] for key, value in self.tags.items()}
        return (own | {"private-dns-name": [] if self.state == "terminated" else [self.name]}).get(name, [])

    def describe(self) -> dict:
        why = "Server.SpotInstanceTermination" if self.ended_by == "reclaim" else "Client.UserInitiatedShutdown"
        when = f"User initiated ({str(self.ended_at)[:19].replace('T', ' ')} GMT)"
        ending = {"stateReason": {"code": why, "message": why}, "reason": when} if self.ended_by else {}
        spot = {"instanceLifecycle": "spot", "spotInstanceRequestId": f"sir-{self.id[-4:]}"} if self.is_spot else {}
        return (
            ending
            | spot
            | {
                "instanceId": self.id,
                "imageId": IMAGE,
                "instanceState": {"name": self.state},
                "privateDnsName": "" if self.state == "terminated" else self.name,
                "instanceType": SIZE,
                "launchTime": self.launched,
                "placement": PLACE,
                "subnetId": SUBNET["subnetId"],
                "groupSet": [{"groupId": "sg-0a"}],
                "tagSet": [{"key": key, "value": value} for key, value in self.tags.items()],
            }
        )


class Aws(HttpServer):
    name, crds, driver = "aws", "aws-v1.12.1", "ebs.csi.aws.com"

    def __init__(self):
        self.instances: dict[str, Instance] = {}
        self._templates: set[str] = set()
        self._messages: list[str] = []
        self._numbers = itertools.count(1)
        super().__init__(None)

    def launch(self, tags: dict[str, str]) -> Instance:
        number = next(self._numbers)
        labels = {"topology.kubernetes.io/zone": ZONE, "topology.kubernetes.io/region": REGION}
        instance = Instance(
            id=f"i-{number:017x}",
            name=f"ip-10-0-{number // 250}-{number % 250}.ec2.internal",
            provider_id=f"aws:///{ZONE}/i-{number:017x}",
            pool=tags.get(POOL),
            labels=labels | {"node.kubernetes.io/instance-type": SIZE},
            tags=tags,
        )
        self.instances = {**self.instances, instance.id: instance}  # other threads are reading the old one
        return instance

    def launch_system_machine(self) -> Instance:
        return self.launch({"kubernetes.io/cluster/prod": "owned"})

    def node_class(self) -> dict:
        spec = {"amiFamily": "AL2023", "amiSelectorTerms": [{"id": IMAGE}], "instanceProfile": "nodes"}
        spec |= {"subnetSelectorTerms": [{"id": SUBNET["subnetId"]}], "securityGroupSelectorTerms": [{"id": "sg-0a"}]}
        return objects.resource("karpenter.k8s.aws/v1", "EC2NodeClass", {"name": "default"}, spec=spec)

    def login(self, who: str) -> dict[str, str]:
        env = {"AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": who, "AWS_SECRET_ACCESS_KEY": "lab"}
        return env | {"AWS_REGION": REGION, "AWS_EC2_METADATA_DISABLED": "true"}

    def karpenter(self, program: Path, plane) -> tuple[list, dict[str, str]]:
        """Its command and its environment."""
        return [program], self.login("KARPENTER") | {"INTERRUPTION_QUEUE": "interruptions", "ISOLATED_VPC": "true"}

    def warn_of_reclaim(self, instance: Instance) -> None:
        warning = {"version": "0", "source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning"}
        detail = {"instance-id": instance.id, "instance-action": "terminate"}
        self._messages.append(json.dumps(warning | {"time": ago(), "detail": detail}))

    async def handle(self, request: web.Request) -> web.Response:
        if target := request.headers.get("X-Amz-Target"):
            return web.json_response(await self._queue(target.rpartition(".")[2]))
        if request.path.startswith("/clusters/"):
            network = {"serviceIpv4Cidr": "10.96.0.0/16"}
            cluster = {"endpoint": "https://127.0.0.1", "version": "1.34", "kubernetesNetworkConfig": network}
            return web.json_response({"cluster": cluster})
        form = dict(await request.post())
        action, caller = form["Action"], re.search(r"Credential=(\w+)", request.headers["Authorization"])[1]
        try:
            if form.get("DryRun") == "true":
                raise Refusal("DryRunOperation", "Request would have succeeded")
            answer = FIXED.get(action) or self._answer(action, form, caller)
        except Refusal as refusal:
            error = {"Errors": {"Error": dict(zip(("Code", "Message"), refusal.args, strict=True))}}
            return web.Response(status=400, text=_xml("Response", error), content_type="text/xml")
        return web.Response(text=_xml(f"{action}Response", answer), content_type="text/xml")

    async def _queue(self, action: str) -> dict:
        if action == "GetQueueUrl":
            return {"QueueUrl": f"{self.url}/{ACCOUNT}/interruptions"}
        for _ in range(40 if action == "ReceiveMessage" else 0):
            if self._messages:
                body = self._messages.pop(0)
                digest = hashlib.md5(body.encode(), usedforsecurity=False).hexdigest()
                return {"Messages": [{"MessageId": digest, "ReceiptHandle": digest, "Body": body, "MD5OfBody": digest}]}
            await asyncio.sleep(0.5)
        return {}

    def _answer(self, action: str, form: dict, caller: str) -> dict:
        match action:
            case "DescribeInstances":
                return {"reservationSet": [{"instancesSet": [each.describe()]} for each in self._find(form)]}
            case "TerminateInstances":
                for instance in (ended := self._find(form)):
                    instance.end(caller)
                return {
                    "instancesSet": [{"instanceId": each.id, "currentState": {"name": each.state}} for each in ended]
                }
            case "RebootInstances":
                for instance in self._find(form):
                    instance.reboot()
            case "CreateTags":
                self.instances[form["ResourceId.1"]].tags |= _tags(form, "Tag")
            case "CreateLaunchTemplate":
                self._templates.add(name := form["LaunchTemplateName"])
                return {"launchTemplate": {"launchTemplateName": name, "launchTemplateId": "lt-0a"}}
            case "DescribeLaunchTemplates" if name := form.get("LaunchTemplateName.1"):
                if name not in self._templates:
                    raise Refusal("InvalidLaunchTemplateName.NotFoundException", name)
                return {"launchTemplates": [{"launchTemplateName": name, "launchTemplateId": "lt-0a"}]}
            case "CreateFleet":
                return self._create_fleet(form)
            case "ListInstanceProfiles":
                return {"ListInstanceProfilesResult": {"IsTruncated": "false"}}
        return {}

    def _create_fleet(self, form: dict) -> dict:
        spec = next(key for key, value in form.items() if key.endswith(".ResourceType") and value == "instance")
        tags = _tags(form, spec.replace("ResourceType", "Tag"))
        ids = [self.launch(dict(tags)).id for _ in range(int(form["TargetCapacitySpecification.TotalTargetCapacity"]))]
        lifecycle = form["TargetCapacitySpecification.DefaultTargetCapacityType"]
        for each in ids:
            self.instances[each].is_spot = lifecycle == "spot"
        overrides = {"instanceType": SIZE, "subnetId": SUBNET["subnetId"], "imageId": IMAGE, "availabilityZone": ZONE}
        launched = {"instanceIds": ids, "instanceType": SIZE, "launchTemplateAndOverrides": {"overrides": overrides}}
        return {"fleetId": "fleet-0a", "fleetInstanceSet": [launched | {"lifecycle": lifecycle}]}

    def _find(self, form: dict) -> list[Instance]:
        ids = _values(form, "InstanceId")
        if unknown := [each for each in ids if each not in self.instances]:
            raise Refusal("InvalidInstanceID.NotFound", f"The instance IDs '{', '.join(unknown)}' do not exist")
        found = [self.instances[each] for each in ids] or list(self.instances.values())
        for key in (key for key in form if re.fullmatch(r"Filter\.\d+\.Name", key)):
            wanted = _values(form, key.replace("Name", "Value"))
            found = [each for each in found if any(fnmatch.filter(each.attribute(form[key]), one) for one in wanted)]
        return found


def _values(form: dict, prefix: str) -> list[str]:
    return [value for key, value in form.items() if key.rpartition(".")[0] == prefix]


def _tags(form: dict, prefix: str) -> dict[str, str]:
    keys = [key for key in form if re.fullmatch(rf"{re.escape(prefix)}\.\d+\.Key", key)]
    return {form[key]: form.get(key.removesuffix("Key") + "Value", "") for key in keys}


def _xml(name: str, value) -> str:
    if isinstance(value, dict):
        inner = "".join(_xml(key, each) for key, each in value.items())
    else:
        inner = "".join(_xml("item", each) for each in value) if isinstance(value, list) else escape(str(value))
    return f"<{name}>{inner}</{name}>"
