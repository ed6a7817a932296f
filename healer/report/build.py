"""From the result of a pass to its report."""

from collections.abc import Iterator
from datetime import UTC
from shlex import quote

from healer import __version__
from healer.model import names
from healer.model.durations import HOUR
from healer.model.findings import Action, Decision, Outcome
from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.model.snapshot import Cluster, Kind
from healer.model.text import join_names, pluralize
from healer.model.versions import show_version
from healer.model.view import ClusterView
from healer.plan.findings import checked, unchecked
from healer.plan.result import PassResult
from healer.policy.schema import Policy
from healer.policy.values import Mode
from healer.policy.warnings import unmatched
from healer.policy_loader import policy_warnings
from healer.repair.budget import budget_left
from healer.report import document
from healer.report.commands import pasteable
from healer.report.log import with_the_log
from healer.rules import RULES

_LABELLED = (Kind.NODES, Kind.CLAIMS, Kind.POOLS, Kind.PENDING, Kind.STATEFUL_SETS, None)
UNFINISHED_REPAIR = (
    "Do not start Karpenter: the repair of the NodeClaims is unfinished, and Karpenter would terminate their "
    f"machines. Finish it with `healer heal {names.CLAIM_CRD}`."
)


def build_report(result: PassResult) -> document.Report:
    view = result.plan.view
    policy = result.plan.policy
    snapshot = view.snapshot
    karpenter = view.karpenter
    pause = policy.pause_blocker(result.state, view.now)
    pool = result.plan.request.pool
    restored = {step.target.name for decision in result.decisions for step in decision.done}
    report = document.Report(
        healer_version=__version__,
        cluster=Cluster(view.cluster_name, snapshot.cluster.uid, snapshot.cluster.context),
        observed_at=view.now,
        dry_run=result.dry_run,
        complete=result.is_complete,
        sources=result.sources,
        findings=tuple(finding_report(decision, view) for decision in result.decisions),
        warnings=build_warnings(result),
        unchecked=tuple(document.UncheckedReport(rule=rule, reason=why) for rule, why in unchecked(view, policy)),
        checked=tuple(checked(view, policy, result.plan.request)),
        counts=document.Counts(
            nodes=len(snapshot.nodes), node_claims=len(snapshot.claims), node_pools=len(snapshot.pools)
        ),
        karpenter=document.KarpenterReport(
            installed=karpenter.installed,
            provider=karpenter.provider,
            version=karpenter.version_text,
            managed=karpenter.managed,
            missing_crds=tuple(crd for crd in view.missing_crds if crd not in restored),
            known_faults=tuple(
                document.KnownFaultReport(name=fault.name, fixed_in=show_version(fault.fixed_in), hint=fault.hint)
                for fault in karpenter.known_faults
            ),
        ),
        idle=view.idle,
        paused=pause.message if pause else None,
        breakers=tuple(
            document.BreakerReport(
                scope=scope,
                opened_at=opened.opened,
                message=opened.describe(scope, policy.limits.breaker_cooldown),
                half_open=opened.is_half_open,
            )
            for scope, opened in sorted(result.state.breakers.items())
            if pool is None or not scope.startswith("pool ") or scope == f"pool {pool}"
        ),
        budget=budget_left(result.state, policy.limits, view.now),
        next=_for_more(result),
        pool=pool,
    )
    return pasteable(report, snapshot.asker)


def build_warnings(result: PassResult) -> tuple[str, ...]:
    view = result.plan.view
    return (
        *([UNFINISHED_REPAIR] if _repair_is_unfinished(result) else []),
        *view.snapshot.warnings,
        *result.warnings,
        *_warnings(view),
        *_left_over_defences(result),
        *_down_but_disabled(result),
        *_policy_warnings(view, result.plan.policy),
    )


def finding_report(decision: Decision, view: ClusterView) -> document.FindingReport:
    finding = decision.finding
    machine = decision.finding.machine
    root = decision.explained_by
    report = document.FindingReport(
        rule=finding.rule,
        object=finding.object,
        summary=finding.summary,
        evidence=finding.evidence,
        outcome=str(decision.outcome),
        reason=str(decision.blocker.reason) if decision.blocker else None,
        message=decision.message,
        steps=tuple(
            document.StepReport(
                action=str(step.action), target=str(step.target), result=str(step.result), detail=step.detail
            )
            for step in decision.steps
        ),
        since=finding.since.astimezone(UTC),
        due=decision.due.astimezone(UTC) if decision.due else None,
        pool=finding.pool,
        zone=machine.zone if machine else None,
        impact=finding.impact,
        hints=finding.hints,
        next=decision.next,
        cause=finding.cause,
        pods=tuple(decision.pods[: document.MOST_PODS]),
        consequence=decision.consequence,
        pod_count=decision.count(decision.pods),
        held_pods=() if decision.outcome is Outcome.HEALED else finding.harm.held_pods,
        down_pods=tuple(decision.down[: document.MOST_PODS]),
        down_pod_count=decision.count(decision.down),
        lost=finding.harm.lost,
        at_risk=tuple(document.RiskReport(kind=str(risk.kind), what=risk.what) for risk in finding.harm.at_risk),
        defence=decision.defence.text if decision.defence else None,
        stage=decision.stage,
        machine=_machine(machine) if machine else None,
        explained_by=document.ExplainedBy(rule=root.rule, object=root.object) if root else None,
    )
    return with_the_log(report, finding, view)


