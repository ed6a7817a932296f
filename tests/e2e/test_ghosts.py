import time

import pytest

from tests.e2e.scenes import (
    FINALIZER,
    TAINT,
    TAKING_THE_LEASE,
    changes,
    ghost,
    healing,
    is_cleared,
    is_deleting,
    let_karpenter_finish,
    log_lines,
    on_cloud,
    reasons,
    steps,
    taints,
)
from tests.lab import crds
from tests.lab.clock import ago


def test_a_spot_ghost_is_healed_in_one_pass_with_its_volume_released(lab):
    healthy = lab.machine(pods=1)
    lab.karpenter("1.13.0")
    spot = lab.machine(deleting="3h")
    spot.add_held_volume(terminating="3h", grace="24h")
    for _ in range(9):
        spot.add_pod(terminating="3h", grace="24h")
    spot.terminate()
    spot.set_ready("Unknown", since="3h")

    report = lab.report()
    planned = report.finding(spot.name)
    assert (report.code, planned["outcome"]) == (0, "planned")
    assert planned["summary"] == "Its instance is terminated; it holds 10 pods and 1 volume"
    assert "fixed in AWS provider 1.14.1" in planned["hints"][0]
    assert lab.audit_writes() == []

    run = lab.run()
    assert (run.code, run.outcomes) == (0, {spot.name: ("ghost-node", "healed", None)})
    assert steps(run.finding(spot.name)) == steps(planned, "planned")
    assert is_cleared(spot)
    assert all(is_deleting(attachment) for attachment in spot.attachments())
    assert healthy.untouched()
    order = [(verb, resource) for verb, resource, _ in changes(lab)]
    assert order == [("patch", "nodes"), *[("delete", "pods")] * 10, ("patch", "nodes"), ("patch", "nodeclaims")]

    events = [event for event in lab.kube.list("Event", "default") if event["source"].get("component") == "healer"]
    assert len([each for each in events if each["involvedObject"]["kind"] != "Pod"]) == 4
    assert all(spot.instance_id in event["message"] for event in events)
    logged = [line for line in log_lines(run.stderr) if line["event"] == "step done"]
    assert [line["action"] for line in logged] == steps(planned, "planned")
    assert all(spot.instance_id in line["evidence"][0] for line in logged)
    assert lab.run().findings == []


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_every_kind_of_dead_machine_is_cleared_and_no_live_one(lab, cloud):
    on_cloud(lab, cloud)
    alive = [lab.machine(cloud=cloud, pods=1), lab.machine(cloud=cloud, karpenter=False)]
    alive += [
        lab.machine(cloud=cloud, karpenter=False, ready="Unknown", instance=state, pods=1)
        for state in ("stopped", "shutting-down")
    ]
    ghosts = [
        ghost(lab, cloud=cloud),
        ghost(lab, cloud=cloud, instance="forgotten", ready=False),
        ghost(lab, cloud=cloud, claim=False),
        ghost(lab, cloud=cloud, karpenter=False),
    ]
    orphans = [lab.machine(cloud=cloud, node=False, instance="forgotten", deleting=age) for age in ("4d", None)]

    run = lab.run()

    assert run.code == 0
    assert run.outcomes == {each.name: ("ghost-node", "healed", None) for each in ghosts} | {
        each.claim_name: ("orphaned-nodeclaim", "healed", None) for each in orphans
    } | {each.name: ("unhealthy-node", "reported", None) for each in alive[2:]}
    assert all(is_cleared(each) for each in ghosts + orphans)
    assert all(each.untouched() for each in alive)


def test_scale_set_members_are_looked_up_one_by_one(lab):
    on_cloud(lab, "azure")
    member = {"cloud": "azure", "karpenter": False}
    cut_off = lab.machine(**member, scale_set="aks-one-vmss", ready="Unknown")
    gone, with_its_set = (ghost(lab, **member, scale_set=name) for name in ("aks-one-vmss", "aks-two-vmss"))
    lab.arm.remove_scale_set("aks-two-vmss")

    assert reasons(lab.run()) == {gone.name: "healed", with_its_set.name: "healed", cut_off.name: "reported"}
    assert is_cleared(gone) and is_cleared(with_its_set) and cut_off.untouched()


