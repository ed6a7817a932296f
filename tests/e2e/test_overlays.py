"""A restored NodeOverlay CRD must bring scaling back."""

import pytest

from tests.lab import crds, objects

from .scenes import CRD, OVERLAYS, forget_lease, steps

AT_ONCE = {"rules": {"missing-crd": {"after": "0s"}}}


@pytest.fixture
def broken(lab):
    """Karpenter started while the CRD was missing, and is running."""
    lab.karpenter(gates="NodeOverlay=true")
    lab.healthy(1)
    lab.run()
    lab.remove_crd(OVERLAYS)
    pool = lab.ensure_pool("default", "aws")
    return lab.put(lab.event("NoCompatibleInstanceTypes", pool, age="20m") | {"lastTimestamp": objects.ago("1m")})


def test_karpenter_is_woken_once_the_crd_is_back(lab, broken):
    finding = lab.run(policy=AT_ONCE).finding("missing-crd")

    assert (finding["outcome"], steps(finding)) == ("healed", ["create-crd", "wake-overlays"])
    assert lab.imitation.provisions
    assert lab.kube.list("NodeOverlay") == []
    assert lab.run().findings == []


def test_it_is_not_healed_until_karpenter_has_woken(lab, broken):
    lab.imitation.is_running = False
    assert lab.run(policy=AT_ONCE).finding("missing-crd")["outcome"] == "started"
    assert lab.kube.list("NodeOverlay") == []

    lab.imitation.is_running = True
    assert lab.run().finding("missing-crd")["outcome"] == "healed"
    assert lab.imitation.provisions


def test_a_killed_pass_leaves_no_overlay_for_long(lab, broken):
    lab.imitation.is_running = False
    killed = lab.start("run", "--once", policy=AT_ONCE)
    lab.wait_until(lambda: lab.kube.get("NodeOverlay", "healer-wake"))
    killed.kill()
    forget_lease(lab)
    lab.imitation.is_running = True

    assert lab.run(policy={"rules": {"missing-crd": {"mode": "report"}}}).finding("missing-crd")["outcome"] == "healed"
    assert lab.kube.list("NodeOverlay") == []


def test_a_crd_that_someone_else_restored_is_named_and_can_be_healed(lab, broken):
    lab.kube.create(crds.release(crds.DEFAULT)[OVERLAYS])
    lab.wait_until(lambda: lab.kube.send("GET", lab.kube.path("NodeOverlay")).status == 200)

    finding = lab.run().finding("stalled-nodepool")
    assert (finding["cause"], finding["outcome"]) == ("OverlaysNotEvaluated", "reported")
    assert "healer heal default" in finding["next"]
    assert not lab.imitation.provisions

    assert lab.healer("heal", "default", "--yes").code == 0
    assert lab.imitation.provisions
    assert lab.kube.get(CRD, OVERLAYS)
    assert lab.report().findings == []


def test_healers_role_can_create_no_other_overlay(lab):
    def status(name, values):
        spec = {"requirements": [{"key": "karpenter.sh/nodepool", "operator": "In", "values": values}]}
        overlay = objects.resource("karpenter.sh/v1alpha1", "NodeOverlay", {"name": name}, spec=spec)
        return lab.kube.send("POST", lab.kube.path("NodeOverlay"), overlay, token=lab.services.token).status

    assert status("cheaper", ["healer_matches_no_pool"]) == status("healer-wake", ["default"]) == 403
    assert status("healer-wake", ["healer_matches_no_pool"]) == 201
