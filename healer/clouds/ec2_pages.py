"""A listing's XML, read for the few fields that healer needs. botocore would build every one of them."""

from dataclasses import dataclass
from xml.etree import ElementTree

from healer.clouds.records import ec2_instance
from healer.errors import ServiceError
from healer.model.instances import Instance

_FIELDS = ("InstanceId", "LaunchTime", "InstanceType", "PrivateDnsName", "VpcId")
_PLAIN = {name: name[0].lower() + name[1:] for name in _FIELDS} | {"StateTransitionReason": "reason"}


@dataclass(frozen=True)
class Page:
    machines: list[Instance]
    token: str | None


def parse_page(body: bytes, scope: str) -> Page:
    try:
        root = ElementTree.fromstring(_without(body, b"networkInterfaceSet"))
    except ElementTree.ParseError as error:
        raise ServiceError(f"EC2's answer is not XML ({error})", transient=True) from None
    ns = root.tag[: root.tag.find("}") + 1]
    reservations = root.find(f"{ns}reservationSet")
    # Anything else must not pass for "no such instance".
    if root.tag != f"{ns}DescribeInstancesResponse" or reservations is None:
        raise ServiceError("EC2's answer is not a list of instances", transient=True)
    instances = [_machine(item, ns, scope) for each in reservations for item in each.iterfind(f"{ns}instancesSet/*")]
    return Page(instances, root.findtext(f"{ns}nextToken"))


def _without(body: bytes, element: bytes) -> bytes:
    """The network interfaces are most of a page. Text cannot imitate their tags, because XML escapes `<`."""
    first, *rest = body.split(b"<%s>" % element)
    return b"".join([first, *(part.split(b"</%s>" % element, 1)[-1] for part in rest)])


def _machine(item: ElementTree.Element, ns: str, scope: str) -> Instance:
    def text(parent: str, child: str) -> str:
        return "" if (element := item.find(ns + parent)) is None else element.findtext(ns + child, "")

    tags = (tag for tags in item.findall(f"{ns}tagSet") for tag in tags)
    described = {name: item.findtext(ns + tag) for name, tag in _PLAIN.items()} | {
        "State": {"Name": text("instanceState", "name")},
        "Tags": [{"Key": tag.findtext(f"{ns}key", ""), "Value": tag.findtext(f"{ns}value", "")} for tag in tags],
        "Placement": {"AvailabilityZone": text("placement", "availabilityZone") or None},
        "Operator": {"Managed": text("operator", "managed") == "true"},
        "IamInstanceProfile": {"Arn": text("iamInstanceProfile", "arn")},
        "StateReason": {"Code": text("stateReason", "code"), "Message": text("stateReason", "message")},
    }
    try:
        return ec2_instance(described, scope)
    except ValueError as error:
        raise ServiceError(f"EC2 listed something that is no instance: {error}") from None
