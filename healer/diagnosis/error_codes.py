"""From a cloud's own error code to a cause and a fix. A code that no cloud declares is quoted, never guessed at."""

import re
from functools import cache

from healer.model.causes import Cause, CauseCode
from healer.model.provider import ErrorCode, Provider
from healer.model.providers import PROVIDERS
from healer.model.quotes import unwrapped

_KARPENTERS_PHRASES = {r"resolving node ?class": "NodeClassReadinessUnknown"}
# Where a message carries the code. Karpenter's own `aws-error-code=` says UnfulfillableCapacity whatever happened.
_CODE = re.compile(r'(?:with fleet error\(s\), |ERROR CODE: |api error |Code=")([A-Z][\w.]*\w)')
_LASTING = (CauseCode.PERMISSION, CauseCode.NODE_CLASS, CauseCode.DIES_AT_LAUNCH)
_EXIT_STATUS = re.compile(r"exit status[=: ]+(\d+)")
_SUBNET = re.compile(r"(?<=subnet ')[\w-]+|(?<=/subnets/)[\w.-]+|(?<=Subnet )[\w.-]+(?= with address)")


def code_in(reason: str, message: str, cloud: str | None) -> str | None:
    """Return the first code in a failure that is known, or else the one that its message names."""
    text = message.partition("(aws-error-code=")[0]
    found = _CODE.search(text)
    named = found[1] if found else None
    if named == "OperationNotAllowed" and re.search(
        r"exceeding approved .* quota", text
    ):  # it stands for much else too
        named = "QuotaExceeded"

    candidates = [named, reason]
    if status := _EXIT_STATUS.search(text):
        candidates.insert(0, f"ExitStatus{status[1]}")
    for phrases in (_KARPENTERS_PHRASES, *(provider.error_phrases for provider in _providers(cloud))):
        candidates += [code for phrase, code in phrases.items() if re.search(phrase, text)]
    return next((code for code in candidates if is_known(code, cloud)), named)


def is_known(code: str | None, cloud: str | None) -> bool:
    return _declared(code, cloud) is not None


def will_not_mend(code: str | None, cloud: str | None) -> bool:
    """Whether the next launch is sure to be refused as this one was, until a person acts."""
    declared = _declared(code, cloud)
    may_pass = code in _KARPENTERS_PHRASES.values() or any(code in each.passing_codes for each in _providers(cloud))
    return declared is not None and declared[1] in _LASTING and not may_pass


def cause_of(code: str, message: str, cloud: str | None) -> Cause | None:
    declared = _declared(code, cloud)
    if declared is None:
        return None
    _, cause, meaning, fix = declared
    subnet = _SUBNET.search(message)
    text = " ".join(meaning.format(subnet=subnet[0] if subnet else "").split())
    its_end_makes_room = cause is CauseCode.QUOTA or any(code in each.codes_of_own_room for each in _providers(cloud))
    return Cause(text, fix, cause, spares_replacements=its_end_makes_room)


def telling_part(code: str | None, message: str) -> str:
    """Return the message from the code on, without what Karpenter and the SDK put around it."""
    text = unwrapped(message)
    if not code:
        return text
    return text[text.rfind(f"{code}:") if f"{code}:" in text else max(0, text.find(code)) :]


def _providers(cloud: str | None) -> list[Provider]:
    """Where the cloud is not known, any of them may have answered."""
    return [provider for provider in PROVIDERS.values() if cloud in (None, provider.name)]


@cache
def _by_code(cloud: str | None) -> dict[str, ErrorCode]:
    rows = (row for provider in _providers(cloud) for row in provider.error_codes)
    return {code.lower(): row for row in rows for code in row[0].split()}


def _declared(code: str | None, cloud: str | None) -> ErrorCode | None:
    key = (code or "").lower()
    return _by_code(cloud).get(key) or _by_code(cloud).get(key.rpartition(".")[0])
