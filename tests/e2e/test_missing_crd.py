import hashlib
import json
from pathlib import Path

import pytest
import yaml

from tests.e2e.receivers import receiver
from tests.e2e.scenes import CLAIMS, CRD, OVERLAYS, POOLS, TAKING_THE_LEASE, changes, healing
from tests.lab import chart, crds
from tests.lab.control_plane import kubeconfig

AKS = "azure-v1.7.1"
NOW = healing("missing-crd", "stale-crd", after="0s")


def as_yaml(manifest):
    return yaml.safe_dump(manifest, allow_unicode=True)


def folder_of(lab, release, name="crds"):
    folder = lab.cwd / name
    folder.mkdir()
    for manifest in crds.release(release).values():
        (folder / crds.file_name(manifest)).write_text(as_yaml(manifest))
    return {"type": "directory", "path": str(folder)}


def sources(*entries, version=None):
    return NOW | {"crds": {"sources": list(entries)}, "karpenter": {"version": version}}


@pytest.fixture
def aks(lab):
    lab.install_crds(AKS)
    lab.machine(cloud="azure")
    lab.remove_crd(OVERLAYS)
    return lab


def test_on_managed_aks_the_overlay_crd_alone_is_restored_once_it_has_been_missing_long_enough(aks):
    policy = {"crds": {"sources": [{"type": "backup"}, folder_of(aks, AKS)]}}

    blocked = aks.report().finding("missing-crd")
    assert (blocked["object"]["name"], blocked["reason"]) == (OVERLAYS, "NoCrdSource")
    assert "karpenter.sh_nodeoverlays.yaml from Azure/karpenter-provider-azure" in blocked["next"]
    assert aks.run(policy=policy).outcomes == {OVERLAYS: ("missing-crd", "waiting", "TooRecent")}

    aks.edit_state(lambda state: state["sightings"].update({f"missing/{OVERLAYS}": "2026-01-01T00:00:00Z"}))
    finding = aks.run(policy=policy).finding("missing-crd")

    assert finding["outcome"] == "healed" and "objects have not come back" in finding["message"]
    woken = [(verb, "nodeoverlays", "healer-wake") for verb in ("create", "delete")]
    assert changes(aks) == [("create", "customresourcedefinitions", OVERLAYS), *woken]
    assert aks.kube.list("NodeOverlay") == []
    assert aks.report().findings == []


def test_a_crd_that_healer_created_is_updated_when_outgrown_but_not_once_adopted(aks):
    first = folder_of(aks, AKS)
    aks.run(policy=sources(first, version="1.7.1"))

    same_copy = aks.run(policy=sources(first, version="1.8.0")).finding(OVERLAYS)
    assert (same_copy["rule"], same_copy["reason"]) == ("stale-crd", "NoCrdSource")
    assert "under 1.7.1, but Karpenter is now 1.8.0" in same_copy["summary"]

    newer = folder_of(aks, "aws-v1.14.1", "newer")
    assert aks.run(policy=sources(newer, version="1.8.0")).outcomes == {OVERLAYS: ("stale-crd", "healed", None)}
    assert aks.report().findings == []

    aks.kube.patch(CRD, OVERLAYS, {"spec": {"names": {"shortNames": ["theirs"]}}})
    aks.clear_audit()
    assert aks.run(policy=sources(first, version="1.9.0")).findings == [] and changes(aks) == []


def test_where_the_version_is_unknown_an_upgrade_shows_in_the_other_crds(aks):
    aks.run(policy=sources(folder_of(aks, AKS)))
    aks.services.crds.upgrade(crds.release("aws-v1.14.1")[POOLS])
    assert "other CRDs have changed" in aks.report().finding("stale-crd")["summary"]


def test_a_backup_is_restored_only_under_the_version_that_it_was_seen_under(lab):
    lab.install_crds("aws-v1.12.1")
    lab.karpenter("1.12.1", gates="NodeOverlay=true")
    original = lab.kube.get(CRD, OVERLAYS)
    lab.run()
    lab.remove_crd(OVERLAYS)

    lab.karpenter("1.12.2", gates="NodeOverlay=true")
    assert "from version 1.12.1, and this is 1.12.2" in lab.run(policy=NOW).finding(OVERLAYS)["message"]

    lab.karpenter("1.12.1", gates="NodeOverlay=true")
    assert lab.run(policy=NOW).finding(OVERLAYS)["outcome"] == "healed"
    assert lab.kube.get(CRD, OVERLAYS)["spec"] == original["spec"]


