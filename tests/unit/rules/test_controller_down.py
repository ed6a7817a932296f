import pytest

from healer.model import names
from healer.model.objects import Condition, Leader
from healer.model.snapshot import Kind
from tests.unit.clusters import ago, among_healthy, crds, karpenter, plan_of


def causes(controller, **fields):
    plan = plan_of(among_healthy({}, **{"controllers": (controller,), "crds": crds()} | fields))
    return [each.finding.cause for each in plan.decisions if each.finding.rule == "controller-down"]


def down_for(age):
    return karpenter(ready=0, conditions=(Condition("Available", "False", ago(age)),))


@pytest.mark.parametrize(
    ("controller", "fields", "expected"),
    [
        (karpenter(ready=1), {}, []),
        (down_for("20s"), {}, []),  # a restart
        (down_for("5m"), {}, ["NoReadyReplica"]),
        (karpenter(ready=1), {"leaders": {"k": Leader("k", renewed=ago("5s"))}}, []),
        (karpenter(ready=1), {"leaders": {"k": Leader("k", renewed=ago("5m"))}}, ["NoLeader"]),
        (karpenter(replicas=0), {}, ["ScaledToZero"]),
        (karpenter(replicas=0), {"unread": frozenset([Kind.CLAIMS])}, []),  # nobody may be told to start it
    ],
)
def test_what_counts_as_down(controller, fields, expected):
    assert causes(controller, **fields) == expected


def test_a_missing_crd_comes_first_and_explains_it():
    installed = crds(names.POOL_CRD, names.CLAIM_CRD)
    first, *rest = plan_of(among_healthy({}, controllers=(down_for("5m"),), crds=installed)).decisions
    assert first.finding.rule == "missing-crd"
    assert [each.explained_by for each in rest if each.finding.rule == "controller-down"] == [first.finding]
