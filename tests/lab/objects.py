"""Builders of Kubernetes' own objects, as a live cluster holds them. They return dicts and do no I/O."""

import hashlib
import uuid

from .clock import Age, ago, ago_micro, seconds

CSI_DRIVER = "ebs.csi.aws.com"
CSI_NODE_ID = "csi.alpha.kubernetes.io/node-id"
ATTACHER_FINALIZER = "external-attacher/ebs-csi-aws-com"
CAPACITY = {"cpu": "2", "memory": "8Gi", "pods": "29"}
READY_REASONS = {
    "True": ("KubeletReady", "kubelet is posting ready status"),
    "False": ("KubeletNotReady", "container runtime is down"),
    "Unknown": ("NodeStatusUnknown", "Kubelet stopped posting node status."),
}
READINESS_TAINTS = {"False": "node.kubernetes.io/not-ready", "Unknown": "node.kubernetes.io/unreachable"}


def compact(**fields) -> dict:
    """Leaves out what is unset or empty, as the API server does."""
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


def suffix() -> str:
    return uuid.uuid4().hex[:5]


def metadata(name: str, namespace: str | None = None, *, age: Age = "2h", deleting: Age | None = None, **more) -> dict:
    deletion = {} if deleting is None else {"deletionTimestamp": ago(deleting), "deletionGracePeriodSeconds": 0}
    return compact(name=name, namespace=namespace, uid=str(uuid.uuid4()), creationTimestamp=ago(age), **deletion | more)


def resource(api_version: str, kind: str, meta: dict, **body) -> dict:
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, **body}


def reference(obj: dict) -> dict:
    meta = obj["metadata"]
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": meta["name"], "uid": meta["uid"]}


def owned_by(obj: dict | None) -> list[dict]:
    return [reference(obj) | {"blockOwnerDeletion": True}] if obj else []


def condition(kind: str, status: bool | str = True, age: Age = "2h", reason: str | None = None, message="") -> dict:
    return {
        "type": kind,
        "status": str(status),
        "lastTransitionTime": ago(age),
        "reason": reason or kind,
        "message": message,
    }


def conditions(given: dict) -> list[dict]:
    """From {type: (status, age, reason, message)}, where a tuple may stop early or be a bare status."""
    return [condition(kind, *(value if isinstance(value, tuple) else (value,))) for kind, value in given.items()]


def ready_condition(status: bool | str, since: Age, reason: str | None = None) -> dict:
    usual, message = READY_REASONS[str(status)]
    if reason == "NodeStatusNeverUpdated":
        message = "Kubelet never posted node status."
    heartbeat = ago(0 if str(status) == "True" else since)
    return condition("Ready", status, since, reason or usual, message) | {"lastHeartbeatTime": heartbeat}


def readiness_taints(status: bool | str, since: Age) -> list[dict]:
    key = READINESS_TAINTS.get(str(status))
    return [{"key": key, "effect": effect, "timeAdded": ago(since)} for effect in ("NoSchedule", "NoExecute") if key]


def namespace(name: str) -> dict:
    meta = metadata(name, age="30d", labels={"kubernetes.io/metadata.name": name})
    return resource("v1", "Namespace", meta, spec={"finalizers": ["kubernetes"]}, status={"phase": "Active"})


def node(name, provider_id, *, age="2h", ready=True, since=None, reason=None, extra=None, taints=(), **meta) -> dict:
    """`extra` holds more conditions, and `meta` whatever `metadata` takes."""
    since = age if since is None else since
    calm = {kind: (False, age, f"KubeletHasNo{kind}") for kind in ("MemoryPressure", "DiskPressure", "PIDPressure")}
    others = {kind: value for kind, value in (calm | (extra or {})).items() if kind != "Ready"}
    return resource(
        "v1",
        "Node",
        metadata(name, age=age, **meta),
        spec=compact(providerID=provider_id, taints=[*taints, *readiness_taints(ready, since)]),
        status={
            "capacity": dict(CAPACITY),
            "allocatable": dict(CAPACITY),
            "conditions": [*conditions(others), ready_condition(ready, since, reason)],
            "addresses": [{"type": "Hostname", "address": name}],
            "nodeInfo": {
                "kubeletVersion": "v1.34.3",
                "operatingSystem": "linux",
                "architecture": "amd64",
                "bootID": "1",
            },
        },
    )