def test_a_version_1_backup_is_restored(lab):
    lab.install_crds("aws-v1.12.1")
    lab.karpenter("1.12.1", gates="NodeOverlay=true")
    lab.remove_crd(OVERLAYS)
    lab.kube.create(json.loads((Path(__file__).parents[1] / "fixtures" / "crd-backup-v1.json").read_text()))
    assert lab.run(policy=NOW).outcomes == {OVERLAYS: ("missing-crd", "healed", None)}


def test_a_download_must_be_https_small_the_right_crd_and_match_its_digest(aks):
    release, path = crds.release(AKS), "/azure/v1.7.1/karpenter.sh_nodeoverlays.yaml"
    good = as_yaml(release[OVERLAYS]).encode()
    impostor = release[POOLS] | {"metadata": {"name": OVERLAYS}}
    with receiver(aks, tls=True) as mirror, receiver(aks) as plain:
        mirror.files = {f"/good{path}": good, f"/huge{path}": b"#" * 6_000_000, f"/html{path}": b"<html>Sign in</html>"}
        mirror.files |= {
            f"/other{path}": as_yaml(release[POOLS]).encode(),
            f"/impostor{path}": as_yaml(impostor).encode(),
        }
        plain.files, mirror.redirects = {path: good}, {f"/downgrade{path}": plain.url + path}

        def url(place, **more):
            return {"type": "url", "template": f"{mirror.url}/{place}/{{provider}}/v{{version}}/{{file}}", **more}

        bad = [*map(url, ("absent", "huge", "html", "other", "impostor", "downgrade")), url("good", sha256="a" * 64)]
        message = aks.run(policy=sources(*bad, version="1.7.1")).finding(OVERLAYS)["message"]
        for cause in (
            "404",
            "larger than 5 MB",
            "no CRD of that name",
            "but defines NodePool",
            "away from https",
            "sha256",
        ):
            assert cause in message
        assert "set karpenter.version" in aks.report(policy=sources(url("good"))).finding(OVERLAYS)["message"]
        assert changes(aks) == []

        pinned = url("good", sha256={OVERLAYS: hashlib.sha256(good).hexdigest()})
        assert aks.run(policy=sources(pinned, version="1.7.1")).finding(OVERLAYS)["outcome"] == "healed"


def test_a_person_may_supply_the_crd_but_only_the_right_one(aks):
    file, release = aks.cwd / "crd.yaml", crds.release(AKS)
    file.write_text(as_yaml(release[POOLS]))
    wrong = aks.healer("heal", OVERLAYS, "--yes", "--crd-file", file)
    assert (wrong.code, f"no CustomResourceDefinition named {OVERLAYS}" in wrong.stderr) == (2, True)

    file.write_bytes("---\n".join(map(as_yaml, release.values())).replace("\n", "\r\n").encode("utf-16"))
    assert (
        aks.healer("heal", OVERLAYS, "--yes", "--crd-file", file, "-o", "json").finding(OVERLAYS)["outcome"] == "healed"
    )


def install_with_helm(lab, verb, release, version, folder="templates"):
    home = lab.cwd / f"chart-{version}"
    (home / folder).mkdir(parents=True)
    (home / "Chart.yaml").write_text(f"apiVersion: v2\nname: karpenter-crd\nversion: {version}\n")
    for manifest in crds.release(release).values():
        (home / folder / crds.file_name(manifest)).write_text(as_yaml(manifest))
    config = lab.cwd / "admin"
    config.write_text(
        yaml.safe_dump(kubeconfig(lab.services.kube_proxy.url, str(lab.services.certs.ca), lab.plane.tokens["admin"]))
    )
    result = chart.helm(verb, "karpenter-crd", home, "--namespace", "kube-system", kubeconfig=config)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("source", ["helm", "directory"])
