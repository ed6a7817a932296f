"""Who removed a machine, from what each way of leaving leaves behind."""

import pytest
from msgspec.structs import replace

from healer.diagnosis.leaving import Traces, departure_of, recent_departures
from healer.model import names
from healer.model.instances import InstanceState
from healer.model.objects import Condition, Ref
from healer.model.repairs import Stage
from healer.model.state import State
from healer.plan.findings import unchecked
from tests.lab.long_names import longest_pod
from tests.unit.clusters import Sketch, ago, among_healthy, disruption, event, karpenter, plan_of

CLAIM = Ref("NodeClaim", "claim-9", "claim-uid-9")
DRAINED = (Condition("Drained", "True"),)
SILENT = {"ready": "Unknown", "since": "6m"}


def said(reason, message="", age="5m"):
    return event(reason, age, message, CLAIM)


def ended(reason, age):
    return {"state": InstanceState.GONE, "cloud_says": {"state_reason": reason, "stopped": ago(age)}}


def by_healer(age, *actions, **fields):
    return State(repairs=(disruption("i-00000009", age, uids=(CLAIM.uid,), actions=actions, **fields),))


def cause(*events, machine=None, claim=None, version="1.12.1", **fields):
    sketch = Sketch(9, **{"deleted": "5m", "claim_conditions": DRAINED} | (machine or {}))
    view = plan_of(among_healthy({}, events=events, controllers=(karpenter(version),), **fields)).view
    last = replace(sketch.as_claim(), **claim or {})
    return departure_of(
        Traces(CLAIM.uid, CLAIM.name, sketch.name, last, sketch.as_node(), sketch.as_machine()), view
    ).cause


@pytest.mark.parametrize(
    ("events", "options", "expected"),
    [
        *(
            ([said("DisruptionTerminating", f"Disrupting NodeClaim: {why}")], {}, why)
            for why in ("Empty", "Drifted", "Underutilized")
        ),
        ([], {"claim": {"conditions": (*DRAINED, Condition("DisruptionReason", "True", reason="Drifted"))}}, "Drifted"),
        ([], {"claim": {"expire_seconds": 3600}}, "Expired"),
        ([], {"claim": {"expire_seconds": 86400}}, "Unknown"),
        ([], {"claim": {"annotations": {names.TERMINATION_DEADLINE: ago("5m").isoformat()}}}, "Repair"),
        ([said("SpotInterrupted")], {}, "SpotInterruption"),
        ([said("SpotInterrupted", age="1m")], {}, "Unknown"),  # during a drain that someone else began
        ([], {"machine": ended("Server.SpotInstanceTermination", "6m")}, "SpotInterruption"),
        ([], {"machine": ended("Server.ScheduledStop", "6m")}, "Maintenance"),
        ([], {"machine": ended("Client.UserInitiatedShutdown", "6m")}, "Vanished"),
        ([], {"machine": ended("Client.UserInitiatedShutdown", "4m")}, "Unknown"),
        ([], {"machine": SILENT | {"cloud": "azure", "claim_conditions": ()}}, "Vanished"),
        ([said("InstanceUnhealthy")], {"machine": SILENT}, "StatusCheck"),
        ([said("InstanceUnhealthy")], {"version": "1.11.0"}, "Maintenance"),
        ([said("InstanceUnhealthy")], {}, "Unknown"),  # one Event stands for both
        ([], {"state": by_healer("5m", "cordon", "delete-nodeclaim")}, "Healer"),
        ([], {"state": by_healer("1m", "terminate-instance")}, "Unknown"),  # it only finished another's drain
        ([], {"state": by_healer("9m", "reboot-instance", stage=Stage.REBOOT)}, "Unknown"),
        ([], {}, "Unknown"),
    ],
)
def test_each_way_of_leaving_has_its_cause_and_none_is_guessed(events, options, expected):
    assert cause(*events, **options) == expected


@pytest.mark.parametrize(
    ("reasons", "expected"), [(["Launched"], "NeverJoined"), (["Launched", "Registered"], "Unknown")]
)
def test_events_alone_show_a_machine_that_never_joined(reasons, expected):
    view = plan_of(among_healthy({}, events=tuple(map(said, reasons)))).view
    assert [each.cause for each in recent_departures(view, ())] == [expected]


def test_events_alone_lead_from_a_pod_to_its_node_and_from_there_to_its_claim():
    why = "Disrupting {}: Underutilized"
    events = (
        said("DisruptionTerminating", why.format("NodeClaim")),
        event("DisruptionTerminating", "5m", why.format("Node"), Ref("Node", "node-9")),
        event("Scheduled", "40m", "Successfully assigned shop/web-1 to node-9", Ref("Pod", "shop/web-1")),
    )
    view = plan_of(among_healthy({}, events=events)).view
    for name in ("web-1", "shop/web-1", "node-9", "nodeclaim/claim-9"):
        assert [(each.node, each.cause) for each in recent_departures(view, (), name)] == [("node-9", "Underutilized")]
    assert recent_departures(view, (), "node-99") == []


@pytest.mark.parametrize(("named", "unnamed", "expected"), [(0, 7, (1, 6)), (3, 4, (3, 4)), (100, 10, (60, 50))])
def test_pods_that_a_repair_only_counted_are_counted_in_the_departure(named, unnamed, expected):
    pods = [longest_pod(number) for number in range(100)]
    state = by_healer("5m", "delete-nodeclaim", pods=tuple(pods[:named]), unnamed_pods=unnamed)
    placed = event("Scheduled", "40m", f"Successfully assigned {pods[0]} to first", Ref("Pod", pods[0]))
    view = plan_of(among_healthy({}, events=(said("Drained"), placed), state=state)).view
    (departure,) = recent_departures(view, (), CLAIM.name)
    assert (len(departure.pods), departure.unnamed_pods) == expected


@pytest.mark.parametrize("reason", ["Underutilized/Delete", "Empty/Delete", "Drifted/Replace"])
def test_karpenter_up_to_1_5_adds_what_it_did_to_the_reason(reason):
    assert (
        cause(said("DisruptionTerminating", f"Disrupting NodeClaim: {reason}"), version="1.5.0") == reason.split("/")[0]
    )


@pytest.mark.parametrize(("status", "expected"), [("True", "SpotInterruption"), ("False", "Repair")])
def test_an_azure_eviction_that_goes_through_node_repair_is_a_spot_interruption(status, expected):
    machine = {"cloud": "azure", "conditions": (Condition("PreemptionScheduled", status, ago("5m")),)}
    assert (
        cause(machine=machine, claim={"annotations": {names.TERMINATION_DEADLINE: ago("5m").isoformat()}}) == expected
    )


@pytest.mark.parametrize(("is_stamped", "expected"), [(True, "StatusCheck"), (False, "Maintenance")])
def test_from_1_13_the_termination_timestamp_tells_a_status_check_from_maintenance(is_stamped, expected):
    claim = {"annotations": {names.TERMINATION_DEADLINE: ago("5m").isoformat()} if is_stamped else {}}
    assert cause(said("InstanceUnhealthy"), claim=claim, version="1.13.0") == expected


@pytest.mark.parametrize("is_disabled", ["true", "false"])
def test_churn_is_unchecked_where_karpenter_writes_no_events_of_launches(is_disabled):
    controller = replace(karpenter(), settings={"DISABLE_CLUSTER_STATE_OBSERVABILITY": is_disabled})
    plan = plan_of(among_healthy({}, controllers=(controller,)))
    assert ("node-churn" in dict(unchecked(plan.view, plan.policy))) == (is_disabled == "true")
