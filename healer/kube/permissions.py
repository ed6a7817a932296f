"""The permissions that a policy needs. `healer doctor` checks them, and the chart is tested against them."""

from collections.abc import Iterator
from dataclasses import replace

from healer.kube.backups import backup_name
from healer.kube.leases import ACTOR, LEADER
from healer.kube.state import STATE_NAME
from healer.model import names
from healer.model.permissions import ATTACHMENTS, CRDS, OWN_NAMESPACE, Permission, may
from healer.policy.schema import Policy
from healer.rules import RULES

_LEASES = "leases.coordination.k8s.io"


def to_report(policy: Policy, namespace: str, helm_namespace: str) -> Iterator[Permission]:
    yield from may("get", "namespaces", only=["kube-system"])
    yield from may("get list", "nodes")
    yield from may("get list", _LEASES, "kube-node-lease")
    yield from may("list", "events", "default")
    yield from may("get", CRDS, only=[*names.CRD_KINDS, names.AUTO_MODE_CRD])
    yield from may("get", names.CLAIM_CRD)
    for resource in ("pods", ATTACHMENTS, "poddisruptionbudgets.policy", "deployments.apps", *names.CRD_KINDS):
        yield from may("list", resource)
    yield from may("get", "configmaps", namespace, [STATE_NAME])
    if policy.crds.uses("backup"):
        yield from may("get", "configmaps", namespace, map(backup_name, names.CRD_KINDS))
    if policy.crds.uses("helm"):
        yield from may("list", "secrets", helm_namespace)


def to_loop(namespace: str, *, healing: bool) -> Iterator[Permission]:
    yield from may("watch", "nodes")
    if healing:
        yield from may("get update", _LEASES, namespace, [LEADER])


def to_heal(policy: Policy, namespace: str) -> Iterator[Permission]:
    """Beyond those to report."""
    yield from may("create", _LEASES, namespace)
    yield from may("get update", _LEASES, namespace, [ACTOR])
    yield from may("create", "configmaps", namespace)
    yield from may("update", "configmaps", namespace, [STATE_NAME])
    if policy.crds.uses("backup"):
        yield from may("update", "configmaps", namespace, map(backup_name, names.CRD_KINDS))
    yield from may("create get patch", "events", "default")
    for name, rule in RULES.items():
        for each in rule.permissions if policy.by_rule[name].heals else ():
            yield replace(each, namespace=namespace) if each.namespace == OWN_NAMESPACE else each


def optional() -> dict[Permission, str]:
    """Each with its purpose. Without these a pass is still complete, and warns of what it could not check."""
    purposes = {
        "protecting local volumes": may("list", "persistentvolumes"),
        "checking Karpenter's leader": may("get", _LEASES, only=[names.LEADER_LEASE]),
        "saying why pods wait": may("list", "events"),
        "finding dead webhooks": [
            *may("list", "validatingwebhookconfigurations.admissionregistration.k8s.io"),
            *may("list", "mutatingwebhookconfigurations.admissionregistration.k8s.io"),
            *may("list", "endpointslices.discovery.k8s.io"),
        ],
    }
    return {permission: purpose for purpose, permissions in purposes.items() for permission in permissions}
