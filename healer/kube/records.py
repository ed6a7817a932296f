"""From an object's JSON to healer's record of it. Each function raises msgspec.DecodeError on a malformed one."""

from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.json import decode

from healer.kube import wire
from healer.model import names, objects
from healer.model.crds import Crd, digest_of
from healer.model.durations import bounded, parse_duration
from healer.model.instance_ids import InstanceId
from healer.model.providers import parse_provider_id
from healer.model.selectors import parse_selector

Data = bytes | msgspec.Raw

_CONTROLLER_SETTINGS = (
    "CLUSTER_NAME",
    "FEATURE_GATES",
    "LEGACY_NODE_REPAIR",
    "DISABLE_LEADER_ELECTION",
    "DISABLE_CLUSTER_STATE_OBSERVABILITY",
    "AWS_REGION",
    "AZURE_NODE_RESOURCE_GROUP",
    "AZURE_SUBSCRIPTION_ID",
    "ARM_SUBSCRIPTION_ID",
)
_LONGEST_MESSAGE = 64_000  # Karpenter has a clause for each pool
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


@lru_cache(maxsize=2000)
def _share(text: str) -> str:
    """A fleet repeats the same few strings thousands of times. Some Pythons never free what `sys.intern` was given."""
    return text


@lru_cache(maxsize=200)
def shared_message(text: str) -> str:
    """Thousands of pods and Events say the same, at some length."""
    return text


def common(metadata: wire.Metadata, status: wire.Status | None = None) -> dict[str, Any]:
    return {
        "name": metadata.name,
        "uid": metadata.uid,
        "created": bounded(metadata.creation_timestamp),
        "revision": metadata.resource_version,
        "deleted": bounded(metadata.deletion_timestamp),
        "finalizers": metadata.finalizers or (),
        "labels": {_share(key): _share(value) for key, value in (metadata.labels or {}).items()},
        "annotations": {key: value for key, value in (metadata.annotations or {}).items() if names.is_kept(key)},
        "conditions": tuple(
            objects.Condition(
                _share(each.type),
                _share(each.status),
                bounded(each.last_transition_time),
                _share(each.reason),
                shared_message(each.message),
            )
            for each in (status.conditions if status else None) or ()
        ),
    }


def _custom(metadata: wire.Metadata, status: wire.Status | None = None) -> dict[str, Any]:
    versions = {_share(entry.api_version) for entry in metadata.managed_fields or () if entry.api_version}
    return common(metadata, status) | {"written_as": tuple(sorted(versions))}


def _machine(provider_id: str, metadata: wire.Metadata) -> InstanceId | None:
    labels = metadata.labels or {}
    return parse_provider_id(provider_id, labels.get(names.REGION_LABEL) or labels.get(names.ZONE_LABEL))


def _class_ref(ref: wire.ClassRef) -> objects.ClassRef:
    return objects.ClassRef(ref.name, ref.kind, ref.group or ref.api_version.split("/")[0])


def selector_of(selector: wire.Selector) -> str:
    terms = [f"{key}={value}" for key, value in sorted((selector.match_labels or {}).items())]
    terms += [
        _OPERATORS.get(term.operator, "?").format(key=term.key, values=",".join(term.values or ()))
        for term in selector.match_expressions or ()
    ]
    return ",".join(terms)


def _taints(taints: tuple[wire.Taint, ...] | None) -> tuple[objects.Taint, ...]:
    return tuple(
        objects.Taint(taint.key, taint.effect, taint.value, bounded(taint.time_added)) for taint in taints or ()
    )


def _amounts(amounts: dict[str, str | int | float] | None) -> dict[str, str]:
    return {name: str(amount) for name, amount in (amounts or {}).items()}


@lru_cache(maxsize=500)
def _allocatable(amounts: tuple[tuple[str, str | int | float], ...]) -> dict[str, str]:
    """The machines of one type share one copy."""
    return _amounts(dict(amounts))


