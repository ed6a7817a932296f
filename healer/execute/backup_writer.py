"""Saving copies of CRDs, and of claims from before their repair."""

import base64
import contextlib
import gzip

import msgspec

from healer.errors import ConflictError, ServiceError
from healer.kube import paths
from healer.kube.api import Json, as_json
from healer.kube.backups import CLAIMS_KEY, CRD_KEY, FORMAT, Backup, Backups, backup_name, unpack
from healer.kube.manifests import portable
from healer.kube.reader import Reader
from healer.kube.writing import WritingApi
from healer.model import names
from healer.model.crds import fingerprint
from healer.model.view import ClusterView
from healer.rules.stale_crd import skew_of
from healer.safety.controller import uninstall_under_way

_CLAIMS_PER_MAP = 100


def _pack(value: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), mtime=0)).decode()


class BackupWriter:
    def __init__(self, api: WritingApi, namespace: str) -> None:
        self._api, self.namespace = api, namespace
        self._path = paths.core(namespace, "configmaps")
        self.load_crd = Backups(api.reads, namespace).load_crd

    async def save_crd(self, manifest: Json, version: str, beside: str, digest: str, over: Backup | None) -> None:
        name = backup_name(manifest["metadata"]["name"])
        data = {"karpenterVersion": version, "beside": beside, "digest": digest}
        body = _config_map(name, data, {CRD_KEY: _pack(manifest)})
        if over is None:
            await self._api.create(self._path, body)
        else:
            body["metadata"]["resourceVersion"] = over.revision
            await self._api.put(f"{self._path}/{name}", body)

    async def save_claims(self, repair: str, claims: list[Json]) -> str:
        """Adds those that this repair has not saved yet. A saved original is never replaced."""
        prefix, number, saved = f"healer-nodeclaims-{repair}", 0, set[str]()
        while stored := await self._api.reads.find(f"{self._path}/{prefix}-{number}", as_json):
            try:
                items = as_json(unpack(stored["binaryData"][CLAIMS_KEY]))["items"]
                saved |= {item["metadata"]["uid"] for item in items}
            except (ValueError, KeyError, TypeError) as error:
                raise ServiceError(f"The ConfigMap {self.namespace}/{prefix}-{number} is damaged: {error}") from None
            number += 1
        unsaved = [claim for claim in claims if claim["metadata"]["uid"] not in saved]
        for offset, start in enumerate(range(0, len(unsaved), _CLAIMS_PER_MAP)):
            part = {"apiVersion": "v1", "kind": "List", "items": unsaved[start : start + _CLAIMS_PER_MAP]}
            await self._api.create(
                self._path, _config_map(f"{prefix}-{number + offset}", {}, {CLAIMS_KEY: _pack(part)})
            )
        return f"{self.namespace}/{prefix}-*"


def _config_map(name: str, data: dict[str, str], binary: dict[str, str]) -> Json:
    metadata = {"name": name, "labels": {names.MANAGED_BY: "healer"}}
    return {"metadata": metadata, "data": {"version": FORMAT, **data}, "binaryData": binary}


async def back_up_crds(reader: Reader, view: ClusterView) -> None:
    backups = BackupWriter(WritingApi(reader.api), reader.api.home.namespace)
    version = view.karpenter.version_text or names.UNKNOWN_VERSION
    for name, crd in view.snapshot.crds.items() if view.karpenter.installed and not uninstall_under_way(view) else ():
        # One that is out of step with the controller must not be filed under the controller's version.
        if name not in names.CRD_KINDS or crd.is_under_repair or skew_of(view, crd):
            continue
        kept, facts = await backups.load_crd(name), (version, fingerprint(view.snapshot.crds, name), crd.digest)
        if kept and (kept.is_newer_format or (kept.karpenter_version, kept.beside, kept.digest) == facts):
            continue
        manifest = await reader.crd_manifest(name)
        if manifest and manifest["metadata"]["resourceVersion"] == crd.revision:
            with contextlib.suppress(ConflictError):  # another healer has just saved it
                await backups.save_crd(portable(manifest), *facts, kept)
