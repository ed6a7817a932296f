"""Where each kind lives on the API server."""

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
# Events about cluster-scoped objects are accepted only here.
EVENTS = "/api/v1/namespaces/default/events"


def core(namespace: str, plural: str) -> str:
    return f"/api/v1/namespaces/{namespace}/{plural}"


def leases(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def custom(crd: str, version: str, namespace: str | None = None) -> str:
    plural, group = crd.split(".", 1)
    return f"/apis/{group}/{version}{f'/namespaces/{namespace}' if namespace else ''}/{plural}"
