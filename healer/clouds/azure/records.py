"""From Azure's description of a VM to healer's record of it. No SDK, so that saved files can use it too."""

import re
from collections.abc import Mapping
from typing import Any

from healer.clouds.azure.ids import parse_id
from healer.clouds.dumps import DumpFormat
from healer.model.durations import parse_time
from healer.model.instances import NO_STATE_GIVEN, Instance, InstanceState

_STOPPED = ("stopping", "stopped", "deallocating", "deallocated", "hibernated")


def azure_instance(vm: Mapping[str, Any]) -> Instance:
    """Read a VM in Resource Manager's form, or the flattened one that `az` prints. Raises ValueError."""
    instance = parse_id(str(vm.get("id")))
    if instance is None:
        raise ValueError(f"{vm.get('id')!r} is not the ID of a virtual machine")
    properties = vm.get("properties") or vm
    tags = {key.lower(): value for key, value in (vm.get("tags") or {}).items()}
    statuses = (properties.get("instanceView") or {}).get("statuses") or []
    codes = [str(status.get("code")) for status in statuses]
    # Azure dates only a VM's last operation, of which starting and deallocating are two.
    operated = max(filter(None, (parse_time(str(status.get("time"))) for status in statuses)), default=None)
    powers = [code.split("/")[1] for code in codes if code.startswith("PowerState/")]
    power = powers[0] if powers else str(vm.get("powerState") or "").removeprefix("VM ")
    # Failed describes the last operation; such a VM may well be running.
    provisioning = str(properties.get("provisioningState")).lower()
    is_deleting = provisioning == "deleting"
    zones = vm.get("zones")
    cluster = tags.get("karpenter.azure.com_cluster")
    via_machine_api = tags.get("karpenter.azure.com_aksmachine_nodeclaim")
    return Instance(
        id=instance,
        state=InstanceState.STOPPED if power in _STOPPED else InstanceState.RUNNING,
        detail="deleting" if is_deleting else power or ("failed" if provisioning == "failed" else NO_STATE_GIVEN),
        ending=is_deleting,
        launched=parse_time(str(properties.get("timeCreated"))),
        data_disks=len((properties.get("storageProfile") or {}).get("dataDisks") or ()),
        restarted=None if power in _STOPPED else operated,
        stopped=operated if power == "deallocated" else None,
        zone=f"{vm.get('location')}-{zones[0]}" if zones else None,
        size=(properties.get("hardwareProfile") or {}).get("vmSize"),
        hostname=(properties.get("osProfile") or {}).get("computerName"),
        karpenter=cluster is not None or "karpenter.sh_nodepool" in tags,
        clusters=(cluster,) if cluster else (),
        pool=tags.get("karpenter.sh_nodepool"),
        claim=via_machine_api,
        via_machine_api=via_machine_api is not None,
        join_fault=_failed_bootstrap(properties.get("instanceView") or {}),
    )


def _failed_bootstrap(instance_view: Mapping[str, Any]) -> str | None:
    """The script's output can hold secrets, so its exit status is all that is kept."""
    for extension in instance_view.get("extensions") or ():
        if extension.get("name") == "cse-agent-karpenter":
            for status in extension.get("statuses") or ():
                if found := re.search(r"exit status=([1-9][0-9]{0,2})\b", str(status.get("message"))):
                    return f"ExitStatus{found[1]}"
    return None


def instances_in(value: Mapping[str, Any]) -> list[Any] | None:
    """Return the VM that this part of a saved file describes, or None if it is something else."""
    return [value] if isinstance(value.get("id"), str) and parse_id(value["id"]) else None


DUMPS = DumpFormat(page_key="value", instances_in=instances_in, read=azure_instance)
