"""uninitialized-node: a Node that joined, and whose claim never registered or initialized."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from healer.diagnosis import evidence
from healer.diagnosis.promises import never_ready, taint_stays, undelivered, why_a_replacement_is_the_same
from healer.model import faults
from healer.model.causes import Cause, CauseCode
from healer.model.findings import Action, Finding, Step
from healer.model.instances import InstanceState
from healer.model.machines import JOINING_TAKES_UP_TO, Machine
from healer.model.objects import Condition
from healer.model.snapshot import Kind
from healer.model.text import shorten
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.declaration import Rule

_CLOUD_TAINT = "node.cloudprovider.kubernetes.io/uninitialized"
_FIXES = {
    _CLOUD_TAINT: "Check the cloud controller manager, which should remove that taint.",
    "UnregisteredTaintNotFound": "Make the node class's userData start the kubelet with "
    "`--register-with-taints=karpenter.sh/unregistered:NoExecute`.",
    "StartupTaintsExist": "Check the DaemonSet that should remove the startup taint.",
    "ResourceNotRegistered": "Check the device plugin that should advertise the resource.",
}


def _stage_not_reached(machine: Machine) -> Condition | None:
    if machine.claim is None or not machine.nodes or machine.deleted or machine.state is InstanceState.GONE:
        return None
    stage = machine.claim.condition("Initialized" if machine.claim.is_true("Registered") else "Registered")
    return stage if stage and stage.status != "True" else None


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for machine in view.managed:
        if stage := _stage_not_reached(machine):
            yield _uninitialized(view, machine, stage)


def _uninitialized(view: ClusterView, machine: Machine, stage: Condition) -> Finding:
    claim = machine.claims[0]
    said = ": ".join(part for part in (stage.reason, stage.message) if part)
    fix = next((fix for sign, fix in _FIXES.items() if sign in said), "Correct what Karpenter names.")
    worked_out = undelivered(machine, view) or never_ready(machine, view) or taint_stays(machine, view)
    cause = worked_out or Cause("", fix, CauseCode.REFUSED)
    cause = replace(cause, quote=said, is_worked_out=bool(cause.text))
    same = why_a_replacement_is_the_same(machine, view)
    summary = cause.after(f"Its Node joined but never {stage.type.lower()}")
    can_be_replaced = stage.type == "Initialized" and not same
    return Finding(
        object=claim.ref,
        machine=machine,
        summary=f"{summary}. {same}" if same else summary,
        evidence=(evidence.condition(view, claim, stage.type), *cause.facts, machine.describe_instance()),
        since=stage.since or claim.created,
        advice=cause.advice,
        cause=cause.code,
        steps=(Step(Action.DELETE_CLAIM, claim.ref),) if can_be_replaced else (),
        # False is Karpenter's last word, where Unknown only means not yet.
        after=timedelta(0) if (stage.type, stage.status) == ("Registered", "False") else None,
        grace_period=JOINING_TAKES_UP_TO,
        is_serving=True,
        fault=f"{faults.UNINITIALIZED}:{shorten(stage.reason, 60) or 'no reason given'}",
    )


RULE = Rule(
    name="uninitialized-node",
    after="30m",
    about=Kind.CLAIMS,
    actions=(Action.DELETE_CLAIM,),
    suspects=lambda view, rule: filter(_stage_not_reached, view.managed),
    find=find,
)
