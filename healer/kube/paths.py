"""Where each kind lives on the API server."""

# Events about cluster-scoped objects are accepted only here.
EVENTS = "/api/v1/namespaces/default/events"


def core(namespace: str, plural: str) -> str:
    return f"/api/v1/namespaces/{namespace}/{plural}"


def leases(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def custom(crd: str, version: str, namespace: str | None = None) -> str:
    plural, group = crd.split(".", 1)
    return f"/apis/{group}/{version}{f'/namespaces/{namespace}' if namespace else ''}/{plural}"
