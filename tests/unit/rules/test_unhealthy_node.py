import pytest

from healer.model.objects import Condition, Event
from healer.model.scheduling import PendingPod
from tests.unit.clusters import SICK, ago, among_healthy, plan_of


def found(machine, **fields):
    return [(each.finding.rule, each.finding.cause) for each in plan_of(among_healthy(machine, **fields)).decisions]


@pytest.mark.parametrize(
    ("kind", "status", "is_bad"),
    [
        ("NetworkingReady", "False", True),
        ("NetworkingReady", "True", False),
        ("KernelDeadlock", "True", True),
        ("KernelDeadlock", "False", False),
        ("VMEventScheduled", "True", False),
    ],
)
def test_each_agents_condition_has_its_own_bad_status(kind, status, is_bad):
    assert (
        found({"conditions": (Condition(kind, status, ago("1h")),)}) == [("unhealthy-node", "NodeCondition")] * is_bad
    )


def test_a_not_ready_node_is_this_rules_only_if_it_is_not_karpenters():
    assert found(SICK | {"karpenter": False}) == [("unhealthy-node", "NotReady")]
    assert found(SICK) == [("not-ready-node", None)]
    assert found(SICK | {"karpenter": False, "labels": {"eks.amazonaws.com/compute-type": "fargate"}}) == []


@pytest.mark.parametrize(("first", "is_bad"), [("20m", True), ("2m", False)])
def test_a_ready_node_that_keeps_failing_to_give_pods_an_address(first, is_bad):
    pod = PendingPod(name="web", namespace="shop", uid="web", since=ago(first), node="node-0")
    said = {"reason": "FailedCreatePodSandBox", "message": "failed to assign an IP address to container"}
    events = (Event(about=pod.ref, first=ago(first), last=ago("10s"), **said),)
    assert found({}, pending_pods=(pod,), events=events) == [("unhealthy-node", "NoPodAddresses")] * is_bad
