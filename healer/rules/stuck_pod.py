"""stuck-pod: a pod that is down on a Ready node. It only ever reports."""

import re
from collections.abc import Iterator
from shlex import quote

from healer.diagnosis import neighbours
from healer.diagnosis.start_causes import start_cause
from healer.model.causes import CauseCode
from healer.model.down import Hold, pods_down
from healer.model.events import ATTACH_FAILED
from healer.model.findings import Finding, Harm, Impact
from healer.model.grouping import grouped
from healer.model.machines import Machine
from healer.model.objects import Pod, Ref, VolumeAttachment
from healer.model.snapshot import Kind
from healer.model.starting import StartFailure
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView, once_per_view
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule

_DRIVER = re.compile(r"driver name (\S+) not found")
_OF_THE_WORKLOAD = re.compile(r"(configmap|secret) \S+ not found")
_MOST_NODES = 50


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    alike: dict[tuple[str, str], list[StartFailure]] = {}
    for machine in view.machines:
        if machine.node is None or not machine.node.is_ready:
            continue
        if machine.pods and (finding := _terminating(view, machine)):
            yield finding
        for failure in view.start_failures.get(machine.node.name, ()):
            driver = _DRIVER.search(failure.event.message)
            alike.setdefault((failure.event.reason, driver[1] if driver else machine.node.name), []).append(failure)
    for failures in alike.values():
        yield _not_starting(view, sorted(failures, key=lambda each: (each.since, each.pod.full_name)))


def _key(machine: Machine) -> str:
    return f"terminating/{machine.key}"


def _terminating(view: ClusterView, machine: Machine) -> Finding | None:
    held = {each.ref.name for each in pods_down(machine, view) if each.hold is Hold.TERMINATING}
    pods = [pod for pod in machine.workloads if pod.full_name in held and pod.deleted and pod.deleted < view.now]
    if not pods:
        return None
    first = min(pods, key=lambda pod: (pod.deleted, pod.full_name))
    since = first.deleted or view.now
    why, fix = _what_holds(first)
    node = machine.nodes[0]
    refs = tuple(Ref("Pod", pod.full_name, pod.uid) for pod in pods)
    return Finding(
        object=Ref("Pod", first.full_name, first.uid),
        labels=machine.labels,
        summary=f"It has been Terminating for {view.ago(first.marked or since)} on the Ready node {node.name}, "
        f"because {why}. No successor starts until it has gone",
        evidence=(f"Its grace period ended {view.ago(since)} ago",),
        since=since,
        advice=fix,
        cause=CauseCode.FOREIGN_FINALIZER if first.finalizers else CauseCode.TERMINATING,
        pods=tuple(ref.name for ref in refs),
        harm=Harm(down=refs, held_pods=tuple(ref.name for ref in refs)),
        impact=Impact(pods=len(pods)),
        depends_on=tuple(item.ref for item in machine.objects),
        is_symptom=bool(view.state.open_repair(machine.key, machine.uids) or machine.deleted),
        first_seen={_key(machine): since},
    )


def _what_holds(pod: Pod) -> tuple[str, str]:
    describe = f"`kubectl -n {quote(pod.namespace)} describe pod {quote(pod.name)}`"
    if pod.finalizers:
        why = f"it still has the finalizer {join_names(pod.finalizers)}"
        return why, f"Find out why the controller that owns that finalizer has not released it: {describe}."
    return (
        "its kubelet has not finished stopping it",
        f"Look for a container or an unmount that hangs: {describe}. Do not force-delete it: it may still write to its "
        "volume. Restarting the node's container runtime, or rebooting the node, ends it safely.",
    )


def _not_starting(view: ClusterView, failures: list[StartFailure]) -> Finding:
    first = failures[0]
    cause = start_cause(first.event)
    machine = view.machine_of(view.nodes[first.pod.node].ref)
    assert machine is not None
    is_the_nodes = cause.code is not CauseCode.ATTACH_FAILS and not _OF_THE_WORKLOAD.search(first.event.message)
    differences = neighbours.differences(machine, view) if is_the_nodes else []
    nodes = {each.pod.node for each in failures}
    deed = {CauseCode.MOUNT_FAILS: "mount a volume", CauseCode.ATTACH_FAILS: "get a volume"}.get(cause.code, "start")
    summary = cause.after(f"{pluralize(len(failures), 'pod')} on {join_names(nodes)} cannot {deed}")
    return Finding(
        object=first.pod.ref,
        labels=machine.labels,
        summary=summary,
        evidence=(*(each.fact for each in differences), *cause.evidence),
        since=first.since,
        advice=" ".join([cause.advice, *filter(None, (each.advice for each in differences[:1]))]),
        cause=cause.code,
        pods=tuple(each.pod.full_name for each in failures),
        harm=Harm(down=tuple(each.pod.ref for each in failures)),
        impact=Impact(pods=len(failures)),
        depends_on=tuple(_what_else_would_say_so(view, first, machine)),
        is_symptom=True,
    )


def _what_else_would_say_so(view: ClusterView, failure: StartFailure, machine: Machine) -> Iterator[Ref]:
    """Yield the attachments of its volumes and the nodes that have them, and for a sandbox its own node."""
    claims = (f"{failure.pod.namespace}/{claim}" for claim in failure.pod.volume_claims)
    volumes = {volume.name for claim in claims if (volume := view.volumes_by_claim.get(claim)) and not volume.is_shared}
    for name in sorted(volumes):
        for attachment in _attachments_by_volume(view).get(name, ()):
            yield attachment.ref
            holder = view.machine_named(attachment.node)
            if holder and holder is not machine:
                yield holder.ref
    if failure.event.reason not in (ATTACH_FAILED, "FailedMount"):
        yield machine.ref


@once_per_view
def _attachments_by_volume(view: ClusterView) -> dict[str, list[VolumeAttachment]]:
    return grouped((attachment.volume, attachment) for attachment in view.snapshot.attachments)


def suspects(view: ClusterView, rule: RulePolicy) -> list[Machine]:
    overdue = {pod.node for pod in view.snapshot.terminating_pods if pod.deleted and pod.deleted < view.now}
    names = overdue | view.start_failures.keys()
    found = [
        machine
        for machine in view.machines
        if machine.node and (machine.node.name in names or _key(machine) in view.state.first_seen)
    ]
    return found[:_MOST_NODES]


RULE = Rule(
    name="stuck-pod", after="10m", about=Kind.STATEFUL_SETS, needs=(Kind.PENDING,), suspects=suspects, find=find
)
