"""EC2, and Karpenter's provider for AWS. The releases are from its tags, upgrade guide and compatibility table."""

from datetime import timedelta

from healer.clouds.aws import ids
from healer.clouds.aws.error_codes import CHECK_JOINING, ERROR_CODES
from healer.clouds.aws.join_faults import JoinFault
from healer.model import names
from healer.model.causes import CauseCode
from healer.model.instance_ids import UNKNOWN_PLACE
from healer.model.provider import KnownFault, Need, Provider, Releases

EC2_CLASS_CRD = "ec2nodeclasses.karpenter.k8s.aws"
AUTO_MODE_CRD = "nodeclasses.eks.amazonaws.com"

_RELEASES = Releases(
    newest_known=(1, 15),
    first_with_claims=(0, 32, 0),
    class_came_with_v1=True,
    first_without_v1beta1=(1, 1, 0),
    first_with_gte=(1, 9, 0),
    stamps_status_checks=(1, 13, 0),
    acts_on_status_checks=(1, 12, 0),
    needs=(
        Need(names.OVERLAY_CRD, (1, 7, 0), gate="NodeOverlay"),
        Need(names.BUFFER_CRD, (1, 14, 0), gate="CapacityBuffer"),
    ),
    field_arrivals=(
        (EC2_CLASS_CRD, "spec.capacityReservationSelectorTerms", (1, 3, 0)),
        (names.POOL_CRD, "status.nodeClassObservedGeneration", (1, 4, 0)),
        (names.POOL_CRD, "spec.replicas", (1, 8, 0)),
        (EC2_CLASS_CRD, "spec.ipPrefixCount", (1, 8, 0)),
        (EC2_CLASS_CRD, "spec.placementGroupSelector", (1, 11, 0)),
        (EC2_CLASS_CRD, "spec.cpuOptions", (1, 13, 0)),
    ),
    known_faults=(
        KnownFault(
            name="stuck-spot-termination",
            since=(1, 12, 1),
            fixed_in=(1, 14, 1),
            hint="Karpenter can miss that a reclaimed instance is gone, and never finish the deletion. "
            "This is fixed in AWS provider 1.14.1; restarting Karpenter clears it.",
            shows_as=CauseCode.CONTROLLER_STUCK,
        ),
        KnownFault(
            name="topology-spread",
            since=(1, 8, 4),
            fixed_in=(1, 8, 5),
            hint="Karpenter can fail to schedule pods that have topology spread constraints. "
            "Only AWS provider 1.8.4 does so.",
        ),
    ),
    new_rights=(
        ((1, 7, 0), "iam:ListInstanceProfiles"),
        ((1, 11, 0), "ec2:DescribePlacementGroups"),
        ((1, 12, 0), "ec2:DescribeInstanceStatus"),
    ),
    drift_every_node=((1, 12, 0),),
    least_for_kubernetes={
        (1, 31): (1, 0, 5),
        (1, 32): (1, 2, 0),
        (1, 33): (1, 5, 0),
        (1, 34): (1, 6, 0),
        (1, 35): (1, 9, 0),
        (1, 36): (1, 13, 0),
        (1, 37): (1, 15, 0),
    },
    retired_images=(("al2", (1, 32), "Move to AL2023 or Bottlerocket first."),),
)


def _list_command(place: list[str], scale_set: str | None) -> str:
    region = "" if place == [UNKNOWN_PLACE] else f" --region {place[0]}"
    return f"`aws ec2 describe-instances{region} --output json`"


def _reboot_command(place: list[str], name: str) -> str:
    return f"`aws ec2 reboot-instances --region {place[0]} --instance-ids {name}`"


PROVIDER = Provider(
    name="aws",
    title="AWS",
    cloud_title="EC2",
    parse_id=ids.parse_id,
    zone_in=ids.zone_in,
    foreign_id_mark="/fargate-",
    disk_driver="ebs.csi.aws.com",
    id_in_attachment=ids.id_in_attachment,
    karpenters_scope=ids.karpenters_scope,
    class_crd=EC2_CLASS_CRD,
    class_kind="EC2NodeClass",
    class_label="karpenter.k8s.aws/ec2nodeclass",
    cpu_label="karpenter.k8s.aws/instance-cpu",
    built_in_disk_driver="kubernetes.io/aws-ebs",
    repository="aws/karpenter-provider-aws",
    image_mark="public.ecr.aws/",
    hosted_class_crd=AUTO_MODE_CRD,
    releases=_RELEASES,
    shows_terminated=True,
    error_codes=ERROR_CODES,
    codes_of_own_room=("ReservationCapacityExceeded",),
    passing_codes=("Client.InternalError", "InstanceProfileNameInvalid", "InstanceTypeResolutionFailed"),
    weak_join_faults=(JoinFault.KUBELET_STARTED,),
    own_repair_after=timedelta(minutes=30),
    own_repair_overdue_after=timedelta(minutes=55),
    own_repair_conditions=(
        "Ready",
        "KernelReady",
        "NetworkingReady",
        "StorageReady",
        "ContainerRuntimeReady",
        "AcceleratedHardwareReady",
    ),
    is_rebooted_unasked=True,
    how_to_check_joining=CHECK_JOINING,
    how_to_allow_reading="Give healer credentials of the cluster's account that allow ec2:DescribeInstances.",
    how_to_allow_ending="Allow ec2:TerminateInstances on instances with this cluster's tags.",
    how_to_allow_rebooting="Allow ec2:RebootInstances on instances with this cluster's tags.",
    reboot_command=_reboot_command,
    list_command=_list_command,
)
