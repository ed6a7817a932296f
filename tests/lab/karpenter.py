"""Builders of what Karpenter makes: its objects, its labels and its cloud tags. They return dicts and do no I/O."""

from .clock import Age, ago
from .objects import CAPACITY, compact, conditions, metadata, owned_by, resource

FINALIZER = "karpenter.sh/termination"
NODE_CLASSES = {"aws": ("karpenter.k8s.aws", "EC2NodeClass"), "azure": ("karpenter.azure.com", "AKSNodeClass")}
INSTANCE_TYPES = {"aws": "m5.large", "azure": "Standard_D2s_v5"}
IMAGES = {"aws": "public.ecr.aws/karpenter/controller", "azure": "mcr.microsoft.com/aks/karpenter/controller"}


def node_class_ref(cloud: str, name: str, version: str) -> dict:
    group, kind = NODE_CLASSES[cloud]
    where = {"group": group} if version == "v1" else {"apiVersion": f"{group}/{version}"}
    return where | {"kind": kind, "name": name}


def requirement(key: str, *values: str) -> dict:
    return {"key": key, "operator": "In", "values": list(values)}


def labels(cloud: str, pool: str | None, node_class="default") -> dict:
    group, kind = NODE_CLASSES[cloud]
    own = {"karpenter.sh/nodepool": pool, "karpenter.sh/capacity-type": "spot", f"{group}/{kind.lower()}": node_class}
    return compact(**own)


def tags(cloud: str, cluster: str, pool: str | None, claim_name: str | None = None, node_class="default") -> dict:
    """On EC2 the claim's tag arrives only at registration, so leave `claim_name` out until then."""
    if cloud == "azure":
        found = {"karpenter.azure.com_cluster": cluster, "karpenter.sh_nodepool": pool, "compute.aks.billing": "linux"}
    else:
        found = {
            f"kubernetes.io/cluster/{cluster}": "owned",
            "eks:eks-cluster-name": cluster,
            "karpenter.sh/nodepool": pool,
            "karpenter.k8s.aws/ec2nodeclass": node_class,
            "karpenter.sh/nodeclaim": claim_name,
        }
    return compact(**found)


