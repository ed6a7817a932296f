"""A write that is held up is decided again: the reads behind it may no longer be true."""

import pytest

from tests.e2e.scenes import (
    CLAIMS,
    CRD,
    changes,
    charges,
    ghost,
    healing,
    is_cleared,
    on_cloud,
    sick,
    steps,
)

both_ways = pytest.mark.parametrize("recovers", [True, False])


def delay(proxy, match, meanwhile=None, **options):
    proxy.fail(match, 429, headers={"Retry-After": "3"}, times=1, **options)
    if meanwhile:
        proxy.before(match, meanwhile, times=1, **options)


def is_a_charge(request):
    return request.write and "/configmaps" in request.path and rb"\"charged\":" in request.body


@both_ways
@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_termination_that_the_cloud_delays(lab, cloud, recovers):
    on_cloud(lab, cloud)
    lab.machine(cloud=cloud)
    node = sick(lab, cloud=cloud, deleting="3h")
    proxy = lab.ec2_proxy if cloud == "aws" else lab.arm_proxy
    delay(proxy, lambda request: request.write, recovers and node.recover)

    assert lab.run().finding(node.name)["reason"] == ("Changed" if recovers else None)
    assert (node.state() == "running") == recovers


@both_ways
def test_a_termination_whose_charge_is_delayed(lab, recovers):
    lab.machine()
    node = sick(lab, deleting="3h")
    delay(lab.kube_proxy, is_a_charge, recovers and node.recover)

    assert lab.run().finding(node.name)["reason"] == ("Changed" if recovers else None)
    assert node.state() == ("running" if recovers else "terminated")
    assert len(charges(lab)) == 1


def test_a_force_deletion_that_is_delayed_goes_on_and_counts_every_pod(lab):
    dead = ghost(lab, pods=3)
    delay(lab.kube_proxy, "DELETE .*/pods/", skip=2)

    finding = lab.run().finding(dead.name)

    assert finding["outcome"] == "healed" and is_cleared(dead)
    assert "force-deleted 3 pods" in [step["detail"] for step in finding["steps"]]


def test_a_repair_that_is_delayed_does_not_begin_once_karpenter_has_started(lab):
    lab.strand_claims_in_v1beta1()
    lab.karpenter("1.1.1", replicas=0)
    delay(lab.kube_proxy, "PATCH /apis/apiextensions", lambda: lab.karpenter("1.1.1"))

    assert lab.run(policy=healing("unreadable-crd")).finding(CLAIMS)["reason"] == "KarpenterRunning"
    assert changes(lab) == []


def test_withdrawing_a_repair_is_waited_for_however_long_it_is_delayed(lab):
    lab.strand_claims_in_v1beta1()
    lab.karpenter("1.1.1", replicas=0)
    lab.kube_proxy.after("PATCH /apis/apiextensions", lambda: lab.karpenter("1.1.1"), times=1)
    delay(lab.kube_proxy, "PATCH /apis/apiextensions", skip=1)

    assert steps(lab.run(policy=healing("unreadable-crd")).finding(CLAIMS)) == ["serve-old-version", "drop-old-version"]
    assert [version["name"] for version in lab.kube.get(CRD, CLAIMS)["spec"]["versions"]] == ["v1"]
