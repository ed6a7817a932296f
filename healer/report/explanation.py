"""Everything about one machine, or about whatever leads to one: `healer explain`."""

from collections.abc import Iterator
from datetime import datetime
from shlex import quote

from msgspec import field
from msgspec.structs import replace

from healer.actions import in_words
from healer.diagnosis.leaving import recent_departures
from healer.diagnosis.pending import describe_pending
from healer.errors import InputError
from healer.model import names
from healer.model.durations import HOUR, exact, format_time
from healer.model.findings import HEAL, Decision, Finding, Outcome
from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.model.marks import is_do_not_disrupt
from healer.model.objects import Node, NodeClaim
from healer.model.providers import CRD_KINDS
from healer.model.snapshot import Kind, Source
from healer.model.subjects import Subject, the_subject
from healer.model.text import about, are_down, capitalized, suggest
from healer.model.view import ClusterView
from healer.plan.planner import Plan
from healer.plan.result import PassResult
from healer.report.build import build_warnings, finding_report
from healer.report.commands import pasteable
from healer.report.departures import DepartureReport, departure_report
from healer.report.document import SCHEMA_VERSION, FindingReport, Part
from healer.report.timeline import Moment, of_a_machine, of_episodes
from healer.rules import RULES


class View(Part, frozen=True, kw_only=True):
    name: str | None = None
    state: str
    created: datetime | None = None
    deleted: datetime | None = None
    pool: str | None = None
    zone: str | None = None
    finalizers: tuple[str, ...] = ()


class Held(Part, frozen=True, kw_only=True):
    name: str
    state: str


class Verdict(Part, frozen=True, kw_only=True):
    rule: str
    verdict: str
    mode: str
    after: str
    entry: str