@lru_cache(maxsize=100)
def _seconds(duration: str | None) -> float | None:
    try:
        return parse_duration(duration).total_seconds() if duration else None
    except ValueError:
        return None


def term_of(requirement: wire.Requirement) -> objects.Term:
    return objects.Term(requirement.key, requirement.operator, requirement.values or ())


def node(data: Data) -> objects.Node:
    raw = decode(data, type=wire.Node)
    info = raw.status.node_info
    return objects.Node(
        **common(raw.metadata, raw.status),
        provider_id=raw.spec.provider_id,
        machine=_machine(raw.spec.provider_id, raw.metadata),
        unschedulable=raw.spec.unschedulable,
        taints=_taints(raw.spec.taints),
        boot_id=info.boot_id,
        volume_drivers=_volume_drivers(raw.metadata),
        allocatable=_allocatable(tuple((raw.status.allocatable or {}).items())),
        software=_share(", ".join(filter(None, [info.os_image, info.kubelet_version]))),
    )


def _volume_drivers(metadata: wire.Metadata) -> tuple[str, ...] | None:
    try:
        node_ids = decode((metadata.annotations or {})[names.CSI_DRIVERS], type=dict[str, str])
    except (KeyError, msgspec.DecodeError):
        return None
    return tuple(sorted(map(_share, node_ids)))


def claim(data: Data) -> objects.NodeClaim:
    raw = decode(data, type=wire.NodeClaim)
    return objects.NodeClaim(
        **_custom(raw.metadata, raw.status),
        provider_id=raw.status.provider_id,
        machine=_machine(raw.status.provider_id, raw.metadata),
        node_name=raw.status.node_name,
        node_class=_class_ref(raw.spec.node_class_ref),
        requests=_amounts(raw.spec.resources.requests),
        grace_seconds=_seconds(raw.spec.termination_grace_period),
        expire_seconds=_seconds(raw.spec.expire_after),
        image=_share(raw.status.image_id),
        allocatable=_allocatable(tuple((raw.status.allocatable or {}).items())),
        last_pod_event=bounded(raw.status.last_pod_event_time),
    )


def pool(data: Data) -> objects.NodePool:
    raw = decode(data, type=wire.NodePool)
    template = raw.spec.template
    labels = (objects.Term(key, "In", (value,)) for key, value in (template.metadata.labels or {}).items())
    return objects.NodePool(
        **_custom(raw.metadata, raw.status),
        node_class=_class_ref(raw.spec.template.spec.node_class_ref),
        requirements=(*labels, *map(term_of, template.spec.requirements or ())),
        taints=_taints(template.spec.taints),
        startup_taints=_taints(template.spec.startup_taints),
        limits=_amounts(raw.spec.limits),
        usage=_amounts(raw.status.resources),
        is_static=raw.spec.replicas is not None,
        replicas=raw.spec.replicas,
        consolidate_after=raw.spec.disruption.consolidate_after,
        budgets=tuple(
            objects.PoolBudget(str(each.nodes), each.reasons, each.schedule, each.duration)
            for each in raw.spec.disruption.budgets or ()
        ),
    )


def node_class(data: Data) -> objects.NodeClass:
    raw = decode(data, type=wire.NodeClass)
    aliases = [term.alias.partition("@")[0] for term in raw.spec.ami_selector_terms or () if term.alias]
    family = aliases[0] if aliases else raw.spec.ami_family
    return objects.NodeClass(
        **_custom(raw.metadata, raw.status),
        kind=raw.kind,
        image_family=family.lower(),
        pins_its_image=bool(raw.spec.ami_selector_terms) and not aliases,
    )


def overlay(data: Data) -> objects.NodeOverlay:
    raw = decode(data, type=wire.NodeOverlay)
    pools = [term for term in raw.spec.requirements or () if (term.key, term.operator) == (names.POOL_LABEL, "In")]
    return objects.NodeOverlay(
        **_custom(raw.metadata, raw.status),
        capacity=_amounts(raw.spec.capacity),
        pools=tuple(name for term in pools for name in term.values or ()),
    )