def node_class(name="default", cloud="aws", *, version=None, age: Age = "30d", status=None, **meta) -> dict:
    """`status` holds conditions, in the form that `objects.conditions` reads."""
    group, kind = NODE_CLASSES[cloud]
    version = version or ("v1" if cloud == "aws" else "v1beta1")
    spec = {"imageFamily": "Ubuntu2204"}
    if cloud == "aws":
        terms = [{"tags": {"karpenter.sh/discovery": "prod"}}]
        image = {"amiSelectorTerms": [{"alias": "al2023@latest"}]} if version == "v1" else {"amiFamily": "AL2023"}
        spec = image | {"role": "KarpenterNodeRole", "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms}
    return resource(
        f"{group}/{version}",
        kind,
        metadata(name, age=age, generation=1, **{"finalizers": [f"{group}/termination"]} | meta),
        spec=spec,
        status={"conditions": conditions({"Ready": (True, age)} | (status or {}))},
    )


def pool(
    name="default",
    cloud="aws",
    *,
    version="v1",
    age: Age = "30d",
    node_class="default",
    status=None,
    replicas=None,
    limits=None,
    resources=None,
    requirements=None,
    budgets=None,
    **meta,
) -> dict:
    healthy = dict.fromkeys(("ValidationSucceeded", "NodeClassReady"), (True, age))
    found = conditions(healthy | (status or {}))
    if "Ready" not in (status or {}):
        broken = [each for each in found if each["type"] in healthy and each["status"] != "True"]
        ready = (broken or found)[0] | {"type": "Ready", "reason": "UnhealthyDependents" if broken else "Ready"}
        found.append(ready)
    template = {
        "nodeClassRef": node_class_ref(cloud, node_class, version),
        "requirements": requirements or [requirement("karpenter.sh/capacity-type", "spot", "on-demand")],
    }
    return resource(
        f"karpenter.sh/{version}",
        "NodePool",
        metadata(name, age=age, generation=1, **meta),
        spec=compact(
            template={"spec": template}, replicas=replicas, limits=limits, disruption=compact(budgets=budgets)
        ),
        status=compact(conditions=found, resources=resources),
    )


def claim_conditions(age: Age, launched: bool, registered: bool, initialized: bool) -> dict:
    done, no_node = (True, age), ("Unknown", age, "NodeNotFound", "Node not registered with cluster")
    no_gpu = ("Unknown", age, "ResourceNotRegistered", 'Resource "nvidia.com/gpu" was requested but not registered')
    return {
        "Launched": done if launched else ("Unknown", age, "LaunchFailed", "creating instance failed"),
        "Registered": done if registered else no_node,
        "Initialized": done if initialized else no_gpu if registered else no_node,
        "Ready": done if initialized else ("Unknown", age, "ReconcilingDependents", "Initialized=Unknown"),
    }


def claim(
    name: str,
    provider_id: str | None,
    node_name: str | None = None,
    *,
    cloud="aws",
    version="v1",
    age: Age = "2h",
    owner: dict | None = None,
    node_class="default",
    zone: str | None = None,
    initialized=True,
    status=None,
    requests=None,
    used=True,
    spec=None,
    **meta,
) -> dict:
    """It is launched if it has a provider ID, and registered if it has a node's name. `spec` adds to the spec."""
    launched, registered = bool(provider_id), bool(node_name)
    initialized = initialized and registered
    zones = [requirement("topology.kubernetes.io/zone", zone)] if zone else []
    own = {
        "nodeClassRef": node_class_ref(cloud, node_class, version),
        "requirements": [requirement("node.kubernetes.io/instance-type", INSTANCE_TYPES[cloud]), *zones],
        "resources": {"requests": requests or {"cpu": "1", "memory": "1Gi", "pods": "4"}},
        **({"expireAfter": "720h"} if version == "v1" else {"kubelet": {"maxPods": 29}}),
    }
    return resource(
        f"karpenter.sh/{version}",
        "NodeClaim",
        metadata(name, age=age, generation=1, ownerReferences=owned_by(owner), **{"finalizers": [FINALIZER]} | meta),
        spec=own | (spec or {}),
        status=compact(
            providerID=provider_id,
            nodeName=node_name,
            capacity=dict(CAPACITY) if launched else None,
            allocatable=dict(CAPACITY) if launched else None,
            lastPodEventTime=ago(age) if used and initialized and version == "v1" else None,
            conditions=conditions(claim_conditions(age, launched, registered, initialized) | (status or {})),
        ),
    )


def overlay(name="default", *, capacity=None, requirements=(), weight=None, age: Age = "1d", status=None, **meta):
    return resource(
        "karpenter.sh/v1alpha1",
        "NodeOverlay",
        metadata(name, age=age, generation=1, **meta),
        spec={"requirements": list(requirements), **compact(capacity=capacity, weight=weight)},
        status={"conditions": conditions({"ValidationSucceeded": (True, age), "Ready": (True, age)} | (status or {}))},
    )


def deployment(
    version="1.14.1",
    provider="aws",
    *,
    replicas=1,
    ready: int | None = None,
    gates="",
    cluster="prod",
    name="karpenter",
    namespace="kube-system",
    age: Age = "30d",
    **meta,
) -> dict:
    selector = {"app.kubernetes.io/name": "karpenter", "app.kubernetes.io/instance": name}
    env = [compact(name="CLUSTER_NAME", value=cluster), {"name": "FEATURE_GATES", "value": gates}]
    container = {"name": "controller", "image": f"{IMAGES[provider]}:{version}@sha256:{'0' * 64}", "env": env}
    own = {"app.kubernetes.io/version": version, "helm.sh/chart": f"karpenter-{version}"}
    ready = replicas if ready is None else ready
    return resource(
        "apps/v1",
        "Deployment",
        metadata(name, namespace, age=age, generation=1, **{"labels": selector | own} | meta),
        spec={
            "replicas": replicas,
            "selector": {"matchLabels": selector},
            "template": {"metadata": {"labels": selector}, "spec": {"containers": [container]}},
        },
        status={"observedGeneration": 1, "replicas": ready, "readyReplicas": ready, "availableReplicas": ready},
    )
