from healer.model import names
from healer.model.snapshot import Kind
from tests.unit.clusters import (
    among_healthy,
    healing,
    plan_of,
    second_plan,
    steps_of,
    verdict,
)

ROGUE, HEAL = {"claim": False}, healing("unclaimed-node")


def test_it_is_reported_by_default_and_drained_when_the_policy_says_so():
    assert verdict(ROGUE) == "reported"
    assert steps_of(second_plan(among_healthy(ROGUE), HEAL)) == ["cordon", "evict-pods"]


def test_no_node_is_unclaimed_while_the_claims_are_unread():
    assert verdict(ROGUE, HEAL, unread=frozenset([Kind.CLAIMS])) is None


def test_one_whose_claim_has_come_back_is_uncordoned():
    assert steps_of(plan_of(among_healthy({"annotations": {names.DRAINING: "unclaimed-node"}}))) == ["uncordon"]
