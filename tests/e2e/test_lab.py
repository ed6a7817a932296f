"""The lab does what the other tests rely on."""

import http.client
import json
import os
import sys
import urllib.error
import urllib.request

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from tests.lab import arm, crds, ec2, objects
from tests.lab.clock import ago
from tests.lab.kube import KubeError
from tests.lab.world import Lab

AZURE_CLIENT = """
import asyncio, json, os, sys
from azure.core.exceptions import HttpResponseError
from azure.identity.aio import DefaultAzureCredential
from azure.mgmt.compute.aio import ComputeManagementClient

async def main(subscription, group, doomed):
    url = os.environ["HEALER_AZURE_ENDPOINT"]
    async with DefaultAzureCredential() as credential, ComputeManagementClient(
        credential, subscription, base_url=url, credential_scopes=[url + "/.default"]
    ) as client:
        vms, members = client.virtual_machines, client.virtual_machine_scale_set_vms
        seen = {
            "ids": [vm.id async for vm in vms.list(group)],
            "sets": [each.name async for each in client.virtual_machine_scale_sets.list(group)],
            "members": [vm.name async for vm in members.list(group, "system")],
            "power": (await vms.get(group, doomed, expand="instanceView")).instance_view.statuses[-1].code,
            "codes": [],
        }
        await (await vms.begin_delete(group, doomed, force_deletion=True)).result()
        for call in vms.get(group, doomed), vms.get("other", doomed), members.get(group, "other", "0"):
            try:
                await call
            except HttpResponseError as error:
                seen["codes"].append(error.error.code)
    print(json.dumps(seen))

asyncio.run(main(*sys.argv[1:]))
"""


def as_healer(lab, path, method="GET", timeout=10):
    request = urllib.request.Request(lab.kube_proxy.url + path, method=method)
    request.add_header("Authorization", f"Bearer {lab.services.token}")
    https = urllib.request.HTTPSHandler(context=lab.services.certs.client_context())
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(request, timeout=timeout)


@pytest.fixture
def aws(lab):
    clients = []

    def connect(service, account=ec2.ACCOUNT):
        keys = {name.lower(): value for name, value in ec2.credentials(account).items()}
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        clients.append(boto3.client(service, ec2.REGION, endpoint_url=lab.ec2_proxy.url, config=config, **keys))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.mark.parametrize("release", crds.RELEASES)
def test_the_api_server_accepts_what_the_lab_builds(lab, release):
    lab.install_crds(release)
    cloud = release.partition("-")[0]
    machine = lab.machine(cloud=cloud, ready="Unknown", deleting="3h", pods=1)
    lab.machine(cloud=cloud, instance=None)
    machine.add_pod(daemon=True, terminating="1h", namespace="apps")
    machine.add_pod(static=True)
    machine.add_volume()
    lab.karpenter(provider=cloud)
    lab.pdb("web", {"app": "web"})
    lab.event("InsufficientCapacityError", "default-abcde")
    lab.pool("broken", cloud, conditions={"NodeClassReady": (False, "1h", "NodeClassNotFound")})
    if "NodeOverlay" in crds.RELEASES[release]:
        lab.overlay(capacity={"example.com/fuse": "100"})
    assert ago("181m") < machine.node()["metadata"]["deletionTimestamp"] < ago("179m")
    assert machine.claim()["status"]["providerID"] == machine.node()["spec"]["providerID"]
    assert machine.untouched()

    # Objects put into etcd were never validated, so have the API server judge them now.
    builtin = ["Node", "Pod", "Lease", "VolumeAttachment", "Deployment", "PodDisruptionBudget", "Event"]
    for kind in [*builtin, *crds.RELEASES[release]]:
        for meta in (each["metadata"] for each in lab.kube.list(kind)):
            lab.kube.patch(kind, meta["name"], {"metadata": {"labels": {"seen": "yes"}}}, meta.get("namespace"))
    assert not machine.untouched()

    # An update forgives the fields that it leaves alone, so only a fresh copy meets the whole published schema.
    if os.environ.get("HEALER_TEST_CRDS"):
        for original in [each for kind in crds.RELEASES[release] for each in lab.kube.list(kind)]:
            copy = lab.kube.create(original | {"metadata": {"generateName": "copy-"}})
            lab.kube.put(copy | {"status": original.get("status", {})}, "status")


def test_a_new_lab_starts_clean(services):
    with Lab(services) as lab:
        machine = lab.machine(pods=1)
        lab.edit_state(lambda state: {"paused": True}, namespace="ops")
        assert lab.state("ops") == {"paused": True}
        lab.remove_crd("nodeoverlays.karpenter.sh")
        lab.kube.patch("Namespace", "default", {"metadata": {"labels": {"edited": "yes"}}})
    with Lab(services) as lab:
        assert (machine.node(), machine.claim(), machine.pods(), machine.state()) == (None, None, [], "forgotten")
        assert lab.kube.get("Namespace", "ops") is None
        assert "edited" not in lab.kube.get("Namespace", "default")["metadata"]["labels"]
        assert lab.kube.list("NodeOverlay") == lab.audit() == []


