"""The command with which a person takes a finding in hand. It is offered only if the guards would let it through."""

from dataclasses import replace
from shlex import quote

from healer.model.findings import HEAL, Decision, Finding, RiskKind
from healer.model.reasons import MAY_BE_SET_ASIDE
from healer.model.state import State
from healer.model.view import ClusterView
from healer.plan.request import Request
from healer.plan.steps import check_steps, context_of
from healer.policy.schema import Policy
from healer.repair.escalation import with_next_steps
from healer.safety.guard_input import Override


def with_its_command(decision: Decision, view: ClusterView, state: State, policy: Policy, asked: Request) -> Decision:
    """Try `healer heal` on the finding, with each flag that it turns out to need."""
    finding = decision.finding
    if finding.blocker or finding.subkey or not (finding.steps or finding.progress):
        return replace(decision, obstacle=finding.blocker)

    request = asked if asked.name else _usual_request(finding)
    if finding.escalates:
        finding = with_next_steps(replace(finding, steps=()), view, request.settings_for(finding, policy))
    while True:
        context = context_of(finding, state, view.now, policy, request)
        blocker = finding.blocker or check_steps(finding, view, state, context)
        if blocker is None:
            return replace(decision, command=_as_typed(request, finding))
        word = MAY_BE_SET_ASIDE.get(blocker.reason)
        if word is None or word in request.despite:
            return replace(decision, obstacle=blocker)
        request = replace(request, despite=request.despite | {Override(word)})


def _usual_request(finding: Finding) -> Request:
    """Whatever would lose data or capacity is rebooted. Otherwise a pod that is down waits for no drain."""
    risks = {risk.kind for risk in finding.harm.at_risk} - {RiskKind.SERVING}
    reboot = finding.escalates and bool(risks) and not finding.is_serving
    now = finding.escalates and bool(finding.harm.down) and not reboot
    return Request(name=finding.object.name, reboot=reboot, now=now)


def _as_typed(request: Request, finding: Finding) -> str:
    name = finding.harm.down[0].name if finding.harm.down and finding.escalates else finding.object.name
    words = [HEAL, quote(name)]
    if request.reboot:
        words.append("--reboot")
    elif request.now:
        words.append("--now")
    elif finding.harm.down:
        words.append("--wait")
    if request.despite:
        words.append(f"--despite {','.join(sorted(request.despite))}")
    return " ".join(words)
