"""From a cloud's description of a machine to healer's record of it. No SDK, so that saved files can use it too."""

from collections.abc import Mapping
from typing import Any

from healer.model import names
from healer.model.durations import parse_time
from healer.model.machines import Machine, MachineId, MachineState, parse_provider_id

EC2_KARPENTER_TAGS = (names.POOL_LABEL, "karpenter.k8s.aws/ec2nodeclass", "karpenter.sh/nodeclaim")
_EC2_OWNER_PREFIX = "kubernetes.io/cluster/"
_EC2_STATES = {
    "pending": MachineState.RUNNING,
    "running": MachineState.RUNNING,
    "shutting-down": MachineState.RUNNING,  # it can stick there, still writing to its disks
    "stopping": MachineState.STOPPED,
    "stopped": MachineState.STOPPED,
    "terminated": MachineState.GONE,
}
_AZURE_STOPPED = ("stopping", "stopped", "deallocating", "deallocated", "hibernated")


def ec2_machine(
    machine: MachineId,
    state: str,
    tags: Mapping[str, str],
    *,
    launched: str | None,
    zone: str | None,
    size: str | None,
    hostname: str | None,
    managed: bool,
) -> Machine:
    owners = {key.removeprefix(_EC2_OWNER_PREFIX) for key in tags if key.startswith(_EC2_OWNER_PREFIX)}
    owners |= {tags[key] for key in ("eks:eks-cluster-name", "karpenter.sh/managed-by") if key in tags}
    return Machine(
        id=machine,
        state=_EC2_STATES.get(state, MachineState.UNKNOWN),
        detail=state if state in _EC2_STATES else f"the unfamiliar state {state!r}",
        ending=state == "shutting-down",
        launched=parse_time(launched),
        zone=zone,
        size=size,
        hostname=hostname or None,
        karpenter=any(key in tags for key in EC2_KARPENTER_TAGS),
        clusters=tuple(sorted(owners)),
        pool=tags.get(names.POOL_LABEL),
        claim=tags.get("karpenter.sh/nodeclaim"),
        auto_mode=managed or "eks:kubernetes-node-pool-name" in tags or "eks:kubernetes-node-class-name" in tags,
    )


def azure_machine(vm: Mapping[str, Any]) -> Machine:
    """From Resource Manager's form, or the flattened one that `az` prints. Raises ValueError."""
    machine = parse_provider_id(str(vm.get("id")))
    if machine is None:
        raise ValueError(f"{vm.get('id')!r} is not the ID of a virtual machine")
    properties = vm.get("properties") or vm
    tags = {key.lower(): value for key, value in (vm.get("tags") or {}).items()}
    codes = [str(status.get("code")) for status in (properties.get("instanceView") or {}).get("statuses") or []]
    powers = [code.split("/")[1] for code in codes if code.startswith("PowerState/")]
    power = powers[0] if powers else str(vm.get("powerState") or "").removeprefix("VM ")
    # Failed describes the last operation; such a VM may well be running.
    is_deleting = str(properties.get("provisioningState")).lower() == "deleting"
    zones, cluster = vm.get("zones"), tags.get("karpenter.azure.com_cluster")
    via_machine_api = tags.get("karpenter.azure.com_aksmachine_nodeclaim")
    return Machine(
        id=machine,
        state=MachineState.STOPPED if power in _AZURE_STOPPED else MachineState.RUNNING,
        detail="deleting" if is_deleting else power or "existing",
        ending=is_deleting,
        launched=parse_time(str(properties.get("timeCreated"))),
        zone=f"{vm.get('location')}-{zones[0]}" if zones else None,
        size=(properties.get("hardwareProfile") or {}).get("vmSize"),
        hostname=(properties.get("osProfile") or {}).get("computerName"),
        karpenter=cluster is not None or "karpenter.sh_nodepool" in tags,
        clusters=(cluster,) if cluster else (),
        pool=tags.get("karpenter.sh_nodepool"),
        claim=via_machine_api,
        via_machine_api=via_machine_api is not None,
    )