def test_a_recovered_kubelet_keeps_its_lease_fresh(lab):
    machine = lab.machine(ready="Unknown", since="20m")

    def renewed():
        return lab.kube.get("Lease", machine.name, "kube-node-lease")["spec"]["renewTime"]

    assert renewed() < ago("20m")
    machine.recover()
    first = renewed()
    assert first > ago("1m")
    assert machine.untouched()
    lab.wait_until(lambda: renewed() > first)


def test_the_real_controller_holds_a_volume_until_taint_and_force_delete(lab):
    machine = lab.machine(ready="Unknown", deleting="3h", instance="terminated")
    machine.add_held_volume(name="db-0", terminating="3h", grace="24h")
    assert machine.untouched()

    lab.kube.delete("Pod", "db-0", gracePeriodSeconds=0)
    with pytest.raises(TimeoutError):
        lab.wait_until(lambda: not machine.attachments(), timeout=1)
    taint = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}
    lab.kube.patch("Node", machine.name, [{"op": "add", "path": "/spec/taints/-", "value": taint}])
    lab.wait_until(lambda: not machine.attachments())


def test_the_real_garbage_collector_takes_a_node_with_its_claim(lab):
    doomed, bystander = lab.machine(finalizers=[]), lab.machine()
    lab.controllers("gc", "pod-gc", "disruption", "node-lifecycle")
    lab.kube.delete("NodeClaim", doomed.claim_name)
    lab.wait_until(lambda: doomed.node() is None)
    assert bystander.claim()
    assert "deletionTimestamp" not in bystander.node()["metadata"]


def test_a_callback_can_kill_the_process_that_waits_for_its_answer(lab):
    lab.ec2_proxy.after("GetCallerIdentity", lab.kill_processes)
    script = "import boto3; print(boto3.client('sts', 'us-east-1').get_caller_identity())"
    result = lab.healer("-c", script, program=sys.executable, env=lab.aws_profiles(default=ec2.OTHER_ACCOUNT))
    assert (result.code, result.stdout) == (-9, "")
    assert ec2.OTHER_ACCOUNT in lab.ec2_proxy.requests[0].headers["Authorization"]


def test_a_budget_refuses_an_eviction(lab):
    lab.machine().add_pod("web-1", labels={"app": "web"})
    lab.pdb("web", {"app": "web"})
    eviction = objects.resource("policy/v1", "Eviction", {"name": "web-1"})
    assert lab.kube.send("POST", lab.kube.path("Pod", "web-1") + "/eviction", eviction).status == 429


def test_claims_stranded_in_v1beta1_give_the_real_error_and_do_not_outlast_the_test(services):
    with Lab(services) as lab:
        machines = lab.strand_claims_in_v1beta1(2)
        with pytest.raises(KubeError, match=r"convert CR from an invalid group/version: karpenter\.sh/v1beta1"):
            lab.kube.list("NodeClaim")
        assert lab.kube.get("CustomResourceDefinition", crds.NODECLAIMS)["status"]["storedVersions"] == ["v1"]
        assert len(lab.kube.list("NodePool")) == 1
        assert all(machine.untouched() for machine in machines)
    with Lab(services) as lab:
        assert lab.machine().claim()
        assert len(lab.kube.list("NodeClaim")) == 1


def test_the_proxy_records_injects_and_streams(lab):
    machine = lab.machine(finalizers=[])
    lab.kube_proxy.fail("GET /api/v1/nodes$", 403, skip=1, times=1)
    lab.kube_proxy.rewrite("GET /api/v1/nodes$", lambda page: page["items"].clear())
    lab.kube_proxy.cut("/secrets")
    lab.kube_proxy.hang("/configmaps")
    after_delete = []
    lab.kube_proxy.after("^DELETE", lambda: after_delete.append(machine.node()))

    with as_healer(lab, "/api/v1/nodes") as response:
        assert json.load(response)["items"] == []
        assert response.headers["Date"]
    with pytest.raises(urllib.error.HTTPError) as refused:
        as_healer(lab, "/api/v1/nodes")
    with refused.value as error:
        assert json.load(error)["reason"] == "Forbidden"
    with pytest.raises((OSError, http.client.HTTPException)):
        as_healer(lab, "/api/v1/secrets")
    with pytest.raises(OSError, match="timed out"):
        as_healer(lab, "/api/v1/configmaps", timeout=0.5)
    with as_healer(lab, "/api/v1/nodes?watch=true&resourceVersion=0") as watch:
        assert json.loads(watch.readline())["type"] == "ADDED"
        as_healer(lab, f"/api/v1/nodes/{machine.name}", "DELETE").close()
        lab.wait_until(lambda: json.loads(watch.readline())["type"] == "DELETED")

    assert after_delete == [None]
    assert [(request.method, request.status) for request in lab.kube_proxy.writes] == [("DELETE", 200)]
    assert [entry[:3] for entry in lab.wait_until(lab.audit_writes)] == [("delete", "nodes", machine.name)]