def heartbeat(data: Data) -> tuple[str, datetime | None]:
    raw = decode(data, type=wire.Lease)
    return raw.metadata.name, bounded(raw.spec.renew_time)


def leader(data: Data) -> objects.Leader:
    raw = decode(data, type=wire.Lease)
    return objects.Leader(
        raw.metadata.namespace,
        raw.spec.holder_identity or "",
        bounded(raw.spec.acquire_time),
        bounded(raw.spec.renew_time),
    )


def attachment(data: Data) -> objects.VolumeAttachment:
    raw = decode(data, type=wire.VolumeAttachment)
    return objects.VolumeAttachment(
        **common(raw.metadata),
        node=raw.spec.node_name,
        volume=raw.spec.source.persistent_volume_name,
        error=raw.status.detach_error.message if raw.status.detach_error else "",
        is_attached=raw.status.attached,
        attach_error=raw.status.attach_error.message if raw.status.attach_error else "",
        driver=raw.spec.attacher,
        node_id=(raw.metadata.annotations or {}).get(names.CSI_NODE_ID, ""),
    )


def volume(data: Data) -> objects.PersistentVolume:
    raw = decode(data, type=wire.PersistentVolume)
    claim = raw.spec.claim_ref if raw.status.phase not in ("Released", "Failed") else None
    return objects.PersistentVolume(
        raw.metadata.name,
        f"{claim.namespace}/{claim.name}" if claim else "",
        affinity=tuple(
            tuple(map(term_of, (*(term.match_expressions or ()), *(term.match_fields or ()))))
            for term in raw.spec.node_affinity.required.node_selector_terms or ()
        ),
        is_local=bool(raw.spec.local or raw.spec.host_path),
        is_shared=any(mode.endswith("Many") for mode in raw.spec.access_modes or ()),
        driver=_share(_driver(raw.spec)),
    )


def _driver(spec: wire.VolumeSpec) -> str:
    """Name what serves a volume. The other built-in types are a cloud's disk or a network server's."""
    if driven := spec.csi or spec.flex_volume:
        return driven.driver
    built_in = {
        "pxd.portworx.com": spec.portworx_volume,
        "kubernetes.io/rbd": spec.rbd,
        "kubernetes.io/cephfs": spec.cephfs,
        "kubernetes.io/glusterfs": spec.glusterfs,
    }
    return next((name for name, source in built_in.items() if source is not None), "")


def budget(data: Data) -> objects.DisruptionBudget:
    raw = decode(data, type=wire.DisruptionBudget)
    selector = None if raw.spec.selector is None else selector_of(raw.spec.selector)
    try:
        if selector:
            parse_selector(selector)
    except ValueError as error:
        raise msgspec.DecodeError(str(error)) from None
    return objects.DisruptionBudget(
        **common(raw.metadata),
        namespace=raw.metadata.namespace,
        selector=selector,
        allowed=raw.status.disruptions_allowed,
        healthy=raw.status.current_healthy,
        expected=raw.status.expected_pods,
    )


def stateful_set(data: Data) -> objects.Workload:
    raw = decode(data, type=wire.StatefulSet)
    status = raw.status
    # A pod that is being deleted may still be Ready, but it counts for neither revision.
    fewest = min(status.ready_replicas, max(status.current_replicas, status.updated_replicas))
    selector = selector_of(raw.spec.selector)
    return objects.Workload(raw.metadata.namespace, raw.metadata.name, selector, fewest < raw.spec.replicas)


def workload(data: Data) -> objects.Workload:
    """Read what a Deployment and a StatefulSet have in common."""
    raw = decode(data, type=wire.StatefulSet)
    return objects.Workload(raw.metadata.namespace, raw.metadata.name, selector_of(raw.spec.selector))


