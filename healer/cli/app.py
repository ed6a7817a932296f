"""The commands and their help. Each imports its work only when it runs."""

import atexit
import contextlib
import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from healer import __version__
from healer.cli import options
from healer.cli.help import Command
from healer.cli.options import CLOUDS, CLUSTER, LOOP, NAMING, NOTIFYING, Flags, Format, command


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)  # \b keeps the lines as they are


app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # its boxes cut long flags short at 80 columns
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=_examples("healer demo", "healer report", "healer explain ip-192-0-2-7.ec2.internal", "healer run --once"),
)
policy_app = typer.Typer(no_args_is_help=True, help="Check and print policies.")
app.add_typer(policy_app, name="policy")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"healer {__version__}")
        raise typer.Exit


@app.callback()
def _healer(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Finds and repairs what is stuck in Karpenter clusters on AWS and Azure."""


@app.command(
    cls=Command,
    epilog=_examples("healer demo", "healer explain shop/orders-db-0 --demo", "healer demo -o html > demo.html"),
)
@command({"policy": CLUSTER["policy"]})
def demo(
    flags: Flags,
    every_rule: Annotated[bool, typer.Option("--all", help="Another cluster, with a finding of every rule.")] = False,
    output: options.Output = Format.TABLE,
    verbose: options.Verbose = False,
) -> int:
    """Report on a made-up cluster after a bad night. Needs no cluster."""
    from healer.cli import reporting
    from healer.cli.printing import Printer

    return reporting.demo(flags, Printer(output, verbose), every_rule=every_rule)


@app.command(
    cls=Command,
    epilog=_examples(
        "healer report",
        "healer report --pool db",
        "healer report -o json > plan.json",
        "healer report --from night.snapshot --policy new.yaml",
        "healer report --all-contexts",
    ),
)
@command(CLUSTER, CLOUDS)
def report(
    flags: Flags,
    more_paths: options.MorePaths = None,
    saved: options.Saved = None,
    contexts: options.Contexts = None,
    all_contexts: options.AllContexts = False,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Only what concerns this NodePool.")] = None,
    rules: options.Rules = None,
    output: options.Output = Format.TABLE,
    verbose: options.Verbose = False,
    fail_on_findings: options.FailOnFindings = False,
    cluster_only: Annotated[
        bool, typer.Option("--cluster-only", help="Read no cloud, so need no cloud login.")
    ] = False,
) -> int:
    """Show what is wrong, and what healer would do about it. Changes nothing."""
    from healer.cli import reporting
    from healer.cli.printing import Printer

    paths = reporting.saved_paths(saved, more_paths, is_live=bool(contexts or all_contexts))
    printer = Printer(output, verbose, fail_on_findings)
    request = reporting.request_for(rules or [], pool)
    return reporting.report(flags, paths, contexts or [], all_contexts, request, printer, cluster_only)


@app.command(
    cls=Command,
    epilog=_examples(
        "healer run --once",
        "healer run --once --rule ghost-node",
        "healer run --once --plan plan.json",
        "healer run --dry-run --record",
    ),
)
@command(CLUSTER, CLOUDS, NOTIFYING, LOOP)
def run(
    flags: Flags,
    once: Annotated[bool, typer.Option("--once", help="One pass, as the CronJob runs it.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Change nothing.")] = False,
    record: Annotated[
        bool, typer.Option("--record", help="With --dry-run: keep a history of what healer would do, and notify.")
    ] = False,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --once: only what this JSON report planned.")
    ] = None,
    rules: options.Rules = None,
    yes: options.Yes = False,
    context: options.Context = None,
    output: options.Output = Format.TABLE,
    verbose: options.Verbose = False,
    fail_on_findings: options.FailOnFindings = False,
) -> int:
    """Repair all that the policy allows. Runs until it is stopped, or with --once one time."""
    from healer.cli import running
    from healer.cli.printing import Printer

    if record and not dry_run:
        raise typer.BadParameter("--record needs --dry-run; a healing run always keeps its history")
    if once:
        return running.once(
            flags,
            context,
            rules or [],
            plan,
            Printer(output, verbose, fail_on_findings),
            dry_run=dry_run,
            record=record,
            confirmed=yes,
        )
    if plan or fail_on_findings:
        raise typer.BadParameter("--plan and --fail-on-findings need --once")
    return running.loop(flags, context, rules or [], dry_run=dry_run, record=record)


@app.command(
    cls=Command,
    epilog=_examples(
        "healer heal shop/orders-0 --now",
        "healer heal ip-192-0-2-7.ec2.internal --reboot --wait",
        "healer heal nodeoverlays.karpenter.sh --crd-file crd.yaml",
    ),
)
@command(NAMING, CLUSTER, CLOUDS, NOTIFYING)
def heal(
    flags: Flags,
    name: Annotated[
        str,
        typer.Argument(help="A pod, sts/NAME, deploy/NAME, PersistentVolumeClaim, Node, NodeClaim, instance or CRD."),
    ],
    now: Annotated[
        bool, typer.Option("--now", help="If the kubelet is dead, terminate without a drain. Implies --wait.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the repair to its end.")] = False,
    reboot: Annotated[bool, typer.Option("--reboot", help="Reboot the machine, and go no further.")] = False,
    yes: options.Yes = False,
    despite: Annotated[
        str,
        typer.Option(
            metavar="pause,breaker,budget",
            help="Go ahead despite a pause, a circuit breaker or the limits. It is recorded.",
        ),
    ] = "",
    crd_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The CRD to restore or update to.")] = None,
    context: options.Context = None,
    output: options.Output = Format.TABLE,
    fail_on_findings: options.FailOnFindings = False,
) -> int:
    """Repair one thing now. Shows what it will destroy, and asks first.

    It skips the policy's mode, waits and schedules. It does not skip a pause or an opt-out annotation.
    """
    from healer.cli import heal as healing
    from healer.cli.printing import Printer

    request = healing.request_for(name, despite, now=now, reboot=reboot)
    printer = Printer(output, fail_on_findings=fail_on_findings)
    return healing.heal(flags, context, request, crd_file, printer, confirmed=yes, waits=wait or now)


@app.command(
    cls=Command,
    epilog=_examples(
        "healer explain sts/orders -n shop",
        "healer explain ip-192-0-2-7",
        "healer explain default-x7k2p --from night.snapshot",
        "healer explain shop/orders-db-0 --demo",
    ),
)
@command(NAMING, CLUSTER, CLOUDS)
def explain(
    flags: Flags,
    name: Annotated[
        str,
        typer.Argument(help="A pod, sts/NAME, deploy/NAME, volume, Node, NodeClaim, instance, NodePool or node class."),
    ],
    more_paths: options.MorePaths = None,
    saved: options.Saved = None,
    in_the_demo: Annotated[bool, typer.Option("--demo", help="In the made-up cluster of `healer demo`.")] = False,
    context: options.Context = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Say why something is stuck, or why a node went. Leads with the command to type."""
    from healer.cli import reporting

    if in_the_demo and (saved or context):
        raise typer.BadParameter("--demo goes with neither --from nor --context")
    paths = reporting.saved_paths(saved, more_paths, is_live=bool(context))
    return reporting.explain(flags, context, name, paths, output, in_the_demo=in_the_demo)


@app.command(
    cls=Command,
    epilog=_examples("healer preflight --karpenter 1.14.1", "healer preflight --kubernetes 1.35 --all-contexts"),
)
@command(CLUSTER, CLOUDS)
def preflight(
    flags: Flags,
    karpenter: Annotated[str | None, typer.Option(metavar="VERSION", help="The Karpenter to upgrade to.")] = None,
    kubernetes: Annotated[str | None, typer.Option(metavar="VERSION", help="The Kubernetes to upgrade to.")] = None,
    more_paths: options.MorePaths = None,
    saved: options.Saved = None,
    contexts: options.Contexts = None,
    all_contexts: options.AllContexts = False,
    output: options.Output = Format.TABLE,
) -> int:
    """Show what an upgrade would break, and in what order to go. Exits 3 if something must be done first."""
    from healer.cli import preflight as checks
    from healer.cli.reporting import saved_paths

    paths = saved_paths(saved, more_paths, is_live=bool(contexts or all_contexts))
    return checks.preflight(flags, (karpenter, kubernetes), paths, contexts or [], all_contexts, output)


@app.command(
    cls=Command,
    epilog=_examples("healer drill", "healer drill --compare -o html > drill.html", "healer drill --cleanup"),
)
@command(CLUSTER, CLOUDS)
def drill(
    flags: Flags,
    node_class: Annotated[
        str | None, typer.Option(metavar="NAME", help="For its machine. Default: the one that most machines use.")
    ] = None,
    image: Annotated[str, typer.Option(metavar="NAME", help="For its pod: any image with a shell.")] = "busybox:1.37",
    compare: Annotated[bool, typer.Option("--compare", help="Also run a twin that is left to Karpenter.")] = False,
    cleanup: Annotated[bool, typer.Option("--cleanup", help="Only remove what earlier drills have left.")] = False,
    yes: options.Yes = False,
    context: options.Context = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Prove the repair on a machine that is made for it.

    It asks, makes a small machine, ends it, and sees its pod come back. It has been tried only against stand-in clouds.
    """
    from healer.cli import drill as drilling

    if cleanup:
        return drilling.cleanup(flags, context)
    return drilling.drill(flags, context, node_class, image, output, compare=compare, confirmed=yes)


@app.command(cls=Command, epilog=_examples("healer snapshot night.snapshot"))
@command(CLUSTER, CLOUDS)
def snapshot(
    flags: Flags, file: Annotated[Path, typer.Argument(help="Where to save it.")], context: options.Context = None
) -> int:
    """Save what healer sees, to study later with --from. The file holds no secrets."""
    from healer.cli import reporting

    return reporting.snapshot(flags, context, file)


@app.command(cls=Command, epilog=_examples("healer doctor", "healer doctor --dry-run"))
@command(CLUSTER, CLOUDS)
def doctor(
    flags: Flags,
    dry_run: Annotated[
        bool | None,
        typer.Option(
            "--dry-run/--no-dry-run",
            help="Check only what reporting needs, or healing too. By default, what the installation does.",
            show_default=False,
        ),
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Leave out what only the loop needs.")] = False,
    contexts: options.Contexts = None,
    all_contexts: options.AllContexts = False,
    output: options.Output = Format.TABLE,
) -> int:
    """Check healer's access to the cluster and the clouds. Names each missing permission."""
    from healer.cli import controls
    from healer.cli import doctor as checks

    clusters = controls.Clusters(flags, contexts or [], all_contexts)
    return checks.doctor(clusters, output, dry_run=dry_run, looping=not once)


@app.command(
    cls=Command,
    epilog=_examples(
        "healer history",
        "healer history --since 30d -o markdown",
        "healer history shop/orders-0 --since 2026-06-05T02:00 --until 2026-06-05T06:00 -o html",
    ),
)
@command(NAMING, CLUSTER)
def history(
    flags: Flags,
    name: Annotated[
        str | None, typer.Argument(help="Give the timeline of this pod, workload, Node, NodeClaim, instance or pool.")
    ] = None,
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="A time, in UTC unless it says otherwise, or how long ago, up to 90d.")
    ] = "7d",
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Likewise. Default: now.")] = None,
    contexts: options.Contexts = None,
    all_contexts: options.AllContexts = False,
    output: options.Output = Format.TABLE,
) -> int:
    """Show past repairs, and why nodes were removed. After a dry run, what healer would have done."""
    from healer.cli import controls
    from healer.cli import history as past

    return past.history(controls.Clusters(flags, contexts or [], all_contexts), name, since, until, output)


