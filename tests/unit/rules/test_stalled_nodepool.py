import pytest
from msgspec.structs import replace

from healer.model import names
from healer.model.objects import (
    ClassRef,
    Condition,
    Event,
    NodeClass,
    NodePool,
)
from tests.unit.clusters import ago, among_healthy, crds, finding_of, healing, karpenter, plan_of

POOL = NodePool(name="default", uid="pool", created=ago("9d"), node_class=ClassRef("default", "EC2NodeClass"))
CLASS = NodeClass(name="default", uid="class", created=ago("9d"), kind="EC2NodeClass")
UNREADY = (Condition("Ready", "False", ago("1h")), Condition("AMIsReady", "False", ago("1h"), "AMINotFound"))
NO_TYPES = Event(about=POOL.ref, reason="NoCompatibleInstanceTypes", message="", first=ago("20m"), last=ago("1m"))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, None),
        ({"classes": ()}, "EC2NodeClass default does not exist"),
        ({"classes": (replace(CLASS, conditions=UNREADY),)}, "AMINotFound"),
        ({"pools": (replace(POOL, conditions=UNREADY[:1]),)}, "Ready=False"),
        ({"events": (NO_TYPES,)}, "no instance type"),
        ({"events": (replace(NO_TYPES, last=ago("16m")),)}, None),
        ({"controllers": (karpenter(gates="NodeOverlay=true"),)}, names.OVERLAY_CRD),
    ],
)
def test_each_pool_that_cannot_provision_gets_its_own_cause(fields, cause):
    snapshot = among_healthy({}, **{"pools": (POOL,), "classes": (CLASS,), "crds": crds()} | fields)
    plan = plan_of(snapshot, healing("stalled-nodepool", after="0s"))
    found = [each.finding.summary for each in plan.decisions if each.finding.rule == "stalled-nodepool"]
    assert [cause in summary for summary in found] == ([True] if cause else [])


@pytest.mark.parametrize(
    ("gates", "pool", "said"),
    [
        ("", {"replicas": 7}, "5 of its 7 replicas, and the feature gate StaticCapacity is off"),
        ("StaticCapacity=true", {"replicas": 7, "limits": {"nodes": "5"}}, "its limits allow only 5 nodes"),
        ("StaticCapacity=true", {"replicas": 5}, None),
    ],
)
def test_a_static_pool_with_fewer_machines_than_its_replicas(gates, pool, said):
    fields = {"classes": (CLASS,), "crds": crds(), "controllers": (karpenter(gates=gates),)}
    found = finding_of("stalled-nodepool", among_healthy({}, pools=(replace(POOL, is_static=True, **pool),), **fields))
    assert (found and (found.cause, said in found.summary)) == (said and ("StaticPool", True))
