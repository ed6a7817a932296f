"""One thing that `healer preflight` has found."""

from dataclasses import dataclass

ROLLOUT_BLOCKED = "RolloutBlocked"


@dataclass(frozen=True)
class Concern:
    code: str
    text: str
    fix: str
    must: bool = True  # before the upgrade; else it is only worth knowing
