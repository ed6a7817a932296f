import pytest
from msgspec.structs import replace

from healer.model.objects import Event, NodeOverlay, Ref
from healer.model.state import State
from tests.unit.clusters import NOW, Sketch, ago, among_healthy, plan_of, snapshot_of, verdict, verdicts

NO_CAPACITY = "creating instance, insufficient capacity"


def failures(*ages, message=NO_CAPACITY):
    return tuple(
        Event(
            about=Ref("NodeClaim", f"default-{age}"),
            reason="InsufficientCapacityError",
            message=message,
            first=ago(age),
            last=ago(age),
        )
        for age in ages
    )


@pytest.mark.parametrize(
    ("machine", "ages", "expected"),
    [
        ({}, ("3m", "2m", "1m"), "reported"),
        ({}, ("1m",), None),
        ({}, ("50m", "49m", "48m"), None),
        ({"age": "6m"}, ("9m", "8m", "7m"), None),  # a later claim has joined
    ],
)
def test_ordinary_failures_are_no_loop(machine, ages, expected):
    assert verdict(machine, events=failures(*ages)) == expected


def test_replacements_that_never_join_add_up_across_passes():
    state, found = State(), []
    for number in range(3):
        snapshot = snapshot_of([Sketch(9), Sketch(number, node=False, age="12m")], state=state)
        plan = plan_of(replace(snapshot, claims=(snapshot.claims[0], replace(snapshot.claims[1], conditions=()))))
        state = plan.state
        found.append("default" in verdicts(plan))
    assert found == [False, False, True]


@pytest.mark.parametrize(
    ("version", "cause"), [(None, "NodeOverlay fuse"), ("1.7.1", "NodeOverlay fuse"), ("1.12.0", "no capacity")]
)
def test_an_overlay_is_blamed_only_in_the_versions_that_have_its_fault(version, cause):
    overlay = NodeOverlay(name="fuse", uid="fuse", created=NOW, capacity={"example.com/fuse": "100"})
    snapshot = among_healthy({"cloud": "azure"}, events=failures("3m", "2m", "1m"), overlays=(overlay,))
    (decision,) = plan_of(snapshot, {"karpenter": {"provider": "azure", "version": version}}).decisions
    assert cause in decision.finding.summary
