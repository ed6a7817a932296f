"""Karpenter's log enters a report here and no earlier, so that no decision, record or notice has it."""

from msgspec.structs import replace

from healer.diagnosis import advice, error_codes
from healer.diagnosis.log_quotes import errors_about
from healer.model.causes import CauseCode
from healer.model.findings import Finding
from healer.model.quotes import excerpt
from healer.model.view import ClusterView
from healer.report.document import FindingReport

# The objects show that something fails, and only the log says how.
_SAY_TOO_LITTLE = (
    *(CauseCode.UNKNOWN, CauseCode.CONTROLLER_STUCK, CauseCode.MACHINE_NOT_ENDING),
    *(CauseCode.NO_READY_REPLICA, CauseCode.NO_LEADER),
)


def with_the_log(report: FindingReport, finding: Finding, view: ClusterView) -> FindingReport:
    errors = errors_about(finding, view)
    if not errors:
        return report
    quotes = tuple(excerpt(error.text, 600) for error in errors)
    is_asked_for = advice.SEE_THE_LOG in (report.next or "")
    if finding.cause not in _SAY_TOO_LITTLE and not is_asked_for:
        return replace(report, log=quotes)
    cloud = view.karpenter.provider
    known = error_codes.cause_of(error_codes.code_in("", errors[0].text, cloud) or "", errors[0].text, cloud)
    fix = f"By the log, {known.text}. {known.advice}" if known else "Correct what Karpenter's log names."
    if finding.machine and finding.machine.id:
        fix = fix.replace("INSTANCE", finding.machine.id.name)
    opening = report.summary.removesuffix(", and nothing that healer has read says why")
    rest = (report.next or "").replace(advice.SEE_THE_LOG, "").strip()
    return replace(
        report,
        summary=f"{opening}. Karpenter's log says: {excerpt(errors[0].text, 300)}",
        next=f"{fix} {rest}".strip(),
        log=quotes,
    )
