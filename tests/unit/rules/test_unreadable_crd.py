import pytest

from healer.model import names
from healer.model.crds import ListFailure, ListFault
from tests.unit.clusters import (
    crds,
    healing,
    karpenter,
    verdict,
)

DROPPED = ListFailure(ListFault.DROPPED_VERSION, "invalid group/version: karpenter.sh/v1beta1")


@pytest.mark.parametrize(
    ("controllers", "failures", "expected"),
    [
        ((karpenter(replicas=0, pods=0),), {names.CLAIM_CRD: DROPPED}, "planned"),
        ((karpenter(replicas=0, pods=1),), {names.CLAIM_CRD: DROPPED}, "KarpenterRunning"),
        ((karpenter(replicas=0, pods=0), karpenter(name="second")), {names.CLAIM_CRD: DROPPED}, "KarpenterRunning"),
        ((), {names.CLAIM_CRD: DROPPED}, "KarpenterRunning"),
        ((karpenter(replicas=0, pods=0),), {names.POOL_CRD: DROPPED}, "NeedsPerson"),
        ((karpenter(replicas=0, pods=0),), {names.CLAIM_CRD: ListFailure(ListFault.DEAD_WEBHOOK, "")}, "NeedsPerson"),
    ],
)
def test_only_claims_are_repaired_and_only_while_every_karpenter_is_stopped(controllers, failures, expected):
    assert (
        verdict({}, healing("unreadable-crd"), crds=crds(), controllers=controllers, list_failures=failures) == expected
    )
