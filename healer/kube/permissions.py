"""The permissions that a policy needs. `healer doctor` checks them, and the chart is tested against them."""

from collections.abc import Iterable, Iterator

from healer.kube.backups import backup_name
from healer.kube.leases import ACTOR, LEADER
from healer.kube.state import STATE_NAME
from healer.model import names
from healer.model.permissions import Permission
from healer.policy.schema import Policy

_LEASES = "leases.coordination.k8s.io"
_CRDS = "customresourcedefinitions.apiextensions.k8s.io"
_ATTACHMENTS = "volumeattachments.storage.k8s.io"


def _may(verbs: str, resource: str, namespace: str = "", only: Iterable[str] = ("",)) -> list[Permission]:
    resource, _, subresource = resource.partition("/")
    plural, _, group = resource.partition(".")
    plural += f"/{subresource}" if subresource else ""
    return [Permission(verb, plural, group, namespace, name) for verb in verbs.split() for name in only]


_ENDING_A_CLAIM = _may("delete", names.CLAIM_CRD)
_CLEARING_A_CLAIM = _may("delete patch", names.CLAIM_CRD)
_DRAINING = [*_may("patch", "nodes"), *_may("create", "pods/eviction")]
_TO_HEAL = {
    "ghost-node": [*_may("patch delete", "nodes"), *_may("delete", "pods"), *_CLEARING_A_CLAIM],
    "orphaned-nodeclaim": _CLEARING_A_CLAIM,
    "stranded-nodeclaim": _CLEARING_A_CLAIM,
    "not-ready-node": [*_DRAINING, *_ENDING_A_CLAIM],
    "missing-crd": [*_may("create", _CRDS), *_may("patch", _CRDS, only=names.CRD_KINDS)],
    "unclaimed-node": _DRAINING,
    "uninitialized-node": _ENDING_A_CLAIM,
    "duplicate-nodeclaim": _ENDING_A_CLAIM,
    "stuck-volume": _may("delete", _ATTACHMENTS),
    "unreadable-crd": [*_may("patch", _CRDS, only=[names.CLAIM_CRD]), *_may("patch", names.CLAIM_CRD)],
    "stale-crd": [
        *_may("patch update", _CRDS, only=names.CRD_KINDS),
        *_may("patch", f"{_CRDS}/status", only=names.CRD_KINDS),
        *(permission for crd in names.CRD_KINDS for permission in _may("patch", crd)),
    ],
}


def to_report(policy: Policy, namespace: str, helm_namespace: str) -> Iterator[Permission]:
    yield from _may("get", "namespaces", only=["kube-system"])
    yield from _may("get list", "nodes")
    yield from _may("get list", _LEASES, "kube-node-lease")
    yield from _may("list", "events", "default")
    yield from _may("get", _CRDS, only=[*names.CRD_KINDS, names.AUTO_MODE_CRD])
    yield from _may("get", names.CLAIM_CRD)
    for resource in ("pods", _ATTACHMENTS, "poddisruptionbudgets.policy", "deployments.apps", *names.CRD_KINDS):
        yield from _may("list", resource)
    yield from _may("get", "configmaps", namespace, [STATE_NAME])
    if policy.crds.uses("backup"):
        yield from _may("get", "configmaps", namespace, map(backup_name, names.CRD_KINDS))
    if policy.crds.uses("helm"):
        yield from _may("list", "secrets", helm_namespace)


def to_loop(namespace: str, *, healing: bool) -> Iterator[Permission]:
    yield from _may("watch", "nodes")
    if healing:
        yield from _may("get update", _LEASES, namespace, [LEADER])


def to_heal(policy: Policy, namespace: str) -> Iterator[Permission]:
    """Beyond those to report."""
    yield from _may("create", _LEASES, namespace)
    yield from _may("get update", _LEASES, namespace, [ACTOR])
    yield from _may("create", "configmaps", namespace)
    yield from _may("update", "configmaps", namespace, [STATE_NAME])
    if policy.crds.uses("backup"):
        yield from _may("update", "configmaps", namespace, map(backup_name, names.CRD_KINDS))
    yield from _may("create get patch", "events", "default")
    for rule, permissions in _TO_HEAL.items():
        if policy.by_rule[rule].heals:
            yield from permissions
    if policy.by_rule["unreadable-crd"].heals:  # the saved originals have no fixed names
        yield from _may("get", "configmaps", namespace)