def test_both_clouds_and_every_region_are_read_in_one_pass(lab):
    lab.healthy(22)  # more than the sample from which the regions are first guessed
    far = [ghost(lab, name=f"z-{zone}", pool="z", zone=zone) for zone in ("eu-west-1a", "us-west-2-lax-1a")]
    far.append(ghost(lab, cloud="azure", karpenter=False, name="z-vm"))

    run = lab.run()

    assert {"aws/us-east-1", "aws/eu-west-1", "aws/us-west-2"} < {source["name"] for source in run.json["sources"]}
    assert all(is_cleared(each) for each in far)


def test_claims_are_read_as_v1beta1_where_only_that_is_served(lab):
    lab.install_crds("aws-v0.36.0")
    dead = ghost(lab)
    assert lab.run().outcomes == {dead.name: ("ghost-node", "healed", None)}
    assert is_cleared(dead)


def test_claims_are_read_as_v1beta1_where_v1_is_served_but_nothing_converts(lab):
    lab.install_crds("aws-v0.36.0")
    dead = ghost(lab)
    for manifest in crds.release("aws-v1.0.8", webhook=True).values():
        for version in manifest["spec"]["versions"]:
            version["storage"] = version["name"] == "v1beta1"
        lab.services.crds.upgrade(manifest)
    lab.wait_until(lambda: lab.kube.send("GET", "/apis/karpenter.sh/v1/nodeclaims?limit=500").status == 500)
    run = lab.run()
    assert (run.code, run.outcomes) == (0, {dead.name: ("ghost-node", "healed", None)})
    assert lab.kube.send("GET", f"/apis/karpenter.sh/v1beta1/nodeclaims/{dead.claim_name}").status == 404


def test_what_vetoes_a_clean_up_leaves_everything_in_place(lab):
    lab.machine()
    lab.pool("sacred", annotations={"healer/ignore": "true"})
    expected = {
        ghost(lab, ready=True): ("blocked", "KubeletAlive"),
        ghost(lab, kubelet="alive"): ("blocked", "KubeletAlive"),
        ghost(lab, annotations={"healer/ignore": "true"}): ("blocked", "Ignored"),
        ghost(lab, claim_annotations={"healer/ignore": "true"}): ("blocked", "Ignored"),
        ghost(lab, pool="sacred"): ("blocked", "Ignored"),
        ghost(lab, pool="slow"): ("waiting", "TooRecent"),
        ghost(lab, pool="watched"): ("reported", None),
    }
    foreign = [
        ghost(lab, karpenter=False, labels={"node-role.kubernetes.io/control-plane": ""}),
        ghost(lab, labels={"eks.amazonaws.com/compute-type": "auto"}),
        ghost(lab, karpenter=False, provider_id="aws:///us-east-1a/abc/fargate-ip-192-0-2-1.ec2.internal"),
        ghost(lab, karpenter=False, provider_id="gce://project/zone/name"),
    ]
    overrides = [
        {"selector": "karpenter.sh/nodepool=slow", "after": "2h"},
        {"selector": "karpenter.sh/nodepool in (slow, watched)", "mode": "report"},
    ]

    run = lab.run(policy={"rules": {"ghost-node": {"overrides": overrides}}})

    assert run.outcomes == {machine.name: ("ghost-node", *outcome) for machine, outcome in expected.items()}
    assert changes(lab) == []
    assert all(each.untouched() for each in [*expected, *foreign])


def test_a_ghost_whose_wait_ends_while_the_fleet_is_read_needs_no_second_pass(lab):
    dead = ghost(lab)

    def fail_as_the_pass_begins():
        dead.set_ready("Unknown")
        time.sleep(4)

    lab.kube_proxy.after("GET /api/v1/namespaces/kube-system$", fail_as_the_pass_begins, times=1)
    assert lab.run(policy=healing("ghost-node", after="3s")).outcomes == {dead.name: ("ghost-node", "healed", None)}


def test_only_karpenters_finalizer_is_removed_and_the_other_is_named(lab):
    dead = ghost(lab, finalizers=["example.com/backup", FINALIZER])

    for _ in range(2):
        finding = lab.run().finding(dead.name)
        assert (finding["outcome"], finding["reason"]) == ("blocked", "ForeignFinalizer")
        assert "example.com/backup" in finding["message"]
    assert dead.node()["metadata"]["finalizers"] == dead.claim()["metadata"]["finalizers"] == ["example.com/backup"]
    assert dead.pods() == []


