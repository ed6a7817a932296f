"""Following a repair to its end, whoever takes the last step: safety rule 11."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from healer.actions.declaration import STAGES, keeps_the_machine
from healer.model.down import held_pods
from healer.model.findings import Action, Finding
from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.model.reasons import Reason
from healer.model.repairs import Ending, Repair, Stage
from healer.model.snapshot import Kind
from healer.model.state import State
from healer.model.view import ClusterView
from healer.repair.records import MOST_LOSSES, pruned
from healer.rules import RULES
from healer.safety.stakes import describe_loss, lost_volumes

_SHOW_A_MACHINE = (Kind.NODES, Kind.CLAIMS, Kind.ATTACHMENTS, Kind.PODS)


@dataclass(frozen=True)
class Progress:
    """What was seen of a repair. By default, that nothing is left to do."""

    remains: dict[Stage, str] = field(default_factory=dict)
    rules: frozenset[str] = frozenset()  # those that still find fault
    has_recovered: bool = False
    gives_way: bool = False  # it is well, though perhaps too late; it waits for a person; or only pods are left
    boot_id: str = ""


def advance(repair: Repair, progress: Progress, now: datetime) -> Repair:
    """Move a repair on to its next unfinished stage. This is the only place where one ends."""
    if progress.has_recovered or not progress.remains:
        return replace(repair, ending=_ending(repair, progress), ended=now)
    stages = list(Stage)
    ahead = stages[stages.index(repair.stage) :]
    stage = next((stage for stage in ahead if stage in progress.remains), repair.stage)
    return replace(
        repair,
        stage=stage,
        since=repair.since if stage is repair.stage else now,
        requested=repair.requested if repair.requested in progress.rules else None,
        gives_way=repair.gives_way or progress.gives_way,
    )


def _ending(repair: Repair, progress: Progress) -> Ending:
    if not progress.has_recovered:
        healer_took_part = repair.has_unlisted_steps or not all(map(keeps_the_machine, repair.actions))
        return Ending.HEALED if healer_took_part else Ending.REMOVED
    # The cloud only queues a reboot. A new bootID shows that it came.
    has_booted = progress.boot_id != repair.boot_id or not progress.boot_id
    was_rebooted = repair.stage is Stage.REBOOT and str(Action.REBOOT) in repair.actions
    return Ending.HEALED if was_rebooted and has_booted else Ending.RECOVERED


def has_recovered(machine: Machine, *, is_troubled: bool) -> bool:
    """Whether the machine came back before anything irreversible was done."""
    return _is_well(machine, is_troubled) and not (machine.deleted or machine.is_ending)


def _is_well(machine: Machine, is_troubled: bool) -> bool:
    return machine.exists and machine.node is not None and machine.node.is_ready and not is_troubled


def progress_of(repair: Repair, view: ClusterView, findings: Sequence[Finding]) -> Progress | None:
    """Return None where this view cannot tell. `findings` are those under the repair's key."""
    if STAGES[repair.stage].remains is None:
        return _by_its_rule(repair, view, findings)
    machine = machine_of(repair, view)
    if not _can_tell(repair, machine, view):
        return None

    remains = {}
    for stage in Stage:
        test = STAGES[stage].remains
        if test and (text := test(repair, machine, view)):
            remains[stage] = text

    is_troubled = any(_shows_trouble(finding, repair) for finding in findings)
    still_holds_a_pod = repair.stage is Stage.REBOOT and bool(held_pods(machine, view))
    was_not_dead = repair.stage is Stage.CLEAN_UP and bool(machine.exists or machine.kubelet_alive) and not findings
    waits_for_a_person = any(finding.blocker and finding.blocker.reason is Reason.REBOOT_FAILED for finding in findings)
    return Progress(
        remains=remains,
        rules=frozenset(finding.rule for finding in findings),
        has_recovered=(has_recovered(machine, is_troubled=is_troubled) and not still_holds_a_pod) or was_not_dead,
        gives_way=_is_well(machine, is_troubled) or waits_for_a_person or not (machine.exists or machine.objects),
        boot_id=machine.node.boot_id if machine.node else "",
    )


def _shows_trouble(finding: Finding, repair: Repair) -> bool:
    """A finding that only asks to take back a step of healer's own does not, nor one that is only reported."""
    is_the_same = finding.rule == repair.rule and not (finding.must_finish or finding.only_reports)
    return bool(finding.fault) or is_the_same


def _by_its_rule(repair: Repair, view: ClusterView, findings: Sequence[Finding]) -> Progress | None:
    """A rule that could not run has not found that the fault is gone."""
    rule = RULES.get(repair.rule)
    if not view.snapshot.has(*STAGES[repair.stage].needs) or (rule and rule.lacks(view.snapshot)):
        return None
    rules = frozenset(finding.rule for finding in findings)
    return Progress({repair.stage: "its rule still finds fault"} if repair.rule in rules else {}, rules)


def machine_of(repair: Repair, view: ClusterView) -> Machine:
    """Return the repair's machine, or what is left of it: its own objects may go before its attachments do."""
    machine = view.by_key.get(repair.key)
    if machine and repair.is_of(machine.key, machine.uids):
        return machine
    uids = {repair.key, *repair.attachments}
    attachments = tuple(attachment for attachment in view.snapshot.attachments if attachment.uid in uids)
    return Machine(repair.key, None, volumes=attachments)


def _can_tell(repair: Repair, machine: Machine, view: ClusterView) -> bool:
    snapshot = view.snapshot
    cloud = snapshot.views.get(repair.scope or "")
    if not snapshot.has(*_SHOW_A_MACHINE) or (repair.scope and (cloud is None or cloud.error)):
        return False
    if repair.toll.lost_volumes and not snapshot.has(Kind.VOLUMES, Kind.PENDING):
        return False
    # A machine that is out of sight has not been shown to be gone.
    is_kept = repair.stage in (Stage.DEFEND, Stage.REBOOT)
    return not (is_kept and machine.nodes and machine.state is InstanceState.UNKNOWN)


def _with_loss(repair: Repair, view: ClusterView) -> Repair:
    """Note what left with a machine, whoever ended it. Its objects may have gone before any pass saw that."""
    machine = machine_of(repair, view)
    record = view.state.sick.get(repair.key)
    if repair.toll.lost or record is None or not _can_tell(repair, machine, view):
        return repair
    if machine.exists or (machine.objects and machine.state is not InstanceState.GONE):
        return repair
    lost = tuple(describe_loss(data, view) for data in record.data[:MOST_LOSSES])
    return replace(repair, toll=replace(repair.toll, lost=lost, lost_volumes=lost_volumes(record.data)))


def advanced(state: State, view: ClusterView, findings: Sequence[Finding], busy: Collection[str] = ()) -> State:
    """Advance every open repair, but for those whose steps are being taken, and those newer than the view."""
    by_key: dict[str, list[Finding]] = {}
    for finding in findings:
        by_key.setdefault(finding.key, []).append(finding)

    def follow(repair: Repair) -> Repair:
        if not repair.is_open or repair.key in busy or repair.since > view.now:
            return repair
        repair = _with_loss(repair, view)
        progress = progress_of(repair, view, by_key.get(repair.key, ()))
        return advance(repair, progress, view.snapshot.latest) if progress else repair

    return pruned(replace(state, repairs=tuple(map(follow, state.repairs))), view.now)
