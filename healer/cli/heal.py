"""`healer heal NAME`: one finding, now, by a person."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path

from healer.cli.invocation import Invocation
from healer.cli.options import Flags, Format
from healer.cli.printing import Printer, progress
from healer.cli.running import stop_on_signal
from healer.cli.session import Session, open_session
from healer.errors import InputError
from healer.model import names
from healer.model.reasons import Reason
from healer.observe.crd_sources import offer_from_file
from healer.observe.observer import ExtraReads
from healer.plan.planner import Plan
from healer.plan.request import Request, Review
from healer.plan.result import PassResult
from healer.report.build import finding_report
from healer.report.explanation import unknown_name
from healer.report.screen import Screen
from healer.report.table import print_finding


def heal(
    flags: Flags, context: str | None, name: str, crd_file: Path | None, printer: Printer, *, confirmed: bool
) -> int:
    invocation = Invocation.of(flags)
    if crd_file and name not in names.CRD_KINDS:
        raise InputError(f"--crd-file goes with the name of one of Karpenter's CRDs: {', '.join(names.CRD_KINDS)}")
    extra = ExtraReads(focus=name, offers={name: offer_from_file(crd_file, name)} if crd_file else {})

    async def look(request: Request | None, earlier: Plan | None, *, acts: bool) -> PassResult:
        async with open_session(invocation, context, writes=True) as session:
            plan = await _plan(session, request or Request(name=name, asked_by=await session.person()), extra, earlier)
            if not (acts and plan.planned):
                return replace(PassResult.of_dry_run(plan), dry_run=not acts)
            with progress() as show, stop_on_signal() as stop:
                return await session.reconciler(show, acts=True).act(plan, stop)

    result = asyncio.run(look(None, None, acts=confirmed))
    plan = result.plan
    if not plan.decisions and result.is_complete:
        _check_name(plan, name)
        if printer.output is Format.TABLE:
            Screen().line(f"{name}: no rule finds fault with it, so nothing was done.")
            return 0
    if not confirmed and plan.planned:
        if not _person_agrees(plan):
            print("Nothing was done.", file=sys.stderr)
            return 0
        # They may have taken their time, so look again, and do no more than they saw.
        request = replace(plan.request, review=Review.of(plan.view.snapshot, plan.planned))
        result = asyncio.run(look(request, plan, acts=True))
    return printer.show([result])


async def _plan(session: Session, request: Request, extra: ExtraReads, earlier: Plan | None) -> Plan:
    with progress() as show:
        reconciler = session.reconciler(show)
        plan = await reconciler.plan(session.policy, request, extra, earlier.state if earlier else None)
        if any(each.blocker and each.blocker.reason is Reason.SEEN_ONCE for each in plan.decisions):
            plan = await reconciler.plan(session.policy, request, extra, plan.state)
    if len(plan.decisions) > 1:
        choices = ", ".join(str(each.finding.object) for each in plan.decisions)
        raise InputError(f"{request.name} could mean several findings. Name one of {choices}.")
    return plan


def _check_name(plan: Plan, name: str) -> None:
    snapshot = plan.view.snapshot
    others = {*names.CRD_KINDS, *(item.name for item in (*snapshot.pools, *snapshot.classes, *snapshot.attachments))}
    if name not in others and not any(host.answers_to(name) for host in plan.view.by_key.values()):
        raise unknown_name(plan.view, name)


def _person_agrees(plan: Plan) -> bool:
    print_finding(Screen(sys.stderr), finding_report(plan.planned[0]), verbose=True)
    print(
        f"\nTake these steps in {plan.view.snapshot.cluster.context or 'this cluster'}? [y/N] ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    answer = sys.stdin.readline()
    if not answer:
        print(file=sys.stderr)
        raise InputError("Nobody answered, so nothing was done. Pass --yes to go ahead without being asked.")
    return answer.strip().lower() in ("y", "yes")
