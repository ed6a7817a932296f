"""The flags that commands share. Every setting is one of them."""

import functools
import inspect
import sys
from collections.abc import Callable
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Any

import typer

from healer.cli.help import SETTINGS_HEADING
from healer.cli.settings import Settings
from healer.errors import DeclinedError, HealerError, InputError
from healer.model.durations import exact

Flags = dict[str, Any]
Command = Callable[..., int]


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.", case_sensitive=False)]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show every finding by itself, with all its facts and steps.")
]
FailOnFindings = Annotated[
    bool, typer.Option("--fail-on-findings", help="Exit 3 if something is wrong in the cluster.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Rules = Annotated[list[str] | None, typer.Option("--rule", metavar="RULE", help="Only this rule. May be repeated.")]
Context = str | None  # `command` makes the flag
_OneContext = Annotated[
    list[str] | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context to use.")
]
Contexts = Annotated[
    list[str] | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context. Repeat it for a fleet.")
]
AllContexts = Annotated[bool, typer.Option("--all-contexts", help="Every context in the kubeconfig.")]
Saved = Annotated[
    list[str] | None,
    typer.Option(
        "--from", metavar="PATH...", help="Read a snapshot, or kubectl, aws and az output: files, folders or -."
    ),
]
MorePaths = Annotated[list[str] | None, typer.Argument(metavar="[PATH...]", hidden=True)]

# name: (what its value is, help). Each but kubeconfig and pod_namespace is also the variable HEALER_<NAME>.
CLUSTER = {
    "policy": ("FILE", "The policy. Default: the installation's, else the built-in one."),
    "kubeconfig": ("FILE", "Default: KUBECONFIG, else the pod's service account, else ~/.kube/config."),
    "namespace": ("NAME", "Where healer is installed. Default: healer looks for it."),
    "service_account_dir": ("DIR", "Where a pod's token is mounted."),
    "timeout": ("DURATION", "How long one call to the cluster or cloud may take."),
    "log_level": ("LEVEL", "debug, info, warning or error."),
    "log_format": ("FORMAT", "json or text. Default: text on a terminal."),
}
CLOUDS = {
    "cluster_name": ("NAME", "The name in the machines' tags. Default: from Karpenter's Deployment, else the tags."),
    "node_name": ("NAME", "The node that healer runs on, which it never replaces."),
    "pass_timeout": ("DURATION", "How long one pass may take, at most half of it for reading."),
    "aws_account_id": ("ID", "The account that the credentials must belong to."),
    "aws_regions": ("REGION", "More regions to look in. May be repeated."),
    "aws_profile": ("[CONTEXT=]NAME", "The AWS profile, for one context or all. May be repeated."),
    "azure_endpoint": ("URL", "Resource Manager's URL, for a sovereign cloud."),
    "azure_resource_groups": ("SUB/GROUP", "More resource groups to look in. May be repeated."),
    "azure_tenant": ("[CONTEXT=]ID", "The Azure tenant, for one context or all. May be repeated."),
}
NAMING = {"pod_namespace": ("NAMESPACE", "The namespace of the pod, workload or PersistentVolumeClaim.")}
NOTIFYING = {"webhook_url": ("URL", "Where to post notifications. Prefer the variable: this is a secret.")}
LOOP = {
    "interval": ("DURATION", "The time between two passes of the loop."),
    "listen": ("HOST:PORT", "Where the loop serves /healthz, /readyz and /metrics."),
    "status_page": ("", "Also serve the last report at /, with no login."),
}
_REPEATABLE = ("aws_regions", "aws_profile", "azure_resource_groups", "azure_tenant")


def _spellings(name: str, settings: dict[str, tuple[str, str]]) -> list[str]:
    """Where a command takes a pod's name, -n is what it is in kubectl."""
    flag = f"--{name.replace('_', '-')}"
    if name == "pod_namespace":
        return ["-n"]
    if name == "namespace" and "pod_namespace" not in settings:
        return [flag, "-n"]
    return [flag] if settings[name][0] else [f"{flag}/--no-{flag[2:]}"]


def _parameter(name: str, settings: dict[str, tuple[str, str]]) -> inspect.Parameter:
    value, text = settings[name]
    kind: Any = list[str] if name in _REPEATABLE else str if value else bool
    default = Settings.model_fields[name].default if name in Settings.model_fields else None
    if default and "Default" not in text:
        text += f" Default: {exact(default) if isinstance(default, timedelta) else default}."
    option = typer.Option(
        *_spellings(name, settings),
        metavar=value or None,
        help=text,
        show_default=False,
        rich_help_panel=None if name in NAMING else SETTINGS_HEADING,
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def command(*groups: dict[str, tuple[str, str]]) -> Callable[[Command], Callable[..., None]]:
    """Adds these settings' flags, passed as `flags`, and turns the result or an expected error into the exit code."""
    settings = {name: description for group in groups for name, description in group.items()}

    def decorate(function: Command) -> Callable[..., None]:
        @functools.wraps(function)
        def run(**arguments: Any) -> None:
            if len(contexts := arguments.get("context") or ()) > 1:  # click would silently keep the last
                raise typer.BadParameter("this command works on one cluster at a time", param_hint="--context")
            arguments |= {"context": next(iter(contexts), None)} if "context" in arguments else {}
            if arguments.get("policy") == "":  # an unset shell variable must not mean the built-in policy, which heals
                raise typer.BadParameter("it is empty", param_hint="--policy")
            given = {name: value for name in settings if (value := arguments.pop(name)) not in (None, [], "")}
            flags = {name: ",".join(value) if name in _REPEATABLE else value for name, value in given.items()}
            try:
                code = function(**arguments, **({"flags": flags} if settings else {}))
            except DeclinedError as declined:
                code = 3 if arguments.get("fail_on_findings") else 0
                print(declined, file=sys.stderr)
            except HealerError as error:
                code = 2 if isinstance(error, InputError) else 1
                complain(str(error))
            raise typer.Exit(code)

        own = [each for each in inspect.signature(function).parameters.values() if each.name != "flags"]
        own = [each.replace(annotation=_OneContext) if each.name == "context" else each for each in own]
        parameters = [*own, *(_parameter(name, settings) for name in settings)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def complain(message: str) -> None:
    from healer.model.text import printable

    for line in message.splitlines():
        print(f"error: {printable(line)}", file=sys.stderr)
