"""What a drill would make in this cluster, and who would heal it. Working that out changes nothing."""

import secrets
from collections import Counter
from dataclasses import dataclass

from healer.drill.site import CLEAN_UPS, DrillError, Site
from healer.errors import InputError
from healer.kube.access import is_allowed
from healer.kube.wire import Json
from healer.model import names
from healer.model.drills import Drill
from healer.model.objects import NodeClass
from healer.model.permissions import Permission, may
from healer.model.provider import Provider
from healer.model.providers import PROVIDERS
from healer.model.text import join_names, suggest
from healer.model.view import ClusterView
from healer.plan.planner import Plan
from healer.policy.values import Mode
from healer.report.wording import errors_of
from healer.rules import RULES
from healer.tasks import all_of

_STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


@dataclass(frozen=True, kw_only=True)
class Proposal:
    drill: Drill
    cluster: str
    provider: Provider
    node_class: NodeClass
    storage_class: str
    image: str
    has_a_twin: bool
    why_from_here: str | None  # None where the installation will heal it


async def propose(site: Site, node_class: str | None, image: str, *, has_a_twin: bool) -> Proposal:
    plan = await site.look()
    _check_cluster(plan)
    chosen = _node_class(plan.view, node_class)
    provider = next(each for each in PROVIDERS.values() if each.class_kind == chosen.kind)
    drill = Drill(secrets.token_hex(4))
    await _check_rights(site, _rights(drill))
    storage_class = _storage_class(await site.listed(_STORAGE_CLASSES), provider)
    if storage_class.get("reclaimPolicy") == "Retain":
        await _check_rights(site, may("patch", "persistentvolumes"))

    return Proposal(
        drill=drill,
        cluster=plan.view.cluster_name or plan.view.snapshot.cluster.title,
        provider=provider,
        node_class=chosen,
        storage_class=storage_class["metadata"]["name"],
        image=image,
        has_a_twin=has_a_twin,
        why_from_here=_why_from_here(plan, drill),
    )


def _check_cluster(plan: Plan) -> None:
    view = plan.view
    if errors := errors_of(view.sources):
        raise DrillError(f"{errors[0]}. `healer doctor` names each missing permission.")
    if paused := plan.policy.pause_blocker(view.state, view.now):
        raise DrillError(f"{paused.message}. A drill ends no machine during a pause. {paused.fix}")
    crd = view.snapshot.crds.get(names.POOL_CRD)
    if crd is None or "v1" not in crd.served:
        raise DrillError("A drill needs Karpenter 1.0 or later, and this cluster serves no NodePool of version v1.")


def _node_class(view: ClusterView, asked: str | None) -> NodeClass:
    """Unless one is named, take the Ready one that most machines use, since that one is known to work."""
    classes = {each.name: each for each in view.snapshot.classes if not each.deleted}
    if asked is not None and asked not in classes:
        raise InputError(f"--node-class: there is no node class {asked!r}.{suggest(asked, classes)}")
    in_use = Counter(claim.node_class.name for claim in view.snapshot.claims)
    ready = [each for name, each in sorted(classes.items()) if asked in (None, name) and each.is_true("Ready")]
    if not ready:
        raise DrillError(
            f"{f'The node class {asked} is not' if asked else 'No node class is'} Ready. See `healer report`."
        )
    return max(ready, key=lambda each: in_use[each.name])


def _storage_class(classes: list[Json], provider: Provider) -> Json:
    """Only the cloud's own disks can follow a pod to another machine, and be held by a dead one."""
    drivers = (provider.disk_driver, provider.built_in_disk_driver)

    def rank(each: Json) -> tuple[bool, bool, str]:
        is_default = each["metadata"].get("annotations", {}).get(_IS_DEFAULT) == "true"
        return not is_default, each["provisioner"] != provider.disk_driver, each["metadata"]["name"]

    fitting = [each for each in classes if each["provisioner"] in drivers]
    if not fitting:
        raise DrillError(f"No StorageClass has the provisioner {provider.disk_driver}, so the drill can get no disk.")
    return min(fitting, key=rank)


def _why_from_here(plan: Plan, drill: Drill) -> str | None:
    if plan.view.idle:
        return plan.view.idle
    settings = plan.policy.by_rule["ghost-node"].settings_for(drill.labels | {names.POOL_LABEL: drill.pool})
    return None if settings.mode is Mode.HEAL else f"The policy does not heal the drill's pool ({settings.entry})"


def _rights(drill: Drill) -> list[Permission]:
    """Those to clean up after a dead machine are among them, since the drill may have to remove its own."""
    return [
        *may("create list delete", "namespaces"),
        *may("create delete", names.POOL_CRD),
        *may("list", "storageclasses.storage.k8s.io"),
        *may("create list delete", "statefulsets.apps", drill.namespace),
        *may("list delete", "persistentvolumeclaims", drill.namespace),
        *may("create get update", "leases.coordination.k8s.io", drill.namespace),
        *(permission for name in sorted(CLEAN_UPS) for permission in RULES[name].permissions),
    ]


async def _check_rights(site: Site, needed: list[Permission]) -> None:
    answers = await all_of(is_allowed(site.api, permission) for permission in needed)
    if missing := {str(permission) for permission, answer in zip(needed, answers, strict=True) if not answer}:
        raise DrillError(f"{site.person} lacks these rights: {join_names(missing, len(missing))}.")
