"""Each action leaves a log line with its evidence, and a Kubernetes Event."""

import structlog

from healer.errors import HealerError
from healer.execute.events import record_event
from healer.kube.writing import WritingApi
from healer.model.findings import READ_ONLY_ACTIONS, Finding, Step, StepResult

log = structlog.get_logger()


class AuditLog:
    def __init__(self, api: WritingApi, asked_by: str | None) -> None:
        self._api, self._asked_by = api, asked_by

    async def record(self, finding: Finding, step: Step) -> None:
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
        asked = f" (asked for by {self._asked_by})" if self._asked_by else ""
        message = f"{finding.rule}{asked}: {step.action}: {step.detail}. {'. '.join(finding.evidence)}"
        try:
            await record_event(self._api, about, reason, message, warning=failed)
        except HealerError as error:  # the log has it, and a repair must not hang on its paperwork
            log.warning("could not record an Event", object=str(about), cause=str(error))
