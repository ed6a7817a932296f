"""healer's metrics. No series stands for a node or a pod, so their number is bounded."""

import itertools
from collections import Counter
from collections.abc import Iterable
from functools import partial

from opentelemetry.metrics import CallbackOptions, Meter, Observation

from healer import __version__
from healer.model.departures import Departure, Why
from healer.model.findings import Outcome, StepResult
from healer.model.repairs import Ending
from healer.plan.result import PassResult
from healer.repair.budget import budget_left
from healer.rules import RULES

GAUGES = {
    "healer_findings": "Findings of the last pass, by rule and outcome",
    "healer_pool_findings": "The same, by pool too, for those that have one",
    "healer_held_pods": "Pods that are down because of a machine or a volume, by pool",
    "healer_first_held_pod": "1 for the first of those in each pool, with its namespace/name as the label name",
    "healer_unschedulable_pods": "Pods for which no node is coming, by pool",
    "healer_cannot_scale": "Findings that keep Karpenter from launching, by rule, and by pool where one is meant",
    "healer_pool_breaker_open": "1 for each pool whose circuit breaker is open",
    "healer_notifications_unsent": "Notices that no webhook has accepted yet",
    "healer_build_info": "1, with the version as a label",
    "healer_source_up": "1 where the last pass could read and trust the source",
    "healer_breakers_open": "Open breakers, by scope: pool, zone or cluster",
    "healer_budget_left": "Disruptions that could still start, by limit: hourly or concurrent",
    "healer_paused": "1 while acting is paused",
    "healer_dry_run": "1 where this process acts on nothing",
    "healer_leader": "1 where this process runs the passes",
    "healer_policy_rejected": "1 while the policy file is refused and the last good one stays in force",
    "healer_last_complete_pass_timestamp_seconds": "When the last complete pass observed the cluster",
}
COUNTERS = {
    "healer_passes_total": "Passes, by result: complete or incomplete",
    "healer_actions_total": "Steps taken, by rule, action and result",
    "healer_repairs_total": "Repairs whose effect was seen, by rule",
    "healer_departures_total": "Machines of Karpenter's that left the cluster, by pool and cause",
    "healer_pods_released_total": "Workload pods freed from dead machines",
    "healer_volumes_released_total": "Volumes freed from dead machines",
}
HISTOGRAMS = {
    "healer_pass_duration_seconds": ("How long a pass took", (0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600)),
    "healer_time_to_heal_seconds": (
        "From a fault's start until it was healed, by rule",
        (30, 60, 120, 300, 600, 1200, 1800, 3600, 14400, 86400),
    ),
}
_COUNTED = (StepResult.DONE, StepResult.FAILED)
Reading = tuple[float, dict[str, str]]


class Metrics:
    def __init__(self, meter: Meter) -> None:
        self._readings: dict[str, list[Reading]] = {"healer_build_info": [(1, {"version": __version__})]}
        self._of_last_pass: dict[str, list[Reading]] = {}
        for name, description in GAUGES.items():
            meter.create_observable_gauge(name, [partial(self._observe, name)], description=description)
        self._counters = {name: meter.create_counter(name, description=text) for name, text in COUNTERS.items()}
        self._histograms = {
            name: meter.create_histogram(name, description=text, explicit_bucket_boundaries_advisory=buckets)
            for name, (text, buckets) in HISTOGRAMS.items()
        }
        self._pools: set[str] = set()
        self._start_at_zero()

    def _start_at_zero(self) -> None:
        """Prometheus' `increase` misses a series that is born at 1."""
        for name in ("healer_pods_released_total", "healer_volumes_released_total"):
            self._counters[name].add(0)
        for result in ("complete", "incomplete"):
            self._counters["healer_passes_total"].add(0, {"result": result})
        for name, rule in RULES.items():
            if rule.actions:
                self._counters["healer_repairs_total"].add(0, {"rule": name})
            for action, outcome in itertools.product(rule.actions, _COUNTED):
                labels = {"rule": name, "action": str(action), "result": str(outcome)}
                self._counters["healer_actions_total"].add(0, labels)

    def set(self, gauge: str, value: float) -> None:
        self._readings[gauge] = [(float(value), {})]

    def forget_pass(self) -> None:
        """Drop the gauges of a replica that no longer leads, or its findings would be counted twice."""
        self._of_last_pass = {}

    def record(self, result: PassResult, seconds: float) -> None:
        self._of_last_pass = _of_findings(result) | _of_state(result)
        self.set("healer_dry_run", result.dry_run)
        if result.is_complete:
            self.set("healer_last_complete_pass_timestamp_seconds", result.plan.view.now.timestamp())
        self.count_pass(complete=result.is_complete)
        for pool, cause in itertools.product(result.plan.view.pools.keys() - self._pools, Why):
            self._counters["healer_departures_total"].add(0, {"pool": pool, "cause": str(cause)})
        self._pools.update(result.plan.view.pools)
        self._histograms["healer_pass_duration_seconds"].record(seconds)

    def count_repairs(self, result: PassResult) -> None:
        healed = [each for each in result.filed if each.ending is Ending.HEALED]
        self._counters["healer_pods_released_total"].add(sum(each.toll.pods_held for each in healed))
        self._counters["healer_volumes_released_total"].add(sum(each.toll.volumes_held for each in healed))
        for each in healed:
            self._counters["healer_repairs_total"].add(1, {"rule": each.rule})
            self._histograms["healer_time_to_heal_seconds"].record(each.seconds, {"rule": each.rule})
        for decision in {each.finding: each for each in (*result.decisions, *result.plan.defences)}.values():
            for step in (each for each in decision.steps if each.result in _COUNTED):
                labels = {"rule": decision.finding.rule, "action": str(step.action), "result": str(step.result)}
                self._counters["healer_actions_total"].add(1, labels)

    def count_departures(self, departures: Iterable[Departure]) -> None:
        for departure in departures:
            self._counters["healer_departures_total"].add(
                1, {"pool": departure.pool or "", "cause": str(departure.cause)}
            )

    def count_pass(self, *, complete: bool) -> None:
        self._counters["healer_passes_total"].add(1, {"result": "complete" if complete else "incomplete"})

    def _observe(self, gauge: str, _options: CallbackOptions) -> Iterable[Observation]:
        return [Observation(value, labels) for value, labels in (self._readings | self._of_last_pass).get(gauge, ())]