class Explanation(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    name: str
    observed_at: datetime
    complete: bool
    sources: tuple[Source, ...]
    warnings: tuple[str, ...]
    finding: FindingReport | None
    next: str
    idle: str | None = None  # why no pass will act by itself
    lead: tuple[str, ...] = ()  # who is down or what is wrong, when healer acts, and the command to type
    departures: tuple[DepartureReport, ...] = ()  # of that name, the newest first
    trail: tuple[str, ...] = ()  # from a pod or volume to its node
    related: tuple[FindingReport, ...] = ()
    views: dict[str, View] = field(default_factory=dict)  # node, claim and cloud
    timeline: tuple[Moment, ...] = ()
    pods: tuple[Held, ...] | None = None  # None where they were not read
    volumes: tuple[Held, ...] = ()
    verdicts: tuple[Verdict, ...] = ()


def unknown_name(view: ClusterView, name: str) -> InputError:
    known = [item.name for machine in view.by_key.values() for item in machine.objects]
    known += [machine.id.name for machine in view.by_key.values() if machine.id] + [*CRD_KINDS, *view.pools]
    # Machines' names differ by a digit or two, so the nearest one is just another machine. A NodeClaim's suffix has a
    # fixed length, though: a shorter one was cut.
    whole = [claim.name for claim in view.snapshot.claims] if name[-1:].isdigit() else known
    begun = sorted({each for each in whole if name.lower() in each.lower() or name[:-1] == each})[:3]
    others = (each for each in known if not view.machine_named(each))
    hint = f" Did you mean {' or '.join(begun)}?" if begun else suggest(name, others, 3)
    namespace = view.snapshot.asker.namespace
    where = f" in the namespace {namespace}" if namespace else ""
    since = view.snapshot.past.departures_since or view.now - HOUR
    return InputError(
        f"No pod, workload, volume, Node, NodeClaim, instance, NodePool or node class is named {name!r}{where}, "
        f"and healer knows of none that left since {format_time(since)}.{hint}"
    )


def _listed(view: ClusterView, name: str) -> Machine | None:
    """An instance that nothing in the cluster names."""
    machines = (Machine(key, each.id, instance=each, state=each.state) for key, each in view.snapshot.listing.items())
    return next((machine for machine in machines if machine.answers_to(name)), None)


def _concerning(plan: Plan, name: str, machines: list[Machine], subject: Subject | None) -> Iterator[Decision]:
    """Return the findings that bear on it: its own first, then those on what it depends on."""
    yield from (decision for decision in plan.decisions if decision.finding.machine in machines)
    own = subject.ref if subject else None
    named = (decision for decision in plan.decisions if not decision.finding.machine)
    yield from (
        each for each in named if each.finding.object == own or (not machines and each.finding.object.name == name)
    )
    if subject:
        left = {attachment.ref for attachment in plan.view.snapshot.attachments if attachment.volume in subject.volumes}
        for decision in plan.decisions:
            machine = decision.finding.machine
            is_in_pool = subject.ref.kind == "NodePool" and machine is not None and machine.pool == subject.ref.name
            is_of_class = subject.ref in decision.finding.depends_on
            if (
                is_in_pool
                or is_of_class
                or decision.finding.object in left
                or {*decision.pods, *(pod.name for pod in decision.finding.harm.down)} & set(subject.pods)
            ):
                yield decision


def explain(plan: Plan, name: str) -> Explanation:
    return pasteable(_explain(plan, name), plan.view.snapshot.asker)


def _explain(plan: Plan, name: str) -> Explanation:
    view = plan.view
    result = PassResult.of_dry_run(plan)
    named = view.machine_named(name) or _listed(view, name)
    subject = None if named else the_subject(view.snapshot, name)
    machines = [named] if named else list(filter(None, map(view.machine_named, subject.nodes if subject else ())))
    concerning = dict.fromkeys(_concerning(plan, name, machines, subject))
    others = sorted(concerning, key=lambda each: not (each.finding.harm.down and subject and subject.pods))
    decision = others.pop(0) if others else None
    departures = recent_departures(view, view.snapshot.past.departures, name)
    machine = (
        decision.finding.machine if decision and decision.finding.machine in machines else next(iter(machines), None)
    )
    history = list(_history(view, {*machine.uids, machine.key} if machine else set(), name))
    exists = bool(machine or subject) or name in view.snapshot.crds
    if not (exists or decision or history or departures or not result.is_complete):
        raise unknown_name(view, name)
    root = next((each for each in plan.decisions if decision and each.finding is decision.explained_by), None)
    explanation = Explanation(
        name=name,
        observed_at=view.now,
        idle=view.idle,
        complete=result.is_complete,
        sources=result.sources,
        warnings=build_warnings(result),
        finding=finding_report(decision, view) if decision else None,
        lead=tuple(_lead(view, decision, subject)) if decision else (),
        departures=tuple(map(departure_report, departures)),
        trail=subject.trail if subject else (),
        related=tuple(finding_report(each, view) for each in dict.fromkeys([root, *others]) if each),
        next=_why_it_is_pending(view, subject, decision)
        or _what_next(machine, decision, is_complete=result.is_complete, exists=exists),
        timeline=tuple(
            sorted([*history, *(of_a_machine(view, machine) if machine else ())], key=lambda moment: moment.at)
        ),
    )
    if machine is None:
        return explanation
    return replace(
        explanation,
        views={"node": _node_view(view, machine), "claim": _claim_view(view, machine), "cloud": _cloud_view(machine)},
        pods=None if machine.pods is None else tuple(_pods(view, machine)),
        volumes=tuple(
            Held(
                name=attachment.volume or attachment.name,
                state="detaching" if attachment.deleted else "attached" if attachment.is_attached else "not attached",
            )
            for attachment in machine.volumes
        ),
        verdicts=tuple(
            _verdict(plan, machine, name, decision) for name, rule in RULES.items() if rule.is_about_machines
        ),
    )


def _lead(view: ClusterView, decision: Decision, subject: Subject | None) -> Iterator[str]:
    """Say who is down, when healer will act, and what to type."""
    finding = decision.finding
    down = [pod.name for pod in finding.harm.down]
    asked = [pod for pod in down if subject and pod in subject.pods]
    who = are_down(asked, 0) if asked else are_down(down, decision.count(down) - len(down))
    what_is_wrong = about(finding.object.in_words, finding.summary).removesuffix(".")
    yield f"{who}: {_why_down(view, finding) or what_is_wrong}." if down else f"{what_is_wrong}."
    if decision.defence and decision.defence.is_urgent:
        yield f"{decision.defence.text}. {decision.defence.fix}"
    yield _when_healer_acts(decision)

    is_blocked = decision.outcome is Outcome.BLOCKED
    if is_blocked and decision.blocker and f"`{HEAL} " in decision.blocker.fix:
        yield decision.blocker.fix
    elif down:
        yield decision.to_get_it_back or (is_blocked and decision.next) or finding.advice
    elif decision.next:
        yield decision.next
    elif decision.command:
        yield f"Repair it now: `{decision.command}`."


def _why_down(view: ClusterView, finding: Finding) -> str | None:
    """Put a failed machine into a few words."""
    machine = finding.machine
    if machine is None or not (machine.is_not_ready or machine.state is InstanceState.GONE):
        return None
    if machine.state is InstanceState.GONE:
        return "its machine is gone, and still holds its volume" if machine.volumes else "its machine is gone"
    if _is_heard_from(machine):
        why = f"its node has been NotReady for {view.ago(finding.since)}"
    else:
        why = f"its node has been silent for {view.ago(min(machine.heartbeat or finding.since, finding.since))}"
    return f"{why}, and holds its volume" if machine.volumes else why


def _is_heard_from(machine: Machine) -> bool:
    return machine.kubelet_alive and not machine.has_lost_contact


def _when_healer_acts(decision: Decision) -> str:
    if decision.outcome is Outcome.PLANNED:
        idle = decision.idle
        return f"{idle}, so nothing will happen by itself." if idle else "healer repairs this in its next pass."
    if decision.outcome is Outcome.REPORTED:
        return "healer only reports this, so nothing will happen by itself."
    opening = "healer holds back. " if decision.outcome is Outcome.BLOCKED else ""
    return f"{opening}{(decision.message or 'healer has begun its repair').removesuffix('.')}."


def _why_it_is_pending(view: ClusterView, subject: Subject | None, decision: Decision | None) -> str | None:
    """Say what is known of a Pending pod of which no finding speaks."""
    if subject and subject.is_a_workload and not subject.pods:
        namespace, _, name = subject.ref.name.partition("/")
        return f"It has no pod. See why with `kubectl -n {quote(namespace)} describe {subject.ref.kind} {quote(name)}`."
    if subject is None or (decision and set(decision.pods + decision.down) & set(subject.pods)):
        return None
    return next(filter(None, (describe_pending(view, name) for name in subject.pods)), None)


def _what_next(machine: Machine | None, decision: Decision | None, *, is_complete: bool, exists: bool) -> str:
    if decision is None:
        if machine and machine.is_foreign:
            return (
                "Nothing: control-plane, Fargate, hybrid, virtual, Auto Mode, hosted and foreign nodes are left alone."
            )
        if not is_complete:
            return "Nothing is known to be wrong, but not every source could be read."
        return "Nothing: no rule finds fault with it." if exists else "Nothing: it no longer exists."
    if decision.outcome is Outcome.PLANNED:
        when = f"Nothing. {decision.idle}." if decision.idle else "The next pass repairs it."
        return f"{when} To repair it now: `{decision.command}`." if decision.command else when
    if decision.outcome in (Outcome.WAITING, Outcome.STARTED):
        return f"{decision.message}."
    if decision.blocker:
        return "healer does nothing to it for as long as it is blocked."
    return "Nothing, until a person acts: healer only reports this."


def _object_view(item: Node | NodeClaim, state: str) -> View:
    return View(
        name=item.name,
        state=state,
        created=item.created,
        deleted=item.deleted,
        pool=item.labels.get(names.POOL_LABEL),
        zone=item.labels.get(names.ZONE_LABEL),
        finalizers=item.finalizers,
    )


def _node_view(view: ClusterView, machine: Machine) -> View:
    if machine.node is None:
        return View(state="none" if view.snapshot.has(Kind.NODES) else "not read")
    ready = machine.node.condition("Ready")
    state = f"Ready={ready.status if ready else 'Unknown'}, kubelet {'alive' if _is_heard_from(machine) else 'silent'}"
    return _object_view(machine.node, state + (", cordoned" if machine.node.unschedulable else ""))


def _claim_view(view: ClusterView, machine: Machine) -> View:
    if machine.claim is None:
        return View(state="none" if view.snapshot.has(Kind.CLAIMS) else "not read")
    reached = [stage for stage in ("Launched", "Registered", "Initialized") if machine.claim.is_true(stage)]
    return _object_view(machine.claim, reached[-1] if reached else "not launched")


def _cloud_view(machine: Machine) -> View:
    instance = machine.instance
    detail = machine.unknown_reason or (instance.detail if instance else None)
    return View(
        name=machine.id.name if machine.id else None,
        state=f"{machine.state} ({detail})" if detail and not machine.exists else machine.cloud_state,
        created=instance.launched if instance else None,
        pool=instance.pool if instance else None,
        zone=instance.zone if instance else None,
    )


def _history(view: ClusterView, uids: set[str], name: str) -> Iterator[Moment]:
    """The history tells most. The state's short log adds the steps that failed, and those that it has not filed."""
    namespace = view.snapshot.asker.namespace
    episodes = [each for each in view.snapshot.past.episodes if each.key in uids or each.concerns(name, namespace)]
    yield from of_episodes(episodes)
    told = {episode.object for episode in episodes}
    for entry in view.state.history:
        is_its_own = entry.object.uid in uids or entry.object.name == name
        if is_its_own and (entry.object not in told or entry.outcome == Outcome.FAILED):
            text = entry.message if entry.outcome == Outcome.FAILED else in_words.done(entry.actions, None)
            yield Moment(at=entry.at, source=entry.asked_by or "healer", text=capitalized(text or entry.outcome))


def _pods(view: ClusterView, machine: Machine) -> Iterator[Held]:
    for pod in sorted(machine.pods or (), key=lambda pod: (not pod.is_workload, pod.full_name)):
        state = "finished" if pod.finished else "the node's own" if pod.belongs_to_node else "workload"
        marks = [
            *(["Terminating"] if pod.deleted else []),
            *(["do-not-disrupt"] if is_do_not_disrupt(pod, view.now) else []),
        ]
        yield Held(name=pod.full_name, state=", ".join([state, *marks]))


def _verdict(plan: Plan, machine: Machine, rule: str, decision: Decision | None) -> Verdict:
    settings = plan.policy.by_rule[rule].settings_for(machine.labels)
    match = next((each for each in plan.matches if each.machine is machine and each.rule == rule), None)
    if match is None:
        verdict = "no match"
    elif decision and decision.finding is match:
        verdict = str(decision.outcome)
    elif settings.mode == "disabled":
        verdict = "matches, but disabled"
    else:
        verdict = f"matches, but {decision.finding.rule} applies" if decision else "matches, but only just"
    after = settings.after if match is None or match.after is None else match.after
    return Verdict(rule=rule, verdict=verdict, mode=str(settings.mode), after=exact(after), entry=settings.entry)