@app.command(cls=Command, epilog=_examples("healer status", "healer status --all-contexts"))
@command(CLUSTER)
def status(
    flags: Flags,
    contexts: options.Contexts = None,
    all_contexts: options.AllContexts = False,
    output: options.Output = Format.TABLE,
) -> int:
    """Show whether healer is running or paused. Also what it may do in each pool, and what it did lately."""
    from healer.cli import controls

    return controls.status(controls.Clusters(flags, contexts or [], all_contexts), output)


@app.command(
    cls=Command,
    epilog=_examples(
        'healer pause --reason "network change" --for 2h',
        'healer pause --reason "node upgrades" --replacements-only',
        "healer pause --reason outage --all-contexts",
    ),
)
@command(CLUSTER)
def pause(
    flags: Flags,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown to whoever wonders why.")],
    duration: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Default: until resumed.")] = None,
    replacements_only: Annotated[
        bool,
        typer.Option("--replacements-only", help="Stop terminations and reboots. Dead machines are still cleared."),
    ] = False,
    contexts: options.Contexts = None,
    all_contexts: options.AllContexts = False,
) -> int:
    """Stop every healer in the cluster from changing anything. It stops even in the middle of a repair."""
    from healer.cli import controls

    clusters = controls.Clusters(flags, contexts or [], all_contexts)
    return controls.pause(clusters, reason, duration, replacements_only=replacements_only)


