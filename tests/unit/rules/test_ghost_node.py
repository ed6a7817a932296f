import pytest
from msgspec.structs import replace

from healer.model import names
from healer.model.objects import (
    Taint,
)
from tests.unit.clusters import GHOST, among_healthy, plan_of, steps_of

FREEING = ["confirm-gone", "taint-out-of-service", "force-delete-pods", "wait-for-volumes"]
OUR_TAINT = Taint(names.OUT_OF_SERVICE, "NoExecute", "healer")


def test_pods_and_volumes_are_freed_before_the_node_goes_and_the_node_before_its_claim():
    (planned,) = plan_of(among_healthy(GHOST)).planned
    assert [str(step.action) for step in planned.steps[:4]] == FREEING
    assert [(str(step.action), step.target.kind) for step in planned.steps[4:]] == [
        ("delete-node", "Node"),
        ("delete-nodeclaim", "NodeClaim"),
        ("remove-finalizer", "Node"),
        ("remove-finalizer", "NodeClaim"),
    ]


def test_what_is_being_deleted_already_only_loses_its_finalizers():
    assert steps_of(plan_of(among_healthy(GHOST | {"deleted": "1h"}))) == [*FREEING, *["remove-finalizer"] * 2]


def test_of_two_nodes_for_one_machine_the_claim_waits_for_the_second():
    snapshot = among_healthy(GHOST)
    twin = replace(snapshot.nodes[0], name="twin", uid="twin")
    assert steps_of(plan_of(replace(snapshot, nodes=(*snapshot.nodes, twin))))[4:] == [
        "delete-node",
        "remove-finalizer",
    ]


@pytest.mark.parametrize(("taint", "steps"), [(OUR_TAINT, ["remove-taint"]), (replace(OUR_TAINT, value="x"), [])])
def test_only_healers_own_taint_comes_off_a_live_node(taint, steps):
    assert steps_of(plan_of(among_healthy({"taints": (taint,)}), {"rules": {"ghost-node": {"mode": "off"}}})) == steps
