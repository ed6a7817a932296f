"""What a whole repair comes to, the irreversible steps of later passes included."""

from datetime import datetime

from healer.model.durations import format_time
from healer.model.findings import Action, Finding
from healer.model.machines import Machine
from healer.model.text import join_names, pluralize
from healer.policy.rules import RuleSettings
from healer.rules import RULES

_NAMED_PODS = 20
_WITHOUT_A_MACHINE = {
    Action.DELETE_ATTACHMENT: "The CSI driver detaches the volume. Its data stays.",
    Action.CREATE_CRD: "The CRD is created. Its objects do not come back, and no machine is touched.",
    Action.UPDATE_CRD: "The CRD's schema is replaced. No machine is touched.",
    Action.WAKE_OVERLAYS: "A NodeOverlay that matches nothing is created and deleted. No machine is touched.",
    Action.REWRITE_OBJECTS: "Each of its objects is saved again, unchanged. No machine is touched.",
    Action.SERVE_OLD_VERSION: "Every NodeClaim is copied, then rewritten without spec.kubelet. No machine is touched.",
    Action.UNCORDON: "The node takes pods again.",
    Action.REMOVE_TAINT: "The node takes pods again.",
}


def consequence(finding: Finding, settings: RuleSettings, start: datetime, skipped: datetime | None) -> str | None:
    """`start` is when the first step would be taken, and `skipped` when it would have been, had nobody asked."""
    actions, machine = [step.action for step in finding.steps], finding.machine
    if not actions:
        return None
    if machine is None or actions[0] in _WITHOUT_A_MACHINE:
        text = _WITHOUT_A_MACHINE.get(actions[0], "")
    elif not machine.exists:
        text = _of_a_cleanup(machine) + loss(finding.lost)
    elif Action.REBOOT in actions:
        text = f"{_instance(machine)} will be rebooted, once. Its disks are kept, and nothing is forced afterwards."
    else:
        text = (
            f"{_instance(machine)} will be terminated, {_when(finding, machine, settings, start)}. "
            f"{_of_its_pods(machine)}"
        )
        text += f" Held: {join_names(finding.held_pods, _NAMED_PODS)}." if finding.held_pods else ""
        text += f" At risk: {'; '.join(risk.what for risk in finding.at_risk)}." if finding.at_risk else ""
    wait = f" This skips the wait until {format_time(skipped)}, in which it could still recover." if skipped else ""
    return text + wait


def loss(lost: tuple[str, ...]) -> str:
    return "".join(f" Lost with the machine: {each}." for each in lost)


def _instance(machine: Machine) -> str:
    facts = ", ".join(filter(None, [machine.size, machine.capacity_type]))
    return f"Instance {machine.instance_ref.name}" + f" ({facts})" * bool(facts)


def _pods(machine: Machine) -> str:
    pods = [pod.full_name for pod in machine.workloads]
    return f"{pluralize(len(pods), 'pod')} ({join_names(pods, _NAMED_PODS)})"


def _when(finding: Finding, machine: Machine, settings: RuleSettings, start: datetime) -> str:
    actions = [step.action for step in finding.steps]
    if Action.TERMINATE in actions:
        return "at once" + ", without the wait for a drain" * bool(machine.workloads and not machine.drain_began)
    drained = "by Karpenter once it is drained" if machine.claim else "by healer once it is drained"
    if Action.TERMINATE not in RULES[finding.rule].actions or (
        machine.kubelet_alive and not settings.ignore_pod_protection
    ):
        return drained
    latest = (machine.drain_began or start) + settings.escalate_after
    return f"{drained}, and at the latest by healer at {format_time(latest)}"


def _of_its_pods(machine: Machine) -> str:
    if not machine.workloads:
        return "What is on its own disks is lost."
    return f"It ends {_pods(machine)}, and what is on its own disks is lost."


def _of_a_cleanup(machine: Machine) -> str:
    removed = join_names(item.ref.kind for item in machine.objects)
    done = [
        *([f"force-deletes {_pods(machine)}"] if machine.workloads else []),
        *([f"frees {pluralize(len(machine.volumes), 'volume')}"] if machine.volumes else []),
        *([f"removes its {removed.replace(', ', ' and ')}"] if removed else []),
    ]
    return f"No machine is ended: {'it is gone already' if machine.id else 'it has none'}. healer {', '.join(done)}."
