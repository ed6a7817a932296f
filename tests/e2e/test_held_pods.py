"""A pod that a sick machine holds comes back soon, by one command if need be, or a person hears of it."""

import json
import os
import pty
import signal
import subprocess

import pytest

from tests.e2e.receivers import receiver
from tests.e2e.scenes import changes, is_cleared, on_cloud, reasons, sick, steps, stuck_database
from tests.lab import chart, objects
from tests.lab.command import HEALER

OWN_DISK = [{"hostPath": {"path": "/mnt/data"}}]


def said(text):
    return " ".join(text.split())


def reboots(lab):
    return [each for each in changes(lab) if "RebootInstances" in each or "/restart" in each]


def install_a_dry_run(lab):
    [policy] = (each for each in chart.render({}, namespace="kube-system") if each["kind"] == "ConfigMap")
    lab.kube.create(policy)


def test_a_held_pods_machine_is_ended_at_minute_five_and_one_that_holds_none_waits(lab):
    lab.karpenter()
    lab.healthy(12)
    database, web = stuck_database(lab), sick(lab, since="15m", pool="web")
    run = lab.run()
    assert steps(run.finding(database.name)) == ["cordon", "delete-nodeclaim", "terminate-instance"]
    assert (run.finding(database.name)["heldPods"], reasons(run)[web.name]) == (["shop/orders-0"], "TooRecent")
    assert reasons(lab.run())[database.name] == "healed"
    assert is_cleared(database) and database.attachments() == [] and web.untouched()


def test_a_machine_with_data_is_rebooted_once_and_is_healed_when_it_is_back(lab):
    lab.karpenter()
    lab.healthy(3)
    database = stuck_database(lab, volumes=OWN_DISK)
    assert steps(lab.run().finding(database.name)) == ["reboot-instance"]
    assert lab.run().finding(database.name)["stage"] == "reboot"
    database.note_boot()
    database.recover()
    assert reasons(lab.run()) == {database.name: "started"}  # its pod does not run yet
    database.add_pod("orders-0", namespace="shop", owner="StatefulSet", volumes=OWN_DISK)
    assert reasons(lab.run()) == {database.name: "healed"}
    assert [each.line for each in lab.ec2_proxy.writes] == [f"RebootInstances InstanceId.1={database.instance_id}"]
    assert database.untouched()


@pytest.mark.parametrize(("status", "code"), [(403, "UnauthorizedOperation"), (503, "Unavailable")])
def test_a_reboot_that_fails_is_not_asked_for_again_and_a_person_gets_the_right_and_the_command(lab, status, code):
    lab.karpenter()
    lab.healthy(3)
    database = stuck_database(lab, volumes=OWN_DISK)
    lab.ec2_proxy.fail("RebootInstances", status, code=code)
    for _ in range(2):
        finding = lab.run().finding(database.name)
        assert (finding["reason"], "ec2:RebootInstances" in finding["next"]) == ("RebootFailed", True)
    assert f"--instance-ids {database.instance_id}" in finding["next"] and len(reboots(lab)) == 1


def test_doctor_names_the_right_to_reboot_only_where_the_policy_reboots(lab):
    lab.karpenter()
    lab.machine()
    lab.ec2_proxy.fail("RebootInstances", 403, code="UnauthorizedOperation")
    denied = lab.healer("doctor")
    assert (denied.code, "Allow ec2:RebootInstances" in said(denied.stdout)) == (1, True)
    assert lab.healer("doctor", policy={"rules": {"not-ready-node": {"reboot": False}}}).code == 0


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_heal_reboot_reboots_and_goes_no_further(lab, cloud):
    on_cloud(lab, cloud)
    lab.healthy(3, cloud=cloud)
    node = sick(lab, cloud=cloud, since="2m")
    assert lab.healer("heal", node.name, "--reboot", "--yes").code == 0
    lab.run()
    assert changes(lab) == reboots(lab) and len(changes(lab)) == 1 and node.untouched()


def test_azure_is_never_asked_for_a_reboot_unless_a_person_asks(lab):
    on_cloud(lab, "azure")
    lab.healthy(3, cloud="azure")
    node = sick(lab, cloud="azure")
    lab.put(objects.local_volume("data", node.name))
    finding = lab.run().finding(node.name)
    assert (finding["reason"], "--reboot" in finding["next"], lab.arm_proxy.writes) == ("LocalVolume", True, [])
    assert node.is_only_defended()


