"""From a pod's JSON to healer's records of it. Each function raises msgspec.DecodeError on a malformed one."""

import posixpath
from datetime import datetime, timedelta

from msgspec.json import decode

from healer.kube import pod_wire, wire
from healer.kube.placements import needs_of, placement_of
from healer.kube.records import Data, common, shared_message
from healer.model import names
from healer.model.durations import bounded
from healer.model.objects import Pod
from healer.model.scheduling import PendingPod, Placement


def pod(data: Data) -> Pod:
    raw = decode(data, type=pod_wire.Pod)
    ready = next((each for each in raw.status.conditions or () if (each.type, each.status) == ("Ready", "True")), None)
    return Pod(
        **common(raw.metadata),
        namespace=raw.metadata.namespace,
        node=raw.spec.node_name,
        finished=raw.status.phase in ("Succeeded", "Failed"),
        belongs_to_node=_belongs_to_node(raw),
        started=bounded(raw.status.start_time),
        volume_claims=_volume_claims(raw),
        is_forced=raw.metadata.deletion_grace_period_seconds == 0 and raw.metadata.deletion_timestamp is not None,
        marked=_marked(raw.metadata),
        problem=_problem(raw),
        is_unschedulable=_is_unschedulable(raw),
        is_ready=ready is not None,
        ready_since=bounded(ready.last_transition_time) if ready else None,
        is_stateful=any(owner.kind == "StatefulSet" for owner in raw.metadata.owner_references or ()),
        scratch_claims=tuple(f"{raw.metadata.name}-{each.name}" for each in raw.spec.volumes or () if each.ephemeral),
        host_paths=_host_paths(raw.spec),
        owner=_owner(raw.metadata),
        # A pod whose own containers failed has no reason.
        was_evicted=raw.status.phase == "Failed" and raw.status.reason not in ("", "DeadlineExceeded"),
        has_empty_dir=any(each.empty_dir and not each.empty_dir.medium for each in raw.spec.volumes or ()),
        needs=dict(needs_of(raw.spec)),
        is_pending=raw.status.phase == "Pending",
    )


def pending_pod(data: Data) -> PendingPod | None:
    """Return None for a pod that is not Pending, or that has no node and has not been refused one."""
    raw = decode(data, type=pod_wire.Pod)
    scheduled = _scheduled(raw)
    node = raw.spec.node_name
    if raw.status.phase != "Pending" or raw.metadata.deletion_timestamp:
        return None
    if not node and (not _is_unschedulable(raw) or raw.status.nominated_node_name):
        return None
    amounts = [(container.resources.requests or {}).items() for container in raw.spec.containers or ()]
    return PendingPod(
        name=raw.metadata.name,
        namespace=shared_message(raw.metadata.namespace),
        uid=raw.metadata.uid,
        since=bounded((scheduled and scheduled.last_transition_time) or raw.metadata.creation_timestamp),
        node=node,
        message=shared_message(scheduled.message if scheduled else ""),
        daemon_set=next(
            (owner.name or "?" for owner in raw.metadata.owner_references or () if owner.kind == "DaemonSet"), ""
        ),
        placement=Placement() if node else placement_of(raw),
        requests=shared_message(", ".join(f"{name}={amount}" for each in amounts for name, amount in sorted(each))),
        volume_claims=_volume_claims(raw),
        needs=needs_of(raw.spec),
        owner=shared_message(_owner(raw.metadata)),
        has_started=any(map(_has_started, _container_statuses(raw))),
    )


def _container_statuses(raw: pod_wire.Pod) -> tuple[pod_wire.ContainerStatus, ...]:
    return (*(raw.status.init_container_statuses or ()), *(raw.status.container_statuses or ()))


def _has_started(status: pod_wire.ContainerStatus) -> bool:
    return status.state.waiting is None or status.state.waiting.reason not in names.NOT_CREATED


def _marked(metadata: wire.Metadata) -> datetime | None:
    grace = min(max(metadata.deletion_grace_period_seconds or 0, 0), 10**9)
    deleted = bounded(metadata.deletion_timestamp)
    return deleted - timedelta(seconds=grace) if deleted else None


def _owner(metadata: wire.Metadata) -> str:
    """Name the pod's workload. A Deployment's ReplicaSets differ only in their hash, so that is left out."""
    owners = sorted(metadata.owner_references or (), key=lambda owner: not owner.controller)
    if not owners:
        return ""
    template = (metadata.labels or {}).get("pod-template-hash")
    return f"{owners[0].kind}/{owners[0].name.removesuffix(f'-{template}')}"


def _belongs_to_node(raw: pod_wire.Pod) -> bool:
    owners = {owner.kind for owner in raw.metadata.owner_references or ()}
    return bool(owners & {"DaemonSet", "Node"}) or names.MIRROR_POD in (raw.metadata.annotations or {})


def _volume_claims(raw: pod_wire.Pod) -> tuple[str, ...]:
    return tuple(claim.claim_name for each in raw.spec.volumes or () if (claim := each.persistent_volume_claim))


def _host_paths(spec: pod_wire.Spec) -> tuple[str, ...]:
    paths = {
        each.name: each.host_path.path
        for each in spec.volumes or ()
        if each.host_path and each.host_path.type not in ("Socket", "CharDevice", "BlockDevice")
    }
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    mounts = (mount for container in containers for mount in container.volume_mounts or ())
    written = (
        posixpath.join(paths[mount.name], mount.sub_path)
        for mount in mounts
        if mount.name in paths and not mount.read_only
    )
    return tuple(sorted(set(map(posixpath.normpath, written))))


def _scheduled(raw: pod_wire.Pod) -> wire.Condition | None:
    return next((condition for condition in raw.status.conditions or () if condition.type == "PodScheduled"), None)


def _is_unschedulable(raw: pod_wire.Pod) -> bool:
    scheduled = _scheduled(raw)
    return scheduled is not None and (scheduled.status, scheduled.reason) == ("False", "Unschedulable")


def _problem(raw: pod_wire.Pod) -> str:
    """Reasons and counts alone: a container's own last words may hold anything."""
    # While an init container fails, the others only say that they wait.
    for status in sorted(_container_statuses(raw), key=lambda each: not _has_started(each)):
        if status.state.waiting or status.restart_count:
            last = status.last_state.terminated
            parts = [status.state.waiting.reason if status.state.waiting else "", f"{status.restart_count} restarts"]
            return ", ".join(filter(None, [*parts, f"last exit {last.exit_code} ({last.reason})" if last else ""]))
    scheduled = _scheduled(raw)
    return f"{scheduled.reason}: {scheduled.message}" if scheduled and scheduled.status == "False" else ""
