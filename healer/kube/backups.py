"""Compressed copies in ConfigMaps, format version 1: of CRDs, and of claims from before their repair."""

import base64
import gzip
import zlib
from dataclasses import dataclass

import msgspec

from healer.errors import ServiceError
from healer.kube import paths
from healer.kube.api import Api, Json, as_json
from healer.model import names

_FORMAT = "1"
_CRD_KEY = "crd.json.gz"
_CLAIMS_KEY = "nodeclaims.json.gz"
_CLAIMS_PER_MAP = 100
_LARGEST_UNPACKED = 50_000_000


def unpack(packed: str | bytes) -> bytes:
    """From base64 and gzip. Raises ValueError."""
    inflater = zlib.decompressobj(wbits=31)
    try:
        data = inflater.decompress(base64.b64decode(packed), _LARGEST_UNPACKED)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not inflater.eof:
        raise ValueError("it is cut short, or too large")
    return data


def _pack(value: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), mtime=0)).decode()


def backup_name(crd: str) -> str:
    return f"healer-crd-{crd.split('.')[0]}"


@dataclass(frozen=True)
class Backup:
    karpenter_version: str
    beside: str  # the fingerprint of the other CRDs at that time
    digest: str
    packed: str
    is_newer_format: bool
    revision: str

    def manifest(self) -> Json:
        return as_json(unpack(self.packed))


class Backups:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self.namespace = namespace
        self._path = paths.core(namespace, "configmaps")

    async def load_crd(self, crd: str) -> Backup | None:
        stored = await self._api.find(f"{self._path}/{backup_name(crd)}", as_json)
        if stored is None:
            return None
        data = stored.get("data") or {}
        return Backup(
            karpenter_version=data.get("karpenterVersion", ""),
            beside=data.get("beside", ""),
            digest=data.get("digest", ""),
            packed=(stored.get("binaryData") or {}).get(_CRD_KEY, ""),
            is_newer_format=data.get("version", _FORMAT) != _FORMAT,
            revision=stored.get("metadata", {}).get("resourceVersion", ""),
        )

    async def save_crd(self, manifest: Json, version: str, beside: str, digest: str, over: Backup | None) -> None:
        name = backup_name(manifest["metadata"]["name"])
        data = {"karpenterVersion": version, "beside": beside, "digest": digest}
        body = _config_map(name, data, {_CRD_KEY: _pack(manifest)})
        if over is None:
            await self._api.create(self._path, body)
        else:
            body["metadata"]["resourceVersion"] = over.revision
            await self._api.put(f"{self._path}/{name}", body)

    async def save_claims(self, repair: str, claims: list[Json]) -> str:
        """Adds those that this repair has not saved yet. A saved original is never replaced."""
        prefix, number, saved = f"healer-nodeclaims-{repair}", 0, set[str]()
        while stored := await self._api.find(f"{self._path}/{prefix}-{number}", as_json):
            try:
                items = as_json(unpack(stored["binaryData"][_CLAIMS_KEY]))["items"]
                saved |= {item["metadata"]["uid"] for item in items}
            except (ValueError, KeyError, TypeError) as error:
                raise ServiceError(f"The ConfigMap {self.namespace}/{prefix}-{number} is damaged: {error}") from None
            number += 1
        unsaved = [claim for claim in claims if claim["metadata"]["uid"] not in saved]
        for offset, start in enumerate(range(0, len(unsaved), _CLAIMS_PER_MAP)):
            part = {"apiVersion": "v1", "kind": "List", "items": unsaved[start : start + _CLAIMS_PER_MAP]}
            await self._api.create(
                self._path, _config_map(f"{prefix}-{number + offset}", {}, {_CLAIMS_KEY: _pack(part)})
            )
        return f"{self.namespace}/{prefix}-*"


def _config_map(name: str, data: dict[str, str], binary: dict[str, str]) -> Json:
    metadata = {"name": name, "labels": {names.MANAGED_BY: "healer"}}
    return {"metadata": metadata, "data": {"version": _FORMAT, **data}, "binaryData": binary}
