"""Which machine a Node was, once it has gone."""

import pytest
from msgspec.structs import replace

from healer.model.instances import CloudView, Instance, InstanceState
from healer.model.objects import VolumeAttachment
from healer.model.vanished import vanished_nodes

from .clusters import GHOST, Sketch, ago, among_healthy, plan_of, verdicts

EBS, AZURE_DISK = "ebs.csi.aws.com", "disk.csi.azure.com"


def disk(node_id, driver=EBS, node="old"):
    return VolumeAttachment(name=node_id, uid=node_id, created=ago("9d"), node=node, driver=driver, node_id=node_id)


def machines(*attachments, cloud="aws", watched=(), more_views=()):
    snapshot = among_healthy({"cloud": cloud}, attachments=attachments)
    snapshot = replace(snapshot, views=snapshot.views | dict.fromkeys(more_views, CloudView()))
    return [(node.machine.scope, node.machine.name) for node in vanished_nodes(snapshot, watched)]


def test_an_attachment_names_the_machine():
    assert machines(disk("i-000000ff")) == [("aws/us-east-1", "i-000000ff")]
    assert machines(disk("aks-web-abcde", AZURE_DISK), cloud="azure") == [("azure/s/g", "aks-web-abcde")]


def test_with_several_regions_the_nodes_name_says_which():
    named = disk("i-000000ff", node="ip-10-0-0-1.eu-west-1.compute.internal")
    assert machines(named, more_views=["aws/eu-west-1"]) == [("aws/eu-west-1", "i-000000ff")]


@pytest.mark.parametrize(
    ("attachments", "options"),
    [
        ([disk("i-000000ff"), disk("i-000000fe")], {}),
        ([disk("i-000000ff", "ebs.csi.eks.amazonaws.com")], {}),
        ([disk("i-00000001")], {}),  # it has another Node now
        ([disk("aks-system-12345678-vmss00000a", AZURE_DISK)], {"cloud": "azure"}),
        ([disk("someones-vm", AZURE_DISK)], {"cloud": "azure"}),
        ([disk("aks-web-abcde", AZURE_DISK)], {"cloud": "azure", "more_views": ["azure/s/other"]}),
    ],
)
def test_no_machine_is_guessed(attachments, options):
    assert machines(*attachments, **options) == []


def test_the_attachment_overrules_an_earlier_node_of_that_name():
    earlier = Sketch(9, **GHOST).as_node()
    assert machines(disk("i-000000ff", node=earlier.name), watched=[earlier]) == [("aws/us-east-1", "i-000000ff")]


def outcome(state, policy=None, same_name=()):
    snapshot = among_healthy({}, attachments=(disk("i-000000ff"),))
    (node,) = vanished_nodes(snapshot)
    found = {
        "pods": snapshot.pods | {"old": ()},
        "instances_by_node_name": {} if same_name is None else {"old": same_name},
    }
    lookups = snapshot.lookups | {node.machine.key: Instance(node.machine, state, str(state))}
    return verdicts(plan_of(replace(snapshot, vanished_nodes=(node,), lookups=lookups, **found), policy)).get("old")


def test_only_a_terminated_instance_whose_name_is_free_is_cleared():
    assert outcome(InstanceState.GONE) == "planned"
    assert outcome(InstanceState.GONE, same_name=("i-000000fe",)) == "NameInUse"
    assert outcome(InstanceState.GONE, same_name=None) == "MachineUnknown"
    assert {outcome(state) for state in InstanceState if state is not InstanceState.GONE} == {None}


def test_a_policy_that_may_have_exempted_the_node_is_not_overridden():
    def policy(mode):
        return {"rules": {"ghost-node": {"overrides": [{"selector": "team=db", "mode": mode}]}}}

    assert outcome(InstanceState.GONE, policy("report")) is None
    assert outcome(InstanceState.GONE, policy("heal")) == "planned"


def test_nor_is_one_that_holds_a_pool_back():
    gpu = {"selector": "karpenter.sh/nodepool=gpu"}
    assert outcome(InstanceState.GONE, {"overrides": [gpu | {"mode": "report"}]}) is None
    assert outcome(InstanceState.GONE, {"overrides": [gpu | {"windows": [{"days": ["Sun"]}]}]}) == "planned"
