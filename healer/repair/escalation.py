"""Ending a node, gentlest step first. The first of these that applies says what comes next."""

from dataclasses import dataclass, replace
from datetime import timedelta

from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Action, Finding, Step
from healer.model.machines import Machine
from healer.model.objects import Ref
from healer.model.repairs import Stage
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.safety import reboots
from healer.safety.hurry import is_given_up
from healer.safety.ownership import why_not_to_terminate
from healer.safety.stakes import keeps_it, serving_pods


@dataclass(frozen=True)
class _Sick:
    finding: Finding
    machine: Machine
    view: ClusterView
    settings: RuleSettings

    def taking(self, *actions: Action) -> Finding:
        """Return the finding with these steps, but for those that are done already."""
        steps = (Step(action, target) for action in actions if (target := self._target_of(action)))
        return replace(self.finding, steps=tuple(steps))

    def _target_of(self, action: Action) -> Ref | None:
        node = self.machine.nodes[0]
        if action is Action.CORDON:
            is_done = names.DRAINING in node.annotations and node.unschedulable
            return None if is_done else node.ref
        if action is Action.EVICT_PODS:
            return node.ref
        if action is Action.DELETE_CLAIM:
            return self.machine.claims[0].ref if self.keeps_its_claim else None
        return self.machine.instance_ref

    @property
    def keeps_its_claim(self) -> bool:
        return self.machine.claim is not None and not self.machine.claim.deleted


def with_next_steps(finding: Finding, view: ClusterView, settings: RuleSettings) -> Finding:
    assert finding.machine is not None
    sick = _Sick(finding, finding.machine, view, settings)
    for choose in (
        _reboot_on_request,
        _await_shutdown,
        _reboot_what_must_stay,
        _skip_pointless_drain,
        _evict_what_serves,
        _end_overdue_drain,
    ):
        if found := choose(sick):
            return found
    return _drain(sick)


def _await_shutdown(sick: _Sick) -> Finding | None:
    if not sick.machine.is_ending:
        return None
    progress = f"Its machine is {sick.machine.cloud_state}; the clean-up follows once it is proven gone"
    return replace(sick.finding, progress=progress, waits_since=sick.machine.ending_since)


def _reboot_on_request(sick: _Sick) -> Finding | None:
    return sick.taking(Action.REBOOT) if sick.settings.only_reboots and not sick.finding.is_serving else None


def _reboot_what_must_stay(sick: _Sick) -> Finding | None:
    """Where this says nothing and something is at risk, the guards refuse the steps that follow."""
    finding = sick.finding
    machine = sick.machine
    view = sick.view
    charge = machine.active_disruption(view.state, finding.since, view.now)
    if finding.is_serving or not sick.settings.reboot or machine.deleted or (charge and charge.requested):
        return None
    risks = [risk.what for risk in finding.harm.at_risk if keeps_it(risk, sick.settings)]
    earlier = reboots.last_reboot(machine, view.state, view)
    if earlier is None or earlier.rebooted is None:
        return sick.taking(Action.REBOOT) if risks and reboots.could_help(machine, view) else None

    ago = view.ago(earlier.rebooted)
    asks_at = earlier.rebooted + sick.settings.reboot_timeout
    if earlier.is_open and not earlier.refusal and earlier.stage is Stage.REBOOT and view.now < asks_at:
        progress = f"healer rebooted it {ago} ago, and gives it until {format_time(asks_at)} to come back"
        return replace(finding, progress=progress, after=timedelta(0), recheck_at=asks_at)
    if not risks:
        return None
    if not earlier.is_open:
        blocker = reboots.in_vain(machine, f"It failed again, and healer last rebooted it only {ago} ago", risks)
    elif earlier.refusal:
        blocker = reboots.refused(machine, earlier.refusal)
    else:
        blocker = reboots.in_vain(machine, f"healer rebooted it {ago} ago, and it has not come back", risks)
    return replace(finding, blocker=blocker)


def _skip_pointless_drain(sick: _Sick) -> Finding | None:
    """The NodeClaim is deleted first, so that Karpenter launches the successor."""
    machine = sick.machine
    may_skip = sick.settings.escalate_after is None
    is_abandoned = is_given_up(machine) or (sick.finding.is_hurried and not sick.settings.wait_for_eviction)
    is_futile = may_skip and is_abandoned and not why_not_to_terminate(machine, sick.view)
    has_nothing_to_drain = not machine.claim and machine.is_known_empty
    was_told_to_skip = sick.settings.skips_drain and not machine.kubelet_alive
    if not (is_futile or has_nothing_to_drain or was_told_to_skip):
        return None
    if machine.deleted:
        return sick.taking(Action.DELETE_CLAIM, Action.TERMINATE)
    return sick.taking(Action.CORDON, Action.DELETE_CLAIM, Action.TERMINATE)


def _evict_what_serves(sick: _Sick) -> Finding | None:
    """Once its NodeClaim is deleted, Karpenter may override the budgets."""
    serving = serving_pods(sick.machine, sick.view)
    if not serving or not sick.keeps_its_claim or sick.settings.ignore_pod_protection:
        return None
    staying = {pod.full_name for pod in sick.machine.workloads if not pod.deleted}
    refused = {pod for pod, budgets in serving.items() if len(budgets) > 1 or budgets[0].allowed <= 0}
    if sick.taking(Action.CORDON).steps or staying - refused:
        return sick.taking(Action.CORDON, Action.EVICT_PODS)
    if staying:
        return sick.taking(Action.DELETE_CLAIM)  # which waits, and names them
    return replace(sick.finding, progress=f"Its NodeClaim is deleted once {join_names(serving)} has left")


def _end_overdue_drain(sick: _Sick) -> Finding | None:
    machine = sick.machine
    began = sick.machine.drain_began
    if began is None or sick.view.now - began < sick.settings.drain_may_last:
        return None
    must_wait = machine.kubelet_alive and machine.workloads and not sick.settings.ignore_pod_protection
    can_drain_more = sick.keeps_its_claim or (not machine.claim and any(not pod.deleted for pod in machine.workloads))
    return None if must_wait and can_drain_more else sick.taking(Action.TERMINATE)


def _drain(sick: _Sick) -> Finding:
    machine = sick.machine
    began = sick.machine.drain_began
    if sick.keeps_its_claim:
        return sick.taking(Action.CORDON, Action.DELETE_CLAIM)
    if not machine.claim and (began is None or any(not pod.deleted for pod in machine.workloads)):
        return sick.taking(Action.CORDON, Action.EVICT_PODS)
    escalation = format_time((began or sick.view.now) + sick.settings.drain_may_last)
    return replace(sick.finding, progress=f"It is draining; from {escalation} healer may terminate its machine")
