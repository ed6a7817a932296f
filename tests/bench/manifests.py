"""A member's objects, as heavy as a live cluster's: a Node weighs about 10 kB."""

from tests.lab import karpenter, objects
from tests.lab.clock import ago
from tests.lab.ec2 import REGION
from tests.lab.long_names import longest

from .member import Member, digest

AGE, DEAD_FOR = "5h", "3h"
STUCK_NAMESPACE = longest("stuck", 63)
_AHEAD = -86400  # two cores cannot serve 500 renewals a second, and healer does not watch Leases
_HASHES = {
    "karpenter.k8s.aws/ec2nodeclass-hash": "11406725843125094417",
    "karpenter.k8s.aws/ec2nodeclass-hash-version": "v4",
    "karpenter.sh/nodepool-hash": "6204318857741203958",
    "karpenter.sh/nodepool-hash-version": "v3",
}
_HARDWARE = {
    "category": "m",
    "cpu": "2",
    "cpu-manufacturer": "intel",
    "ebs-bandwidth": "4750",
    "family": "m5",
    "generation": "5",
    "hypervisor": "nitro",
    "memory": "8192",
    "network-bandwidth": "750",
    "size": "large",
}
_IMAGES = [
    {
        "names": [f"registry.example/team/service-{n}@sha256:{digest(n)}", f"registry.example/team/service-{n}:1.{n}"],
        "sizeBytes": 20_000_000 + n * 7_654_321,
    }
    for n in range(22)
]


def _fields(value: object) -> dict:
    if isinstance(value, dict):
        return {f"f:{key}": _fields(inner) for key, inner in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict) and "type" in value[0]:
        return {f'k:{{"type":"{item["type"]}"}}': {".": {}} | _fields(item) for item in value}
    return {}


def _managed(obj: dict, manager: str, status_manager: str | None = None) -> dict:
    """Adds managedFields, which make up a third of a real object."""
    meta = obj["metadata"]
    own = {key: meta[key] for key in ("labels", "annotations", "finalizers", "ownerReferences") if key in meta}
    entry = {"operation": "Update", "apiVersion": obj["apiVersion"], "time": ago(AGE), "fieldsType": "FieldsV1"}
    meta["managedFields"] = [entry | {"manager": manager, "fieldsV1": _fields({"metadata": own, "spec": obj["spec"]})}]
    if status_manager:
        status = {"manager": status_manager, "subresource": "status", "fieldsV1": _fields({"status": obj["status"]})}
        meta["managedFields"].append(entry | status)
    return obj


def _labels(member: Member) -> dict:
    return {
        **karpenter.labels(member.cloud, member.pool),
        **{f"karpenter.k8s.aws/instance-{key}": value for key, value in _HARDWARE.items()},
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": karpenter.INSTANCE_TYPES["aws"],
        "topology.kubernetes.io/region": REGION,
        "topology.kubernetes.io/zone": member.zone,
    }


def claim(member: Member, pool: dict, *, ghost: bool = False) -> dict:
    built = karpenter.claim(
        member.claim_name,
        member.provider_id,
        member.name,
        age=AGE,
        deleting=DEAD_FOR if ghost else None,
        cloud=member.cloud,
        owner=pool,
        zone=member.zone,
        labels=_labels(member),
        annotations=_HASHES,
    )
    return _managed(built, "karpenter", "karpenter")


def node(member: Member, owner: dict, *, ghost: bool = False) -> dict:
    built = objects.node(
        member.name,
        member.provider_id,
        age=AGE,
        **({"ready": "Unknown", "since": DEAD_FOR, "deleting": DEAD_FOR} if ghost else {}),
        labels={
            **_labels(member),
            "karpenter.sh/initialized": "true",
            "karpenter.sh/registered": "true",
            "kubernetes.io/hostname": member.name,
            "topology.ebs.csi.aws.com/zone": member.zone,
        },
        annotations={
            **_HASHES,
            "alpha.kubernetes.io/provided-node-ip": member.address,
            "csi.volume.kubernetes.io/nodeid": f'{{"{objects.CSI_DRIVER}":"{member.instance_id}"}}',
            "node.alpha.kubernetes.io/ttl": "0",
            "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        },
        finalizers=[karpenter.FINALIZER],
        ownerReferences=objects.owned_by(owner),
    )
    status = built["status"]
    status["images"] = _IMAGES
    status["addresses"] += [
        {"type": "InternalIP", "address": member.address},
        {"type": "InternalDNS", "address": member.name},
    ]
    status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": 10250}}
    status["nodeInfo"] |= {
        "bootID": member.uuid_of("boot"),
        "machineID": member.uuid_of("system").replace("-", ""),
        "systemUUID": member.uuid_of("system"),
        "containerRuntimeVersion": "containerd://2.1.4",
        "kernelVersion": "6.12.46-66.121.amzn2023.x86_64",
        "osImage": "Amazon Linux 2023",
    }
    return _managed(built, "karpenter", "kubelet")


def lease(member: Member, owner: dict, *, ghost: bool = False) -> dict:
    built = objects.lease(
        member.name, age=AGE, renewed=DEAD_FOR if ghost else _AHEAD, ownerReferences=objects.owned_by(owner)
    )
    return _managed(built, "kubelet")


def pod(member: Member, number: int) -> dict:
    return objects.pod(f"app-{member.number:05x}-{number}", member.name)


def stuck_workload(member: Member) -> str:
    """With a pod's number it makes the longest name that Kubernetes allows."""
    return longest(member.number, 251)


def stuck_pod(member: Member, number: int) -> dict:
    name = f"{stuck_workload(member)}-{number}"
    return objects.pod(name, member.name, namespace=STUCK_NAMESPACE, terminating=DEAD_FOR, grace="24h")
