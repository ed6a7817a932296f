import pytest

from tests.e2e.scenes import changes, healing

NO_CAPACITY = "creating instance, insufficient capacity, all requested instance types were unavailable during launch"


def failed_launches(lab, pool, ages=("3m", "2m", "1m"), message=NO_CAPACITY):
    for number, age in enumerate(ages):
        name = f"{pool}-x{number}k2p"
        lab.event("InsufficientCapacityError", name, f"NodeClaim {name} event: {message}", age=age)


@pytest.mark.parametrize("version", ["1.7.1", "1.12.0"])
def test_an_overlay_loop_is_one_finding_that_names_the_overlay_the_resource_and_the_fix(lab, version):
    lab.install_crds("azure-v1.7.1")
    lab.pool("general", "azure"), lab.pool("general-purpose", "azure")
    lab.overlay("fuse", capacity={"example.com/fuse": "100"})
    failed_launches(lab, "general-purpose")

    finding = lab.report(policy={"karpenter": {"version": version}}).finding("launch-loop")

    assert finding["object"]["name"] == "general-purpose" and "3 launches failed in the last 3m" in finding["summary"]
    if version == "1.12.0":
        assert "for want of capacity" in finding["summary"] and finding["hints"] == []
    else:
        assert "example.com/fuse, which only the NodeOverlay fuse" in finding["summary"]
        assert "fixed in Azure provider 1.12.0" in finding["hints"][0]


def test_machines_that_never_join_are_a_loop_and_their_claims_are_not_deleted(lab):
    lab.machine()
    lab.pool(
        "broken", conditions={"NodeRegistrationHealthy": (False, "1h", "RegistrationFailed", "Failed to register node")}
    )
    late = lab.machine(pool="broken", age="21m", node=False, registered=False)

    run = [lab.run() for _ in range(2)][-1]

    assert "launch but never join" in run.finding("broken")["summary"]
    assert run.finding(late.claim_name)["reason"] == "LaunchLoop" and changes(lab) == []


def test_each_pool_that_cannot_launch_gets_its_own_cause(lab):
    lab.karpenter()  # without overlays, so that however new their CRD is, it explains nothing
    unready = {"NodeClassReady": (False, "1h", "NodeClassNotFound")}
    lab.pool("no-class", node_class="absent", conditions=unready)
    lab.node_class("broken", conditions={"Ready": (False, "1h"), "AMIsReady": (False, "1h", "AMINotFound")})
    lab.pool("bad-class", node_class="broken", conditions=unready)
    lab.pool("invalid", conditions={"ValidationSucceeded": (False, "1h", "NodePoolValidationFailed")})
    no_types = lab.pool("no-types")
    lab.event("NoCompatibleInstanceTypes", no_types, "requirements filtered out all types", age=0)  # after the CRDs
    over_quota = {"Launched": ("Unknown", "1m", "VCPULimitExceeded", "vCPU limit")}
    lab.healthy(3, pool="quota", instance=None, age="1m", claim_conditions=over_quota)

    run = lab.run(policy=healing("launch-loop", "stalled-nodepool", after="0s"))

    causes = {
        "no-class": "EC2NodeClass absent does not exist",
        "bad-class": "AMINotFound",
        "invalid": "Ready=False",
        "no-types": "no instance type",
        "quota": "quota",
    }
    assert {name: outcome[1] for name, outcome in run.outcomes.items()} == dict.fromkeys(causes, "reported")
    assert all(cause in run.finding(name)["summary"] and run.finding(name)["next"] for name, cause in causes.items())
