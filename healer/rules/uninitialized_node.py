"""uninitialized-node: a Node that joined, and whose claim never registered or initialized."""

from collections.abc import Iterator
from datetime import timedelta

from healer.model import faults
from healer.model.findings import Action, Finding, Step
from healer.model.hosts import JOINING_TAKES_UP_TO, Host
from healer.model.machines import MachineState
from healer.model.objects import Condition
from healer.model.snapshot import Kind
from healer.model.text import shorten
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared import evidence
from healer.rules.shared.rule import Rule

_CLOUD_TAINT = "node.cloudprovider.kubernetes.io/uninitialized"
_FIXES = {
    _CLOUD_TAINT: "Check the cloud controller manager, which should remove that taint.",
    "UnregisteredTaintNotFound": "Make the node class's userData start the kubelet with "
    "`--register-with-taints=karpenter.sh/unregistered:NoExecute`.",
    "ResourceNotRegistered": "Check the device plugin that should advertise the resource, and that it tolerates the "
    "node's taints.",
    "StartupTaintsExist": "Check the DaemonSet that should remove the startup taint.",
}


def _stage_not_reached(host: Host) -> Condition | None:
    if host.claim is None or not host.nodes or host.deleted or host.state is MachineState.GONE:
        return None
    stage = host.claim.condition("Initialized" if host.claim.is_true("Registered") else "Registered")
    return stage if stage and stage.status != "True" else None


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for host in view.managed:
        if (stage := _stage_not_reached(host)) is None:
            continue
        claim, reason = host.claims[0], ": ".join(part for part in (stage.reason, stage.message) if part)
        fix = next((fix for sign, fix in _FIXES.items() if sign in reason), None)
        yield Finding(
            object=claim.ref,
            host=host,
            summary=f"Its Node joined but never {stage.type.lower()}. "
            f"Karpenter says: {shorten(reason, 160) or 'nothing'}",
            evidence=(
                evidence.condition(view, claim, stage.type),
                host.describe_machine(),
            ),
            since=stage.since or claim.created,
            advice=fix or "Check the DaemonSet that should advertise the resource or remove the startup taint.",
            steps=(Step(Action.DELETE_CLAIM, claim.ref),) if stage.type == "Initialized" else (),
            # False is Karpenter's last word, where Unknown only means not yet.
            after=timedelta(0) if (stage.type, stage.status) == ("Registered", "False") else None,
            ordinary_for=JOINING_TAKES_UP_TO,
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
