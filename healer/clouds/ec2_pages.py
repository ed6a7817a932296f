"""A listing's XML, read for the few fields that healer needs. botocore would build every one of them."""

from dataclasses import dataclass
from xml.etree import ElementTree

from healer.clouds.records import ec2_machine
from healer.errors import ServiceError
from healer.model.machines import Machine, MachineId


@dataclass(frozen=True)
class Page:
    machines: list[Machine]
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
    machines = [_machine(item, ns, scope) for each in reservations for item in each.iterfind(f"{ns}instancesSet/*")]
    return Page(machines, root.findtext(f"{ns}nextToken"))


def _without(body: bytes, element: bytes) -> bytes:
    """The network interfaces are most of a page. Text cannot imitate their tags, because XML escapes `<`."""
    first, *rest = body.split(b"<%s>" % element)
    return b"".join([first, *(part.split(b"</%s>" % element, 1)[-1] for part in rest)])


def _machine(item: ElementTree.Element, ns: str, scope: str) -> Machine:
    def text(parent: str, child: str) -> str | None:
        element = item.find(ns + parent)
        return None if element is None else element.findtext(ns + child)

    instance_id = item.findtext(f"{ns}instanceId")
    if not instance_id:
        raise ServiceError("EC2 listed an instance without an ID")
    tags = item.find(f"{ns}tagSet")
    return ec2_machine(
        MachineId(scope, instance_id, instance_id),
        text("instanceState", "name") or "",
        {} if tags is None else {tag.findtext(f"{ns}key", ""): tag.findtext(f"{ns}value", "") for tag in tags},
        launched=item.findtext(f"{ns}launchTime"),
        zone=text("placement", "availabilityZone"),
        size=item.findtext(f"{ns}instanceType"),
        hostname=item.findtext(f"{ns}privateDnsName"),
        vpc=item.findtext(f"{ns}vpcId"),
        managed=text("operator", "managed") == "true",
        transition=item.findtext(f"{ns}reason"),
        reason=(text("stateReason", "code"), text("stateReason", "message")),
    )
