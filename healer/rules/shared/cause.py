"""Why something is stuck, and what a person can do about it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    text: str
    advice: str
    hints: tuple[str, ...] = ()
    code: str | None = None  # stable: the report's `cause`
    quote: str | None = None  # the words of Karpenter or the cloud that it rests on
    spares_replacements: bool = False  # it concerns only some pods, or the end of a machine makes room for the next