def lease(name: str, namespace="kube-node-lease", *, renewed: Age = 0, holder=None, duration=40, **meta) -> dict:
    spec = {"holderIdentity": holder or name, "leaseDurationSeconds": duration, "renewTime": ago_micro(renewed)}
    return resource("coordination.k8s.io/v1", "Lease", metadata(name, namespace, **meta), spec=spec)


def pod(
    name: str,
    node_name: str | None,
    *,
    namespace="default",
    daemon=False,
    static=False,
    terminating: Age | None = None,
    phase="Running",
    ready=True,
    grace: Age = 30,
    started: Age = "1h",
    labels=None,
    annotations=None,
    finalizers=None,
    owner: str | None = "ReplicaSet",
    claims=(),
    volumes=(),
    tolerations=None,
    requests=None,
    image="registry.example/app:1",
) -> dict:
    """`terminating` is how long ago it was deleted. Its deletionTimestamp is that moment plus the grace period."""
    grace = int(seconds(grace))
    started = max(seconds(started), seconds(terminating or 0))
    annotations = (annotations or {}) | ({"kubernetes.io/config.mirror": suffix()} if static else {})
    meta = metadata(name, namespace, age=started, labels=labels, annotations=annotations, finalizers=finalizers)
    if terminating is not None:
        meta |= {"deletionTimestamp": ago(seconds(terminating) - grace), "deletionGracePeriodSeconds": grace}
    if owner and not static:
        owner_ref = {"apiVersion": "apps/v1", "kind": "DaemonSet" if daemon else owner, "controller": True}
        meta["ownerReferences"] = [owner_ref | {"name": name.rpartition("-")[0] or name, "uid": str(uuid.uuid4())}]
    sources = [*({"persistentVolumeClaim": {"claimName": claim}} for claim in claims), *volumes]
    mounts = [{"name": f"volume-{number}", "mountPath": f"/mnt/{number}"} for number in range(len(sources))]
    spec = compact(
        nodeName=node_name,
        terminationGracePeriodSeconds=grace,
        containers=[{"name": "main", "image": image, "resources": compact(requests=requests), "volumeMounts": mounts}],
        volumes=[{"name": mount["name"]} | source for mount, source in zip(mounts, sources, strict=True)],
        tolerations=tolerations or ([{"operator": "Exists"}] if daemon else None),
    )
    status = {"phase": phase, "conditions": [condition("Ready", ready and phase == "Running", started)]}
    if node_name:
        status["startTime"] = ago(started)
    if phase == "Running":
        container = {"name": "main", "image": image, "imageID": "", "ready": ready, "restartCount": 0}
        status["containerStatuses"] = [container | {"state": {"running": {"startedAt": ago(started)}}}]
    return resource("v1", "Pod", meta, spec=spec, status=status)


def pending_pod(name: str, *, pool: str | None = None, since: Age = "1h", **options) -> dict:
    """One for which the scheduler has found no node."""
    waiting = pod(name, None, phase="Pending", started=since, **options)
    waiting["spec"] |= compact(nodeSelector=compact(**{"karpenter.sh/nodepool": pool}))
    waiting["status"]["conditions"] = [
        condition("PodScheduled", False, since, "Unschedulable", "0/3 nodes are available")
    ]
    return waiting


