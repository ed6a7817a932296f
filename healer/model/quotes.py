"""Quoting whoever refused: the message without its wrapping, shortened in the middle."""

import json
import re

_JSON_MESSAGE = re.compile(r'"[mM]essage": ?("(?:[^"\\]|\\.)*")')
_JSON_CODE = re.compile(r'(?:ERROR CODE: |"code": ?")([\w.]+)')
_WRAPPING = re.compile(
    r"-{10,}|^NodeClaim \S+ event: |\(combined from similar events\): |\(aws-error-code=.*"
    r"|rpc error: code = \w+ desc = |https response error StatusCode: \d+, |RequestID: [\w-]+, "
    r'| "[0-9a-f]{40,64}"|Encoded authorization failure message: \S+',
    re.DOTALL,
)


def unwrapped(message: str) -> str:
    """Take the message out of an answer in JSON, and drop what differs from one request to the next."""
    inner = _JSON_MESSAGE.search(message)
    if inner:
        try:
            text = json.loads(inner[1], strict=False).encode(errors="replace").decode()
        except ValueError:
            text = inner[1]
        code = _JSON_CODE.search(message)
        message = f"{code[1]}: {text}" if code else text
    return " ".join(_WRAPPING.sub("", message).split())


def excerpt(message: str, most: int = 300) -> str:
    """Go puts the cause last, so the end of a long message gets the larger share."""
    text = unwrapped(message)
    if len(text) <= most:
        return text
    head = text[: most * 2 // 5]
    tail = text[len(head) + 5 - most :]
    # A word that was cut in two goes, unless it is very long.
    head = re.sub(r" \S{0,20}$", "", head)
    tail = re.sub(r"^\S{0,20} ", "", tail)
    return f"{head} ... {tail}"
