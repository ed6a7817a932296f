"""Making each command that healer suggests fit to paste: it gets the flags that lead to the same cluster or files."""

import re
from shlex import quote
from typing import Any, TypeVar

from msgspec import Struct, structs

from healer.model.snapshot import Asker

T = TypeVar("T")

# Only these fields hold healer's own advice. The others may quote someone else's text, which stays as it is.
_ADVICE = ("next", "lead", "hints", "warnings", "lost")
_COMMAND = re.compile(r"`(healer [a-z]+|kubectl|helm)\b([^`]*)`")
_CLUSTER = ("--context", "--kubeconfig")
_WITH_A_CLOUD = ("explain", "report", "heal", "doctor", "preflight", "drill")
_READ_FILES = ("explain", "report", "preflight")


def pasteable(value: T, asker: Asker) -> T:
    """Return a document, or a piece of advice, with every command in it completed."""
    return _completed(value, asker, is_advice=isinstance(value, str)) if asker.flags else value


def _completed(value: Any, asker: Asker, *, is_advice: bool) -> Any:
    if isinstance(value, str):
        return _COMMAND.sub(lambda found: _with_flags(found[1], found[2], asker), value) if is_advice else value
    if isinstance(value, tuple | list):
        return type(value)(_completed(each, asker, is_advice=is_advice) for each in value)
    if isinstance(value, Struct):
        fields = structs.asdict(value).items()
        return structs.replace(
            value, **{key: _completed(each, asker, is_advice=key in _ADVICE) for key, each in fields}
        )
    return value


def _with_flags(program: str, rest: str, asker: Asker) -> str:
    if " --from " in rest:  # it names its own files
        return f"`{program}{rest}`"
    words = [f"{flag} {quote(value)}" if value else flag for flag, value in _flags_for(program, asker)]
    if program.startswith("healer"):
        return f"`{' '.join([program + rest, *words])}`"
    # What follows may end with another program's arguments.
    return f"`{' '.join([program, *words])}{rest}`"


def _flags_for(program: str, asker: Asker) -> list[tuple[str, str]]:
    of_the_cluster = [(flag, value) for flag, value in asker.flags if flag in _CLUSTER]
    if program == "kubectl":
        return of_the_cluster
    if program == "helm":
        return [("--kube-context" if flag == "--context" else flag, value) for flag, value in of_the_cluster]

    command = program.removeprefix("healer ")
    sources = ("--from", "--demo") if command == "explain" else ("--from",) if command in _READ_FILES else ()
    if offline := [(flag, value) for flag, value in asker.flags if flag in sources]:
        return offline
    live = [(flag, value) for flag, value in asker.flags if flag not in ("--from", "--demo")]
    return [(flag, value) for flag, value in live if command in _WITH_A_CLOUD or flag in (*_CLUSTER, "--namespace")]
