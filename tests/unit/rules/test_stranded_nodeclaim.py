import pytest
from msgspec.structs import replace

from tests.unit.clusters import (
    Sketch,
    among_healthy,
    healing,
    plan_of,
    second_plan,
    seen_before,
    sketches,
    snapshot_of,
    steps_of,
    verdicts,
)

STRANDED = {"node": False}


@pytest.mark.parametrize(
    ("first_sight", "after", "expected"),
    [("3s", "20m", "SeenOnce"), ("119s", "20m", "SeenOnce"), ("2m", "20m", "planned"), ("31s", "30s", "planned")],
)
def test_two_sightings_are_two_minutes_apart_or_after_if_that_is_less(first_sight, after, expected):
    policy = healing("stranded-nodeclaim", after=after)
    assert verdicts(plan_of(seen_before(among_healthy(STRANDED), policy, first_sight), policy)) == {"claim-0": expected}


def test_one_sighting_is_never_enough():
    assert verdicts(plan_of(among_healthy(STRANDED), healing("stranded-nodeclaim", after="0s"))) == {
        "claim-0": "SeenOnce"
    }


def test_a_claim_is_not_stranded_while_a_node_bears_its_node_name():
    snapshot = among_healthy(STRANDED)
    namesake = replace(Sketch(9, karpenter=False).as_node(), name="node-0")
    assert second_plan(replace(snapshot, nodes=(*snapshot.nodes, namesake))).decisions == ()


def test_a_node_without_a_provider_id_makes_nothing_provably_stranded_or_leaked():
    snapshot = snapshot_of(sketches((1, {}), (1, STRANDED), (1, STRANDED | {"claim": False})))
    assert len(second_plan(snapshot).decisions) == 2
    nameless = replace(Sketch(9).as_node(), provider_id="", machine=None)
    assert second_plan(replace(snapshot, nodes=(*snapshot.nodes, nameless))).decisions == ()


@pytest.mark.parametrize(("deleted", "steps"), [(None, ["delete-nodeclaim"]), ("5m", ["remove-finalizer"])])
def test_one_that_never_launched_is_deleted_and_then_released(deleted, steps):
    assert steps_of(second_plan(among_healthy(STRANDED | {"launched": False, "deleted": deleted}))) == steps
