"""stuck-deletion: a claim or node class that has been deleting for too long. It only ever names the blocker."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from healer.diagnosis import advice, evidence
from healer.diagnosis.clues import stale_leader
from healer.diagnosis.obstacles import pod_obstacles
from healer.model.causes import Cause, CauseCode
from healer.model.findings import Finding
from healer.model.machines import JOINING_TAKES_UP_TO, Machine
from healer.model.objects import NodeClaim, NodeClass
from healer.model.snapshot import Kind
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule
from healer.safety.ownership import machine_could_exist

_KARPENTERS_FAULTS = (CauseCode.CONTROLLER_DOWN, CauseCode.CONTROLLER_STUCK, CauseCode.UNKNOWN)
_SKIPPED_AFTER = timedelta(minutes=1)  # Karpenter waits no longer for a pod whose grace period is over


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for machine in view.managed:
        if machine.claim and machine.claim.deleted and not _is_within_its_time(view, machine, machine.claim):
            facts = [*evidence.deletions(view, machine), machine.describe_instance()]
            yield _stuck(
                view,
                machine.claim,
                machine.claim.deleted,
                list(_claim_obstacles(view, machine, machine.claim)),
                facts,
                machine,
            )
    for node_class in view.snapshot.classes:
        if node_class.deleted:
            facts = [f"It is held by {join_names(node_class.finalizers)}"]
            yield _stuck(view, node_class, node_class.deleted, list(_class_obstacles(view, node_class)), facts, None)


def _is_within_its_time(view: ClusterView, machine: Machine, claim: NodeClaim) -> bool:
    """Whether a grace period still runs, its own or its pods', or its machine is shutting down as usual."""
    if machine.is_ending:
        return view.now - (machine.ending_since or view.now) < JOINING_TAKES_UP_TO
    if not machine.exists or not machine.nodes or (machine.pods is not None and not machine.workloads):
        return False
    if claim.drain_deadline:
        return view.now < claim.drain_deadline + _SKIPPED_AFTER
    deadlines = [pod.deleted for pod in machine.workloads]
    return bool(deadlines) and all(deadlines) and view.now < max(filter(None, deadlines)) + _SKIPPED_AFTER


def _stuck(
    view: ClusterView,
    item: NodeClaim | NodeClass,
    since: datetime,
    obstacles: list[Cause],
    facts: list[str],
    machine: Machine | None,
) -> Finding:
    unknown = Cause(
        "Karpenter has not finished, for no reason in sight", advice.search_log(view, item.name), code=CauseCode.UNKNOWN
    )
    down = list(_controller_is_down(view))
    is_sure = view.karpenter.absence or view.karpenter.controller
    # A Deployment that was not found may only have other labels, so it gives way to a cause in plain sight.
    plain = (
        []
        if is_sure
        else [
            obstacle for obstacle in obstacles if obstacle.code not in (CauseCode.CONTROLLER_STUCK, CauseCode.UNKNOWN)
        ]
    )
    obstacles = list(dict.fromkeys([*plain, *down, *obstacles]))
    cause = obstacles[0] if obstacles else unknown
    loss = (
        "the instance would keep running, and billing"
        if machine
        else "what Karpenter made for it would stay in the cloud"
    )
    return Finding(
        object=item.ref,
        machine=machine,
        labels=item.labels,
        summary=f"It has been deleting for {view.ago(since)}. {cause.text}",
        evidence=(*(obstacle.text for obstacle in obstacles), *facts),
        since=since,
        advice=f"{cause.advice} Do not remove the finalizer: {loss}.",
        cause=cause.code,
        grace_period=JOINING_TAKES_UP_TO,
        covers=tuple(attachment.ref for attachment in machine.volumes) if machine else (),
        depends_on=view.karpenter_refs if cause.code in _KARPENTERS_FAULTS else (),
    )


