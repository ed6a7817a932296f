"""Who healer is to the API server."""

from .control_plane import ControlPlane

USER = "healer"


def install(plane: ControlPlane) -> str:
    """Grants healer its rights, once for all tests, and returns its bearer token."""
    rbac = "rbac.authorization.k8s.io"
    plane.kube.create(
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "lab-healer"},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": USER}],
        }
    )
    return plane.tokens[USER]
