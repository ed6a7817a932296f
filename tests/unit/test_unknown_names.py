import pytest
from msgspec.structs import replace

from healer.report.explanation import unknown_name

from .clusters import Sketch, plan_of, snapshot_of


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("default-7269", "default-72695"),
        ("default-726", "default-72695"),
        ("default-72695x", "default-72695"),
        ("node-21x", "node-21"),
        ("defualt", "default"),
        ("node-2", None),
        ("node-211", None),
        ("default-72696", "default"),
    ],
)
def test_a_name_that_was_cut_or_mistyped_is_offered_but_never_another_machine(typed, offered):
    snapshot = snapshot_of([Sketch(21)])
    snapshot = replace(snapshot, claims=tuple(replace(each, name="default-72695") for each in snapshot.claims))

    _, _, hint = str(unknown_name(plan_of(snapshot).view, typed)).partition(" Did you mean ")

    assert hint.removesuffix("?") == (offered or "")