def webhook(name: str, *, resources=("nodes",), groups=("",), service="policy/webhook", **more) -> dict:
    namespace, service = service.split("/")
    hook = {
        "name": f"{name}.example.com",
        "clientConfig": {"service": {"namespace": namespace, "name": service}},
        "rules": [
            {"apiGroups": groups, "apiVersions": ["*"], "resources": resources, "operations": ["UPDATE", "DELETE"]}
        ],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    kind = "ValidatingWebhookConfiguration"
    return resource("admissionregistration.k8s.io/v1", kind, metadata(name), webhooks=[hook | more])


def endpoint_slice(service: str, *, ready: bool) -> dict:
    namespace, name = service.split("/")
    changed = {"endpoints.kubernetes.io/last-change-trigger-time": ago("1h")}
    meta = metadata(name, namespace, labels={"kubernetes.io/service-name": name}, annotations=changed)
    endpoints = [{"addresses": ["192.0.2.1"], "conditions": {"ready": ready}}]
    return resource("discovery.k8s.io/v1", "EndpointSlice", meta, addressType="IPv4", endpoints=endpoints)


def pdb(name: str, selector: dict, *, namespace="default", allowed=0, pods=1) -> dict:
    """Its status is filled in, so that evictions obey it without the disruption controller."""
    needed = max(pods - allowed, 0)
    status = {"currentHealthy": pods, "desiredHealthy": needed, "expectedPods": pods, "disruptionsAllowed": allowed}
    return resource(
        "policy/v1",
        "PodDisruptionBudget",
        metadata(name, namespace, generation=1),
        spec={"minAvailable": needed, "selector": {"matchLabels": selector}},
        status=status | {"observedGeneration": 1},
    )


def event(reason: str, about: dict, message="", *, age: Age = "1m", kind="Warning", count=1, source="karpenter"):
    """`about` is an object, or a reference such as {"kind": "NodeClaim", "name": "default-abcde"}."""
    if "metadata" in about:
        about = reference(about) | compact(namespace=about["metadata"].get("namespace"))
    return resource(
        "v1",
        "Event",
        metadata(f"{about['name']}.{uuid.uuid4().hex[:16]}", about.get("namespace", "default"), age=age),
        involvedObject=about,
        reason=reason,
        message=message,
        type=kind,
        count=count,
        firstTimestamp=ago(age),
        lastTimestamp=ago(age),
        source={"component": source},
        reportingComponent=source,
    )


def attachment_name(volume: str, node_name: str) -> str:
    """As the attach-detach controller derives it."""
    return "csi-" + hashlib.sha256(f"{volume}{CSI_DRIVER}{node_name}".encode()).hexdigest()


def attachment(
    node_name: str, *, volume: str | None = None, name: str | None = None, attached=True, on: str | None = None, **meta
) -> dict:
    """`on` is the machine, as the CSI attacher notes it: an instance's ID, or a VM's name."""
    volume = volume or f"pv-{suffix()}"
    driver = "disk.csi.azure.com" if on and not on.startswith("i-") else CSI_DRIVER
    meta |= {"annotations": {CSI_NODE_ID: on}} if on else {}
    return resource(
        "storage.k8s.io/v1",
        "VolumeAttachment",
        metadata(name or attachment_name(volume, node_name), **{"finalizers": [ATTACHER_FINALIZER]} | meta),
        spec={"attacher": driver, "nodeName": node_name, "source": {"persistentVolumeName": volume}},
        status={"attached": attached},
    )


def local_volume(name: str, node_name: str, phase="Bound") -> dict:
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node_name]}]}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "local": {"path": "/mnt/disk"}}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    spec |= {} if phase == "Available" else {"claimRef": {"namespace": "default", "name": f"data-{name}"}}
    return resource("v1", "PersistentVolume", metadata(name), spec=spec, status={"phase": phase})


def bound_volume(name: str, namespace="default", driver=CSI_DRIVER) -> list[dict]:
    """A CSIDriver, and a PersistentVolume bound to a claim of the same name."""
    modes, size = {"accessModes": ["ReadWriteOnce"]}, {"storage": "1Gi"}
    claim = resource(
        "v1",
        "PersistentVolumeClaim",
        metadata(name, namespace, annotations={"pv.kubernetes.io/bind-completed": "yes"}),
        spec=modes | {"volumeName": name, "resources": {"requests": size}},
        status=modes | {"phase": "Bound", "capacity": size},
    )
    spec = {"capacity": size, "csi": {"driver": driver, "volumeHandle": name}}
    spec["claimRef"] = reference(claim) | {"namespace": namespace}
    volume = resource("v1", "PersistentVolume", metadata(name), spec=modes | spec, status={"phase": "Bound"})
    return [resource("storage.k8s.io/v1", "CSIDriver", metadata(driver), spec={"attachRequired": True}), volume, claim]