def _machine(machine: Machine) -> document.MachineReport | None:
    if machine.id is None:
        return None
    record = machine.instance
    return document.MachineReport(
        id=machine.id.name,
        type=machine.size,
        capacity_type=machine.capacity_type,
        state=record.detail if record and record.state is InstanceState.GONE else machine.cloud_state,
    )


def _for_more(result: PassResult) -> str | None:
    if not result.decisions or result.plan.request.name:
        return None
    first = result.decisions[0]
    name = next(iter(first.down), first.finding.object.name)
    return f"For more, add -v, or ask about one thing, as in `healer explain {quote(name)}`."


def _repair_is_unfinished(result: PassResult) -> bool:
    crd = result.plan.view.snapshot.crds.get(names.CLAIM_CRD)
    for decision in result.decisions:
        if any(step.action is Action.SERVE_OLD_VERSION for step in decision.steps):
            if decision.outcome is Outcome.HEALED:
                return False
            if decision.done or decision.outcome is Outcome.FAILED:
                return True
    return crd is not None and crd.is_under_repair


def _left_over_defences(result: PassResult) -> Iterator[str]:
    """Karpenter never consolidates such a node, and an installation that does not heal would never say why."""
    if result.dry_run and result.plan.view.idle:
        for decision in result.plan.defences:
            if decision.finding.must_finish:
                yield f"{decision.finding.object}: {decision.finding.summary}. {decision.finding.advice}"


def _down_but_disabled(result: PassResult) -> Iterator[str]:
    """A policy may hide a finding, but never the fact that a pod is down."""
    plan = result.plan
    shown = {pod for decision in result.decisions for pod in decision.down}
    hidden: dict[str, set[str]] = {}
    for finding in filter(plan.request.wants, plan.matches):
        settings = plan.request.settings_for(finding, plan.policy)
        if settings.mode is Mode.DISABLED and finding.machine and plan.request.pool in (None, finding.pool):
            hidden.setdefault(settings.entry, set()).update({pod.name for pod in finding.harm.down} - shown)
    for entry, pods in hidden.items():
        if pods:
            yield f"{join_names(pods)} cannot run. No finding says why, because the policy disables it in {entry}."


def _warnings(view: ClusterView) -> Iterator[str]:
    snapshot = view.snapshot
    if view.karpenter.absence:
        yield f"{view.karpenter.absence}, so no disruption starts and no CRD is restored."
    elif not view.karpenter.installed and snapshot.has(Kind.CRDS, Kind.CONTROLLERS) and not view.managed:
        yield "No self-managed or AKS-managed Karpenter was found; only ghosts and stuck volumes are looked for."
    if unjoinable := view.unjoinable_nodes:
        yield (
            f"{pluralize(len(unjoinable), 'Karpenter node')} without a usable providerID "
            f"({join_names(node.name for node in unjoinable)}): nothing is called stranded or leaked meanwhile."
        )
    unknown = [
        machine
        for machine in view.machines
        if machine.state is InstanceState.UNKNOWN
        and machine.node
        and not machine.node.is_ready
        and not machine.is_karpenters
    ]
    if unknown:
        yield (
            "Left alone, because the machine's state is unknown: "
            f"{join_names(machine.ref.name for machine in unknown)}. "
            f"{unknown[0].describe_instance()}."
        )
    if number := snapshot.thinned.get(Kind.PENDING):
        yield (
            f"So many pods are Pending that {number} are not named, nor examined one by one. "
            "A finding counts those that are like one of its own."
        )
    if snapshot.thinned.keys() & {Kind.EVENTS, Kind.POD_EVENTS}:
        yield "There are so many Events that healer kept only some of those that explain, so a cause may go unnamed."
    if view.state.shortened_at and view.now - view.state.shortened_at < HOUR:
        yield "healer's state was full, so some repairs no longer list their pods, and `status` lists fewer repairs."
    if view.stale_leases:
        yield f"{view.stale_leases}. Nothing is disrupted meanwhile."
    if view.name_dispute:
        yield f"The cluster's name is unknown, so no machine is ended. It is called {view.name_dispute}."
    elif view.cluster_name is None and any(machine.exists for machine in view.managed):
        yield "While the cluster's name is unknown, nothing is terminated or called leaked. Set HEALER_CLUSTER_NAME."


def _policy_warnings(view: ClusterView, policy: Policy) -> Iterator[str]:
    yield from policy_warnings(policy)
    overridden = [name for name, rule in policy.by_rule.items() if rule.overrides and RULES[name].about in _LABELLED]
    if (overridden or policy.overrides) and view.snapshot.has(Kind.NODES, Kind.POOLS):
        labels = [machine.labels for machine in view.machines]
        for name, pool in view.pools.items():  # which may be scaled to zero
            own = {names.POOL_LABEL: name, **pool.labels}
            offered = [
                (term.key, value) for term in pool.requirements if term.operator == "In" for value in term.values
            ]
            labels += [own | dict(offered), *(own | dict(offered) | {key: value} for key, value in offered)]
        yield from unmatched(policy, overridden, labels)
