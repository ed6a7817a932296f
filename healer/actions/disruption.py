"""Ending a machine that still exists: cordon, evict, delete its NodeClaim, terminate."""

from dataclasses import replace

from healer.actions.consequences import NAMED_PODS, name_instance, name_pods, on_a_machine
from healer.actions.declaration import ACTIONS, STAGES, ActionClass, Declaration, Prospect, StageDeclaration
from healer.model.durations import format_time
from healer.model.findings import Action
from healer.model.machines import Machine
from healer.model.names import CLAIM_CRD, DRAINING
from healer.model.permissions import Permission, may
from healer.model.reasons import Blocker, Reason, unsafe
from healer.model.repairs import Repair, Stage
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.safety import controller, half_open, hurry, limits, others, ownership, stakes, turns
from healer.safety.guard_input import Guard, GuardInput

NEEDS = frozenset({Kind.NODES, Kind.CLAIMS, Kind.POOLS, Kind.LEASES})


def disruption_guards(own: tuple[Guard, ...], loses_nothing: tuple[Guard, ...]) -> tuple[Guard, ...]:
    """Return the guards of every disruption, with an action's own in their places."""
    return (
        others.is_not_stopped,
        others.replacements_are_not_paused,
        _state_is_sound,
        ownership.machine_exists,
        controller.karpenter_is_installed,
        ownership.is_one_machine,
        ownership.is_not_healers_node,
        ownership.is_ours,
        *own,
        others.is_not_marked,
        controller.karpenter_is_ready,
        limits.breaker_is_closed,
        others.others_come_first,
        *loses_nothing,
        turns.no_pod_is_the_cause,
        limits.may_ask_now,
        half_open.one_at_a_time,
        limits.check_limits,
    )


def _state_is_sound(given: GuardInput) -> Blocker | None:
    damage = given.view.snapshot.state_damage
    return Blocker(Reason.STATE_DAMAGED, damage) if damage else None


def _has_recovered(given: GuardInput) -> Blocker | None:
    machine = given.machine
    node = machine.node
    if node and node.is_ready and DRAINING in node.annotations and not (machine.deleted or machine.is_ending):
        return None
    return unsafe("It is not a Ready node that healer began to drain")


def _its_end(prospect: Prospect) -> str:
    finding = prospect.finding
    machine = prospect.machine
    sentences = [f"{name_instance(machine)} {prospect.will} be terminated, {_when(prospect)}."]
    if machine.workloads:
        sentences.append(f"It ends {name_pods(machine)}, and what is on its own disks is lost.")
    else:
        sentences.append("What is on its own disks is lost.")
    if finding.harm.held_pods:
        sentences.append(f"Held: {join_names(finding.harm.held_pods, NAMED_PODS)}.")
    if finding.harm.at_risk:
        sentences.append(f"At risk: {'; '.join(risk.what for risk in finding.harm.at_risk)}.")
    return " ".join(sentences)


def _when(prospect: Prospect) -> str:
    machine = prospect.machine
    if any(step.action is Action.TERMINATE for step in prospect.finding.steps):
        skips_a_drain = machine.workloads and not machine.drain_began
        return "at once, without the wait for a drain" if skips_a_drain else "at once"
    drained = "by Karpenter once it is drained" if machine.claim else "by healer once it is drained"
    must_wait_for_pods = machine.kubelet_alive and not prospect.settings.ignore_pod_protection
    if not prospect.rule_may_terminate or must_wait_for_pods or ownership.why_not_to_terminate(machine, prospect.view):
        return drained
    latest = (machine.drain_began or prospect.start) + prospect.settings.drain_may_last
    return f"{drained}, or else by healer from {format_time(latest)}"


def _ending(target: str, rights: list[Permission], *own: Guard) -> Declaration:
    is_replaceable = (stakes.keeps_its_data, stakes.can_be_replaced, hurry.short_wait_is_earned)
    return Declaration(
        kind=ActionClass.DISRUPTION,
        target=target,
        rights=rights,
        guards=disruption_guards(own, is_replaceable),
        needs=NEEDS,
        stage=Stage.DRAIN,
        consequence=on_a_machine(_its_end),
    )


ACTIONS[Action.CORDON] = replace(_ending("Node", may("patch", "nodes")), undo=(Reason.CHANGED, Action.UNCORDON))
ACTIONS[Action.EVICT_PODS] = _ending("Node", may("create", "pods/eviction"))
ACTIONS[Action.DELETE_CLAIM] = _ending("NodeClaim", may("delete", CLAIM_CRD), stakes.nothing_still_serves)
ACTIONS[Action.TERMINATE] = replace(
    _ending("Instance", [], others.no_live_pods_remain, ownership.may_terminate),
    cloud_right="terminate",
    stage=Stage.SHUTDOWN,
)
ACTIONS[Action.UNCORDON] = Declaration(
    kind=ActionClass.UNDO,
    target="Node",
    rights=may("patch", "nodes"),
    guards=(_has_recovered, others.is_not_stopped),
    consequence="The node takes pods again.",
)


def _not_ending(repair: Repair, machine: Machine, view: ClusterView) -> str | None:
    return machine.describe_instance() if machine.exists and not machine.is_ending else None


def _not_gone(repair: Repair, machine: Machine, view: ClusterView) -> str | None:
    return machine.describe_instance() if machine.exists else None


STAGES[Stage.DRAIN] = StageDeclaration(remains=_not_ending)
STAGES[Stage.SHUTDOWN] = StageDeclaration(remains=_not_gone)
