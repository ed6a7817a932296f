"""Compressed copies in ConfigMaps, format version 1: of CRDs, and of claims from before their repair."""

import base64
import zlib
from dataclasses import dataclass

from healer.kube import paths
from healer.kube.api import Api, Json, as_json

FORMAT = "1"
CRD_KEY = "crd.json.gz"
CLAIMS_KEY = "nodeclaims.json.gz"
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
            packed=(stored.get("binaryData") or {}).get(CRD_KEY, ""),
            is_newer_format=data.get("version", FORMAT) != FORMAT,
            revision=stored.get("metadata", {}).get("resourceVersion", ""),
        )