def event(data: Data) -> objects.Event:
    raw = decode(data, type=wire.Event)
    first = raw.first_timestamp or raw.event_time or bounded(raw.metadata.creation_timestamp)
    about = raw.involved_object
    name = (
        f"{about.namespace or raw.metadata.namespace}/{about.name}"
        if about.kind in ("Pod", "DaemonSet")
        else about.name
    )
    return objects.Event(
        about=objects.Ref(_share(about.kind), name, about.uid),
        reason=_share(raw.reason),
        source=_share(raw.source.component or raw.reporting_component),
        host=_share(raw.source.host),
        message=shared_message(raw.message[:_LONGEST_MESSAGE]),
        first=bounded(first),
        last=bounded((raw.series.last_observed_time if raw.series else None) or raw.last_timestamp or first),
        count=raw.series.count if raw.series else raw.count or 1,
        warning=raw.type == "Warning",
    )


def controller(data: Data) -> objects.Controller:
    raw = decode(data, type=wire.Deployment)
    containers = raw.spec.template.spec.containers
    main = next(
        (container for container in containers if container.name == "controller" or "/controller" in container.image),
        containers[0],
    )
    return objects.Controller(
        **common(raw.metadata, raw.status),
        namespace=raw.metadata.namespace,
        image=main.image,
        container=main.name,
        ready=raw.status.ready_replicas if raw.status else None,
        replicas=raw.spec.replicas,
        selector=selector_of(raw.spec.selector),
        settings={each.name: each.value for each in main.env or () if each.name in _CONTROLLER_SETTINGS and each.value},
    )


def crd(data: Data) -> Crd:
    raw = decode(data, type=wire.Crd)
    versions = raw.spec.versions
    storage = next((version for version in versions if version.storage), versions[0])
    managers = {entry.manager for entry in raw.metadata.managed_fields or () if "f:spec" in (entry.fields_v1 or {})}
    try:
        webhook = _webhook(raw.spec.conversion or {})
        fields = _fields(storage.schema or {})
        operators = _operators(storage.schema or {})
    except (AttributeError, TypeError):
        raise msgspec.DecodeError("its schema or conversion is not a map") from None
    return Crd(
        **common(raw.metadata, raw.status),
        versions=tuple(version.name for version in versions),
        served=tuple(version.name for version in versions if version.served),
        storage=storage.name,
        stored=raw.status.stored_versions or (),
        webhook=webhook,
        fields=fields,
        operators=operators,
        digest=digest_of({"versions": [msgspec.structs.asdict(version) for version in versions]}),
        spec_managers=tuple(sorted(managers)),
    )


def _webhook(conversion: dict[str, Any]) -> str | None:
    if conversion.get("strategy") != "Webhook":
        return None
    target = conversion.get("webhook", {}).get("clientConfig", {})
    service = target.get("service")
    return f"Service {service.get('namespace')}/{service.get('name')}" if service else str(target.get("url"))


def _fields(schema: dict[str, Any]) -> tuple[str, ...]:
    root = schema.get("openAPIV3Schema", {})
    fields: list[str] = []
    for part in ("spec", "status"):
        section = root.get("properties", {}).get(part, root)
        keeps_anything = section.get("x-kubernetes-preserve-unknown-fields") or "properties" not in section
        fields += [f"{part}.{name}" for name in (["*"] if keeps_anything else section["properties"])]
    return tuple(sorted(fields))


def _operators(schema: dict[str, Any]) -> tuple[str, ...]:
    for key in (
        "openAPIV3Schema",
        "properties",
        "spec",
        "properties",
        "requirements",
        "items",
        "properties",
        "operator",
    ):
        schema = schema.get(key, {})
    return tuple(map(str, schema.get("enum", ())))


def uid(data: Data) -> str:
    return decode(data, type=wire.Object).metadata.uid