def _controller_is_down(view: ClusterView) -> Iterator[Cause]:
    karpenter = view.karpenter
    snapshot = view.snapshot
    is_unready = karpenter.controller is not None and karpenter.controller.ready == 0
    # A dump that leaves the Deployments out says nothing of them.
    was_looked_for = any(source.name == f"kubernetes/{Kind.CONTROLLERS}" and source.ok for source in snapshot.sources)
    if why := karpenter.absence or (is_unready and "No replica of Karpenter is ready") or stale_leader(view):
        yield Cause(why, "Start Karpenter again.", code=CauseCode.CONTROLLER_DOWN)
    elif was_looked_for and not karpenter.controller and not karpenter.managed and karpenter.installed:
        fix = "Install Karpenter again. If it runs under other labels, set karpenter.selector in the policy."
        yield Cause("No Deployment of Karpenter was found", fix, code=CauseCode.CONTROLLER_DOWN)


def _claim_obstacles(view: ClusterView, machine: Machine, claim: NodeClaim) -> Iterator[Cause]:
    if machine.is_ending:
        text = f"Its machine has been {machine.cloud_state} for {view.ago(machine.ending_since or view.now)}"
        yield Cause(text, "Ask the cloud's support to end the machine.", code=CauseCode.MACHINE_NOT_ENDING)
    yield from (protections := list(pod_obstacles(view, machine)))
    if terminating := [pod.full_name for pod in machine.workloads if pod.deleted]:
        text = f"Pods are still Terminating: {join_names(terminating)}"
        yield Cause(text, "Check their grace periods and finalizers.", code=CauseCode.PODS_TERMINATING)
    elif machine.workloads and not protections:
        pods = join_names(pod.full_name for pod in machine.workloads)
        if view.snapshot.has(Kind.PDBS):
            text = f"Nothing protects {pods} from eviction, so Karpenter itself is stuck"
            yield Cause(text, advice.restart(view), code=CauseCode.CONTROLLER_STUCK)
        else:
            yield Cause(
                f"Pods have not been evicted: {pods}", advice.search_log(view, claim.name), code=CauseCode.UNKNOWN
            )
    if machine.volumes:
        volumes = join_names(f"{attachment.volume} ({attachment.name})" for attachment in machine.volumes)
        yield Cause(f"Volumes are still attached: {volumes}", "Check the CSI driver's log.", code=CauseCode.VOLUME)
    if blocker := evidence.foreign_finalizers(machine.objects):
        yield Cause(blocker.message, blocker.fix, code=CauseCode.FOREIGN_FINALIZER)
    if machine.exists and not machine.is_ending and claim.is_true("Drained") and claim.is_true("VolumesDetached"):
        text = "It is drained and its volumes are detached, so Karpenter's call to end the machine is failing"
        fix = (
            f"Check that Karpenter may end {machine.instance_ref.name}, "
            "and that no termination protection or lock is on it."
        )
        if view.snapshot.log is None:
            fix += f" {advice.search_log(view, machine.instance_ref.name)}"
        yield Cause(text, fix, code=CauseCode.MACHINE_NOT_ENDING)
    if not claim.provider_id and (blocker := machine_could_exist(view, claim)):
        yield Cause(blocker.message, blocker.fix, code=CauseCode.UNKNOWN)


def _class_obstacles(view: ClusterView, node_class: NodeClass) -> Iterator[Cause]:
    users = [
        claim.name
        for claim in view.snapshot.claims
        if claim.node_class.name == node_class.name and claim.node_class.kind in ("", node_class.kind)
    ]
    if users:
        text = f"It is still used by {pluralize(len(users), 'NodeClaim')}: {join_names(users)}"
        yield Cause(text, "Move their pools to another class.", code=CauseCode.IN_USE)
    elif view.snapshot.has(Kind.CLAIMS):
        yield Cause(
            "No NodeClaim uses it, so Karpenter is failing to clean up after it, "
            "most often for want of a cloud permission",
            f"{advice.search_log(view, node_class.name)} Grant the IAM permission that is denied there.",
            code=CauseCode.PERMISSION,
        )


RULE = Rule(name="stuck-deletion", after="1h", about=Kind.CLAIMS, find=find)
