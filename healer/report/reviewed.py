"""Reading a saved JSON report as the plan that a person reviewed."""

from pathlib import Path

import msgspec

from healer.errors import InputError
from healer.files import read_at_most
from healer.model.objects import Ref
from healer.model.snapshot import Cluster
from healer.model.text import decode
from healer.plan.request import Review
from healer.report.document import SCHEMA_VERSION, StepReport

_LARGEST = 50_000_000


class _Finding(msgspec.Struct):
    rule: str
    object: Ref
    outcome: str
    steps: list[StepReport]


class _Version(msgspec.Struct, rename="camel"):
    schema_version: int
    reports: list[msgspec.Raw] | None = None


class _Report(msgspec.Struct):
    cluster: Cluster
    findings: list[_Finding]


def load_review(path: Path) -> Review:
    try:
        text = decode(read_at_most(path, _LARGEST))
        head = msgspec.json.decode(text, type=_Version)
        if head.schema_version != SCHEMA_VERSION:
            raise InputError(
                f"{path}: this healer reads reports of version {SCHEMA_VERSION}, not {head.schema_version}"
            )
        if head.reports is not None:
            raise InputError(f"{path}: this is a fleet's report. Make one for the one cluster.")
        report = msgspec.json.decode(text, type=_Report)
    except OSError as error:
        raise InputError(f"{path}: cannot read the plan: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not the output of `healer report -o json`: {error}") from None
    if report.cluster.uid is None:
        raise InputError(f"{path}: the report does not say which cluster it is of. Make it against the cluster itself.")
    steps = {
        (finding.rule, finding.object.uid or finding.object.name): frozenset(
            (step.action, step.target) for step in finding.steps
        )
        for finding in report.findings
        if finding.outcome == "planned"
    }
    return Review(report.cluster.uid, steps)
