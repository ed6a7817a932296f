"""Each action leaves a log line with its evidence, and a Kubernetes Event."""

from collections.abc import Sequence

import structlog

from healer.execute.event_queue import EventQueue
from healer.execute.events import OwnEvent
from healer.model.findings import READ_ONLY_ACTIONS, Finding, Step, StepResult
from healer.model.objects import Pod

log = structlog.get_logger()


class AuditLog:
    def __init__(self, events: EventQueue, asked_by: str | None) -> None:
        self._events = events
        self._asked_by = asked_by
        self._asked = f" (asked for by {asked_by})" if asked_by else ""

    def record_pods(self, finding: Finding, pods: Sequence[Pod]) -> None:
        """Tell of each pod in its own namespace, where its owners look."""
        if not pods:
            return
        is_forced = finding.machine is not None and not finding.machine.exists
        done, reason = ("force-deleted", "HealerForceDeleted") if is_forced else ("evicted", "HealerEvicted")
        log.info(f"pods {done}", pods=[pod.full_name for pod in pods], rule=finding.rule, object=str(finding.object))
        why = ". ".join([finding.summary, *finding.evidence[:1]])
        message = f"healer {done} this pod ({finding.rule}){self._asked}. {finding.object}: {why}"
        for pod in pods:
            self._events.add(OwnEvent(pod.ref, reason, message, self._events.now, namespace=pod.namespace))

    def record(self, finding: Finding, step: Step) -> None:
        failed = step.result is StepResult.FAILED
        if not failed and step.result is not StepResult.DONE:
            return
        (log.error if failed else log.info)(
            "step failed" if failed else "step done",
            action=str(step.action),
            target=str(step.target),
            detail=step.detail,
            rule=finding.rule,
            object=str(finding.object),
            uid=finding.object.uid,
            evidence=list(finding.evidence),
            asked_by=self._asked_by,
        )
        if not failed and step.action in READ_ONLY_ACTIONS:
            return
        about = finding.object if step.target.kind == "Instance" else step.target
        reason = f"Healer{str(step.action).title().replace('-', '')}{'Failed' if failed else ''}"
        message = f"{finding.rule}{self._asked}: {step.action}: {step.detail}. {'. '.join(finding.evidence)}"
        self._events.add(OwnEvent(about, reason, message, self._events.now, is_a_warning=failed))
