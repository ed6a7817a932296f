"""`healer heal NAME`: one finding, now, by a person."""

import sys
from dataclasses import replace
from pathlib import Path

from healer.cli.invocation import Invocation
from healer.cli.options import Flags, Format
from healer.cli.printing import Printer, progress
from healer.cli.running import stop_on_signal
from healer.cli.session import open_session, person_at
from healer.errors import InputError
from healer.model import names
from healer.model.reasons import Reason
from healer.observe.crd_sources import offer_from_file
from healer.observe.observer import ExtraReads
from healer.plan.planner import Plan
from healer.plan.request import Request, Review
from healer.plan.result import PassResult
from healer.report.build import build_report, finding_report
from healer.report.explanation import unknown_name
from healer.report.screen import Screen
from healer.report.table import print_finding
from healer.safety.case import Despite
from healer.tasks import run_to_end


def request_for(name: str, despite: str, *, now: bool) -> Request:
    words = despite.replace(",", " ").split()
    if wrong := [word for word in words if word not in list(Despite)]:
        raise InputError(f"--despite: {wrong[0]!r} cannot be set aside. Only {', '.join(Despite)} can.")
    return Request(name=name, now=now, despite=frozenset(map(Despite, words)))


def heal(
    flags: Flags, context: str | None, asked: Request, crd_file: Path | None, printer: Printer, *, confirmed: bool
) -> int:
    invocation, name = Invocation.of(flags), asked.name or ""
    if crd_file and name not in names.CRD_KINDS:
        raise InputError(f"--crd-file goes with the name of one of Karpenter's CRDs: {', '.join(names.CRD_KINDS)}")
    extra = ExtraReads(focus=name, offers={name: offer_from_file(crd_file, name)} if crd_file else {})

    async def look() -> PassResult:
        async with open_session(invocation, context, writes=True) as session:
            request = replace(asked, asked_by=await person_at(session.reader.api))
            with progress() as show:
                reconciler = session.reconciler(show, extra)
                result = await reconciler.run_pass(session.policy, request)
                if any(each.blocker and each.blocker.reason is Reason.SEEN_ONCE for each in result.decisions):
                    result = await reconciler.run_pass(session.policy, request, unsaved=result.state)
                return result

    async def act(shown: Plan) -> PassResult:
        """The person may have taken their time, so this looks again, and does no more than they saw."""
        request = replace(shown.request, review=Review.of(shown.view.snapshot, shown.planned))
        async with open_session(invocation, context, writes=True) as session:
            with progress() as show, stop_on_signal() as stop:
                return await session.reconciler(show, extra, session.executor(show).act, heals=True).run_pass(
                    session.policy, request, stop, shown.state
                )

    result = run_to_end(look())
    plan = result.plan
    if len(plan.decisions) > 1:
        choices = ", ".join(str(each.finding.object) for each in plan.decisions)
        raise InputError(f"{name} could mean several findings. Name one of {choices}.")
    if not plan.decisions and result.is_complete:
        _check_name(plan, name)
        if printer.output is Format.TABLE:
            Screen().line(f"{name}: no rule finds fault with it, so nothing was done.")
            return 0
    if not plan.planned:
        return printer.show([replace(result, dry_run=not confirmed)])
    if not confirmed and not _person_agrees(plan):
        print("Nothing was done.", file=sys.stderr)
        return 3 if printer.fail_on_findings else 0
    return printer.show([run_to_end(act(plan))])


def _check_name(plan: Plan, name: str) -> None:
    snapshot = plan.view.snapshot
    others = {*names.CRD_KINDS, *(item.name for item in (*snapshot.pools, *snapshot.classes, *snapshot.attachments))}
    if name not in others and not any(host.answers_to(name) for host in plan.view.by_key.values()):
        raise unknown_name(plan.view, name)


def _person_agrees(plan: Plan) -> bool:
    print_finding(Screen(sys.stderr), finding_report(plan.planned[0]), verbose=True)
    print(
        f"\nTake these steps in {build_report(PassResult.of_dry_run(plan)).title_in_fleet}? [y/N] ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    answer = sys.stdin.readline()
    if not answer:
        print(file=sys.stderr)
        raise InputError("Nobody answered, so nothing was done. Pass --yes to go ahead without being asked.")
    return answer.strip().lower() in ("y", "yes")