@app.command(cls=Command, epilog=_examples("healer resume", "healer resume --all-contexts"))
@command(CLUSTER)
def resume(
    flags: Flags,
    forget_controller: Annotated[
        bool,
        typer.Option("--forget-controller", help="Karpenter's Deployment is gone for good, and it runs out of sight."),
    ] = False,
    contexts: options.Contexts = None,
    all_contexts: options.AllContexts = False,
) -> int:
    """Lift a pause. Also lets healer replace nodes again in pools where the replacements kept failing."""
    from healer.cli import controls

    return controls.resume(controls.Clusters(flags, contexts or [], all_contexts), forget_controller=forget_controller)


@policy_app.command(
    "check", epilog=_examples("healer policy check policy.yaml", "healer policy check --values my-values.yaml")
)
@command()
def policy_check(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE...")] = None,
    values: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Helm values. Repeat it to merge files, as Helm does.")
    ] = None,
) -> int:
    """Check policy files, and warn of settings that would not do what they seem to."""
    from healer.cli import policies

    return policies.check(files or [], values or [])


@policy_app.command(
    "show", cls=Command, epilog=_examples("healer policy show", "healer policy show --policy policy.yaml")
)
@command(CLUSTER)
def policy_show(
    flags: Flags,
    context: options.Context = None,
    output: Annotated[str, typer.Option("--output", "-o", metavar="[yaml|json]", help="How to print it.")] = "yaml",
) -> int:
    """Print the policy in force, with every default filled in."""
    from healer.cli import policies

    if output not in ("yaml", "json", "table"):
        raise typer.BadParameter("--output is yaml or json")
    return policies.show(flags, context, as_json=output == "json")


@policy_app.command("schema", epilog=_examples("healer policy schema > policy.schema.json"))
@command()
def policy_schema() -> int:
    """Print the policy's JSON Schema, for editors."""
    from healer.cli import policies

    return policies.schema()


def main() -> None:
    # A pass makes millions of short-lived objects and few cycles. By default, looking for them took 40% of its time.
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)  # nor is there any point in looking on the way out
    # While a pass plans in its thread, each call of a repair waits many times for its turn: by default, 5 ms each.
    sys.setswitchinterval(0.0005)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a name from the cluster must not crash an ASCII terminal
            stream.reconfigure(errors="backslashreplace")
    with contextlib.suppress(BrokenPipeError):
        app(prog_name="healer")
