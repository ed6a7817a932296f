"""Removing all that a drill made, its machines and disks too, from whatever point it had reached."""

import contextlib

from healer.drill.site import CLAIMS, NAMESPACES, POOLS, VOLUMES, DrillError, Site, stateful_sets
from healer.errors import NotServedError
from healer.execute.drill import delete, have_its_disk_deleted
from healer.kube import paths, sources
from healer.kube.wire import Json
from healer.model import names
from healer.model.drills import Drill, drill_that_made
from healer.model.text import join_names
from healer.tasks import clock

_GOES_WITHIN = 12 * 60  # seconds
_CLEARS_EVERY = 10


async def drills_in(site: Site) -> list[Drill]:
    found = [*await _made(site, NAMESPACES), *await _made(site, POOLS)]
    return sorted({drill for drill, _ in found}, key=lambda drill: drill.id)


async def _made(site: Site, path: str) -> list[tuple[Drill, Json]]:
    """Return the namespaces or NodePools that drills made, each with its drill."""
    made = []
    with contextlib.suppress(NotServedError):
        for manifest in await site.listed(path, labelSelector=names.DRILL):
            if drill := drill_that_made(manifest["metadata"]["name"], manifest["metadata"]["labels"]):
                made.append((drill, manifest))
    return made


async def remove(site: Site, drill: Drill) -> None:
    """The namespace goes last: its name is all that tells the drill's disks from others."""
    namespaces = [manifest for maker, manifest in await _made(site, NAMESPACES) if maker == drill]
    is_open = any("deletionTimestamp" not in each["metadata"] for each in namespaces)
    left: list[str] = []
    next_clearing = clock()

    async def is_empty() -> bool:
        nonlocal next_clearing
        left[:] = await _remove_contents(site, drill)
        # A dead machine that nobody heals would hold its pod and its disk for many minutes.
        if left and is_open and clock() >= next_clearing:
            await site.clear_dead_machines(drill, drill.pools)
            next_clearing = clock() + _CLEARS_EVERY
        return not left

    async def is_gone() -> bool:
        left[:] = [f"the namespace {drill.namespace}" for maker, _ in await _made(site, NAMESPACES) if maker == drill]
        return not left

    if await site.wait_for("the drill's machines and disks to go", is_empty, _GOES_WITHIN):
        for namespace in namespaces:
            await delete(site.api, NAMESPACES, namespace)
        await site.wait_for("the drill's namespace to go", is_gone, _GOES_WITHIN)
    if left:
        raise DrillError(f"These are still there: {join_names(left, 10)}. Run `healer drill --cleanup` again later.")


async def _remove_contents(site: Site, drill: Drill) -> list[str]:
    """Ask for the end of whatever is there, and return all that has not gone yet."""

    def is_its_disk(volume: Json) -> bool:
        return bool(volume["spec"].get("claimRef", {}).get("namespace") == drill.namespace)

    volumes = await site.listed(VOLUMES, is_its_disk)
    for volume in volumes:
        if volume["spec"].get("persistentVolumeReclaimPolicy") == "Retain" and _is_of_its_claim(volume):
            await have_its_disk_deleted(site.api, VOLUMES, volume)
    left = [f"the PersistentVolume {volume['metadata']['name']}" for volume in volumes if _is_of_its_claim(volume)]

    own = f"{names.DRILL}={drill.id}"
    pools = [manifest for maker, manifest in await _made(site, POOLS) if maker == drill]
    volume_claims = paths.core(drill.namespace, "persistentvolumeclaims")
    for kind, path, manifests in (
        ("StatefulSet", stateful_sets(drill), await site.listed(stateful_sets(drill), labelSelector=own)),
        ("PersistentVolumeClaim", volume_claims, await site.listed(volume_claims, labelSelector=own)),
        ("NodePool", POOLS, pools),
    ):
        for manifest in manifests:
            left.append(f"the {kind} {manifest['metadata']['name']}")
            if "deletionTimestamp" not in manifest["metadata"]:
                await delete(site.api, path, manifest)

    # Karpenter ends the machines of a pool that has gone.
    for kind, path in (("NodeClaim", CLAIMS), ("Node", sources.NODES.path)):
        with contextlib.suppress(NotServedError):
            left += [f"the {kind} {each['metadata']['name']}" for each in await site.listed(path, labelSelector=own)]
    return left


def _is_of_its_claim(volume: Json) -> bool:
    """Someone may have bound a disk of their own in the drill's namespace."""
    is_provisioned = "pv.kubernetes.io/provisioned-by" in volume["metadata"].get("annotations", {})
    return is_provisioned and volume["spec"]["claimRef"].get("name") in ("data-drill-0", "data-twin-0")
