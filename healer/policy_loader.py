"""The policy of healer's own rules, and reading one, with errors that name file, line and cause."""

from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from healer.errors import InputError
from healer.model.text import decode
from healer.policy.located import Document, Place
from healer.policy.schema import Policy, policy_with
from healer.policy.values import UnknownKeyError
from healer.policy.warnings import warnings
from healer.rules import RULES
from healer.yamls import YamlError

CurrentPolicy = policy_with(RULES.values())
LARGEST_POLICY = 1_000_000
_PLAINER = {
    "model_type": "expected a map of keys and values",
    "tuple_type": "expected a list",
    "string_type": "expected text",
    "missing": "this key is required",
    "too_short": "the list may not be empty",
}


def default_policy() -> Policy:
    return CurrentPolicy.model_validate({})


def read_policy_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_POLICY + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the policy: {error.strerror}") from None
    if len(data) > LARGEST_POLICY:
        raise InputError(f"{path}:1: the policy is larger than 1 MB")
    return data


def load_policy(path: Path, key: str | None = None) -> Policy:
    return parse_policy(read_policy_file(path), str(path), key)


def policy_warnings(policy: Policy) -> list[str]:
    return list(warnings(policy, [name for name, rule in RULES.items() if rule.actions]))


def parse_policy(data: bytes, origin: str, key: str | None = None) -> Policy:
    """With `key`, the policy is that part of a larger file, such as Helm's values."""
    try:
        document = Document(decode(data).replace("\N{NO-BREAK SPACE}", " "))  # pasted from a web page
    except YamlError as error:
        raise InputError(f"{origin}:{error.line}: {error.cause}") from None
    within, content = ((key,) if key else ()), document.data
    if key and not (isinstance(content, dict) and key in content):
        raise InputError(f"{origin}:1: it has no key `{key}`")
    try:
        policy = CurrentPolicy.model_validate((content[key] or {}) if key and isinstance(content, dict) else content)
    except ValidationError as error:
        problems = [_explain(problem) for problem in error.errors() if not _is_a_consequence(problem)]
        lines = [f"{origin}:{document.line_of((*within, *place))}: {cause}" for place, cause in problems[:10]]
        raise InputError("\n".join(lines)) from None
    if not key and not policy.model_fields_set:  # five rules heal by default, so a file that was emptied must not pass
        raise InputError(f"{origin}:1: the file is empty of settings; write `version: 1` to mean the defaults")
    return policy


def _is_a_consequence(problem: ErrorDetails) -> bool:
    """pydantic also calls a list too short when its only item is bad."""
    return problem["type"] == "too_short" and bool(problem["input"])


def _explain(problem: ErrorDetails) -> tuple[Place, str]:
    place: Place = problem["loc"]
    error = problem.get("ctx", {}).get("error")
    cause = str(error) if error else _PLAINER.get(problem["type"], f"{problem['msg']}, not {problem['input']!r:.60}")
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")
    if isinstance(error, UnknownKeyError):
        place = (*place, error.key)
    return place, f"{path}: {cause}" if path else cause
