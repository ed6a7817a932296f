import pytest
from msgspec.structs import replace

from healer.clouds.azure.facts import AKS_CLASS_CRD
from healer.model import names
from healer.model.instances import InstanceState
from healer.model.objects import ClassRef, Condition, Event, NodeOverlay, Ref, Term
from healer.model.scheduling import PendingPod, Placement
from healer.model.snapshot import Kind
from healer.model.state import State
from tests.unit.clusters import (
    NOW,
    Sketch,
    ago,
    all_read_but,
    among_healthy,
    crds,
    event,
    finding_of,
    plan_of,
    snapshot_of,
    verdict,
    verdicts,
)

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
    ("version", "cause"), [(None, "NodeOverlay fuse"), ("1.7.1", "NodeOverlay fuse"), ("1.12.0", "Azure refused")]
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
    died = {"state": InstanceState.GONE, "cloud_says": {"state_reason": reason}}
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


def unlaunched(cloud, reason, message, age="3m", pool="default", **fields):
    """One NodeClaim that Karpenter keeps retrying. It writes no Event."""
    said = (Condition("Launched", "Unknown", ago(age), reason, message),)
    stuck = Sketch(0, cloud, pool, age=age, launched=False, node=False, claim_conditions=said)
    snapshot = snapshot_of([stuck, Sketch(1, cloud, "work")], **fields)
    kind = ClassRef("default", "AKSNodeClass" if cloud == "azure" else "EC2NodeClass")
    return replace(snapshot, pools=tuple(replace(each, node_class=kind) for each in snapshot.pools))


@pytest.mark.parametrize(
    ("cloud", "reason", "message", "cause"),
    [
        (
            "aws",
            "Unauthorized",
            "User is not authorized to perform this operation due to a service control policy",
            "Permission",
        ),
        ("aws", "AMIAuthorizationFailure", "User is not authorized for AMI used in instance launch", "Permission"),
        (
            "aws",
            "SpotSLRCreationFailed",
            "User does not have sufficient permission to create the Spot ServiceLinkedRole",
            "Permission",
        ),
        (
            "aws",
            "SpotQuotaExceeded",
            "A spot instance launch was requested but this would exceed your spot instance quota",
            "Quota",
        ),
        (
            "aws",
            "FleetQuotaExceeded",
            "A fleet launch was requested but this would exceed your fleet request quota",
            "Quota",
        ),
        (
            "aws",
            "InstanceProfileNameInvalid",
            "Instance profile name used from EC2NodeClass status does not exist",
            "NodeClass",
        ),
        ("aws", "RequestLimitExceeded", "Request limit exceeded", "Throttled"),
        ("aws", "LaunchFailed", "Instance launch failed", None),
        ("aws", "SubnetIsFull", "", None),  # another cloud's code
        ("azure", "CreateInstanceFailed", ARM.format("SubnetIsFull"), "SubnetFull"),
        ("azure", "CreateInstanceFailed", ARM.format("RequestDisallowedByPolicy"), "Permission"),
        ("azure", "CreateInstanceFailed", ARM.format("LinkedAuthorizationFailed"), "Permission"),
        ("azure", "SpotQuotaExceeded", "", None),
    ],
)
def test_one_claim_that_has_failed_for_two_minutes_with_a_known_code_is_a_finding(cloud, reason, message, cause):
    found = finding_of("launch-loop", unlaunched(cloud, reason, message))
    assert (found and found.cause) == cause
    assert not found or ("az " in found.advice) <= (cloud == "azure")
    at_first = finding_of("launch-loop", unlaunched(cloud, reason, message, age="119s"))
    assert bool(at_first) == (cause == "Permission")


def test_that_one_claim_holds_up_the_other_pools():
    in_work = Placement(((Term(names.POOL_LABEL, "In", ("work",)),),))
    pod = PendingPod(name="web", namespace="shop", uid="web", since=ago("12m"), placement=in_work)
    snapshot = unlaunched("azure", "CreateInstanceFailed", ARM.format("SubnetIsFull"), pending_pods=(pod,))
    (decision,) = plan_of(snapshot).decisions
    assert decision.pods == ["shop/web"] and any("work waits too" in each for each in decision.finding.evidence)


def azure_events(reason, message, pool="default", ages=("3m", "2m", "1m")):
    claims = {f"{pool}-{number:05}": age for number, age in enumerate(ages)}
    said = (
        event(reason, age, f"NodeClaim {name} event: {message}"[:500], Ref("NodeClaim", name))
        for name, age in claims.items()
    )
    snapshot = unlaunched("azure", "", "", pool=pool, events=tuple(said))
    return replace(
        snapshot,
        claims=snapshot.claims[1:],
        crds=crds(names.POOL_CRD, names.CLAIM_CRD, AKS_CLASS_CRD, names.OVERLAY_CRD),
        **all_read_but(Kind.CLASSES),
    )


UNAVAILABLE = "all requested instance types were unavailable during launch"
SCRIPT = (
    f"creating VM CSE for VM aks-a: GET https://management.azure.com/{'x' * 200}\n{'-' * 80}\nRESPONSE 200: 200 OK\n"
)
SCRIPT += f"ERROR CODE: VMExtensionProvisioningError\n{'-' * 80}\n exit status=50"


@pytest.mark.parametrize(
    ("reason", "message", "cause", "said"),
    [
        ("InsufficientCapacityError", UNAVAILABLE, "NoCapacity", "over a quota or for want of capacity"),
        (
            "InsufficientCapacityError",
            "regional on-demand vCPU quota limit for subscription has been reached",
            "Quota",
            "region",
        ),
        (
            "AsyncProvisioningError",
            "unable to allocate resources in the selected zone (1)",
            "NoCapacity",
            "Azure refused",
        ),
        ("AsyncProvisioningError", SCRIPT, "NeverJoins", "bootstrap script"),
    ],
)
@pytest.mark.parametrize("pool", ["default", "quota-api", "subnet-is-full"])
def test_azures_events_as_its_provider_cuts_them_and_a_name_is_no_evidence(reason, message, cause, said, pool):
    found = finding_of("launch-loop", azure_events(reason, message, pool))
    assert (found.cause, said in found.summary) == (cause, True)


def test_a_user_of_managed_aks_is_not_sent_to_karpenters_log():
    found = finding_of("launch-loop", azure_events("AsyncProvisioningError", "something new"))
    assert (found.cause, "kubectl" in found.advice, "Activity Log" in found.advice) == ("Unknown", False, True)


@pytest.mark.parametrize(("refusals", "said"), [(["25m"], "Azure refused"), ([], "no instance type")])
def test_a_pool_whose_sizes_were_set_aside_is_not_told_to_loosen_its_requirements(refusals, said):
    snapshot = azure_events("InsufficientCapacityError", UNAVAILABLE, ages=refusals)
    no_types = replace(event("NoCompatibleInstanceTypes", "1m"), first=ago("24m"))
    found = finding_of("stalled-nodepool", replace(snapshot, events=(*snapshot.events, no_types)))
    assert (said in found.summary, "Loosen" in found.advice) == (True, not refusals)
