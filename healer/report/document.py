"""The report, schema version 1. Every format is rendered from this. Fields may be added, never renamed or dropped."""

from datetime import datetime

import msgspec

from healer.model.findings import Impact
from healer.model.objects import Ref
from healer.model.snapshot import Cluster, Source
from healer.repair.budget import Budget

SCHEMA_VERSION = 1
MOST_PODS = 50  # that one finding names


class Part(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class StepReport(Part, frozen=True, kw_only=True):
    action: str
    target: str
    result: str
    detail: str | None = None


class MachineReport(Part, frozen=True, kw_only=True):
    id: str
    type: str | None
    capacity_type: str | None
    state: str


class RiskReport(Part, frozen=True, kw_only=True):
    kind: str
    what: str


class ExplainedBy(Part, frozen=True, kw_only=True):
    rule: str
    object: Ref


class FindingReport(Part, frozen=True, kw_only=True):
    rule: str
    object: Ref
    summary: str
    evidence: tuple[str, ...]
    outcome: str
    reason: str | None
    message: str | None
    steps: tuple[StepReport, ...]
    since: datetime
    due: datetime | None
    pool: str | None
    zone: str | None
    impact: Impact
    hints: tuple[str, ...]
    next: str | None  # what a person can do
    cause: str | None = None
    pods: tuple[str, ...] = ()  # the first 50
    pod_count: int = 0
    machine: MachineReport | None = None
    consequence: str | None = None
    explained_by: ExplainedBy | None = None
    held_pods: tuple[str, ...] = ()
    down_pods: tuple[str, ...] = ()  # the first 50
    down_pod_count: int = 0
    lost: tuple[str, ...] = ()
    at_risk: tuple[RiskReport, ...] = ()
    defence: str | None = None  # of a machine that is kept for its data
    stage: str | None = None
    log: tuple[str, ...] = ()  # errors about it in Karpenter's log, the latest first

    @property
    def unnamed_down(self) -> int:
        return self.down_pod_count - len(self.down_pods)


class KnownFaultReport(Part, frozen=True, kw_only=True):
    name: str
    fixed_in: str
    hint: str


class KarpenterReport(Part, frozen=True, kw_only=True):
    installed: bool
    provider: str | None
    version: str | None
    managed: bool
    missing_crds: tuple[str, ...]
    known_faults: tuple[KnownFaultReport, ...]


class BreakerReport(Part, frozen=True, kw_only=True):
    scope: str
    opened_at: datetime
    message: str
    half_open: bool = False


class UncheckedReport(Part, frozen=True, kw_only=True):
    rule: str
    reason: str


class Counts(Part, frozen=True, kw_only=True):
    nodes: int
    node_claims: int
    node_pools: int


class Report(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    healer_version: str
    cluster: Cluster
    observed_at: datetime
    dry_run: bool
    complete: bool
    sources: tuple[Source, ...]
    findings: tuple[FindingReport, ...]  # the most harmful first
    warnings: tuple[str, ...]
    unchecked: tuple[UncheckedReport, ...]
    checked: tuple[str, ...]  # the rules that ran
    counts: Counts
    karpenter: KarpenterReport
    idle: str | None  # why no pass will act by itself
    paused: str | None
    breakers: tuple[BreakerReport, ...]
    budget: Budget  # in a dry run, before the planned disruptions
    next: str | None = None  # the command that says more
    pool: str | None = None  # where the findings are only those that concern one

    @property
    def title(self) -> str:
        return f"{self.cluster.title}, pool {self.pool}" if self.pool else self.cluster.title

    @property
    def title_in_fleet(self) -> str:
        """Two contexts can lead to clusters of one name."""
        context = self.cluster.context
        return self.title if context in (None, self.cluster.title) else f"{self.title} ({context})"

    @property
    def unresolved(self) -> list[FindingReport]:
        return [finding for finding in self.findings if finding.outcome != "healed"]


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"


def fleet_json(reports: list[Report]) -> str:
    return as_json({"schemaVersion": SCHEMA_VERSION, "reports": reports})
