"""Small helpers for text that people wrote, or will read."""

import difflib
import json
from collections import Counter
from collections.abc import Iterable, Sequence


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, marked or not. A byte that fits none costs one character, never the file."""
    return data.decode(json.detect_encoding(data), errors="replace")


def pluralize(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def join_names(names: Iterable[str], most: int = 3, unnamed: int = 0) -> str:
    ordered = sorted(names)
    shown = ", ".join(ordered[:most])
    more = len(ordered[most:]) + unnamed
    if more and not shown:
        return f"{more} whose names were not kept"
    return f"{shown} and {more} more" if more else shown


def counted(names: Iterable[str | None]) -> str:
    return ", ".join(f"{name} {number}" for name, number in Counter(filter(None, names)).most_common())


def shorten(text: str, most: int = 300) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 3] + "..."


def suggest(word: str, known: Iterable[str], most: int = 1) -> str:
    """A sentence to append to an error, or nothing."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lower, n=most, cutoff=0.5)
    return f" Did you mean {' or '.join(by_lower[name] for name in near)}?" if near else ""


def printable(text: str) -> str:
    """Text from a cluster must not move the cursor, recolour a terminal or reorder a line."""
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def about(subject: str, summary: str) -> str:
    """Put the subject into a summary, which calls it `it`."""
    if summary.startswith("It "):
        return subject + summary.removeprefix("It")
    return f"{subject}: {'its' + summary.removeprefix('Its') if summary.startswith('Its ') else summary}"


def are_down(pods: Sequence[str], unnamed: int) -> str:
    return f"{join_names(pods, unnamed=unnamed)} {'is' if len(pods) + unnamed == 1 else 'are'} down"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