def _of_findings(result: PassResult) -> dict[str, list[Reading]]:
    def counted(rows: Iterable[tuple[str, ...]], *labels: str) -> list[Reading]:
        return [(number, dict(zip(labels, row, strict=True))) for row, number in Counter(rows).items()]

    outcomes = Counter((decision.finding.rule, decision.outcome) for decision in result.decisions)
    of_pools = (
        (pool, decision.finding.rule, str(decision.outcome))
        for decision in result.decisions
        if (pool := decision.finding.pool)
    )
    unresolved = [decision for decision in result.decisions if decision.outcome is not Outcome.HEALED]
    held = Counter(dict.fromkeys(result.plan.view.pools, 0))
    unscheduled = Counter(held)
    on_machines = [each.finding for each in unresolved if not each.finding.harm.is_for_want_of_a_node]
    pool_of_held = {pod.name: finding.pool or "" for finding in on_machines for pod in finding.harm.down}
    held.update(pool_of_held.values())
    first_held = {pool: pod for pod, pool in sorted(pool_of_held.items(), reverse=True)}
    for pod, decision in {pod: each for each in unresolved for pod in each.down if pod not in pool_of_held}.items():
        unscheduled[decision.finding.pool or ""] += decision.count([pod])
    # One outage raises one alert: that of its cause.
    causes = (each.finding for each in unresolved if not each.explained_by)
    stopping = ((cause.pool or "", cause.rule) for cause in causes if cause.impact.pools and not cause.subkey)
    return {
        "healer_findings": [
            (outcomes[rule, outcome], {"rule": rule, "outcome": str(outcome)})
            for rule in result.plan.policy.by_rule
            for outcome in Outcome
        ],
        "healer_pool_findings": counted(of_pools, "pool", "rule", "outcome"),
        "healer_held_pods": [(number, {"pool": pool}) for pool, number in held.items()],
        "healer_first_held_pod": [(1, {"pool": pool, "name": pod}) for pool, pod in first_held.items()],
        "healer_unschedulable_pods": [(number, {"pool": pool}) for pool, number in unscheduled.items()],
        "healer_cannot_scale": counted(stopping, "pool", "rule"),
    }


def _of_state(result: PassResult) -> dict[str, list[Reading]]:
    policy = result.plan.policy
    state = result.state
    now = result.plan.view.now
    opened = [scope.partition(" ")[::2] for scope, each in state.breakers.items() if not each.is_half_open]
    scopes = Counter(kind for kind, _ in opened)
    budget = budget_left(state, policy.limits, now)
    return {
        "healer_source_up": [(float(source.ok), {"source": source.name}) for source in result.sources],
        "healer_breakers_open": [(scopes[scope], {"scope": scope}) for scope in ("pool", "zone", "cluster")],
        "healer_pool_breaker_open": [(1, {"scope": kind, "pool": name}) for kind, name in opened if kind == "pool"],
        "healer_budget_left": [
            (budget.hourly_left, {"limit": "hourly"}),
            (budget.concurrent_left, {"limit": "concurrent"}),
        ],
        "healer_paused": [(float(policy.paused or state.pause_at(now) is not None), {})],
        "healer_notifications_unsent": [(len(state.outbox), {})],
    }
