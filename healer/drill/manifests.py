"""The objects that a drill makes."""

from healer.drill.proposal import Proposal
from healer.kube.wire import Json
from healer.model import names
from healer.model.drills import Drill

EXPIRES_AFTER = "1h"
MOST_CPUS = 4  # of one machine
_USER = 65532

# The first pod leaves its uid on the disk. Each pod reports the uid that it finds there, in its own status.
_MARK = '[ -s first-pod ] || { echo "$POD_UID" > first-pod && sync; }; cat first-pod > "$REPORT"'
_WRITE = "trap exit TERM; while date > last-write; do sleep 1; done"


def namespace(drill: Drill) -> Json:
    labels = drill.labels | {"pod-security.kubernetes.io/enforce": "restricted"}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": drill.namespace, "labels": labels}}


def node_pool(proposal: Proposal, name: str) -> Json:
    drill = proposal.drill
    provider = proposal.provider
    template = {
        "nodeClassRef": {
            "group": provider.class_crd.partition(".")[2],
            "kind": provider.class_kind,
            "name": proposal.node_class.name,
        },
        "requirements": [
            {"key": provider.cpu_label, "operator": "In", "values": ["2", str(MOST_CPUS)]},
            {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
            {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]},
        ],
        "taints": [{"key": names.DRILL, "value": drill.id, "effect": "NoSchedule"}],
        "expireAfter": EXPIRES_AFTER,
    }
    annotations = {names.IGNORE: "true"} if name == drill.twins_pool else {}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name, "labels": drill.labels, "annotations": annotations},
        "spec": {
            "template": {"metadata": {"labels": drill.labels}, "spec": template},
            # The dead machine counts until it has been cleared, so there must be room for its successor.
            "limits": {"cpu": str(2 * MOST_CPUS)},
            "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "15m"},
        },
    }


def stateful_set(proposal: Proposal, name: str, pool: str) -> Json:
    drill = proposal.drill
    labels = drill.labels | {"app.kubernetes.io/name": name}
    pod = {
        "nodeSelector": {names.POOL_LABEL: pool},
        "tolerations": [{"key": names.DRILL, "value": drill.id, "effect": "NoSchedule"}],
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "fsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "initContainers": [_container("mark", _MARK, proposal.image)],
        "containers": [_container("write", _WRITE, proposal.image)],
    }
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": proposal.storage_class,
        "resources": {"requests": {"storage": "1Gi"}},
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "serviceName": name,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    }


def _container(name: str, script: str, image: str) -> Json:
    return {
        "name": name,
        "image": image,
        "command": ["sh", "-c", script],
        "workingDir": "/data",
        "env": [
            {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
            {"name": "REPORT", "value": "/dev/termination-log"},
        ],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
