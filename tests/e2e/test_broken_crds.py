import base64
import gzip
import json

import pytest

from tests.e2e.scenes import CLAIMS, CRD, FINALIZER, POOLS, changes, forget_lease, healing, steps
from tests.lab import crds
from tests.lab.kube import etcd_key

REPAIR = healing("unreadable-crd", "unclaimed-node", "leaked-instance", after="0s")
CRD_PATCH = "PATCH /apis/apiextensions"


def saved_originals(lab):
    maps = [
        each for each in lab.kube.list("ConfigMap", "kube-system") if "healer-nodeclaims" in each["metadata"]["name"]
    ]
    packed = [each["binaryData"]["nodeclaims.json.gz"] for each in maps]
    return [item for text in packed for item in json.loads(gzip.decompress(base64.b64decode(text)))["items"]]


def assert_repaired(lab, machines, before):
    claims = {claim["metadata"]["uid"]: claim for claim in lab.kube.list("NodeClaim")}
    assert claims.keys() == {machine.claim_uid for machine in machines}
    for machine in machines:
        claim = claims[machine.claim_uid]
        assert claim["spec"]["nodeClassRef"] == {
            "group": "karpenter.k8s.aws",
            "kind": "EC2NodeClass",
            "name": "default",
        }
        assert (claim["spec"]["expireAfter"], claim["metadata"]["finalizers"]) == ("Never", [FINALIZER])
        assert claim["status"]["providerID"] == machine.provider_id and machine.state() == "running"
    originals = saved_originals(lab)
    assert sorted(item["metadata"]["uid"] for item in originals) == sorted(claims)
    assert all(item["spec"]["kubelet"] == {"maxPods": 29} for item in originals)
    after = lab.kube.get(CRD, CLAIMS)
    assert (after["spec"], after["status"]["storedVersions"]) == (before["spec"], ["v1"])
    for field in ("annotations", "managedFields"):
        assert after["metadata"].get(field) == before["metadata"].get(field)


def test_unreadable_claims_are_repaired_only_while_karpenter_is_stopped(lab):
    machines = lab.strand_claims_in_v1beta1(3, age="40d")
    before = lab.kube.get(CRD, CLAIMS)
    lab.karpenter("1.1.1")

    report = lab.report()
    assert (report.code, report.outcomes) == (1, {CLAIMS: ("unreadable-crd", "reported", None)})
    blocked = lab.run(policy=REPAIR).finding(CLAIMS)
    assert "kubectl -n kube-system scale deployment karpenter --replicas=0" in blocked["message"]
    lab.karpenter("1.1.1", replicas=0, pods=1)
    assert lab.run(policy=REPAIR).outcomes == {CLAIMS: ("unreadable-crd", "blocked", "KarpenterRunning")}
    assert changes(lab) == []

    lab.karpenter("1.1.1", replicas=0)
    run = lab.run(policy=REPAIR)

    assert run.outcomes == {CLAIMS: ("unreadable-crd", "healed", None)}
    assert not any("Do not start" in warning for warning in run.json["warnings"])
    assert_repaired(lab, machines, before)
    report = lab.report()
    assert (report.code, [each["rule"] for each in report.findings]) == (0, ["controller-down"])  # still stopped


