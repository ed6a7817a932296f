from healer.model.machines import MachineState
from healer.model.snapshot import Kind
from tests.unit.clusters import GHOST, among_healthy, plan_of, steps_of, verdict

ORPHAN = {"node": False, "state": MachineState.GONE}


def test_it_is_deleted_and_then_loses_its_finalizer():
    assert steps_of(plan_of(among_healthy(ORPHAN))) == ["confirm-gone", "delete-nodeclaim", "remove-finalizer"]


def test_one_that_a_killed_clean_up_left_does_not_wait_again():
    just_deleted = ORPHAN | {"deleted": "10s"}
    assert verdict(just_deleted) is None
    assert verdict(just_deleted, state=plan_of(among_healthy(GHOST)).state) == "planned"


def test_no_claim_is_an_orphan_while_the_nodes_are_unread():
    assert verdict(ORPHAN, unread=frozenset([Kind.NODES])) is None
