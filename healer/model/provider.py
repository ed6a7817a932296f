"""The declaration of a cloud and of Karpenter's provider for it. What one leaves out takes the distrustful default."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from healer.model.causes import Cause, CauseCode
from healer.model.instance_ids import InstanceId

Version = tuple[int, int, int]
ErrorCode = tuple[str, CauseCode, str, str]  # the codes with spaces between, their cause, what that means, the fix


@dataclass(frozen=True)
class Need:
    """A CRD that the provider needs, beyond those of NodePools, NodeClaims and its node class."""

    crd: str
    since: Version
    gate: str | None = None


@dataclass(frozen=True, kw_only=True)
class KnownFault:
    name: str
    since: Version
    fixed_in: Version
    hint: str
    shows_as: CauseCode | None = None

    def affects(self, version: Version | None) -> bool:
        return version is not None and self.since <= version < self.fixed_in


@dataclass(frozen=True, kw_only=True)
class Releases:
    """What each release of the provider needs, and what is known to be wrong with it."""

    newest_known: tuple[int, int] = (0, 0)
    first_with_claims: Version = (0, 0, 0)
    first_with_v1: Version = (1, 0, 0)
    class_came_with_v1: bool = False
    first_without_v1beta1: Version | None = None  # its NodeClaims fail the rules of any earlier CRD
    first_with_gte: Version | None = None  # from then on, a pool's Gt and Lt reach its NodeClaims as Gte and Lte
    stamps_status_checks: Version | None = None  # from then on, a termination timestamp tells one from maintenance
    acts_on_status_checks: Version | None = None  # from then on, whatever protects the machine
    needs: tuple[Need, ...] = ()
    # CRDs carry no version, so their age shows only in their fields: the CRD, the field, and when it came.
    field_arrivals: tuple[tuple[str, str, Version], ...] = ()
    known_faults: tuple[KnownFault, ...] = ()
    new_rights: tuple[tuple[Version, str], ...] = ()
    drift_every_node: tuple[Version, ...] = ()
    least_for_kubernetes: Mapping[tuple[int, int], Version] = field(default_factory=dict)
    # An image family, the last Kubernetes that has it, and what to do.
    retired_images: tuple[tuple[str, tuple[int, int], str], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Provider:
    name: str = ""  # the scheme of its providerIDs, the first part of its scopes, and its folder in clouds/
    title: str = "Karpenter"  # of Karpenter's provider
    cloud_title: str = "The cloud"

    # Its machines' names. `parse_id` takes a providerID and perhaps a zone, and gives None for another cloud's.
    parse_id: Callable[[str, str | None], InstanceId | None] = lambda provider_id, zone: None
    zone_in: Callable[[str], str | None] = lambda provider_id: None
    foreign_id_mark: str | None = None  # a part of the providerID of a node that is no machine
    node_name_prefix: str | None = None  # where a machine is named after its NodeClaim
    disk_driver: str | None = None  # the CSI driver that knows a node by its machine
    built_in_disk_driver: str | None = None  # the name under which older StorageClasses ask for that driver
    # From the ID that this driver writes, the Node's name and the scopes in use.
    id_in_attachment: Callable[[str, str, Sequence[str]], InstanceId | None] = lambda node_id, node, scopes: None
    # Where Karpenter would launch, from its variables, the nodes' regions and healer's own variables.
    karpenters_scope: Callable[[Mapping[str, str], Sequence[str], Mapping[str, str]], str | None] = (
        lambda settings, regions, environment: None
    )

    # Karpenter's provider.
    class_crd: str = ""
    class_kind: str = ""
    class_label: str = ""
    cpu_label: str | None = None  # by which a NodePool asks for machines with so many processors
    repository: str | None = None
    image_mark: str | None = None  # a part of its controller's image name
    setting_mark: str | None = None  # a variable that only its controller has
    can_be_managed: bool = False  # the cloud may run Karpenter out of sight
    hosted_class_crd: str | None = None  # of the cloud's own kind of Karpenter, which healer leaves alone
    releases: Releases = Releases()

    # Whether "no such machine" is an answer about that machine. Elsewhere it may only mean that healer cannot see it.
    not_found_names_the_machine: bool = False
    shows_terminated: bool = False  # a final state, which is proof by itself

    # Why launches fail.
    error_codes: tuple[ErrorCode, ...] = ()
    error_phrases: Mapping[str, str] = field(default_factory=dict)  # each pattern with the code that it stands for
    codes_of_own_room: tuple[str, ...] = ()  # under these, as under a quota, a machine's end makes room for the next
    passing_codes: tuple[str, ...] = ()  # these may mend themselves, though others of their cause do not
    weak_join_faults: tuple[str, ...] = ()  # these say how far a machine got, and not that it will never join
    refusal_without_a_code: Cause | None = None
    no_size_left: Cause | None = None  # where the provider sets refused sizes aside for longer than Events last

    # Other repairers.
    own_repair_after: timedelta = timedelta(minutes=10)  # with Karpenter's NodeRepair gate on
    own_repair_overdue_after: timedelta = timedelta(hours=1)
    spot_notice_condition: str | None = None  # on a Node that the cloud is taking back
    own_repair_conditions: tuple[str, ...] = ("Ready",)  # each is bad unless it is True
    repair_events: tuple[str, ...] = ()  # by which the cloud says that it is repairing a Node
    is_rebooted_unasked: bool = False  # elsewhere the cloud's own repair reboots, and healer only on request

    # What a person is told to do.
    how_to_check_joining: str = "Check that the machines may log in to the API server, and then their path to it."
    how_to_allow_reading: str = "Let healer's identity read this cloud's machines."
    how_to_allow_ending: str = "Let healer's identity end this cluster's machines."
    how_to_allow_rebooting: str = "Let healer's identity reboot this cluster's machines."
    reboot_command: Callable[[list[str], str], str] = lambda place, name: "the cloud's console"
    list_command: Callable[[list[str], str | None], str] = lambda place, scale_set: "the cloud's list of machines"
