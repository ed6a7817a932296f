"""Who healer is to the API server: the chart's own service account, so that a missing permission fails a test."""

from healer.rules import RULES

from . import chart
from .clock import wait_until
from .control_plane import ControlPlane
from .kube import RBAC

RELEASE, NAMESPACE = "healer", "kube-system"
USER = f"system:serviceaccount:{NAMESPACE}:{RELEASE}"
# The widest roles that the chart grants. Only the roles are installed, so nothing ever reads these sources.
VALUES = {
    "kind": "Deployment",
    "dryRun": False,
    "policy": {
        "rules": {rule: {"mode": "heal"} for rule in RULES},
        "crds": {
            "sources": [
                {"type": "directory", "path": "/etc/healer/crds"},
                {"type": "helm"},
                {"type": "backup"},
                {"type": "url", "template": "https://mirror.example/{file}"},
                {"type": "upstream"},
            ]
        },
    },
}
# The tests run healer as from a laptop, where it looks for the installation. A pod knows its namespace.
LAPTOP = "lab-laptop-finds-the-installation"
LAPTOP_ACCESS = [
    {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {"name": LAPTOP},
        "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}],
    },
    {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": LAPTOP},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": LAPTOP},
        "subjects": [{"kind": "ServiceAccount", "name": RELEASE, "namespace": NAMESPACE}],
    },
]


def _access() -> list[dict]:
    return [each for each in chart.render(VALUES, RELEASE, NAMESPACE) if each["kind"] in chart.ACCESS_KINDS]


def uninstall(plane: ControlPlane) -> None:
    """Makes room for the chart itself, whose cluster-wide objects may have the same names."""
    for manifest in _access():
        plane.kube.delete(chart.collection(manifest), manifest["metadata"]["name"])


def install(plane: ControlPlane) -> str:
    """Grants healer its rights, once for all tests, and returns its bearer token."""
    for manifest in _access() + LAPTOP_ACCESS:
        plane.kube.request("POST", chart.collection(manifest), manifest)
    token = plane.kube.token(RELEASE, NAMESPACE)

    def is_confined() -> bool:
        path = f"/api/v1/namespaces/{NAMESPACE}/configmaps?dryRun=All"
        return b"only its own" in plane.kube.send("POST", path, {"metadata": {"name": "other"}}, token=token).data

    wait_until(is_confined, what="the admission policy to take effect")
    return token
