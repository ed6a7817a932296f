"""Findings in, decisions with reasons out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from healer.model.durations import exact, format_time
from healer.model.findings import Decision, Finding, Outcome, Remedy
from healer.model.hosts import Host
from healer.model.reasons import Blocker, Reason
from healer.model.state import State
from healer.model.view import ClusterView
from healer.plan import budget, guards, windows
from healer.plan.request import Request
from healer.policy.rules import RuleSettings
from healer.policy.schema import Policy
from healer.policy.values import Mode
from healer.rules.registry import diagnose
from healer.state.memory import remember

# A state that every healthy machine passes through is not worth a line until it has lasted this long.
_ORDINARY_FOR = timedelta(minutes=3)


@dataclass(frozen=True)
class Plan:
    view: ClusterView
    policy: Policy
    request: Request
    matches: tuple[Finding, ...]  # every rule's, before one is chosen for each machine
    decisions: tuple[Decision, ...]  # the most harmful first
    state: State  # with this pass's observations, and none of its charges

    @property
    def planned(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.outcome is Outcome.PLANNED]


def make_plan(view: ClusterView, policy: Policy, request: Request | None = None) -> Plan:
    matches = diagnose(view, policy)
    state = remember(view.state, view, matches, policy)
    planner = _Planner(view, policy, request or Request(), state)
    decisions = tuple(planner.decide(finding) for finding in sorted(planner.choose(matches), key=_harm))
    return Plan(view, policy, planner.request, tuple(matches), decisions, state)


def reconsider(finding: Finding, view: ClusterView, policy: Policy, request: Request) -> Decision | None:
    """The decision on one finding from fresher reads, or None where it no longer holds."""
    matches = diagnose(view, policy)
    planner = _Planner(view, policy, request, remember(view.state, view, matches, policy))
    same = next((match for match in planner.choose(matches) if match.identity == finding.identity), None)
    return planner.decide(same) if same else None


def _harm(finding: Finding) -> tuple[bool, int, int, int, datetime, str, str]:
    """Workloads and volumes held, then pools that cannot scale, then idle machines; the oldest first."""
    impact = finding.impact
    # Pods on a Ready node are running, not held.
    is_serving = finding.rule in ("unclaimed-node", "uninitialized-node")
    held = 0 if is_serving else impact.pods + impact.volumes
    is_undo = finding.remedy is Remedy.UNDO
    return not is_undo, -held, -impact.pools, -impact.machines, finding.since, finding.object.name, finding.rule


class _Planner:
    """Spends a copy of the budgets as it goes, so that a dry run shows the real plan."""

    def __init__(self, view: ClusterView, policy: Policy, request: Request, state: State) -> None:
        self.view, self.policy, self.request, self.state = view, policy, request, state
        self.now = view.now
        self.by_hand = request.name is not None
        self.cleanups = 0

    def choose(self, matches: Sequence[Finding]) -> list[Finding]:
        """One finding for each machine or other object: the first rule's."""
        chosen: dict[object, Finding] = {}
        for finding in matches:
            if self._is_worth_showing(finding):
                chosen.setdefault(finding.host or finding.object, finding)
        return [finding for finding in chosen.values() if self.request.wants(finding)]

    def _is_worth_showing(self, finding: Finding) -> bool:
        settings = self._settings(finding)
        if self._is_insisted_on(finding):
            return True
        if settings.mode is Mode.DISABLED:
            return False
        is_ordinary = finding.ordinary_at_first and self.now - finding.since < _ORDINARY_FOR
        return not (is_ordinary and self._due(finding, settings))

    def _settings(self, finding: Finding) -> RuleSettings:
        return self.policy.by_rule[finding.rule].settings_for(finding.labels)

    def _is_insisted_on(self, finding: Finding) -> bool:
        """Mode and `after` do not apply to what a person asked for, in this pass or an earlier one."""
        charge = budget.standing_charge(self.state, finding, self.now)
        was_asked_for = charge is not None and charge.asked_by is not None and charge.rule == finding.rule
        return self.by_hand or finding.must_finish or was_asked_for

    def _due(self, finding: Finding, settings: RuleSettings) -> datetime | None:
        after = settings.after if finding.after is None else finding.after
        # A large fleet takes long to read. Only a machine that is gone cannot have recovered meanwhile.
        now = self.view.snapshot.latest if finding.proves_itself else self.now
        return finding.since + after if after and now < finding.since + after else None

    def decide(self, finding: Finding) -> Decision:
        settings = self._settings(finding)
        insisted = self._is_insisted_on(finding)
        heals = finding.remedy is not Remedy.NONE and (insisted or settings.mode is Mode.HEAL)
        if heals and finding.blocker:
            return Decision(finding, Outcome.BLOCKED, finding.blocker)
        if not insisted and (due := self._due(finding, settings)):
            message = f"It counts once it has lasted {exact(due - finding.since)}, at {format_time(due)}"
            return Decision(finding, Outcome.WAITING, Blocker(Reason.TOO_RECENT, message), due=due)
        if not heals:
            return Decision(finding, Outcome.REPORTED)
        if blocker := guards.general_hold(self.view, finding, self.policy):
            return Decision(finding, Outcome.BLOCKED, blocker)
        if not finding.steps:
            return Decision(finding, Outcome.STARTED, note=finding.progress)
        if blocker := self._hold(finding, settings):
            return Decision(
                finding, Outcome.WAITING if blocker.reason is Reason.SEEN_ONCE else Outcome.BLOCKED, blocker
            )
        if finding.remedy is Remedy.CLEANUP:
            self.cleanups += 1
        elif finding.remedy is Remedy.DISRUPTION and finding.host:
            self.state = budget.with_charge(self.state, finding, finding.host, self.view, self.now, None)
        return Decision(finding, Outcome.PLANNED, steps=finding.steps)

    def _hold(self, finding: Finding, settings: RuleSettings) -> Blocker | None:
        blocker = None
        if finding.remedy is Remedy.DISRUPTION and finding.host:
            blocker = guards.disruption_hold(self.view, finding, finding.host, settings)
            blocker = blocker or self._disruption_brake(finding, finding.host)
        elif finding.remedy is Remedy.CLEANUP and self.cleanups >= self.policy.limits.cleanups_per_pass:
            message = f"This pass's {self.cleanups} clean-ups are spent"
            blocker = Blocker(Reason.CLEANUP_LIMIT, message, "Wait for the next pass, or raise limits.cleanupsPerPass.")
        return blocker or (self.request.review.blocker(finding, self.view.snapshot) if self.request.review else None)

    def _disruption_brake(self, finding: Finding, host: Host) -> Blocker | None:
        if finding.needs_second_sight:
            message = "Only one pass has seen this; the next healing pass acts if it sees the same"
            return Blocker(Reason.SEEN_ONCE, message)
        charge = budget.standing_charge(self.state, finding, self.now)
        if charge and not self.by_hand and (blocker := budget.refusal_hold(charge, self.now)):
            return blocker
        if not charge and not self.by_hand and not windows.is_open(self.policy.windows, self.now):
            opening = windows.next_opening(self.policy.windows, self.now)
            return Blocker(
                Reason.OUTSIDE_WINDOW,
                "No maintenance window is open" + (f"; the next opens at {format_time(opening)}" if opening else ""),
                f"Wait, or run `healer heal {finding.object.name}`.",
            )
        return budget.check_limits(self.state, finding, host, self.policy.limits, self.now)
