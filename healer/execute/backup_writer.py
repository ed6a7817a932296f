"""Saving copies of CRDs, and of claims from before their repair."""

import contextlib

from healer.diagnosis.skew import skew_of
from healer.errors import ConflictError, ServiceError
from healer.execute.config_maps import within_its_bound
from healer.kube import paths
from healer.kube.manifests import portable
from healer.kube.reader import Reader
from healer.kube.wire import Json, as_json
from healer.kube.writing import WritingApi
from healer.model import names, stores
from healer.model.crds import Crd, fingerprint
from healer.model.providers import CRD_KINDS
from healer.model.view import ClusterView
from healer.safety.controller import uninstall_under_way
from healer.store.backups import (
    backup_name,
    claims_in,
    crd_backup,
    load_backup,
    saved_claims,
)

_CLAIMS_PER_MAP = 100


async def save_claims(api: WritingApi, repair: str, claims: list[Json]) -> str:
    """Save the claims that this repair has not saved yet, and say where. A saved original is never replaced."""
    namespace = api.reads.home.namespace
    path = paths.core(namespace, "configmaps")
    prefix = f"healer-nodeclaims-{repair}"
    number = 0
    saved: set[str] = set()
    while stored := await api.reads.find(f"{path}/{prefix}-{number}", as_json):
        try:
            saved |= {claim["metadata"]["uid"] for claim in claims_in(stored)}
        except (ValueError, KeyError, TypeError) as error:
            raise ServiceError(f"The ConfigMap {namespace}/{prefix}-{number} is damaged: {error}") from None
        number += 1
    unsaved = [claim for claim in claims if claim["metadata"]["uid"] not in saved]
    for start in range(0, len(unsaved), _CLAIMS_PER_MAP):
        body = saved_claims(f"{prefix}-{number}", unsaved[start : start + _CLAIMS_PER_MAP])
        await api.create(path, within_its_bound(stores.COPIES, body))
        number += 1
    return f"{namespace}/{prefix}-*"


async def back_up_crds(reader: Reader, view: ClusterView) -> None:
    if not view.karpenter.installed or uninstall_under_way(view):
        return
    for name, crd in view.snapshot.crds.items():
        # One that is out of step with the controller must not be filed under the controller's version.
        if name in CRD_KINDS and not crd.is_under_repair and not skew_of(view, crd):
            await _back_up(reader, view, crd)


async def _back_up(reader: Reader, view: ClusterView, crd: Crd) -> None:
    version = view.karpenter.version_text or names.UNKNOWN_VERSION
    facts = (version, fingerprint(view.snapshot.crds, crd.name), crd.digest)
    kept = await load_backup(reader.api, crd.name)
    if kept and (kept.is_newer_format or (kept.karpenter_version, kept.beside, kept.digest) == facts):
        return
    manifest = await reader.crd_manifest(crd.name)
    if manifest is None or manifest["metadata"]["resourceVersion"] != crd.revision:
        return
    api = WritingApi(reader.api)
    path = paths.core(reader.api.home.namespace, "configmaps")
    body = within_its_bound(stores.COPIES, crd_backup(crd.name, portable(manifest), *facts))
    with contextlib.suppress(ConflictError):  # another healer has just saved it
        if kept:
            await api.put(f"{path}/{backup_name(crd.name)}", body)
        else:
            await api.create(path, body)