def test_a_volume_that_has_held_for_ten_minutes_is_left_with_its_finalizer(lab):
    dead = ghost(lab, taints=[{"key": TAINT, "value": "healer", "effect": "NoExecute", "timeAdded": ago("11m")}])
    volume = dead.add_volume()
    finding = lab.run().finding(dead.name)
    assert finding["outcome"] == "started" and "had not detached after 10 minutes" in finding["message"]
    assert "delete-volumeattachment" in steps(finding)
    assert dead.attachments()[0]["metadata"]["finalizers"] == volume["metadata"]["finalizers"]


def test_one_ghost_that_fails_does_not_stop_the_others(lab):
    cursed, others = ghost(lab), [ghost(lab) for _ in range(3)]
    lab.kube_proxy.fail(f"PATCH /api/v1/nodes/{cursed.name}", 403)

    run = lab.run()

    assert (run.code, run.json["complete"], run.finding(cursed.name)["reason"]) == (1, False, "StepFailed")
    assert cursed.untouched() and all(is_cleared(each) for each in others)


@pytest.mark.parametrize(
    "moment", [TAKING_THE_LEASE, "DELETE /api/v1/nodes/", "PATCH /apis/karpenter.sh/v1/nodeclaims/"]
)
def test_karpenter_may_finish_the_same_ghost_first(lab, moment):
    dead = ghost(lab)
    race = lab.kube_proxy.before(moment, lambda: let_karpenter_finish(lab, dead), times=1)
    run = lab.run()
    assert (race.hits, run.code, run.finding(dead.name)["outcome"]) == (1, 0, "healed")
    assert is_cleared(dead)


def test_karpenter_gets_time_to_release_its_own_finalizers(lab):
    dead = ghost(lab)
    lab.kube_proxy.after("DELETE /apis/karpenter.sh", lambda: let_karpenter_finish(lab, dead))
    assert steps(lab.run().finding(dead.name), "skipped").count("remove-finalizer") == 2


def test_a_machine_that_exists_after_all_is_not_forced(lab):
    lab.machine()
    dead = ghost(lab, instance="running")
    lab.ec2.hide(dead.instance_id)
    lab.ec2_proxy.fail("InstanceId.1", 400, code="InvalidInstanceID.NotFound", times=1)
    assert lab.run().outcomes == {dead.name: ("ghost-node", "blocked", "Changed")}
    assert dead.untouched()


@pytest.mark.parametrize("revive", ["recover", "renew_lease"])
def test_a_kubelet_that_comes_back_stops_the_forcing_and_loses_the_taint(lab, revive):
    dead = ghost(lab)
    lab.kube_proxy.after("PATCH /api/v1/nodes/", getattr(dead, revive), times=1)

    finding = lab.run().finding(dead.name)

    assert (finding["outcome"], finding["reason"]) == ("blocked", "KubeletAlive")
    assert steps(finding) == ["confirm-gone", "taint-out-of-service", "remove-taint"]
    assert dead.untouched()


def test_a_taint_left_by_a_killed_pass_comes_off_a_live_node_but_anothers_stays(lab):
    ours, theirs = (
        lab.machine(taints=[{"key": TAINT, "value": value, "effect": "NoExecute"}])
        for value in ("healer", "nodeshutdown")
    )
    run = lab.run(policy={"rules": {"ghost-node": {"mode": "disabled"}}})
    assert run.outcomes == {ours.name: ("ghost-node", "healed", None)}
    assert TAINT not in taints(ours) and theirs.untouched()


@pytest.mark.parametrize("moment", [TAKING_THE_LEASE, "PATCH /api/v1/nodes/", "DELETE /api/v1/nodes/"])
def test_a_node_recreated_under_a_ghosts_name_is_left_alone(lab, moment):
    ghost(lab, name="reused", pods=0)
    successors = []
    lab.kube_proxy.before(moment, lambda: successors.append(lab.machine("reused", ready=False, pods=1)), times=1)

    assert lab.run().finding("reused")["reason"] == "Changed"
    assert successors[0].untouched()


def test_an_orphaned_claim_does_not_take_down_the_node_that_reuses_its_name(lab):
    orphan = lab.machine("reused", node=False, instance="terminated")
    successor = lab.machine("reused", pods=1)
    assert lab.run().outcomes == {orphan.claim_name: ("orphaned-nodeclaim", "healed", None)}
    assert successor.untouched()
