"""Compressed copies in ConfigMaps, format version 1: of CRDs, and of claims from before their repair."""

import base64
import zlib
from dataclasses import dataclass

from healer.kube import paths
from healer.kube.api import Api
from healer.kube.wire import Json, as_json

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

    def manifest(self) -> Json:
        return as_json(unpack(self.packed))


async def load_backup(api: Api, crd: str) -> Backup | None:
    stored = await api.find(f"{paths.core(api.home.namespace, 'configmaps')}/{backup_name(crd)}", as_json)
    if stored is None:
        return None
    data, packed = stored.get("data") or {}, (stored.get("binaryData") or {}).get(CRD_KEY, "")
    facts = [data.get(key, "") for key in ("karpenterVersion", "beside", "digest")]
    return Backup(facts[0], facts[1], facts[2], packed, data.get("version", FORMAT) != FORMAT)
