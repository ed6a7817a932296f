"""Findings in, decisions with reasons out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from healer.actions.declaration import ACTIONS, STAGES, ActionClass, Declaration, Prospect, takes
from healer.diagnosis.explaining import with_explanations
from healer.model import names
from healer.model.durations import HOUR, exact, format_age, format_time
from healer.model.findings import Action, Decision, Defence, Finding, Outcome
from healer.model.instances import InstanceState
from healer.model.reasons import WAITS_ITS_TURN, Blocker, Reason, needs_a_person
from healer.model.state import State
from healer.model.view import ClusterView
from healer.plan import defences, follow_up
from healer.plan.by_hand import with_its_command
from healer.plan.findings import diagnose
from healer.plan.request import Request
from healer.plan.steps import check_steps, context_of
from healer.policy.schema import Policy
from healer.policy.values import Mode
from healer.repair.budget import with_charge
from healer.rules import RULES
from healer.safety.guard_input import StepContext
from healer.safety.others import do_not_disrupt
from healer.state.update import remember

_MAY_BE_KEPT_FOR = timedelta(minutes=5)  # past its full wait, in which a reboot has its chance
_TELL = "will report it as needing a person"
_BETWEEN_SIGHTINGS = timedelta(minutes=2)
_MAY_BE_DOWN_FOR = timedelta(minutes=15)
_MAY_BE_BLOCKED_FOR = HOUR  # before a person hears of it


@dataclass(frozen=True)
class Plan:
    view: ClusterView
    policy: Policy
    request: Request
    matches: tuple[Finding, ...]  # every rule's, before one is chosen for each machine
    decisions: tuple[Decision, ...]  # the most harmful first
    state: State  # with this pass's observations, and none of its charges
    defences: tuple[Decision, ...] = ()  # putting healer's annotations on Nodes, and taking them off

    @property
    def saw_everything(self) -> bool:
        """Only then is a finding that is missing over."""
        return all(source.ok for source in self.view.sources)

    @property
    def planned(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.outcome is Outcome.PLANNED]

    @property
    def planned_defences(self) -> list[Decision]:
        return [decision for decision in self.defences if decision.outcome is Outcome.PLANNED]


def make_plan(view: ClusterView, policy: Policy, request: Request | None = None) -> Plan:
    request = request or Request()
    matches = diagnose(view, policy, request)
    state = remember(view.state, view, matches, policy)
    request = request.resolved(view, matches)
    planner = _Planner(view, policy, request, state)

    wanted = filter(request.wants, defences.to_defend_or_release(view, policy, matches))
    defending = {finding.key: planner.decide(finding) for finding in wanted}
    findings = sorted(planner.choose(matches), key=_by_harm)
    decisions = {}
    for finding in sorted(findings, key=planner.turn):
        decisions[finding] = planner.completed(planner.decide(finding), defending.get(finding.key))
    unfinished = follow_up.unspoken(state, view, findings, matches)
    in_order = [decisions[finding] for finding in findings]
    in_order += [planner.with_circumstances(decision) for decision in unfinished if request.wants(decision.finding)]
    shown = request.of_its_pool(with_explanations(in_order))
    return Plan(view, policy, request, tuple(matches), shown, state, tuple(defending.values()))


def reconsider(finding: Finding, view: ClusterView, policy: Policy, request: Request) -> Decision | None:
    """The decision on one finding from fresher reads, or None where it no longer holds."""
    matches = diagnose(view, policy, request)
    planner = _Planner(view, policy, request, remember(view.state, view, matches, policy))
    same = next((match for match in planner.choose(matches) if match.identity == finding.identity), None)
    return planner.decide(same) if same else None


def with_defences(plan: Plan, taken: Sequence[Decision]) -> Plan:
    """Tell each kept machine's finding how its defence went. A release that failed becomes a finding of its own."""
    annotating = {result.finding.key: result for result in taken if takes(result.finding.steps, ActionClass.DEFENCE)}
    decisions = []
    for decision in plan.decisions:
        result = annotating.get(decision.finding.key)
        machine = decision.finding.machine
        if result and machine and decision.defence:
            obstacle = None if result.outcome is Outcome.STARTED else result.message
            defence = defences.describe(machine, plan.view, result, obstacle)
            is_overdue = defence.is_urgent or (decision.is_overdue and not decision.defence.is_urgent)
            decision = replace(decision, defence=defence, is_overdue=is_overdue)
        decisions.append(decision)
    releases = (result for result in taken if result.finding.key not in annotating)
    decisions += [result for result in releases if needs_a_person(result.outcome, result.reason)]
    return replace(plan, decisions=tuple(decisions), defences=tuple(taken))


