"""What a benchmark yields, and the table that it ends up in."""

import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class WrongResultError(Exception):
    """The time that a wrong answer took means nothing."""


def expect(is_true: object, problem: str) -> None:
    if not is_true:
        raise WrongResultError(problem)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Figure(NamedTuple):
    name: str
    value: object
    target: str = ""
    holds: bool | None = None


def at_most(name: str, value: float, limit: float, unit: str = "x") -> Figure:
    return Figure(name, _shown(value, unit), f"at most {limit:g}{unit}", value <= limit)


def at_least(name: str, value: float, limit: float, unit: str = "x") -> Figure:
    return Figure(name, _shown(value, unit), f"at least {limit:g}{unit}", value >= limit)


def _shown(value: float, unit: str) -> str:
    return f"{value}{unit}" if isinstance(value, int) else f"{value:.2f}{unit}"


def table(results: Mapping[str, Sequence[Figure]]) -> str:
    verdicts = {None: "", True: "holds", False: "MISSED"}
    rows = [
        ("" if place else benchmark, each.name, f"{each.value!s:11}{each.target and ' '}{each.target}", each.holds)
        for benchmark, figures in results.items()
        for place, each in enumerate(figures)
    ]
    width = max((len(row[1]) for row in rows), default=0)
    lines = (f"{title:8}{name:{width}}  {value:30} {verdicts[holds]}" for title, name, value, holds in rows)
    return "\n".join(line.rstrip() for line in lines)
