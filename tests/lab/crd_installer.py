"""Brings the API server's CRDs to a wanted set, touching only those that differ."""

import contextlib

from . import crds
from .clock import wait_until
from .kube import RESOURCES, Kube, etcd_key

KIND = "CustomResourceDefinition"
GROUPS = {resource.group for kind, resource in RESOURCES.items() if resource.custom and kind != KIND}


class CrdInstaller:
    def __init__(self, kube: Kube):
        self._kube = kube
        self._installed: dict[str, tuple[dict, tuple]] = {}  # the manifest, and the fingerprint that it got

    def install(self, manifests: dict[str, dict], *, readable: bool = True) -> None:
        """Stored objects survive. Pass readable=False if they are in a version that the new CRDs lack."""
        live = {crd["metadata"]["name"]: crd for crd in self._kube.list(KIND)}
        intact = {name for name, crd in live.items() if self._installed.get(name) == (manifests.get(name), _print(crd))}
        self._kube.versions = {crd["spec"]["names"]["kind"]: crds.storage_version(crd) for crd in manifests.values()}
        if intact == live.keys() == manifests.keys():
            return
        self._drop([crd for name, crd in live.items() if name not in intact])
        added = [manifest for name, manifest in manifests.items() if name not in intact]
        for manifest in added:
            self._installed[manifest["metadata"]["name"]] = manifest, _print(self._kube.create(manifest))
        for manifest in added:
            wait_until(lambda manifest=manifest: self._probe(manifest) != 404, what="a CRD to be served")
        for manifest in added if readable else []:
            # Until its watch cache has filled, a resource answers some lists with 429.
            with contextlib.suppress(TimeoutError):
                wait_until(lambda manifest=manifest: self._probe(manifest) == 200, 5)
        self._await_discovery()

    def remove(self, name: str) -> None:
        """The CRD and its objects vanish, whatever their finalizers."""
        crd = self._kube.request("GET", self._kube.path(KIND, name))
        etcd, spec = self._kube.etcd, crd["spec"]
        etcd.delete(etcd.revisions(f"/registry/{spec['group']}/{spec['names']['plural']}/"))
        self._drop([crd])
        self._await_discovery()

    def upgrade(self, manifest: dict) -> None:
        """Changes a CRD in place, as a chart upgrade does: storedVersions keeps its history."""
        spec = manifest["spec"]
        self._kube.patch(KIND, manifest["metadata"]["name"], [{"op": "replace", "path": "/spec", "value": spec}])
        self._kube.versions[spec["names"]["kind"]] = crds.storage_version(manifest)
        self._await_discovery()

    def _drop(self, live: list[dict]) -> None:
        self._kube.etcd.delete(etcd_key(crd | {"kind": KIND}) for crd in live)
        for crd in live:
            wait_until(lambda crd=crd: self._probe(crd) == 404, what="a CRD to go")

    def _probe(self, crd: dict) -> int:
        path = f"/apis/{crd['spec']['group']}/{crds.storage_version(crd)}/{crd['spec']['names']['plural']}"
        return self._kube.send("GET", f"{path}?resourceVersion=0").status

    def _await_discovery(self) -> None:
        wanted: dict[str, set[str]] = {}
        for spec in (crd["spec"] for crd in self._kube.list(KIND) if crd["spec"]["group"] in GROUPS):
            for version in (version for version in spec["versions"] if version["served"]):
                wanted.setdefault(f"{spec['group']}/{version['name']}", set()).add(spec["names"]["plural"])
        wait_until(lambda: self._discovered() == wanted, what="discovery to catch up with the CRDs")

    def _discovered(self) -> dict[str, set[str]]:
        found = {}
        for group in (group for group in self._kube.get("/apis")["groups"] if group["name"] in GROUPS):
            for version in (version["groupVersion"] for version in group["versions"]):
                resources = (self._kube.get(f"/apis/{version}") or {}).get("resources", [])
                found[version] = {resource["name"] for resource in resources if "/" not in resource["name"]}
        return found


def _print(crd: dict) -> tuple:
    """Changes with any edit, but not as the API server fills in the status."""
    fields = ("uid", "generation", "labels", "annotations", "finalizers", "deletionTimestamp")
    return *(crd["metadata"].get(name) for name in fields), crd["status"].get("storedVersions")
