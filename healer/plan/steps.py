"""The terms on which a finding's steps are proposed, and whether the guards let them through."""

from dataclasses import replace
from datetime import datetime

from healer.actions.check import check
from healer.model.findings import Finding
from healer.model.instances import InstanceState
from healer.model.reasons import Blocker, unsafe
from healer.model.state import State
from healer.model.view import ClusterView
from healer.plan.request import Request
from healer.policy.schema import Policy
from healer.rules import RULES
from healer.safety.guard_input import StepContext
from healer.safety.others import told_to_stop


def context_of(finding: Finding, state: State, now: datetime, policy: Policy, request: Request) -> StepContext:
    machine = finding.machine
    # Whoever follows a repair vouches for the clean-up. For a machine that exists, only their first request counts.
    by_hand = request.name is not None and not (request.follows and machine and machine.state is not InstanceState.GONE)
    charge = machine.active_disruption(state, finding.since, now) if machine else None
    # A request covers the one fault that the person saw: not a later one, nor a machine that someone started since.
    latest = max(finding.since, (machine and machine.instance and machine.instance.started) or finding.since)
    was_asked_for = bool(charge and charge.charged and charge.requested == finding.rule and latest <= charge.charged)
    return StepContext(
        policy=policy,
        despite=request.despite,
        drill=request.drill,
        settings=request.settings_for(finding, policy),
        since=finding.since,
        fault=finding.fault,
        is_hurried=finding.is_hurried,
        by_hand=by_hand,
        requested_by_user=by_hand or was_asked_for,
    )


def check_steps(finding: Finding, view: ClusterView, state: State, context: StepContext) -> Blocker | None:
    if not finding.steps:
        return told_to_stop(finding.object, view, state, context)
    for number, step in enumerate(finding.steps):
        if blocker := check(step, view, state, replace(context, earlier=finding.steps[:number])):
            return blocker
        # Else the step would lack its permission, or be charged to another machine than its own.
        if step.action not in RULES[finding.rule].actions or view.machine_of(step.target) is not finding.machine:
            return unsafe(f"{finding.rule} may not take the step {step.action} on {step.target}")
    return None
