"""An installation's leader, pause, circuit breakers, budget and recent actions: `healer status`."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from healer.actions import in_words
from healer.kube.leases import holder_of
from healer.kube.wire import Json
from healer.model.durations import format_age, format_time, parse_time
from healer.model.faults import describe_fault
from healer.model.findings import Outcome
from healer.model.repairs import Repair
from healer.model.state import Entry, InstallSource
from healer.model.text import join_names, pluralize
from healer.policy.schema import Policy
from healer.repair.budget import Budget, budget_left
from healer.report import wording
from healer.report.build import UNFINISHED_REPAIR
from healer.report.document import SCHEMA_VERSION, Part
from healer.report.pool_status import PoolStatus, pool_statuses
from healer.report.screen import Screen
from healer.store.installations import Installed

_RECENT = 10
_PASSES_WITHIN = timedelta(minutes=16)
_LEADER_RENEWS_WITHIN = timedelta(seconds=30)


class Status(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    observed_at: datetime
    context: str | None
    namespace: str
    installed: bool
    dry_run: bool | None
    healer_version: str | None
    last_pass: datetime | None
    leader: str | None
    actor: str | None
    damage: str | None
    paused: str | None
    breakers: tuple[str, ...]
    budget: Budget
    unfinished: tuple[str, ...]
    warnings: tuple[str, ...]
    history: tuple[Entry, ...]
    unsent_notices: int
    pauses_replacements_only: bool
    pools: tuple[PoolStatus, ...] | None  # None where they could not be read
    idle: str | None  # why healer cannot say that its installation runs

    @property
    def mode(self) -> str:
        if self.idle:
            return self.idle
        if self.paused:
            return "ends and reboots no machine, since that is paused" if self.pauses_replacements_only else "is paused"
        if self.dry_run is None:
            return "has only been run by hand here" if self.installed else "is not installed here"
        return "is a dry run" if self.dry_run else "heals"


class FleetStatus(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    clusters: list[Status]


def build_status(
    installed: Installed, namespace: str, policy: Policy, context: str | None, dry_run: bool | None
) -> Status:
    stored = installed.stored
    crd = installed.claim_crd
    now = installed.now
    state = stored.state
    pause = policy.pause_blocker(state, now)
    loops = [
        f"Pool {pool} gets no more replacements: {failed.length} in a row {describe_fault(failed.fault)}. "
        "`healer resume` lifts this."
        for pool, failed in state.failed_replacements.items()
        if failed.is_a_loop
    ]
    return Status(
        observed_at=now,
        context=context,
        namespace=namespace,
        installed=stored.manifest is not None or installed.has_chart,
        dry_run=state.installation.dry_run if dry_run is None and state.installation else dry_run,
        healer_version=state.installation.healer_version if state.installation else None,
        last_pass=state.last_pass,
        idle=_idle(installed, dry_run),
        leader=_holder(installed.leader, now),
        actor=_holder(installed.actor, now),
        damage=stored.damage,
        paused=pause.message if pause else None,
        breakers=(
            *(opened.describe(scope, policy.limits.breaker_cooldown) for scope, opened in state.breakers.items()),
            *(group.describe() for group in state.failed_together),
            *loops,
        ),
        budget=budget_left(state, policy.limits, now),
        unfinished=tuple(_unfinished(repair, now) for repair in state.repairs if repair.is_open),
        warnings=(UNFINISHED_REPAIR,) if crd and crd.is_under_repair else (),
        history=state.history,
        unsent_notices=len(state.outbox),
        pauses_replacements_only=pause is not None and not policy.stops_everything(state, now),
        pools=None if installed.pools is None else pool_statuses(installed.pools, policy, now),
    )


def _idle(installed: Installed, dry_run: bool | None) -> str | None:
    """Finish the sentence that begins with `healer`, unless the installation is seen to run."""
    state = installed.stored.state
    if state.installation is None and not installed.has_chart:
        return None
    if state.installation is None or state.last_pass is None:
        # A dry run that keeps no records leaves no trace of its passes.
        return None if dry_run else "is installed, and has recorded no pass yet"
    age = installed.now - state.last_pass
    last = f"its last pass was at {format_time(state.last_pass)}, {format_age(age)} ago"
    silence = _silence(installed.leader, installed.now)
    if silence is not None and silence <= _LEADER_RENEWS_WITHIN:
        return f"is running, but {last}" if age > _PASSES_WITHIN else None
    if age > _PASSES_WITHIN:
        return (
            f"is a dry run that records no passes, or is not running: {last}" if dry_run else f"is not running: {last}"
        )
    if state.installation.source is InstallSource.POD and installed.lacks_chart:
        return f"has no chart installed here: {last}"
    return None


def _silence(lease: Json | None, now: datetime) -> timedelta | None:
    """How long ago its holder renewed a Lease. None where nobody holds it."""
    renewed = parse_time(lease["spec"].get("renewTime")) if lease and holder_of(lease) else None
    return now - renewed if renewed else None


def _holder(lease: Json | None, now: datetime) -> str | None:
    silence = _silence(lease, now)
    if silence and silence > _LEADER_RENEWS_WITHIN:
        return f"{holder_of(lease)} (silent for {format_age(silence)})"
    return holder_of(lease)


def _unfinished(repair: Repair, now: datetime) -> str:
    text = (
        f"{repair.object.name}: {repair.rule}, in the stage {repair.stage}, begun {format_age(now - repair.opened)} ago"
    )
    return f"{text}. {repair.refusal}" if repair.refusal else text


def print_status(screen: Screen, status: Status) -> None:
    def row(label: str, texts: Sequence[str], style: str = "") -> None:
        for number, text in enumerate(texts):
            screen.line(text, style, label=("" if number else label).ljust(16), label_style="bold")

    now = status.observed_at
    screen.line(
        f"healer {status.mode}" + (": it reports, and repairs nothing." if status.mode == "is a dry run" else "."),
        "bold",
    )
    row("Warning", [*status.warnings, *filter(None, [status.damage])], "bold red")
    version = f", version {status.healer_version}" if status.healer_version else ""
    found = f"namespace {status.namespace}{version}" if status.installed else f"none was found in {status.namespace}"
    row("Installation", [found])
    row("Last full pass", [f"{format_age(now - status.last_pass)} ago" if status.last_pass else "none"])
    row("Leader", [status.leader or "none (a CronJob or a dry run has none)"])
    row("Acting now", [status.actor or "nobody"])
    row(
        "Stopped by",
        [*filter(None, [status.paused]), *status.breakers]
        or ["nothing: it is not paused, and no circuit breaker is open"],
    )
    row("Hourly limit", [wording.budget_left(status.budget)])
    row("Under way", status.unfinished or ["nothing"])
    row("Unsent", [f"{pluralize(status.unsent_notices, 'notice')}, for the webhook"] if status.unsent_notices else [])
    recent = [
        f"{format_age(now - entry.at)} ago: {_in_words(entry)}"
        + (f", asked for by {entry.asked_by}" if entry.asked_by else "")
        for entry in reversed(status.history[-_RECENT:])
    ]
    row("Recent", recent or ["nothing"])
    _print_pools(screen, status)


def _in_words(entry: Entry) -> str:
    if entry.outcome == Outcome.FAILED:
        return f"a step failed on {entry.object.in_words}: {entry.message}"
    opening = "repaired" if entry.outcome == Outcome.HEALED else "began to repair"
    done = in_words.done(entry.actions, None)
    return f"{opening} {entry.object.in_words}" + (f" ({done})" if done else "")


def _print_pools(screen: Screen, status: Status) -> None:
    screen.blank()
    if not status.pools:
        screen.line("The NodePools could not be read." if status.pools is None else "There is no NodePool.", "dim")
        return
    alike: dict[str, list[str]] = {}
    for pool in status.pools:
        alike.setdefault(pool.summary, []).append(pool.name)
    heading = "ONCE HEALING IS ON, HEALER" if status.dry_run else "BY THE POLICY, HEALER"
    screen.table(("POOL", heading), [(join_names(pools, 10), summary) for summary, pools in alike.items()])


def print_fleet_status(screen: Screen, fleet: FleetStatus) -> None:
    rows = [
        (
            each.context or "",
            each.namespace if each.installed else "none",
            " ".join(filter(None, [each.healer_version, each.mode if each.installed else ""])),
            f"{format_age(each.observed_at - each.last_pass)} ago" if each.last_pass else "none",
            str(len(each.unfinished)),
            "; ".join(filter(None, [each.damage, each.paused, *each.breakers, *each.warnings])) or "-",
        )
        for each in fleet.clusters
    ]
    screen.table(("CONTEXT", "NAMESPACE", "HEALER", "LAST FULL PASS", "UNDER WAY", "STOPPED BY"), rows)
