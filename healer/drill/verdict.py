"""Carrying a drill out, saying what it showed, and cleaning up whatever happened."""

import asyncio
import contextlib
from pathlib import Path
from shlex import quote

import structlog
from msgspec.structs import replace

from healer import __version__
from healer.drill.proposal import Proposal
from healer.drill.removal import remove
from healer.drill.site import Site
from healer.drill.steps import RETURNS_WITHIN, Run
from healer.drill.workload import Workload
from healer.errors import HealerError
from healer.model.text import shorten
from healer.report.drill import DrillReport, Verdict
from healer.store.snapshots import save_snapshot
from healer.tasks import StoppedError


async def carry_out(site: Site, proposal: Proposal) -> DrillReport:
    run = Run.of(site, proposal)
    try:
        await run.to_its_end()
        report = await _judged(run)
    except StoppedError:
        report = stopped(proposal.cluster, run.step, "You interrupted it.")
    except HealerError as error:
        report = stopped(proposal.cluster, run.step, str(error))
    except Exception as error:  # its machines cost money, whatever went wrong
        structlog.get_logger().debug("drill crashed", exc_info=True)
        report = stopped(proposal.cluster, run.step, f"healer crashed: {shorten(repr(error), 300)}")

    was_interrupted = site.stop.is_set()
    site.stop = asyncio.Event()  # an interruption must not stop the clean-up too
    if report.verdict is not Verdict.PASSED and not was_interrupted:
        report = await _with_a_snapshot(report, run)
    run.note(f"{report.title}. Removing what it made")
    try:
        await remove(site, proposal.drill)
        run.note("Its namespace, NodePools, machines and disks have gone")
    except HealerError as error:
        left = f"Some of what it made may still cost money, until you run `healer drill --cleanup`. {error}"
        report = replace(report, is_cleaned_up=False, next=" ".join(filter(None, [report.next, left])))
    return replace(report, id=proposal.drill.id, stages=tuple(run.stages))


def stopped(cluster: str, step: str, why: str) -> DrillReport:
    summary = (f"It stopped while {step}.", why)
    return DrillReport(
        healer_version=__version__, cluster=cluster, verdict=Verdict.ERROR, summary=summary, failed_step=step
    )


async def _judged(run: Run) -> DrillReport:
    own, *twins = run.workloads
    is_from_here = run.proposal.why_from_here is not None
    back = f"Its pod was back {own.down_seconds} s after its machine was terminated"
    if own.second is None:
        verdict = Verdict.FAILED
        summary = [f"Its pod had not come back after {RETURNS_WITHIN // 60} minutes.", await run.why_down(own)]
    elif not own.has_its_data:
        verdict = Verdict.FAILED
        summary = [f"{back}, but its disk did not hold what it had written."]
    elif any(twin.has_its_data is False for twin in twins):
        verdict = Verdict.FAILED
        summary = [f"{back}, with its data, but its twin lost its own."]
    elif not run.freed:
        verdict = Verdict.INCONCLUSIVE
        summary = [f"{back}, with its data, but healer took no step: Karpenter or Kubernetes freed it first."]
    else:
        verdict = Verdict.PASSED
        who = (
            f"This command did the repair. {run.proposal.why_from_here}."
            if is_from_here
            else "The installation did the repair."
        )
        summary = [f"{back}, and found its data.", who]

    return DrillReport(
        healer_version=__version__,
        cluster=run.proposal.cluster,
        verdict=verdict,
        summary=(*summary, *(_of_the_twin(twin, run) for twin in twins)),
        healed_by=("command" if is_from_here else "installation") if run.freed else None,
        down_seconds=own.down_seconds,
        found_its_data=own.has_its_data,
        twin_down_seconds=twins[0].down_seconds if twins else None,
        failed_step=run.step if verdict is Verdict.FAILED else None,
    )


def _of_the_twin(twin: Workload, run: Run) -> str:
    if twin.down_seconds is not None:
        loss = "" if twin.has_its_data else " Its disk did not hold what it had written."
        return f"Its twin, which healer left to Karpenter, was down for {twin.down_seconds} s.{loss}"
    now = run.site.api.now
    return f"Its twin, which healer left to Karpenter, was still down after {(now - (twin.ended or now)).seconds} s."


async def _with_a_snapshot(report: DrillReport, run: Run) -> DrillReport:
    """It is taken before the clean-up removes the evidence. A failure to take it must not stop that."""
    file = Path(f"{run.proposal.drill.namespace}.snapshot")
    with contextlib.suppress(Exception):
        plan = await run.site.look(about=run.workloads[0].full_name)
        save_snapshot(file, plan.view.snapshot, plan.policy)
        advice = f"To see the cluster as it was then, run `healer report --from {quote(str(file))}`."
        return replace(report, snapshot=str(file), next=advice)
    return report
