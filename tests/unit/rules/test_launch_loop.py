import pytest
from msgspec.structs import replace

from healer.model.machines import MachineState
from healer.model.objects import Condition, Event, NodeOverlay, Ref
from healer.model.state import State
from tests.unit.clusters import NOW, Sketch, ago, among_healthy, plan_of, snapshot_of, verdict, verdicts

NO_CAPACITY = "creating instance, insufficient capacity"


def failures(*ages, message=NO_CAPACITY):
    return tuple(
        Event(
            about=Ref("NodeClaim", f"default-{age}"),
            reason="InsufficientCapacityError",
            message=message,
            first=ago(age),
            last=ago(age),
        )
        for age in ages
    )


@pytest.mark.parametrize(
    ("machine", "ages", "expected"),
    [
        ({}, ("3m", "2m", "1m"), "reported"),
        ({}, ("1m",), None),
        ({}, ("50m", "49m", "48m"), None),
        ({"age": "6m"}, ("9m", "8m", "7m"), None),  # a later claim has joined
    ],
)
def test_ordinary_failures_are_no_loop(machine, ages, expected):
    assert verdict(machine, events=failures(*ages)) == expected


def test_replacements_that_never_join_add_up_across_passes():
    state, found = State(), []
    for number in range(4):
        snapshot = snapshot_of([Sketch(9), Sketch(number, node=False, age="12m")], state=state)
        plan = plan_of(replace(snapshot, claims=(snapshot.claims[0], replace(snapshot.claims[1], conditions=()))))
        state = plan.state
        found.append("default" in verdicts(plan))
    assert found == [False, False, False, True]


@pytest.mark.parametrize(
    ("version", "cause"), [(None, "NodeOverlay fuse"), ("1.7.1", "NodeOverlay fuse"), ("1.12.0", "no capacity")]
)
def test_an_overlay_is_blamed_only_in_the_versions_that_have_its_fault(version, cause):
    overlay = NodeOverlay(name="fuse", uid="fuse", created=NOW, capacity={"example.com/fuse": "100"})
    snapshot = among_healthy({"cloud": "azure"}, events=failures("3m", "2m", "1m"), overlays=(overlay,))
    (decision,) = plan_of(snapshot, {"karpenter": {"provider": "azure", "version": version}}).decisions
    assert cause in decision.finding.summary


FLEET = "creating instance, insufficient capacity, with fleet error(s), {} (aws-error-code=UnfulfillableCapacity)"
ARM = "PUT https://management.azure.com/x\n" + "-" * 80 + "\nRESPONSE 400\nERROR CODE: {}\n" + "-" * 80


@pytest.mark.parametrize(
    ("message", "cause", "said"),
    [
        (
            FLEET.format("InsufficientFreeAddressesInSubnet: not enough in subnet 'subnet-0a'"),
            "SubnetFull",
            "subnet-0a",
        ),
        (FLEET.format("VcpuLimitExceeded: more vCPU than your limit"), "Quota", "VcpuLimitExceeded"),
        (FLEET.format("AuthFailure.ServiceLinkedRoleCreationNotPermitted: no"), "Permission", "service-linked"),
        (FLEET.format("InsufficientInstanceCapacity: none"), "NoCapacity", "InsufficientInstanceCapacity"),
        (FLEET.format("BrandNew.Trouble: no capacity or quota"), "Unknown", "BrandNew.Trouble: no capacity or quota"),
        (ARM.format("SubnetIsFull"), "SubnetFull", "SubnetIsFull"),
        (ARM.format("OperationNotAllowed") + " exceeding approved Cores quota", "Quota", "quota"),
        (ARM.format("OperationNotAllowed"), "Unknown", "OperationNotAllowed"),
        (ARM.format("VMExtensionProvisioningError") + " exit status=51", "NeverJoins", "API server"),
    ],
)
def test_the_cause_comes_from_the_code_though_the_newest_events_lack_it(message, cause, said):
    events = (*failures("9m", message=message), *failures("3m", "2m", "1m"))
    (decision,) = plan_of(among_healthy({}, events=events)).decisions
    assert decision.finding.cause == cause
    assert said in " ".join([decision.finding.summary, *decision.finding.evidence])


@pytest.mark.parametrize(
    ("reason", "causes"), [("Client.InternalError", ["DiesAtLaunch"]), ("Server.SpotInstanceTermination", [])]
)
def test_instances_that_ec2_ends_at_launch(reason, causes):
    died = {"state": MachineState.GONE, "cloud_says": {"state_reason": reason}}
    ended = [Sketch(20 + age, age=f"{age}m", **died).as_machine() for age in (3, 9, 15)]
    snapshot = among_healthy({})
    plan = plan_of(replace(snapshot, listing=snapshot.listing | {each.id.key: each for each in ended}))
    assert [each.finding.cause for each in plan.decisions] == causes


@pytest.mark.parametrize(("since", "is_a_loop"), [("30m", True), ("30d", False)])
def test_old_failures_to_register_are_no_loop(since, is_a_loop):
    snapshot = among_healthy({})
    unhealthy = (Condition("NodeRegistrationHealthy", "False", ago(since), "RegistrationFailed"),)
    pools = (replace(snapshot.pools[0], conditions=unhealthy),)
    assert bool(plan_of(replace(snapshot, pools=pools)).decisions) == is_a_loop
