"""The policy of healer's own rules, and reading one, with errors that name file, line and cause."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from healer.errors import InputError
from healer.files import read_at_most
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
        return read_at_most(path, LARGEST_POLICY)
    except OSError as error:
        raise InputError(f"{path}: cannot read the policy: {error.strerror}") from None


def load_policy(path: Path) -> Policy:
    return parse_policy(read_policy_file(path), str(path))


def policy_warnings(policy: Policy) -> list[str]:
    return list(warnings(policy, [name for name, rule in RULES.items() if rule.actions]))


def parse_policy(data: bytes, origin: str) -> Policy:
    document = _document(data, origin)
    policy = _validated(document.data, lambda place: f"{origin}:{document.line_of(place)}")
    if not policy.model_fields_set:  # five rules heal by default, so a file that was emptied must not pass
        raise InputError(f"{origin}:1: the file is empty of settings; write `version: 1` to mean the defaults")
    return policy


def load_values(paths: Sequence[Path]) -> Policy:
    """The `policy` of Helm's values. An error names the last file that sets its key."""
    documents = [(path, _document(read_policy_file(path), str(path))) for path in paths]
    values: object = {}
    for path, document in documents:
        if not isinstance(document.data, dict):
            raise InputError(f"{path}:1: expected a map of keys and values")
        if "policy" not in document.data and (stray := document.data.keys() & {"rules", "limits", "windows"}):
            raise InputError(f"{path}:1: Helm's values need `{min(stray)}` under the key `policy`")
        values = _merged(values, document.data)

    def where(place: Place) -> str:
        path, document = max(reversed(documents), key=lambda each: len(each[1].nearest(("policy", *place))))
        return f"{path}:{document.line_of(('policy', *place))}"

    return _validated((values.get("policy") if isinstance(values, dict) else None) or {}, where)


def _merged(earlier: object, later: object) -> object:
    """Merge values as Helm does: maps are merged, and anything else replaces what came before."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
    return later


def _document(data: bytes, origin: str) -> Document:
    try:
        return Document(decode(data).replace("\N{NO-BREAK SPACE}", " "))  # pasted from a web page
    except YamlError as error:
        raise InputError(f"{origin}:{error.line}: {error.cause}") from None


def _validated(content: object, where: Callable[[Place], str]) -> Policy:
    try:
        return CurrentPolicy.model_validate(content)
    except ValidationError as error:
        problems = [_explain(problem) for problem in error.errors() if not _is_a_consequence(problem)]
        raise InputError("\n".join(f"{where(place)}: {cause}" for place, cause in problems[:10])) from None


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
