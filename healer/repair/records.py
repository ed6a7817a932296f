"""Opening a repair's record before a step, and keeping the records within their bound."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from healer.actions.declaration import ACTIONS
from healer.model.findings import Finding, Harm, Step
from healer.model.machines import Machine
from healer.model.repairs import Course, Repair, Stage, Toll
from healer.model.state import State
from healer.model.text import shorten
from healer.model.view import ClusterView
from healer.safety.reboots import ONCE_IN

MOST_LOSSES = 3
_FOLLOWED_FOR = timedelta(days=7)
# So that the state stays far below a ConfigMap's 1 MiB.
_MOST_REPAIRS = 500
_MOST_WITH_PODS = 120
_MOST_PODS = 110
_MOST_DOWN = 3


def with_step(state: State, finding: Finding, step: Step, view: ClusterView, asked_by: str | None) -> Repair:
    """Return the record as it must be stored before this step. A clean-up goes on with a disruption's record."""
    declared = ACTIONS[step.action]
    stage = declared.stage
    repair = state.open_repair(finding.key, finding.uids) or _opened(finding, stage, view.now)
    if stage is Stage.DEFEND and repair.stage is not Stage.DEFEND:  # a late defence takes no repair back a stage
        return repair
    repair = replace(repair, stage=stage, since=view.now, asked_by=asked_by or repair.asked_by)
    if finding.machine is None:
        return replace(repair, toll=replace(repair.toll, volumes_held=int(stage is Stage.DETACH)))
    return declared.save_first(_with_machine(repair, finding, finding.machine), finding.machine, view)


def _opened(finding: Finding, stage: Stage, now: datetime) -> Repair:
    return Repair(
        key=finding.key,
        object=finding.object,
        rule=finding.rule,
        began=finding.since,
        opened=now,
        stage=stage,
        since=now,
        summary=shorten(finding.summary, 150),
    )


def _with_machine(repair: Repair, finding: Finding, machine: Machine) -> Repair:
    """Add what this pass sees of the machine to what earlier ones saw."""
    pods = dict.fromkeys([*repair.pods, *(pod.full_name for pod in machine.workloads)])
    return replace(
        repair,
        uids=repair.uids or machine.uids,
        attachments=repair.attachments or tuple(attachment.uid for attachment in machine.volumes),
        scope=machine.scope,
        pool=machine.pool or repair.pool,
        zone=machine.zone or repair.zone,
        machine=machine.id.name if machine.id else None,
        machine_type=machine.size or repair.machine_type,
        pods=tuple(pods)[:_MOST_PODS],
        unnamed_pods=max(len(pods), len(repair.pods) + repair.unnamed_pods) - min(len(pods), _MOST_PODS),
        course=with_its_start(repair.course, finding),
        toll=_with_harm(repair.toll, finding.harm, machine if repair.stage is Stage.CLEAN_UP else None),
    )


def with_its_start(course: Course, finding: Finding) -> Course:
    """Note how the incident began, as the first pass to act saw it."""
    machine = finding.machine
    down = course.down or tuple(pod.name for pod in finding.harm.down[:_MOST_DOWN])
    node = next(iter((*machine.nodes, *machine.vanished)), None) if machine else None
    if machine is None or node is None or node.is_ready:
        return replace(course, down=down)
    is_silent = machine.has_lost_contact or not machine.kubelet_alive
    heartbeat = machine.heartbeat.replace(microsecond=0) if machine.heartbeat and is_silent else None
    return replace(
        course, down=down, heartbeat=course.heartbeat or heartbeat, not_ready=course.not_ready or node.readiness.since
    )


def _with_harm(toll: Toll, harm: Harm, dead: Machine | None) -> Toll:
    return Toll(
        pods_held=max(toll.pods_held, len(dead.unforced_pods) if dead else 0),
        volumes_held=max(toll.volumes_held, len(dead.volumes) if dead else 0),
        pods_down=max(toll.pods_down, len(harm.down)),
        down_since=toll.down_since or (harm.down_since if harm.down else None),
        lost=toll.lost or harm.lost[:MOST_LOSSES],
        lost_volumes=toll.lost_volumes or harm.lost_volumes,
    )


def pruned(state: State, now: datetime) -> State:
    """Drop the records that no longer matter. Beyond the bound, those that are charged are the last to go."""

    def rank(repair: Repair) -> tuple[bool, bool, datetime]:
        return repair.spends_budget(now), bool(repair.rebooted), repair.opened

    kept = sorted((repair for repair in state.repairs if _still_matters(repair, now)), key=rank)[-_MOST_REPAIRS:]
    slim = (replace(repair.naming(0), summary="", course=Course()) for repair in kept[:-_MOST_WITH_PODS])
    return replace(state, repairs=(*slim, *kept[-_MOST_WITH_PODS:]))


def _still_matters(repair: Repair, now: datetime) -> bool:
    if repair.spends_budget(now):
        return True
    if repair.rebooted and (repair.is_open or now - repair.rebooted < ONCE_IN):
        return True
    return (repair.is_open or not repair.is_filed) and now - repair.since < _FOLLOWED_FOR
