"""The Helm chart, through real helm."""

import json
import subprocess
import tempfile
from pathlib import Path

import yaml

from .binaries import binary

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm" / "healer"
ACCESS_KINDS = {
    "ServiceAccount",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
}


class HelmError(Exception):
    pass


def helm(*args, values: dict | str | None = None, kubeconfig: Path | None = None) -> subprocess.CompletedProcess[str]:
    """`values` is a dict or YAML text. Without `kubeconfig`, helm knows of no cluster."""
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "KUBECONFIG": str(kubeconfig or Path(home, "none"))}
        text = json.dumps(values) if isinstance(values, dict) else values
        command = [binary("helm"), *args, *(() if values is None else ("--values", "-"))]
        result = subprocess.run(command, input=text, env=env, capture_output=True, text=True, timeout=120, check=False)
    if result.returncode:
        raise HelmError(result.stderr + result.stdout)
    return result


def render(values: dict | str | None = None, release: str = "healer", namespace: str = "healer") -> list[dict]:
    text = helm("template", release, CHART, "--namespace", namespace, values=values).stdout
    return [manifest for manifest in yaml.safe_load_all(text) if manifest]


def collection(manifest: dict) -> str:
    """The path to which an object is posted."""
    version, kind, namespace = manifest["apiVersion"], manifest["kind"], manifest["metadata"].get("namespace")
    plural = f"{kind.lower()}s".replace("policys", "policies")
    return "/".join(
        ["/apis" if "/" in version else "/api", version, *(("namespaces", namespace) if namespace else ()), plural]
    )
