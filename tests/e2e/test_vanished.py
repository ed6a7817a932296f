"""What a Node that has gone leaves behind, and repairs that Karpenter finishes."""

import pytest

from tests.lab import objects

from .scenes import changes, ghost, healing, is_deleting, log_lines, minutes_pass, on_cloud, reasons, sick, steps


def database(lab, make=ghost, **options):
    machine = make(lab, **options)
    machine.add_volume()
    return machine


def is_freed(machine):
    return not machine.pods() and all(map(is_deleting, machine.attachments()))


def detach(lab, machine):
    for each in machine.attachments():
        lab.kube.patch("VolumeAttachment", each["metadata"]["name"], {"metadata": {"finalizers": None}})


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_cronjob_that_never_saw_the_node_frees_its_pod_and_volume(lab, cloud):
    on_cloud(lab, cloud)
    lab.healthy(2, cloud=cloud)
    machine = database(lab, cloud=cloud)
    machine.lose_node()

    finding = lab.run().finding(machine.name)

    assert (finding["rule"], finding["outcome"]) == ("ghost-node", "started")
    assert steps(finding) == ["confirm-gone", "force-delete-pods", "delete-volumeattachment"]
    assert is_freed(machine)
    assert [each["metadata"]["finalizers"] for each in machine.attachments()] == [[objects.ATTACHER_FINALIZER]]
    assert machine.node() is None
    detach(lab, machine)
    assert lab.run().outcomes == {machine.name: ("ghost-node", "healed", None)}
    assert lab.run().outcomes == {}


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_machine_that_lost_its_node_and_still_runs_is_not_touched(lab, cloud):
    on_cloud(lab, cloud)
    lab.healthy(2, cloud=cloud)
    machine = database(lab, sick, cloud=cloud, since="5m")
    lab.run()
    machine.lose_node()

    result = lab.run(policy=healing("stuck-volume", after="0s"))

    assert "NameInUse" in reasons(result).values()
    assert machine.untouched()
    assert changes(lab) == []


@pytest.mark.parametrize("successor", [{}, {"node": False}, {"node": False, "claim": False, "karpenter": False}])
def test_a_new_machine_with_the_old_name_is_not_touched(lab, successor):
    lab.healthy(2)
    old = database(lab)
    old.lose_node()
    lab.machine(old.name, age="1m", **successor)

    lab.run()

    assert changes(lab) == []


@pytest.mark.parametrize("returns", [True, False])
def test_an_azure_vm_that_takes_the_name_after_the_listing_keeps_the_volume(lab, returns):
    on_cloud(lab, "azure")
    lab.healthy(2, cloud="azure")
    attachment = lab.attachment("gone-node", age="3h")["metadata"]["name"]
    lab.run()
    minutes_pass(lab, 11)
    if returns:
        lab.arm_proxy.after(r"/virtualMachines\?", lambda: lab.arm.create("gone-node"), times=1)

    finding = lab.run(policy=healing("stuck-volume")).finding(attachment)

    assert (finding["reason"], len(changes(lab))) == (("NameInUse", 0) if returns else (None, 1))


def test_pods_alone_are_freed_once_an_earlier_pass_has_seen_their_node(lab):
    lab.healthy(2)
    machine, ignored = sick(lab, since="2m"), sick(lab, since="2m", annotations={"healer/ignore": "true"})
    lab.run()
    for each in (machine, ignored):
        each.terminate()
        each.lose_node()

    assert reasons(lab.run()) == {machine.name: "healed", ignored.name: "Ignored"}
    assert not machine.pods()
    assert ignored.untouched()


def test_stuck_volume_counts_from_when_the_node_went(lab):
    lab.healthy(2)
    name = lab.attachment("gone", age="30d")["metadata"]["name"]

    assert reasons(lab.run()) == {name: "TooRecent"}
    minutes_pass(lab, 11)
    assert reasons(lab.run()) == {name: "reported"}


@pytest.mark.parametrize("has_ghost_bug", [False, True])
def test_the_loop_frees_a_reclaimed_database_whoever_removes_its_node(lab, has_ghost_bug):
    lab.healthy(2)
    machine = lab.machine(pods=1)
    machine.add_held_volume()
    loop = lab.start("run", env={"HEALER_INTERVAL": "1h", "HEALER_LISTEN": "127.0.0.1:0"})
    lab.wait_until(lambda: "pass ended" in loop.stderr)
    lab.imitation.has_ghost_bug = has_ghost_bug

    # Its Lease is too fresh for healer to act while the Node is there, unless Karpenter leaves it there.
    machine.set_ready("Unknown", kubelet="dead" if has_ghost_bug else "alive")
    machine.terminate()
    lab.imitation.machines.append(machine)
    if not has_ghost_bug:
        lab.wait_until(lambda: machine.node() is None)
        machine.lose_node()

    lab.wait_until(lambda: not machine.pods() and not machine.attachments() and not machine.claim(), 60)
    lab.wait_until(lambda: "healed" in [line.get("outcome") for line in log_lines(loop.stderr)], 60)


def test_a_dead_kubelets_repair_is_followed_until_its_volume_is_free(lab):
    lab.healthy(3)
    machine = database(lab, sick)
    lab.imitation.machines.append(machine)

    assert lab.run().outcomes == {machine.name: ("not-ready-node", "started", None)}
    lab.wait_until(lambda: machine.claim() is None)
    assert lab.run().outcomes == {machine.name: ("ghost-node", "started", None)}
    assert is_freed(machine)
    detach(lab, machine)

    assert lab.report().findings == []
    assert lab.run().outcomes == {machine.name: ("not-ready-node", "healed", None)}
    assert lab.state()["history"][-1]["outcome"] == "healed"
    assert lab.run().findings == []


def test_a_repair_without_effect_asks_for_a_person(lab):
    lab.healthy(3)
    machine = sick(lab)
    lab.run()
    lab.ec2.hold_shutting_down(machine.instance_id)

    assert reasons(lab.run()) == {machine.name: "started"}
    lab.edit_state(lambda state: state["repairs"][0].update(since=objects.ago("31m")))
    finding = lab.run().finding(machine.name)
    assert finding["reason"] == "NeedsPerson"
    assert "shutting-down" in finding["message"]
