"""Creating a missing CRD, updating one that healer created, and clearing an old version's leftovers."""

import contextlib

from healer.errors import ConflictError, ServiceError
from healer.execute.repair import Clients, Repair, StopRepair, wait_until_it_works
from healer.kube import manifests, records
from healer.kube.api import Json
from healer.model import names
from healer.model.crds import Offer, fingerprint
from healer.model.findings import Step
from healer.model.text import pluralize
from healer.safety.crds import needs_conversion
from healer.tasks import all_of

SERVED_WITHIN = 30.0


async def create_crd(clients: Clients, repair: Repair, step: Step) -> str:
    name, offer = step.target.name, repair.view.snapshot.offers[step.target.name]
    owner = _helm_owner(repair, offer)
    await clients.writer.create_crd(_marked(repair, offer, owner), as_helm=owner is not None)
    await _wait_until_listable(clients, name)
    repair.note = (
        f"Restored from {offer.source}. Its objects have not come back: apply any {names.CRD_KINDS[name]} again"
    )
    return f"created from {offer.source}"


async def update_crd(clients: Clients, repair: Repair, step: Step) -> str:
    crd, offer = repair.view.snapshot.crds[step.target.name], repair.view.snapshot.offers[step.target.name]
    await clients.writer.replace_crd(
        _marked(repair, offer, crd.helm_owner), crd.revision, as_helm=crd.helm_owner is not None
    )
    await _wait_until_listable(clients, crd.name)
    return f"updated from {offer.source}"


def _helm_owner(repair: Repair, offer: Offer) -> tuple[str, str] | None:
    """The release that will expect to own it: the copy's own, else that of its siblings."""
    annotations = (offer.manifest or {})["metadata"]["annotations"]
    if names.HELM_RELEASE in annotations:
        return annotations.get(names.HELM_NAMESPACE, ""), annotations[names.HELM_RELEASE]
    siblings = [crd for name, crd in repair.view.snapshot.crds.items() if name in names.CRD_KINDS]
    return offer.helm_owner or next((crd.helm_owner for crd in siblings if crd.helm_owner), None)


def _marked(repair: Repair, offer: Offer, owner: tuple[str, str] | None) -> Json:
    assert offer.manifest is not None
    metadata = offer.manifest["metadata"]
    labels, annotations = dict(metadata["labels"]), dict(metadata["annotations"])
    annotations |= {
        names.CREATED_UNDER: repair.view.karpenter.version_text or names.UNKNOWN_VERSION,
        names.CREATED_DIGEST: offer.digest,
        names.CREATED_BESIDE: fingerprint(repair.view.snapshot.crds, metadata["name"]),
    }
    if owner:
        labels[names.MANAGED_BY] = "Helm"
        annotations |= {names.HELM_NAMESPACE: owner[0], names.HELM_RELEASE: owner[1]}
    return {**offer.manifest, "metadata": {**metadata, "labels": labels, "annotations": annotations}}


async def _wait_until_listable(clients: Clients, name: str) -> None:
    async def listing() -> None:
        crd = await clients.reader.crd(name)
        if crd is None or not crd.is_true("Established"):
            raise ServiceError(f"{name} did not become Established")
        await clients.reader.custom(name, crd, records.uid, sample=True)

    await wait_until_it_works(listing, SERVED_WITHIN)


async def manifest_of(clients: Clients, repair: Repair) -> Json:
    """The CRD exactly as the gate has just seen it."""
    crd = repair.view.snapshot.crds[repair.finding.object.name]
    manifest = await clients.reader.crd_manifest(crd.name)
    if manifest is None or manifest["metadata"]["resourceVersion"] != crd.revision:
        raise ConflictError(f"{crd.name} keeps changing")
    return manifest


async def rewrite_objects(clients: Clients, repair: Repair, step: Step) -> str:
    crd = repair.view.snapshot.crds[step.target.name]
    items = await clients.reader.manifests(crd.name, crd.storage)
    if blocker := needs_conversion(manifests.unconverted(await manifest_of(clients, repair), items)):
        raise StopRepair.blocked(blocker)
    await rewrite(clients, crd.name, crd.storage, items)
    repair.rewritten_as = crd.storage
    return f"rewrote {pluralize(len(items), 'object')} as {crd.storage}"


async def rewrite(clients: Clients, crd: str, version: str, items: list[Json]) -> None:
    """Any write stores an object in the current version. This one also brings its managedFields up to it."""

    async def write(item: Json) -> None:
        entries = item["metadata"].get("managedFields") or []
        mended = [{**entry, "apiVersion": item["apiVersion"]} for entry in entries]
        patch = {} if mended == entries else {"metadata": {"managedFields": mended}}
        # A conflict means that someone else has just written it, which stores it anew as well.
        with contextlib.suppress(ConflictError):
            await clients.writer.patch_custom(crd, version, item, patch)

    await all_of(map(write, items))


async def trim_stored_versions(clients: Clients, repair: Repair, step: Step) -> str:
    crd = repair.view.snapshot.crds[step.target.name]
    if repair.rewritten_as != crd.storage:  # trimming without a rewrite is how objects become unreadable
        raise StopRepair.changed("Its storage version has changed")
    await clients.writer.patch_crd(
        await manifest_of(clients, repair), {"status": {"storedVersions": [crd.storage]}}, "/status"
    )
    return f"storedVersions is now [{crd.storage}]"
