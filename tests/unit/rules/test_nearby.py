"""Advice follows from what lies nearest to a finding."""

import pytest
from msgspec.structs import replace

from healer.model.objects import Ref
from tests.unit.clusters import SICK, among_healthy, event, finding_of, plan_of, sketches, snapshot_of


@pytest.mark.parametrize(
    ("reason", "age", "node", "is_quoted"),
    [
        ("SystemOOM", "31m", "node-0", True),
        ("SystemOOM", "61m", "node-0", False),
        ("SystemOOM", "31m", "node-1", False),
        ("InvalidDiskCapacity", "31m", "node-0", False),
    ],
)
def test_a_nodes_last_warnings_are_quoted_with_what_follows_from_them(reason, age, node, is_quoted):
    warning = event(reason, age, "victim process: java", Ref("Node", node))
    found = finding_of("not-ready-node", among_healthy(SICK | {"since": "30m"}, events=(warning,)))
    assert ("victim process" in found.evidence[1], "the same way" in "".join(found.hints)) == (is_quoted, is_quoted)


@pytest.mark.parametrize(("images", "is_blamed"), [("nnooo", True), ("nnnoo", False), ("noooo", False)])
def test_an_image_is_blamed_only_if_every_failing_machine_has_it_and_no_working_one(images, is_blamed):
    snapshot = snapshot_of(sketches((2, SICK), (3, {})))
    claims = tuple(replace(claim, image=f"ami-{image}") for claim, image in zip(snapshot.claims, images, strict=True))
    found = plan_of(replace(snapshot, claims=claims)).decisions[0].finding
    assert ("image ami-n" in " ".join(found.evidence), bool(found.hints)) == (is_blamed, is_blamed)