def test_explain_leads_with_the_one_command_which_frees_the_volume_beside_a_dry_run_installation(lab):
    install_a_dry_run(lab)
    lab.karpenter()
    lab.healthy(3)
    database = stuck_database(lab)
    lead = said(lab.healer("explain", "shop/orders-0").stdout.split("\n\n")[0])
    assert lead.startswith("shop/orders-0 is down: its node has been silent for 7m")
    assert lead.endswith("nothing will happen by itself. Get it back now: `healer heal shop/orders-0 --now`.")

    healed = lab.healer("heal", "shop/orders-0", "--now", "-o", "json", input="y\n")
    assert (healed.code, reasons(healed)) == (0, {database.name: "healed"})
    assert "Held: shop/orders-0" in said(healed.stderr) and "healer cordoned the Node" in healed.stderr
    assert is_cleared(database) and database.attachments() == []


def test_an_interrupted_heal_says_what_is_left_and_how_to_go_on(lab):
    install_a_dry_run(lab)
    lab.karpenter()
    lab.healthy(3)
    database = stuck_database(lab)
    lab.ec2.terminate_slowly(database.instance_id)
    process = lab.start("heal", "shop/orders-0", "--now", "--yes")
    lab.wait_until(lambda: "healer cordoned the Node" in process.stderr)
    process.send_signal(signal.SIGINT)
    result = process.wait()
    assert (result.code, "What is left" in said(result.stdout), len(database.attachments())) == (1, True, 1)
    assert f"`healer heal {database.name} --wait`" in said(result.stdout)

    lab.ec2.terminate(database.instance_id)
    assert lab.healer("heal", database.name, "--wait", "--yes").code == 0 and database.attachments() == []


def test_a_blocked_heal_exits_3(lab):
    lab.healthy(3)
    node = sick(lab, annotations={"karpenter.sh/do-not-disrupt": "true"})
    assert (lab.healer("heal", node.name, "--yes").code, changes(lab)) == (3, [])


@pytest.mark.parametrize(("answer", "is_healed"), [("n", False), ("y", True)])
def test_at_a_terminal_run_once_asks_before_it_heals_a_dry_run_installation(lab, answer, is_healed):
    install_a_dry_run(lab)
    dead = lab.machine(ready="Unknown", instance="terminated", pods=1)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    command = [HEALER, "run", "--once"]
    done = subprocess.run(command, env=lab.environment(), stdin=terminal, capture_output=True, text=True, check=True)
    os.close(keyboard), os.close(terminal)
    assert ("is a dry run, and this would really repair" in done.stderr, is_cleared(dead)) == (True, is_healed)


def test_a_pod_held_for_a_quarter_of_an_hour_gets_one_warning_event_as_does_its_node(lab):
    def warnings():
        found = lab.kube.list("Event", fieldSelector="reason=HealerNeedsAPerson,type=Warning")
        return sorted((each["metadata"]["namespace"], each["involvedObject"]["name"]) for each in found)

    lab.karpenter()
    lab.healthy(12)
    protected = {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
    overdue = stuck_database(lab, since="21m", **protected)
    sick(lab, since="10m", pool="b", pods=0, **protected).add_pod("new-0", owner="StatefulSet", terminating="5m")
    lab.run(), lab.run()
    assert (warnings(), changes(lab)) == ([("default", overdue.name), ("shop", "orders-0")], [])


def test_each_team_hears_of_its_own_pods_with_the_next_step(lab):
    lab.karpenter()
    lab.healthy(12)
    protected = {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
    stuck_database(lab, since="2h", pool="shop", **protected)
    sick(lab, pool="ci", **protected)
    policy = {"notifications": [{"selector": "karpenter.sh/nodepool=shop", "urlFrom": "SHOP_URL"}]}
    with receiver(lab) as hook:
        env = {"HEALER_WEBHOOK_URL": f"{hook.url}/all", "SHOP_URL": f"{hook.url}/shop"}
        lab.run(policy=policy, env=env), lab.run(policy=policy, env=env)
    heard = {path: json.loads(body)["events"] for path, body in hook.posts}
    assert (len(hook.posts), sorted(each["pool"] for each in heard["/all"])) == (2, ["ci", "shop"])
    [notice] = heard["/shop"]
    assert (notice["pods"], "annotation" in notice["next"], notice in heard["/all"]) == (["shop/orders-0"], True, True)