def test_the_next_helm_upgrade_passes_after_a_restore(lab, source):
    lab.services.crds.install({})
    install_with_helm(lab, "install", "aws-v1.12.1", "1.12.1")
    lab.karpenter("1.12.1", gates="NodeOverlay=true")
    lab.remove_crd(OVERLAYS)
    entry = {"type": "helm"} if source == "helm" else folder_of(lab, AKS)

    assert lab.run(policy=sources(entry)).outcomes == {OVERLAYS: ("missing-crd", "healed", None)}
    assert "healer/created-under" in lab.kube.get(CRD, OVERLAYS)["metadata"]["annotations"]

    install_with_helm(lab, "upgrade", "aws-v1.14.1", "1.14.1")
    assert "healer/created-under" not in lab.kube.get(CRD, OVERLAYS)["metadata"]["annotations"]
    skew = lab.report(policy=sources({"type": "helm"})).finding(POOLS)
    assert (skew["rule"], skew["summary"]) == ("stale-crd", "Its chart is at 1.14.1, but the controller is at 1.12.1")


def test_a_charts_crds_folder_is_a_source_too(lab):
    lab.services.crds.install({})
    install_with_helm(lab, "install", "aws-v1.12.1", "1.12.1", folder="crds")
    lab.karpenter("1.12.1")
    lab.remove_crd(POOLS)
    assert lab.run(policy=sources({"type": "helm"})).outcomes == {POOLS: ("missing-crd", "healed", None)}


@pytest.mark.parametrize("beside_helm", [False, True])
def test_a_crd_that_appears_at_the_last_moment_is_not_overwritten(aks, beside_helm):
    theirs = crds.release("aws-v1.14.1")[OVERLAYS]
    if beside_helm:
        owner = {"meta.helm.sh/release-name": "crds", "meta.helm.sh/release-namespace": "kube-system"}
        aks.kube.patch(CRD, POOLS, {"metadata": {"annotations": owner}})
        theirs = crds.release(AKS)[OVERLAYS]  # no field conflict will save this one
    aks.kube_proxy.before("(POST|PATCH) /apis/apiextensions", lambda: aks.kube.create(theirs), times=1)

    assert aks.run(policy=sources(folder_of(aks, AKS))).finding("missing-crd")["reason"] == "Changed"
    assert "healer/created-under" not in aks.kube.get(CRD, OVERLAYS)["metadata"].get("annotations", {})


def test_the_nodeclaim_crd_is_never_recreated_under_live_machines(lab):
    lab.karpenter()
    system = lab.machine(karpenter=False)
    with_node, without_node = lab.machine(), lab.machine(node=False)
    lab.remove_crd(CLAIMS)
    policy = sources(folder_of(lab, crds.DEFAULT))

    def reason(*command):
        return lab.healer(*command, "-o", "json", policy=policy).finding(CLAIMS)["reason"]

    assert reason("heal", CLAIMS, "--yes") == "MachineExists"
    with_node.terminate()
    lab.kube.etcd.delete([f"/registry/minions/{with_node.name}"])
    assert reason("run", "--once") == "MachineExists"
    without_node.terminate()
    lab.ec2_proxy.fail("DescribeInstances", 403, times=1)
    assert reason("run", "--once") == "MachineUnknown"
    late = []
    lab.kube_proxy.before(TAKING_THE_LEASE, lambda: late.append(lab.machine(node=False, claim=False)), times=1)
    assert reason("run", "--once") == "MachineExists"
    assert changes(lab) == []

    late[0].terminate()
    assert reason("run", "--once") is None
    assert lab.kube.list("NodeClaim") == [] and system.untouched()


def test_which_crds_are_needed_follows_the_installation(lab):
    def missing():
        return lab.report().json["karpenter"]["missingCrds"]

    lab.install_crds("aws-v1.1.1")
    lab.karpenter("9.0.0")
    assert missing() == []
    lab.karpenter("9.0.0", gates="NodeOverlay=true,CapacityBuffer=false")
    assert missing() == [OVERLAYS]

    lab.services.crds.install({})
    policy = sources(folder_of(lab, crds.DEFAULT), version="1.14.1")
    assert {outcome[2] for outcome in lab.run(policy=policy).outcomes.values()} == {"UninstallUnderWay"}

    lab.kube.delete("Deployment", "karpenter", "kube-system")
    lab.kube.delete("ConfigMap", "healer-state", "kube-system")
    assert lab.run(policy=policy).findings == [] and changes(lab) == []
