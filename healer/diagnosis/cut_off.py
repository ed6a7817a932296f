"""Old nodes that fall silent while new ones cannot join: one cause, between the machines and the API server."""

from dataclasses import replace
from datetime import timedelta

from healer.model.causes import CauseCode
from healer.model.findings import Finding
from healer.model.providers import cloud_of_class, provider_of
from healer.model.view import ClusterView

_TOGETHER = timedelta(minutes=20)  # a kubelet's token lasts up to 15, so they lose their access one after another


def linked(findings: list[Finding], view: ClusterView) -> list[Finding]:
    changed: dict[Finding, Finding] = {}
    for loop in findings:
        if loop.cause is CauseCode.NEVER_JOINS and (silent := _fell_silent_together(loop, findings)):
            changed[loop] = _with_one_cause(loop, silent, view)
            for each in silent:
                changed[each] = replace(each, depends_on=(*each.depends_on, loop.object))
    return [changed.get(finding, finding) for finding in findings]


def _fell_silent_together(loop: Finding, findings: list[Finding]) -> list[Finding]:
    silent = []
    for finding in findings:
        machine = finding.machine
        if (
            machine
            and machine.pool == loop.object.name
            and machine.exists
            and machine.silent_since
            and finding.escalates
        ):
            silent.append(finding)
    latest = max((each.since for each in silent), default=loop.since)
    together = [each for each in silent if latest - each.since < _TOGETHER]
    return together if len(together) > 1 else []


def _with_one_cause(loop: Finding, silent: list[Finding], view: ClusterView) -> Finding:
    provider = provider_of(cloud_of_class(view.pools[loop.object.name].node_class.kind) or view.karpenter.provider)
    first = min(each.since for each in silent)
    also = (
        f"And {len(silent)} of its nodes fell silent {view.ago(first)} ago, while their machines run: "
        "neither old nor new ones get through to the API server"
    )
    check = provider.how_to_check_joining
    advice = loop.advice if check in loop.advice else f"{loop.advice} {check}"
    return replace(loop, summary=f"{loop.summary}. {also}", advice=advice)