def test_a_repair_that_is_killed_after_each_write_warns_and_is_finished_without_loss(lab):
    machines = lab.strand_claims_in_v1beta1(2)
    before = lab.kube.get(CRD, CLAIMS)
    lab.karpenter("1.1.1", replicas=0)
    repairs = r"(PATCH /apis/(apiextensions|karpenter)|POST .*/configmaps)"
    lab.run(policy={"paused": True})  # so that the state exists, and the only ConfigMap made is the repair's
    policy, kills = REPAIR, 0

    while "healer/repairing" in lab.kube.get(CRD, CLAIMS)["metadata"].get("annotations", {}) or not kills:
        # Each run gets one write further than the one before.
        lab.kube_proxy.after(repairs, lab.kill_processes, skip=kills // 2, times=1)
        lab.run(policy=policy)
        lab.kube_proxy.clear()
        forget_lease(lab)
        kills += 1
        assert kills < 20
        if kills == 1:
            policy = {}  # what is begun is finished, whatever the mode
            assert "Do not start Karpenter" in lab.healer("status").stdout
            assert "Do not start Karpenter" in lab.report("--rule", "ghost-node").json["warnings"][0]

    assert kills > 4
    assert_repaired(lab, machines, before)


def test_karpenter_starting_in_mid_repair_makes_the_claims_unlistable_again(lab):
    lab.strand_claims_in_v1beta1(2)
    lab.karpenter("1.1.1", replicas=0)
    lab.kube_proxy.after(CRD_PATCH, lambda: lab.karpenter("1.1.1"), times=1)

    run = lab.run(policy=REPAIR)

    assert run.finding(CLAIMS)["reason"] == "KarpenterRunning" and "Do not start Karpenter" in run.json["warnings"][0]
    assert [version["name"] for version in lab.kube.get(CRD, CLAIMS)["spec"]["versions"]] == ["v1"]
    assert not [change for change in changes(lab) if change[1] == "nodeclaims"]


def test_each_cause_of_an_unreadable_crd_has_its_own_way_out_and_no_repair(lab):
    lab.install_crds("aws-v0.36.0")
    lab.machine()
    lab.karpenter("1.0.8", replicas=0)
    installer, webhook = lab.services.crds, crds.release("aws-v1.0.8", webhook=True)
    installer.upgrade(webhook[CLAIMS])
    installer.upgrade(crds.release("aws-v1.0.8")[POOLS])
    lab.kube.patch(CRD, POOLS, {"status": {"storedVersions": ["v1"]}}, subresource="status")
    installer.upgrade(crds.release("aws-v1.1.1")[POOLS])
    lab.kube.delete(CRD, "ec2nodeclasses.karpenter.k8s.aws")

    run = lab.run(policy=REPAIR)

    assert "conversion webhook (Service kube-system/karpenter) does not answer" in run.finding(CLAIMS)["summary"]
    assert "needs real conversion" in run.finding(POOLS)["next"]
    assert "terminating" in run.finding("ec2nodeclasses.karpenter.k8s.aws")["summary"]
    assert "missing-crd" not in {finding["rule"] for finding in run.findings} and changes(lab) == []


@pytest.mark.parametrize("status", [403, 500])
def test_a_plain_failure_to_list_is_a_failed_source_and_no_finding(lab, status):
    lab.kube_proxy.fail("GET /apis/karpenter.sh/v1/nodepools", status)
    report = lab.report()
    assert (report.code, report.findings) == (1, [])


def test_a_crd_older_than_its_controller_is_named_with_both_versions_and_never_overwritten(lab):
    lab.install_crds("aws-v0.36.0")
    lab.karpenter("1.1.1")
    lab.kube.patch(CRD, POOLS, {"metadata": {"labels": {"helm.sh/chart": "karpenter-crd-0.36.0"}}})

    run = lab.run(policy=healing("stale-crd"))

    assert set(run.outcomes.values()) == {("stale-crd", "blocked", "NotOurs")} and changes(lab) == []
    assert run.finding(POOLS)["summary"] == "Its chart is at 0.36.0, but the controller is at 1.1.1"
    assert run.finding(CLAIMS)["summary"] == "It is older than 1.0.0 (it has no v1), but the controller is at 1.1.1"


@pytest.mark.parametrize("release", crds.RELEASES)
def test_a_releases_own_crds_are_neither_stale_nor_missing(lab, release):
    provider, version = release.split("-v")
    lab.install_crds(release)
    lab.karpenter(version, provider)
    report = lab.report()
    assert (report.code, report.findings) == (0, [])


def stored_as_v1beta1(lab, machine, *, converted):
    """As after an upgrade to 1.0, before anything has rewritten the claim."""
    claim = machine.claim()
    if not converted:
        claim["spec"]["nodeClassRef"] = {
            "apiVersion": "karpenter.k8s.aws/v1beta1",
            "kind": "EC2NodeClass",
            "name": "default",
        }
    owner = {"manager": "karpenter", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {}}}
    claim["metadata"]["managedFields"] = [owner | {"apiVersion": "karpenter.sh/v1beta1"}]
    del claim["metadata"]["resourceVersion"]
    return lab.put(claim | {"apiVersion": "karpenter.sh/v1beta1"})


def upgrade_to_1_0(lab):
    """No webhook runs here, so v1beta1 gets v1's schema: what is stored then reads as if it had been converted."""
    release = crds.release("aws-v1.0.8")
    versions = {version["name"]: version for version in release[CLAIMS]["spec"]["versions"]}
    versions["v1beta1"]["schema"] = versions["v1"]["schema"]
    lab.services.crds.install(release)
    lab.kube.patch(CRD, CLAIMS, {"status": {"storedVersions": ["v1beta1", "v1"]}}, subresource="status")


def test_every_object_is_rewritten_before_stored_versions_is_trimmed(lab):
    upgrade_to_1_0(lab)
    claims = [stored_as_v1beta1(lab, machine, converted=True) for machine in lab.healthy(3)]
    assert lab.report().outcomes == {CLAIMS: ("stale-crd", "reported", None)}

    failure = lab.kube_proxy.fail(f"PATCH .*/{claims[1]['metadata']['name']}", 403, times=1)
    assert lab.run(policy=healing("stale-crd")).finding(CLAIMS)["outcome"] == "failed" and failure.hits
    assert lab.kube.get(CRD, CLAIMS)["status"]["storedVersions"] == ["v1beta1", "v1"]

    assert steps(lab.run(policy=healing("stale-crd")).finding(CLAIMS)) == ["rewrite-objects", "trim-stored-versions"]
    lab.services.crds.upgrade(crds.release("aws-v1.1.1")[CLAIMS])
    report = lab.report()
    assert (report.code, report.findings, report.json["counts"]["nodeClaims"]) == (0, [], 3)


def test_objects_that_need_real_conversion_are_not_rewritten(lab):
    upgrade_to_1_0(lab)
    claim = stored_as_v1beta1(lab, lab.machine(), converted=False)
    revision = lab.kube.etcd.revision(etcd_key(claim))
    assert lab.run(policy=healing("stale-crd")).finding(CLAIMS)["reason"] == "NeedsPerson"
    assert lab.kube.etcd.revision(etcd_key(claim)) == revision and changes(lab) == []


def test_managed_fields_that_name_a_dropped_version_are_mended_and_keep_their_owner(lab):
    pool = lab.pool()
    owner = {
        "manager": "argocd",
        "operation": "Apply",
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:spec": {"f:template": {}}},
    }
    pool["metadata"]["managedFields"] = [owner | {"apiVersion": "karpenter.sh/v1beta1"}]
    lab.put(pool)

    assert lab.run(policy=healing("stale-crd")).outcomes == {POOLS: ("stale-crd", "healed", None)}
    assert lab.kube.get("NodePool", "default")["metadata"]["managedFields"] == [
        owner | {"apiVersion": "karpenter.sh/v1"}
    ]