def _first_action(finding: Finding) -> Declaration | None:
    """The first step speaks for the whole repair."""
    return ACTIONS.get(finding.steps[0].action) if finding.steps else None


def _only_then(finding: Finding, due: datetime, deed: str) -> str:
    return f"If this has not cleared by {format_time(due)} ({exact(due - finding.since)} in all), healer {deed}"


def _outlasts(blocker: Blocker | None, due: datetime) -> bool:
    return blocker is not None and blocker.until is not None and blocker.until >= due


def _by_harm(finding: Finding) -> tuple[bool, bool, bool, int, int, int, datetime, str, str]:
    """Pods down, what stops launches, workloads and volumes held, pools, then idle machines; the oldest first."""
    impact = finding.impact
    held = 0 if finding.is_serving else impact.pods + impact.volumes
    is_undo = takes(finding.steps, ActionClass.UNDO)
    weight = (-held, -impact.pools, -impact.machines)
    return (
        not is_undo,
        not finding.harm.down or finding.harm.is_for_want_of_a_node,
        not finding.stops_launches,
        *weight,
        finding.since,
        finding.object.name,
        finding.rule,
    )


class _Planner:
    """Spends a copy of the budgets as it goes, so that a dry run shows the real plan."""

    def __init__(self, view: ClusterView, policy: Policy, request: Request, state: State) -> None:
        self.view = view
        self.policy = policy
        self.request = request
        self.state = state
        self.now = view.now
        self.observed = state
        self.cleanups = 0

    def choose(self, matches: Sequence[Finding]) -> list[Finding]:
        """Keep one finding for each machine or other object: the first rule's."""
        chosen: dict[object, Finding] = {}
        for finding in matches:
            if self._is_worth_showing(finding):
                chosen.setdefault((finding.machine or finding.object, finding.subkey), finding)
        wanted = [finding for finding in chosen.values() if self.request.wants(finding)]
        covered = {ref for finding in wanted for ref in finding.covers}
        return [finding for finding in wanted if finding.object not in covered]

    def turn(self, finding: Finding) -> float:
        """A machine that has had a turn in vain waits behind those that have had none."""
        repair = self.state.open_repair(finding.key, finding.uids)
        return repair.charged.timestamp() if repair and repair.charged else 0.0

    def decide(self, finding: Finding) -> Decision:
        context = self._context(finding)
        insisted = context.requested_by_user or finding.must_finish
        disrupts = takes(finding.steps, ActionClass.DISRUPTION)
        has_a_repair = bool(finding.steps or finding.progress or finding.blocker)
        heals = has_a_repair and (
            insisted or context.settings.mode is Mode.HEAL or (self.request.follows and not disrupts)
        )
        blocker = check_steps(finding, self.view, self.state, context)
        due = None if insisted else self._due(finding, context)
        # What holds a disruption back comes and goes, so it is not worth naming before the fault is due.
        lasting = finding.blocker if disrupts or not finding.steps else blocker or finding.blocker
        if heals and lasting:
            return Decision(finding, Outcome.BLOCKED, lasting)
        if due and not (heals and _outlasts(blocker, due)):
            message = self._forecast(finding, context, due, blocker) if heals else _only_then(finding, due, _TELL)
            return Decision(finding, Outcome.WAITING, Blocker(Reason.TOO_RECENT, message), due=due)
        if not heals:
            return Decision(finding, Outcome.REPORTED)
        if blocker := blocker or self._limit(finding, context):
            is_waiting = blocker.reason in (Reason.TOO_RECENT, Reason.SEEN_ONCE)
            return Decision(finding, Outcome.WAITING if is_waiting else Outcome.BLOCKED, blocker, due=blocker.until)
        if not finding.steps:
            return self._under_way(finding, context)
        self.cleanups += takes(finding.steps, ActionClass.CLEAN_UP)
        if disrupts and finding.machine:
            self.state = with_charge(self.state, finding, finding.steps[0], self.view, None)
        return Decision(finding, Outcome.PLANNED, steps=finding.steps)

    def _forecast(self, finding: Finding, context: StepContext, due: datetime, blocker: Blocker | None) -> str:
        """Say when healer will act. For a machine that is about to hold a pod, that is before the full wait ends."""
        sooner = finding.short_wait_ends
        if sooner is None or sooner >= due:
            return _only_then(finding, due, self._promise(finding, blocker))
        if check_steps(finding, self.view, self.state, self._once_hurried(finding, context)):
            return _only_then(finding, due, self._promise(finding, blocker))

        wait = f"in about {format_age(sooner - self.now)}, at {format_time(sooner)}"
        text = f"If the node stays silent, then {wait}, healer {self._promise(finding, None)}"
        if blocker and blocker.reason is Reason.DO_NOT_DISRUPT:
            text += f". {names.DO_NOT_DISRUPT} protects a pod only until Kubernetes marks it for deletion"
        elif context.settings.wait_for_eviction:
            text += f". If a pod tolerates the silence for longer, healer waits until {format_time(due)}"
        return text

    def _once_hurried(self, finding: Finding, context: StepContext) -> StepContext:
        """Return the context for a forecast. By then Kubernetes has marked the pods, which ends their protection."""
        settings = context.settings
        if settings.wait_for_eviction and (machine := finding.machine):
            unmarked = (pod for pod in machine.pods or () if not pod.is_workload)
            if not do_not_disrupt([*machine.objects, *unmarked], self.view):
                settings = replace(settings, ignore_pod_protection=True)
        return replace(context, is_hurried=True, settings=settings)

    def _promise(self, finding: Finding, blocker: Blocker | None) -> str:
        """Say what healer will do once the wait is over. Where something is in the way, say only that it would."""
        deed = declared.promise if (declared := _first_action(finding)) else "repair it"
        if blocker and blocker.reason not in (Reason.TOO_RECENT, *WAITS_ITS_TURN):
            return f"would {deed}, but as things stand it may not: {blocker.message}"
        return f"would {deed}. {self.view.idle}, so nothing will happen by itself" if self.view.idle else f"will {deed}"

    def with_circumstances(self, decision: Decision) -> Decision:
        view = self.view
        return replace(decision, is_overdue=self._is_overdue(decision), idle=view.idle, stands_for=view.stands_for)

    def _is_overdue(self, decision: Decision) -> bool:
        """Whether a person must hear of it: safety rule 14."""
        finding = decision.finding
        if finding.harm.down and self.now - (finding.harm.down_since or self.now) >= _MAY_BE_DOWN_FOR:
            return True
        full_wait = self.request.settings_for(finding, self.policy).after
        if decision.defence and (
            decision.defence.is_urgent or self.now - finding.since >= full_wait + _MAY_BE_KEPT_FOR
        ):
            return True
        due = finding.since + (full_wait if finding.after is None else finding.after)
        return bool(finding.machine) and decision.outcome is Outcome.BLOCKED and self.now - due >= _MAY_BE_BLOCKED_FOR

    def completed(self, decision: Decision, annotating: Decision | None) -> Decision:
        """Add what a person is told besides the outcome. `annotating` is the decision on its machine's defence."""
        finding = decision.finding
        context = self._context(finding)
        skipped = self._due(finding, context) if context.by_hand else None
        repair = self.observed.open_repair(finding.key, finding.uids)
        decision = replace(
            decision,
            consequence=self._consequence(decision, context, skipped),
            stage=repair.stage if repair else None,
            defence=self._defence(decision, context, annotating),
        )
        return self.with_circumstances(with_its_command(decision, self.view, self.observed, self.policy, self.request))

    def _consequence(self, decision: Decision, context: StepContext, skipped: datetime | None) -> str | None:
        """Say what the whole repair comes to. `skipped` is when it would have begun, had nobody asked."""
        finding = decision.finding
        declared = _first_action(finding)
        if declared is None:
            return None
        prospect = Prospect(
            finding=finding,
            view=self.view,
            settings=context.settings,
            is_planned=decision.outcome is Outcome.PLANNED,
            start=decision.due or self.now,
            rule_may_terminate=Action.TERMINATE in RULES[finding.rule].actions,
        )
        text = declared.consequence if isinstance(declared.consequence, str) else declared.consequence(prospect)
        machine = finding.machine
        if skipped and not (machine and machine.id and machine.state is InstanceState.UNKNOWN):
            text += f" This skips the wait until {format_time(skipped)}, in which it could still recover."
        return text

    def _defence(self, decision: Decision, context: StepContext, annotating: Decision | None) -> Defence | None:
        machine = decision.finding.machine
        is_given_up = context.by_hand and not self.request.reboot
        if machine is None or is_given_up or not defences.is_kept(machine, self.view, context.settings):
            return None
        if annotating is None:
            obstacle = None
        elif annotating.outcome is Outcome.PLANNED:
            obstacle = self.view.idle
        else:
            obstacle = annotating.message or f"the policy says mode: {context.settings.mode}"
        return defences.describe(machine, self.view, annotating, obstacle)

    def _under_way(self, finding: Finding, context: StepContext) -> Decision:
        repair = self.state.open_repair(finding.key, finding.uids)
        if blocker := repair and follow_up.overdue(
            repair, self.view, STAGES[repair.stage].own_timeout(context.settings)
        ):
            return Decision(finding, Outcome.BLOCKED, blocker)
        if finding.waits_since and self.now - finding.waits_since > HOUR:
            message = f"{finding.progress}. That has now taken {self.view.ago(finding.waits_since)}"
            fix = "Ask the cloud's support to end the machine: healer cannot free what it holds until then."
            return Decision(finding, Outcome.BLOCKED, Blocker(Reason.NEEDS_PERSON, message, fix))
        return Decision(finding, Outcome.STARTED, note=finding.progress)

    def _context(self, finding: Finding) -> StepContext:
        return context_of(finding, self.state, self.now, self.policy, self.request)

    def _is_worth_showing(self, finding: Finding) -> bool:
        context = self._context(finding)
        if context.requested_by_user or finding.must_finish or self.request.follows:
            return True
        is_ordinary = not self.request.shows_all and max(timedelta(0), self.now - finding.since) < finding.grace_period
        is_ordinary &= not (
            finding.harm.down and finding.machine
        )  # no pod is down while a healthy cluster passes through
        return context.settings.mode is not Mode.DISABLED and not (is_ordinary and self._due(finding, context))

    def _due(self, finding: Finding, context: StepContext) -> datetime | None:
        after = context.settings.after if finding.after is None else finding.after
        # A large cluster takes long to read. Only a machine that is gone cannot have recovered meanwhile.
        now = self.view.snapshot.latest if finding.machine and finding.machine.state is InstanceState.GONE else self.now
        return finding.since + after if after and now < finding.since + after else None

    def _limit(self, finding: Finding, context: StepContext) -> Blocker | None:
        if takes(finding.steps, ActionClass.CLEAN_UP) and self.cleanups >= self.policy.limits.cleanups_per_pass:
            return Blocker(Reason.CLEANUP_LIMIT, f"This pass's {self.cleanups} clean-ups are used up")
        if finding.seen_as and takes(finding.steps, ActionClass.DISRUPTION):
            apart = timedelta(0) if context.requested_by_user else min(_BETWEEN_SIGHTINGS, context.settings.after)
            again = self.view.first_seen(finding.seen_as) + apart
            if finding.seen_as not in self.view.state.first_seen or self.now < again:
                message = f"healer acts only if a healing pass still sees this from {format_time(again)}"
                return Blocker(Reason.SEEN_ONCE, message, until=again)
        review = self.request.review if finding.steps else None
        return review.blocker(finding, self.view.snapshot) if review else None
