import pytest
from msgspec.structs import replace

from healer.model.objects import Condition, Event, Ref
from healer.model.scheduling import PendingPod
from healer.model.state import State
from tests.unit.clusters import SICK, ago, among_healthy, event, finding_of, plan_of


def found(machine, **fields):
    return [(each.finding.rule, each.finding.cause) for each in plan_of(among_healthy(machine, **fields)).decisions]


@pytest.mark.parametrize(
    ("kind", "status", "is_bad"),
    [
        ("NetworkingReady", "False", True),
        ("NetworkingReady", "True", False),
        ("KernelDeadlock", "True", True),
        ("KernelDeadlock", "False", False),
        ("kubernetes.azure.com/NodeHealthy", "False", True),
        ("kubernetes.azure.com/NodeHealthy", "True", False),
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


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("mkdir /var/log/pods/network-agent: no space left on device", "DiskFull"),
        ("plugin type=aws-cni failed (add): connection refused", "PodSandbox"),
    ],
)
def test_the_kubelets_own_words_give_the_cause(message, cause):
    pod = PendingPod(name="web", namespace="shop", uid="web", since=ago("20m"), node="node-0")
    events = (
        Event(about=pod.ref, first=ago("20m"), last=ago("10s"), reason="FailedCreatePodSandBox", message=message),
    )
    finding = finding_of("unhealthy-node", among_healthy({}, pending_pods=(pod,), events=events))
    assert (finding.cause, "network plugin" in finding.advice) == (cause, cause == "PodSandbox")


@pytest.mark.parametrize(
    ("times", "first", "last", "flaps"),
    [(60, "2h", "1m", True), (2, "2h", "1m", False), (60, "2h", "50m", False), (5, "8d", "1m", False)],
)
def test_a_node_flaps_by_its_events(times, first, last, flaps):
    told = replace(event("NodeNotReady", last, about=Ref("Node", "node-0")), first=ago(first), count=times)
    assert found({"age": "9d", "since": "30s"}, events=(told,)) == [("unhealthy-node", "Flapping")] * flaps


@pytest.mark.parametrize(("failures", "flaps"), [(["40m", "25m"], False), (["40m", "25m", "10m"], True)])
def test_and_by_the_spells_that_healer_saw_though_each_was_short(failures, flaps):
    state = State()
    for since in failures:
        state = State(spells=plan_of(among_healthy(SICK | {"since": since}, state=state)).state.spells)
    assert found({"since": "8m"}, state=state) == [("unhealthy-node", "Flapping")] * flaps