def test_service_account_tokens_outlive_a_restart(lab):
    lab.kube.create(objects.resource("v1", "ServiceAccount", {"name": "robot"}))
    token = lab.kube.token("robot", "default")
    lab.restart_api_server()
    assert lab.kube.send("GET", "/api/v1/nodes", token=token).status == 403
    assert lab.wait_until(lab.audit)[-1].user == "system:serviceaccount:default:robot"


def test_ec2(lab, aws):
    client = aws("ec2")
    shown, hidden = lab.machine("shown", age="3h", zone="us-east-1-bos-1a"), lab.machine()
    forgotten = [machine.instance_id for machine in lab.healthy(2, instance="forgotten")]
    lab.ec2.hide(hidden.instance_id)

    [reservation] = client.describe_instances(Filters=[{"Name": "tag-key", "Values": ["karpenter.sh/nodepool"]}])[
        "Reservations"
    ]
    [instance] = reservation["Instances"]
    assert (instance["InstanceId"], instance["PrivateDnsName"]) == (shown.instance_id, "shown")
    assert instance["Placement"]["AvailabilityZone"] == "us-east-1-bos-1a"
    assert instance["LaunchTime"].isoformat() < ago("179m")
    assert client.describe_instances(InstanceIds=[hidden.instance_id])["Reservations"]
    with pytest.raises(ClientError, match=f"InvalidInstanceID.NotFound.*{', '.join(forgotten)}"):
        client.describe_instances(InstanceIds=[shown.instance_id, *forgotten])

    assert aws("sts", ec2.OTHER_ACCOUNT).get_caller_identity()["Account"] == ec2.OTHER_ACCOUNT
    assert aws("ec2", ec2.OTHER_ACCOUNT).describe_instances()["Reservations"] == []

    lab.ec2.protect(hidden.instance_id)
    with pytest.raises(ClientError, match="OperationNotPermitted"):
        client.terminate_instances(InstanceIds=[hidden.instance_id])
    lab.ec2.terminate_slowly(shown.instance_id)
    client.terminate_instances(InstanceIds=[shown.instance_id])
    assert (shown.state(), hidden.state()) == ("shutting-down", "running")
    assert lab.ec2_proxy.writes[-1].line == f"TerminateInstances InstanceId.1={shown.instance_id}"

    lab.ec2_proxy.fail("DescribeInstances", 503)
    with pytest.raises(ClientError, match="RequestLimitExceeded"):
        client.describe_instances()


@pytest.mark.parametrize("kind", ["workload", "secret", "managed"])
def test_azure_through_the_real_sdk(lab, kind):
    lab.arm.page_size = 2
    machines = lab.healthy(3, cloud="azure")
    member = lab.machine(cloud="azure", karpenter=False, scale_set="system")
    env = {"workload": {}, "secret": lab.azure_client_secret(), "managed": lab.azure_managed_identity()}[kind]

    args = ("-c", AZURE_CLIENT, arm.SUBSCRIPTION, arm.GROUP, machines[0].instance_id)
    seen = lab.healer(*args, env=env, program=sys.executable).json

    listed, known = [f"azure://{each}" for each in seen.pop("ids")], [machine.provider_id for machine in machines]
    assert listed != known
    assert [each.lower() for each in listed] == [each.lower() for each in known]
    assert seen == {
        "sets": ["system"],
        "members": [member.instance_id],
        "power": "PowerState/running",
        "codes": ["ResourceNotFound", "ResourceGroupNotFound", "ParentResourceNotFound"],
    }
    assert machines[0].state() == "terminated"
    assert len(lab.arm_proxy.matching("skiptoken")) == len(lab.arm_proxy.writes) == 1
    assert [request["kind"] for request in lab.arm.token_requests] == [kind]
    assert lab.arm.token_requests[0]["scope"].startswith(lab.arm_proxy.url)


def test_a_watch_that_resumes_among_the_labs_deletes_sees_the_rest(lab):
    path = lab.kube.path("Node")
    nodes = [machine.name for machine in lab.healthy(3, claim=False)]
    before = lab.kube.request("GET", path)["metadata"]["resourceVersion"]
    lab.kube.etcd.delete(f"/registry/minions/{name}" for name in nodes)

    def deleted_since(version):
        lines = lab.kube.send("GET", f"{path}?watch=1&timeoutSeconds=2&resourceVersion={version}").data.splitlines()
        return [event["object"]["metadata"] for event in map(json.loads, lines) if event["type"] == "DELETED"]

    first = deleted_since(before)[0]
    assert [each["name"] for each in deleted_since(first["resourceVersion"])] == nodes[1:]
