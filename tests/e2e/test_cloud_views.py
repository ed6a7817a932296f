"""Where other cleaners did harm: a cloud that seems to say that a live machine is gone."""

import os
import re
import sys

import pytest

from tests.e2e.scenes import changes, ghost, healing, is_cleared, on_cloud, sick
from tests.lab import ec2


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_machine_that_the_cloud_does_not_know_yet_is_left(lab, cloud):
    on_cloud(lab, cloud)
    lab.machine(cloud=cloud)
    if cloud == "aws":  # a VM whose Node has registered was made, so Azure would know it
        lab.machine(age="1m", ready=False, instance="forgotten", pods=1)
    lab.machine(cloud=cloud, age="5m", node=False, registered=False, instance="forgotten")
    policy = healing("ghost-node", "orphaned-nodeclaim", "not-ready-node", "stranded-nodeclaim", after="0s")

    for _ in range(2):
        run = lab.run(policy=policy)
        assert (run.code, {outcome[1:] for outcome in run.outcomes.values()}) == (0, {("blocked", "MachineUnknown")})
    assert changes(lab) == []


@pytest.mark.parametrize("has_a_live_node", [True, False])
def test_credentials_of_another_account_make_the_view_untrustworthy(lab, has_a_live_node):
    lab.machine(ready=has_a_live_node)
    sick(lab), lab.machine(node=False)

    run = lab.run(env=lab.aws_account())

    (source,) = [source for source in run.json["sources"] if not source["ok"]]
    assert (run.code, source["name"], "untrustworthy" in source["error"]) == (1, "aws/us-east-1", True)
    assert changes(lab) == []


def test_one_invisible_live_node_voids_not_found_but_not_terminated(lab):
    lab.machine(), lab.machine(instance="forgotten")
    doubtful, certain = ghost(lab, instance="forgotten"), ghost(lab)
    assert lab.run().code == 1
    assert doubtful.untouched() and is_cleared(certain)


def test_the_configured_account_vouches_for_not_found_and_another_voids_every_answer(lab):
    forgotten, terminated = ghost(lab, instance="forgotten", since="25h"), ghost(lab)

    assert lab.run("--aws-account-id", ec2.OTHER_ACCOUNT).code == 1
    assert changes(lab) == []

    assert lab.run(env={"HEALER_AWS_ACCOUNT_ID": ec2.ACCOUNT}).code == 0
    assert is_cleared(forgotten) and is_cleared(terminated)


def test_a_direct_look_up_saves_a_machine_that_the_listing_omits(lab):
    lab.machine()
    hidden, untagged = sick(lab, since="5m"), sick(lab, since="5m", karpenter=False)
    dead = ghost(lab, instance="forgotten")  # its ID fails the whole batch
    lab.ec2.hide(hidden.instance_id)

    run = lab.run()

    assert (run.code, run.finding(hidden.name)["rule"]) == (0, "not-ready-node")
    assert hidden.untouched() and untagged.untouched() and is_cleared(dead)
    proof = lab.ec2_proxy.matching(dead.instance_id)[-1].params
    assert proof.keys() - {"Action", "Version"} == {"InstanceId.1"}


def test_an_azure_id_in_another_letter_case_is_the_same_machine(lab):
    on_cloud(lab, "azure")
    machines = lab.healthy(3, cloud="azure", pods=1)
    lab.arm.page_size = 2
    shouted = "azure://" + machines[0].provider_id.removeprefix("azure://").upper()
    lab.kube.patch("NodeClaim", machines[0].claim_name, {"status": {"providerID": shouted}}, subresource="status")

    report = lab.report(policy=healing("leaked-instance", "unclaimed-node", "stranded-nodeclaim", after="0s"))

    assert (report.code, report.findings) == (0, [])


@pytest.mark.parametrize("code", ["SubscriptionNotFound", "ResourceGroupNotFound", "ParentResourceNotFound", None])
def test_an_azure_404_that_does_not_name_the_vm_proves_nothing(lab, code):
    on_cloud(lab, "azure")
    machine = sick(lab, cloud="azure")
    lab.arm.hide(machine.instance_id)
    lab.arm_proxy.fail("virtualMachines/", 404, code=code) if code else lab.arm_proxy.html("virtualMachines/", 404)
    assert lab.run().code == 1
    assert machine.untouched()


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_cloud_that_the_cluster_does_not_use_is_not_imported(lab, cloud):
    on_cloud(lab, cloud)
    lab.machine(cloud=cloud)
    report = lab.report(env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(botocore|azure)\b", report.stderr))
    assert (report.code, imported) == (0, {"botocore" if cloud == "aws" else "azure"})


def test_every_way_of_logging_in_to_azure_works(lab):
    on_cloud(lab, "azure")
    ghost(lab, cloud="azure")
    az = lab.home / "az"
    lab.report()
    token = lab.arm_proxy.matching("virtualMachines")[0].headers["Authorization"].removeprefix("Bearer ")
    az.write_text(f'#!{sys.executable}\nprint(\'{{"accessToken": "{token}", "expires_on": 4102444800}}\')')
    az.chmod(0o755)
    by_itself = {"AZURE_TOKEN_CREDENTIALS": None}
    cli = {"AZURE_FEDERATED_TOKEN_FILE": None, "PATH": f"{lab.home}{os.pathsep}/usr/bin", "IDENTITY_ENDPOINT": None}

    for env in ({}, lab.azure_client_secret(), lab.azure_managed_identity(), cli):
        path = {"PATH": str(lab.cwd)} if "IDENTITY_HEADER" in env else {}  # no real az may be found
        assert lab.report(env=env | path | by_itself).findings[0]["outcome"] == "planned"

    assert len({request["kind"] for request in lab.arm.token_requests}) == 3
    assert all(request["scope"].startswith(lab.arm_proxy.url) for request in lab.arm.token_requests)


def test_missing_cloud_credentials_are_one_clear_message(lab):
    lab.machine()
    lab.machine(cloud="azure", karpenter=False)
    env = dict.fromkeys([*ec2.credentials(), "AZURE_FEDERATED_TOKEN_FILE"])
    result = lab.healer("report", env=env)
    text = " ".join(result.stdout.split())
    assert result.code == 1
    assert "No AWS credentials were found. Set AWS_PROFILE" in text and "Cannot log in to Azure" in text


def test_a_pass_lists_azures_vms_once_though_it_clears_a_ghost(lab):
    on_cloud(lab, "azure")
    lab.machine(cloud="azure")
    dead = ghost(lab, cloud="azure")
    assert lab.run().code == 0 and is_cleared(dead)
    assert len(lab.arm_proxy.matching(r"/virtualMachines\?")) == 1
