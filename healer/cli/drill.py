"""`healer drill`: its question, its verdict and its exit code."""

import contextlib
import sys
from collections.abc import AsyncIterator, Iterator

from healer.cli.invocation import Invocation
from healer.cli.options import Flags, Format
from healer.cli.printing import person_agrees, progress, write
from healer.cli.running import stop_on_signal
from healer.cli.session import open_session, person_at
from healer.drill import manifests, removal, verdict
from healer.drill.proposal import Proposal, propose
from healer.drill.site import DrillError, Site
from healer.errors import DeclinedError, ServiceError
from healer.report.commands import pasteable
from healer.report.document import as_json
from healer.report.drill import DrillReport, Verdict, drill_as_markdown, print_drill
from healer.report.screen import Screen
from healer.tasks import run_to_end

_EXIT_CODES = {Verdict.PASSED: 0, Verdict.ERROR: 1, Verdict.FAILED: 3, Verdict.INCONCLUSIVE: 3}


@contextlib.asynccontextmanager
async def _site(invocation: Invocation, context: str | None) -> AsyncIterator[Site]:
    async with open_session(invocation, context) as session:
        person = await person_at(session.reader.api)
        with progress() as show, stop_on_signal() as stop:
            observer = session.observer(lambda _: None)
            yield Site(observer, session.policy, session.identity, person, stop, _tell, show)


def _tell(line: str) -> None:
    time, _, text = line.strip().partition("  ")
    Screen(sys.stderr).line(text, label=f"{time:>5}  ", label_style="dim")


def drill(
    flags: Flags,
    context: str | None,
    node_class: str | None,
    image: str,
    output: Format,
    *,
    compare: bool,
    confirmed: bool,
) -> int:
    invocation = Invocation.of(flags, is_quiet=True)

    async def look() -> Proposal:
        async with _site(invocation, context) as site:
            return await propose(site, node_class, image, has_a_twin=compare)

    async def run(proposal: Proposal) -> DrillReport:
        async with _site(invocation, context) as site:
            return await verdict.carry_out(site, proposal)

    try:
        proposal = run_to_end(look())
    except (DrillError, ServiceError) as error:
        report = verdict.stopped(
            context or "this cluster", "checking the cluster and your rights", f"{error} Nothing was made."
        )
    else:
        _ask(proposal, confirmed=confirmed)
        report = run_to_end(run(proposal))
    _print(pasteable(report, invocation.asker_with(("--context", context)) if context else invocation.asker), output)
    return _EXIT_CODES[report.verdict] if report.is_cleaned_up else 1


def _ask(proposal: Proposal, *, confirmed: bool) -> None:
    screen = Screen(sys.stderr)
    screen.line(f"With your own credentials, the drill will do this in {proposal.cluster}:", "bold")
    for number, step in enumerate(_steps(proposal), 1):
        screen.line(step, label=f"{number}. ")
    machines, disks, minutes = ("Four", "two disks", 15) if proposal.has_a_twin else ("Two", "one disk", 5)
    screen.line(
        f"{machines} on-demand machines of up to {manifests.MOST_CPUS} vCPUs, and {disks} of 1 GiB, for about "
        f"{minutes} minutes. healer knows no prices; that is usually well under a dollar.",
        label="Cost: ",
    )
    screen.line("The drill itself has been tried only against stand-in clouds, and never on real AWS or Azure.", "bold")
    screen.blank()
    if not confirmed and not person_agrees("Go ahead?"):
        raise DeclinedError("Nothing was done.")


def _steps(proposal: Proposal) -> Iterator[str]:
    drill = proposal.drill
    yield (
        f"Make the namespace {drill.namespace}, and a tainted NodePool of that name on the "
        f"{proposal.node_class.ref.in_words}. Its machines expire after {manifests.EXPIRES_AFTER}."
    )
    yield f"Run one pod there, from the image {proposal.image}, with a disk of the class {proposal.storage_class}."
    yield "Terminate that pod's machine in the cloud. It refuses if another workload's pod has landed there."
    if proposal.why_from_here:
        yield f"Heal that pool, and no other, from here. {proposal.why_from_here}."
    else:
        yield "Wait for the installation to heal it."
    if proposal.has_a_twin:
        yield "Do the same to a twin that healer ignores, to show how long Karpenter takes alone."
    yield "Check that the pod finds its data again, and remove all that it made, with the disk."


def _print(report: DrillReport, output: Format) -> None:
    if output is Format.JSON:
        write(as_json(report))
    elif output is Format.MARKDOWN:
        write(drill_as_markdown(report))
    elif output is Format.HTML:
        from healer.report.html import render_drill

        write(render_drill(report))
    else:
        print_drill(Screen(), report)


def cleanup(flags: Flags, context: str | None) -> int:
    async def remove_all() -> None:
        async with _site(Invocation.of(flags, is_quiet=True), context) as site:
            drills = await removal.drills_in(site)
            for each in drills:
                await removal.remove(site, each)
                Screen().line(f"Removed the drill {each.id}: its namespace, NodePools, machines and disks.")
            if not drills:
                Screen().line("No drill has left anything in this cluster.")

    run_to_end(remove_all())
    return 0
