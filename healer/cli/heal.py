"""`healer heal NAME`: one finding, now, by a person."""

import sys
from dataclasses import replace
from pathlib import Path
from shlex import quote

from healer.cli.following import follow
from healer.cli.invocation import Invocation
from healer.cli.options import Flags, Format
from healer.cli.printing import Printer, person_agrees, progress
from healer.cli.running import stop_on_signal
from healer.cli.session import open_session, person_at
from healer.errors import DeclinedError, InputError
from healer.model.findings import Action, Decision, Outcome
from healer.model.providers import CRD_KINDS
from healer.model.reasons import Reason
from healer.model.subjects import the_subject
from healer.observe.crd_sources import candidate_from_file
from healer.observe.observer import ExtraReads
from healer.plan.planner import Plan
from healer.plan.request import Request, Review
from healer.plan.result import PassResult
from healer.report.build import build_report, finding_report
from healer.report.explanation import unknown_name
from healer.report.finding_table import print_question
from healer.report.screen import Screen
from healer.safety.guard_input import Override
from healer.tasks import run_to_end


def request_for(name: str, despite: str, *, now: bool, reboot: bool) -> Request:
    if now and reboot:
        raise InputError("--now ends the machine and --reboot keeps it. Give one, with --wait if you like.")
    words = despite.replace(",", " ").split()
    if wrong := [word for word in words if word not in list(Override)]:
        raise InputError(f"--despite: {wrong[0]!r} cannot be set aside. Only {', '.join(Override)} can.")
    return Request(name=name, now=now, reboot=reboot, despite=frozenset(map(Override, words)))


def heal(
    flags: Flags,
    context: str | None,
    asked: Request,
    crd_file: Path | None,
    printer: Printer,
    *,
    confirmed: bool,
    waits: bool,
) -> int:
    invocation = Invocation.of(flags, is_quiet=printer.output is Format.TABLE)
    name = asked.name or ""
    if crd_file and name not in CRD_KINDS:
        raise InputError(f"--crd-file goes with the name of one of Karpenter's CRDs: {', '.join(CRD_KINDS)}")
    extra = ExtraReads(asked_about=name, offers={name: candidate_from_file(crd_file, name)} if crd_file else {})

    async def plan_it() -> PassResult:
        async with open_session(invocation, context, writes=True) as session:
            request = replace(asked, asked_by=await person_at(session.reader.api))
            with progress() as show:
                reconciler = session.reconciler(show, extra)
                result = await reconciler.run_pass(session.policy, request)
                if any(
                    decision.blocker and decision.blocker.reason is Reason.SEEN_ONCE for decision in result.decisions
                ):
                    result = await reconciler.run_pass(session.policy, request, unsaved=result.state)
                return result

    async def act(shown: Plan) -> PassResult:
        """The person may have taken their time, so this looks again, and does no more than they saw."""
        request = replace(shown.request, review=Review.of(shown.view.snapshot, shown.planned))
        async with open_session(invocation, context, writes=True) as session:
            with progress() as show, stop_on_signal() as stop:
                asked_about = replace(extra, asked_about=request.name)
                reconciler = session.reconciler(show, asked_about, session.executor(show).act, heals=True)
                first = await reconciler.run_pass(session.policy, request, stop, shown.state)
                return await follow(first, reconciler, stop) if waits else first

    result = run_to_end(plan_it())
    plan = result.plan
    if len(plan.decisions) > 1:
        choices = ", ".join(str(decision.finding.object) for decision in plan.decisions)
        raise InputError(f"{name} could mean several findings. Name one of {choices}.")
    if not plan.decisions and result.is_complete:
        _check_name(plan, name)
        if printer.output is Format.TABLE:
            Screen().line(_why_nothing_was_done(plan, name))
            return 0
    if asked.reboot and any(
        step.action is not Action.REBOOT for decision in plan.decisions for step in decision.finding.steps
    ):
        raise InputError(
            f"--reboot is for not-ready-node, and the finding on {name} is {plan.decisions[0].finding.rule}."
        )
    if plan.planned or (waits and any(decision.outcome is Outcome.STARTED for decision in plan.decisions)):
        if not confirmed:
            _ask(plan)
        result = run_to_end(act(plan))
    else:
        result = replace(result, dry_run=not confirmed)
    return printer.show([result]) or (3 if any(map(_is_held_back, result.decisions)) else 0)


def _is_held_back(decision: Decision) -> bool:
    is_left_down = decision.outcome is Outcome.REPORTED and bool(decision.down)
    return is_left_down or decision.outcome in (Outcome.BLOCKED, Outcome.WAITING)


def _check_name(plan: Plan, name: str) -> None:
    snapshot = plan.view.snapshot
    others = {*CRD_KINDS, *(item.name for item in (*snapshot.pools, *snapshot.classes, *snapshot.attachments))}
    if name not in others and not plan.view.machine_named(name) and not the_subject(snapshot, name):
        raise unknown_name(plan.view, name)


def _why_nothing_was_done(plan: Plan, name: str) -> str:
    subject = None if plan.view.machine_named(name) else the_subject(plan.view.snapshot, name)
    if subject is None or not (subject.pods or subject.volumes):
        return f"{name}: no rule finds fault with it, so nothing was done."
    text = f"No machine that healer can repair holds {name}, so nothing was done."
    return f"{text} `healer explain {quote(name)}` says more."


def _ask(plan: Plan) -> None:
    finding = finding_report(plan.decisions[0], plan.view)
    screen = Screen(sys.stderr)
    print_question(screen, finding)
    screen.blank()
    what = "Take these steps" if plan.planned else "Follow it, and clean up once its machine is gone,"
    if not person_agrees(f"{what} in {build_report(PassResult.of_dry_run(plan)).title_in_fleet}?"):
        raise DeclinedError("Nothing was done.")
