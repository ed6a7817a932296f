"""Why a node went: as the loop saw it, and as a laptop reads it from the Events that are left."""

import pytest

from tests.e2e.scenes import ghost, is_cleared, let_karpenter_finish
from tests.e2e.test_loop import Replica


def consolidate(lab, machine):
    lab.event("DisruptionTerminating", machine.claim(), "Disrupting NodeClaim: Underutilized", kind="Normal")
    lab.event("DisruptionTerminating", machine.node(), "Disrupting Node: Underutilized", kind="Normal")


def departures(lab, *args):
    return lab.healer("history", "-o", "json", *args).json["departures"]


@pytest.mark.parametrize("flags", [(), ("--dry-run", "--record")], ids=["healing", "dry run"])
def test_the_loop_records_a_departure_which_any_of_its_names_finds_after_the_events_have_gone(lab, flags):
    lab.karpenter()
    lab.healthy(2)
    machine = lab.machine()
    machine.add_pod("web-1", namespace="shop")
    loop = Replica(lab, *flags)
    loop.await_passes(lab)
    consolidate(lab, machine)
    lab.kube.delete("NodeClaim", machine.claim_name)
    loop.await_passes(lab, 2)
    lab.kube.delete("Pod", "web-1", "shop", gracePeriodSeconds=0)
    let_karpenter_finish(lab, machine)
    lab.wait_until(lambda: loop.metric("healer_departures_total", pool="default", cause="Underutilized") == 1)
    assert [line["node"] for line in loop.logged("machine left")] == [machine.name]
    loop.process.kill()
    lab.kube.etcd.delete(lab.kube.etcd.revisions("/registry/events/"))

    for name in (machine.name, machine.claim_name, machine.instance_id, "shop/web-1"):
        said = " ".join(lab.healer("explain", name).stdout.split())
        assert "Karpenter removed it to consolidate (Underutilized). It ran shop/web-1." in said
    [departure] = departures(lab, "web-1")
    assert (departure["machine"], departure["pods"]) == (machine.instance_id, ["shop/web-1"])
    assert departures(lab, "shop/other") == []


def test_a_ghost_that_healer_cleared_had_vanished(lab):
    lab.karpenter()
    lab.healthy(2)
    loop = Replica(lab)
    loop.await_passes(lab)
    dead = ghost(lab)
    lab.wait_until(lambda: is_cleared(dead) and loop.logged("machine left"))
    assert [(each["node"], each["cause"]) for each in departures(lab)] == [(dead.name, "Vanished")]


def test_with_nothing_installed_the_events_answer_and_a_cronjob_keeps_them_once(lab):
    lab.karpenter()
    lab.healthy(2)
    machine = lab.machine()
    consolidate(lab, machine)
    let_karpenter_finish(lab, machine)
    assert "(Underutilized)" in lab.healer("explain", machine.name).stdout and lab.audit_writes() == []

    lab.run(), lab.run()
    lab.kube.etcd.delete(lab.kube.etcd.revisions("/registry/events/"))
    assert [(each["nodeClaim"], each["cause"]) for each in departures(lab)] == [(machine.claim_name, "Underutilized")]
