"""`heldAfter` applies under exactly these conditions. Each is tested by taking it away."""

import json

import pytest
from msgspec.structs import replace

from healer.model import names
from healer.model.instances import InstanceState
from healer.model.objects import Pod
from healer.model.state import Installation, InstallSource, State
from tests.unit.clusters import (
    NOW,
    SICK,
    ago,
    among_healthy,
    crds,
    healing,
    karpenter,
    plan_of,
    sketches,
    snapshot_of,
    steps_of,
    verdicts,
)

HELD = SICK | {"since": "6m", "pod_says": {"is_stateful": True, "deleted": ago("30s")}}
PROTECTED = {names.DO_NOT_DISRUPT: "true"}


def beside(**pod):
    snapshot, other = among_healthy(HELD), Pod(name="other", uid="other", created=NOW, namespace="default", **pod)
    return replace(snapshot, pods=snapshot.pods | {"node-0": (*snapshot.pods["node-0"], other)})


def test_a_machine_that_holds_a_pod_is_ended_with_no_drain_once_its_successor_is_asked_for():
    assert steps_of(plan_of(among_healthy(HELD))) == ["cordon", "delete-nodeclaim", "terminate-instance"]


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        (among_healthy(HELD | {"since": "4m59s"}), "TooRecent"),
        (among_healthy(HELD | {"ready": "False", "heartbeat": "5s"}), "TooRecent"),
        (among_healthy(HELD | {"pod_says": {"is_stateful": True}}), "TooRecent"),
        (among_healthy(HELD | {"pod_says": {"deleted": ago("30s")}}), "TooRecent"),
        (among_healthy(HELD | {"protected": True}), "planned"),  # the held pod is down whatever its mark says
        (beside(), "TooRecent"),
        (beside(deleted=ago("30s")), "planned"),
        (beside(belongs_to_node=True), "planned"),
        (beside(deleted=ago("30s"), annotations=PROTECTED), "TooRecent"),
        (snapshot_of(sketches((1, HELD), (1, SICK | {"since": "7m59s", "pool": "b"}), (9, {}))), "TooRecent"),
        (snapshot_of(sketches((1, HELD), (1, SICK | {"since": "5m", "karpenter": False}), (9, {}))), "TooRecent"),
        (snapshot_of(sketches((1, HELD), (1, SICK | {"since": "9m", "pool": "b"}), (9, {}))), "planned"),
    ],
)
def test_only_a_silent_machine_that_failed_alone_and_whose_pods_are_given_up_is_hurried(snapshot, expected):
    assert verdicts(plan_of(snapshot))["node-0"] == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "planned"),
        ({"after": "20m"}, "TooRecent"),
        ({"after": "1h", "heldAfter": "5m"}, "planned"),
        ({"heldAfter": "10m"}, "TooRecent"),
        ({"overrides": [{"selector": names.POOL_LABEL, "after": "20m"}]}, "TooRecent"),
        ({"overrides": [{"selector": names.POOL_LABEL, "ignorePoolBudgets": True}]}, "planned"),
        ({"conditions": [{"type": "Ready", "status": "Unknown", "after": "20m"}]}, "TooRecent"),
    ],
)
def test_a_policy_that_sets_a_wait_of_its_own_is_never_hurried(settings, expected):
    policy = plan_of(among_healthy(HELD), healing("not-ready-node", **settings)).policy
    stored = json.loads(policy.as_stored())  # as a laptop gets it from the installation
    assert [verdicts(plan_of(among_healthy(HELD), each))["node-0"] for each in (policy, stored)] == [expected] * 2


@pytest.mark.parametrize(
    ("machine", "fields"),
    [({"age": "12m"}, {}), ({}, {"controllers": (karpenter(gates="NodeRepair=true"),), "crds": crds()})],
    ids=["lately started", "Karpenter's own repair has not begun"],
)
def test_the_guards_that_wait_are_hurried_too(machine, fields):
    assert verdicts(plan_of(among_healthy(HELD | machine, **fields)))["node-0"] == "planned"


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("Server.ScheduledStop: retired", "planned"), ("Client.UserInitiatedShutdown", "TooRecent")],
)
def test_a_machine_that_ec2_itself_stopped_is_not_ready_like_any_other(reason, expected):
    stopped = {"state": InstanceState.STOPPED, "cloud_says": {"state_reason": reason, "stopped": ago("7m")}}
    assert verdicts(plan_of(among_healthy(HELD | stopped))) == {"node-0": expected}


@pytest.mark.parametrize(
    ("machine", "dry_run", "is_promised"), [({}, False, True), ({}, True, False), ({"ignored": "node"}, False, False)]
)
def test_healer_promises_only_what_will_happen(machine, dry_run, is_promised):
    installed = Installation(source=InstallSource.POD, healer_version="1", policy=None, dry_run=dry_run)
    snapshot = among_healthy(SICK | {"since": "2m"} | machine, state=State(installation=installed))
    assert ("healer will repair it" in plan_of(snapshot).decisions[0].message) == is_promised


QUICK = {"rules": {"not-ready-node": {"heldAfter": "30s", "waitForEviction": False}}}
UNMARKED = SICK | {"since": "31s", "heartbeat": "80s", "pod_says": {"is_stateful": True}}


def test_a_pool_that_waits_for_no_eviction_ends_a_silent_machine_with_no_drain():
    assert steps_of(plan_of(among_healthy(UNMARKED), QUICK)) == ["cordon", "delete-nodeclaim", "terminate-instance"]
    assert steps_of(plan_of(among_healthy(UNMARKED), {"rules": {"not-ready-node": {"heldAfter": "30s"}}})) == []


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        (among_healthy(UNMARKED | {"since": "29s"}), "TooRecent"),
        (among_healthy(UNMARKED | {"heartbeat": "59s"}), "TooRecent"),
        (among_healthy(UNMARKED | {"pod_says": {}}), "TooRecent"),
        (among_healthy(UNMARKED | {"protected": True}), "DoNotDisrupt"),
        (among_healthy(UNMARKED | {"pod_says": {"is_stateful": True, "host_paths": ("/var/lib/db",)}}), "reboot"),
        (snapshot_of(sketches((2, UNMARKED), (10, {}))), "TooRecent"),
    ],
)
def test_every_other_guard_still_holds_there(snapshot, expected):
    assert verdicts(plan_of(snapshot, QUICK))["node-0"] == expected
