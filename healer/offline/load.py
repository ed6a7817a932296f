"""Reading saved files, for a replay: one snapshot, or any mix of kubectl, aws and az output."""

from collections.abc import Sequence

from msgspec.structs import replace

from healer.errors import InputError
from healer.model.text import join_names, printable
from healer.offline.assemble import assemble
from healer.offline.contents import Contents
from healer.offline.documents import EXPECTED
from healer.offline.files import read_files
from healer.store.snapshots import Saved

__all__ = ["Saved", "load_saved"]
_MOST_NAMED = 3


def load_saved(paths: Sequence[str]) -> Saved:
    """Paths are files, folders and `-`. Raises InputError, which names the file and the place in it."""
    contents = Contents()
    for file in read_files(paths, contents.skipped):
        contents.add(file)
    # Those with a cause come first.
    named = sorted(contents.skipped, key=lambda name: (not name.endswith(")"), name))
    more = f" and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    skipped = (
        printable(f"Skipped as hidden, unrelated or unreadable: {', '.join(named[:_MOST_NAMED])}{more}. ")
        if named
        else ""
    )
    if not contents.snapshots and not contents.dumps:
        raise InputError(f"{join_names(paths) or '--from'}: there is nothing to replay. {skipped}{EXPECTED}")
    saved = _only_snapshot(contents) if contents.snapshots else Saved(assemble(contents))
    if contents.log:
        saved = Saved(replace(saved.snapshot, log=contents.log.latest_first()), saved.policy)
    if not contents.skipped:
        return saved
    return Saved(replace(saved.snapshot, warnings=(*saved.snapshot.warnings, skipped.strip())), saved.policy)


def _only_snapshot(contents: Contents) -> Saved:
    """Objects from two moments would disagree in just the ways that the rules look for."""
    (name, saved), *others = contents.snapshots
    if rest := [*(other for other, each in others if each != saved), *contents.dumps]:
        raise InputError(
            f"{name}: a snapshot is one whole moment, and cannot be mixed with {join_names(rest)}. Name it alone."
        )
    return saved
