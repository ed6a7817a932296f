"""Small stand-ins for Karpenter's CRDs, with the served and stored versions of real releases.

HEALER_TEST_CRDS may name a folder that has the published CRDs, in one subfolder for each release. They are then
used instead.
"""

import copy
import functools
import os
from pathlib import Path

import yaml

from .kube import RESOURCES

DEFAULT = "aws-v1.14.1"
NODECLAIMS = "nodeclaims.karpenter.sh"

_AWS = ("NodePool", "NodeClaim", "EC2NodeClass")
_AZURE = {"NodePool": ["v1"], "NodeClaim": ["v1"], "AKSNodeClass": ["v1beta1", "v1alpha2"]}
_OVERLAY = {"NodeOverlay": ["v1alpha1"]}
# Every version is served, and the first is stored.
RELEASES = {
    "aws-v0.36.0": {kind: ["v1beta1"] for kind in _AWS},
    "aws-v1.0.8": {kind: ["v1", "v1beta1"] for kind in _AWS},
    "aws-v1.1.1": {kind: ["v1"] for kind in _AWS},
    "aws-v1.12.1": {kind: ["v1"] for kind in _AWS} | _OVERLAY,
    "aws-v1.14.1": {kind: ["v1"] for kind in _AWS} | _OVERLAY | {"CapacityBuffer": ["v1beta1"]},
    "azure-v1.6.8": _AZURE,
    "azure-v1.7.1": _AZURE | _OVERLAY,
}

STRING = {"type": "string"}
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
# Typed, because what a repair of old claims must get past is this schema's pruning, default and rules.
CLAIM_SPEC = {
    "type": "object",
    "required": ["nodeClassRef", "requirements"],
    "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "spec is immutable"}],
    "properties": {
        "expireAfter": STRING | {"default": "720h"},
        "terminationGracePeriod": STRING,
        "nodeClassRef": {
            "type": "object",
            "required": ["group", "kind", "name"],
            "properties": {"group": STRING, "kind": STRING, "name": STRING},
        },
        "resources": ANYTHING,
        **{name: {"type": "array", "items": ANYTHING} for name in ("requirements", "taints", "startupTaints")},
    },
}


def release(name: str, *, webhook: bool = False) -> dict[str, dict]:
    """A release's CRDs by name. Conversion is off unless asked for, since no webhook runs here."""
    folder = os.environ.get("HEALER_TEST_CRDS")
    if folder:
        manifests = copy.deepcopy(_published(Path(folder) / name))
    else:
        manifests = copy.deepcopy([_own(name, kind, versions) for kind, versions in RELEASES[name].items()])
    for manifest in manifests:
        if not webhook and "conversion" in manifest["spec"]:
            manifest["spec"]["conversion"] = {"strategy": "None"}
    return {manifest["metadata"]["name"]: manifest for manifest in manifests}


def storage_version(manifest: dict) -> str:
    return next(version["name"] for version in manifest["spec"]["versions"] if version["storage"])


def file_name(manifest: dict) -> str:
    """What the providers' repositories call the file."""
    return f"{manifest['spec']['group']}_{manifest['spec']['names']['plural']}.yaml"


@functools.cache
def _published(folder: Path) -> list[dict]:
    if not (files := sorted(folder.glob("*.yaml"))):
        raise FileNotFoundError(f"HEALER_TEST_CRDS has no CRDs in {folder}")
    return [yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in files]


def _own(release_name: str, kind: str, versions: list[str]) -> dict:
    resource = RESOURCES[kind]
    spec = {
        "group": resource.group,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "names": {"kind": kind, "listKind": f"{kind}List", "plural": resource.plural, "singular": kind.lower()},
        "versions": [_version(release_name, kind, version, version == versions[0]) for version in versions],
    }
    if release_name == "aws-v1.0.8":
        service = {"name": "karpenter", "namespace": "kube-system", "port": 8443}
        hook = {"conversionReviewVersions": ["v1beta1", "v1"], "clientConfig": {"service": service}}
        spec["conversion"] = {"strategy": "Webhook", "webhook": hook}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": spec,
    }


def _version(release_name: str, kind: str, version: str, storage: bool) -> dict:
    schema = {
        "type": "object",
        "description": f"A stand-in for the {kind} of {release_name}.",  # so that releases differ, as real ones do
        "properties": {"spec": CLAIM_SPEC if (kind, version) == ("NodeClaim", "v1") else ANYTHING, "status": ANYTHING},
    }
    return {
        "name": version,
        "served": True,
        "storage": storage,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    }
