"""Azure, and Karpenter's provider for it. The releases are from its tags."""

from datetime import timedelta
from shlex import quote

from healer.clouds.azure import error_codes, ids
from healer.model import names
from healer.model.causes import CauseCode
from healer.model.provider import KnownFault, Need, Provider, Releases

AKS_CLASS_CRD = "aksnodeclasses.karpenter.azure.com"

_RELEASES = Releases(
    newest_known=(1, 14),
    first_with_claims=(0, 3, 0),
    first_with_v1=(0, 7, 0),
    needs=(Need(names.OVERLAY_CRD, (1, 7, 0), gate="NodeOverlay"), Need(names.OVERLAY_CRD, (1, 7, 2))),
    field_arrivals=(
        (AKS_CLASS_CRD, "spec.fipsMode", (1, 6, 2)),
        (AKS_CLASS_CRD, "spec.localDNS", (1, 6, 7)),
        (names.POOL_CRD, "spec.replicas", (1, 10, 0)),
        (AKS_CLASS_CRD, "spec.linuxOSConfig", (1, 10, 0)),
        (AKS_CLASS_CRD, "spec.gpu", (1, 12, 0)),
    ),
    known_faults=(
        KnownFault(
            name="overlay-launch",
            since=(1, 7, 0),
            fixed_in=(1, 12, 0),
            hint="From 1.7, the Azure provider ignores a NodeOverlay's added capacity at launch, so every claim that "
            "requests it fails. This is fixed in Azure provider 1.12.0.",
            shows_as=CauseCode.OVERLAY,
        ),
    ),
)


def _list_command(place: list[str], scale_set: str | None) -> str:
    listing = f"vmss list-instances -n {scale_set}" if scale_set else "vm list -d"
    return f"`az {listing} -g {place[1]} --subscription {place[0]} -o json`"


def _reboot_command(place: list[str], name: str) -> str:
    return f"`az vm restart -g {quote(place[1])} -n {quote(name)} --subscription {place[0]}`"


PROVIDER = Provider(
    name="azure",
    title="Azure",
    cloud_title="Azure",
    parse_id=ids.parse_id,
    node_name_prefix="aks-",
    disk_driver="disk.csi.azure.com",
    id_in_attachment=ids.id_in_attachment,
    karpenters_scope=ids.karpenters_scope,
    class_crd=AKS_CLASS_CRD,
    class_kind="AKSNodeClass",
    class_label="karpenter.azure.com/aksnodeclass",
    cpu_label="karpenter.azure.com/sku-cpu",
    built_in_disk_driver="kubernetes.io/azure-disk",
    repository="Azure/karpenter-provider-azure",
    image_mark="/aks/",
    setting_mark="AZURE_NODE_RESOURCE_GROUP",
    can_be_managed=True,
    releases=_RELEASES,
    not_found_names_the_machine=True,
    error_codes=error_codes.ERROR_CODES,
    error_phrases=error_codes.PHRASES,
    refusal_without_a_code=error_codes.REFUSED,
    no_size_left=error_codes.NO_SIZE_LEFT,
    own_repair_overdue_after=timedelta(minutes=35),  # it waits 20 minutes less than on AWS
    passing_codes=("InstanceTypeResolutionFailed",),
    spot_notice_condition="PreemptionScheduled",
    own_repair_conditions=("Ready", names.AKS_NODE_HEALTHY),
    repair_events=tuple(
        f"Node{repair}{stage}" for repair in ("Reboot", "Reimage", "Redeploy") for stage in ("Start", "End", "Error")
    ),
    how_to_check_joining="Check that the subnet reaches the API server on port 443, also by its authorized IP ranges, "
    "and that Karpenter's bootstrap token has not expired.",
    how_to_allow_reading="Give healer's identity Microsoft.Compute/virtualMachines/read on that resource group.",
    how_to_allow_ending="Allow Microsoft.Compute/virtualMachines/delete on that resource group.",
    how_to_allow_rebooting="Allow Microsoft.Compute/virtualMachines/restart/action on that resource group.",
    reboot_command=_reboot_command,
    list_command=_list_command,
)
