from healer.model.instances import InstanceState
from healer.model.repairs import Stage
from healer.model.snapshot import Kind
from healer.model.state import State
from tests.unit.clusters import Sketch, among_healthy, disruption, plan_of, steps_of, verdict

ORPHAN = {"node": False, "state": InstanceState.GONE}


def test_it_is_deleted_and_then_loses_its_finalizer():
    assert steps_of(plan_of(among_healthy(ORPHAN))) == ["confirm-gone", "delete-nodeclaim", "remove-finalizer"]


def test_one_that_a_killed_clean_up_left_does_not_wait_again():
    just_deleted = ORPHAN | {"deleted": "10s"}
    assert verdict(just_deleted) is None
    begun = disruption(Sketch(0).id.key, "1m", stage=Stage.CLEAN_UP)
    assert verdict(just_deleted, state=State(repairs=(begun,))) == "planned"


def test_no_claim_is_an_orphan_while_the_nodes_are_unread():
    assert verdict(ORPHAN, unread=frozenset([Kind.NODES])) is None
