"""An operator's jobs, with the names and flags that they would type."""

import re
import shlex

import pytest

from tests.e2e.scenes import changes, ghost, is_cleared, reasons, sick, stuck_database
from tests.lab import objects


def workload(lab, kind, name, namespace="shop"):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": {"spec": objects.pod(name, None)["spec"]}}
    lab.put(objects.resource("apps/v1", kind, objects.metadata(name, namespace), spec=spec))


def dead_with(lab, pod, namespace="shop"):
    machine = ghost(lab, pods=0)
    machine.add_pod(pod, namespace=namespace, owner="StatefulSet", labels={"app": "orders"})
    return machine


@pytest.mark.parametrize("name", ["sts/orders -n shop", "shop/orders", "orders -n shop", "orders-0 -n shop", "{short}"])
def test_heal_takes_the_names_that_people_type_and_keeps_its_state_at_home(lab, name):
    lab.healthy(3)
    workload(lab, "StatefulSet", "orders")
    meant = dead_with(lab, "orders-0")
    other = dead_with(lab, "orders-0", namespace="staging")
    name = name.format(short=meant.name.partition(".")[0]).split()

    assert lab.healer("explain", *name).stdout.startswith("shop/orders-0 is down")
    assert lab.healer("heal", *name, "--yes").code == 0
    assert is_cleared(meant)
    assert other.untouched()
    assert lab.state("shop") is None
    assert [each["object"]["name"] for each in lab.healer("history", *name, "-o", "json").json["episodes"]] == [
        meant.name
    ]


def test_a_workload_on_two_sick_machines_is_no_choice_of_one(lab):
    lab.healthy(9)
    workload(lab, "StatefulSet", "orders")
    dead_with(lab, "orders-0")
    dead_with(lab, "orders-1")
    refused = lab.healer("heal", "sts/orders", "--yes")
    assert (refused.code, changes(lab)) == (2, [])
    assert "shop/orders-0, shop/orders-1" in refused.stderr


def test_a_deployment_without_pods_is_not_called_well(lab):
    lab.healthy(1)
    workload(lab, "Deployment", "web")
    assert "It has no pod" in lab.healer("explain", "deploy/web").stdout


def test_a_suggested_command_works_as_it_is_and_shows_stages_and_the_timeline_follows(lab):
    lab.karpenter()
    lab.healthy(11)
    machine = stuck_database(lab, since="6m")
    context = lab.kubectl("config", "current-context").strip()
    (finding,) = lab.report("--context", context).json["findings"]
    (command,) = re.findall("`healer (.*)`", finding["next"])
    assert command == f"heal shop/orders-0 --now --context {context}"

    healing = lab.start(*shlex.split(command), input="y\n")
    healed = healing.wait(120)
    said = " ".join(healed.stdout.split())
    assert healed.code == 0
    assert f"terminated {machine.instance_id}" in said
    assert "shop/orders-0 and 1 volume are free" in said
    assert "No machine is ended" not in said
    assert "can repair" not in said
    assert "healer cordoned the Node" in healed.stderr
    assert "step done" not in healed.stderr

    lab.pod("orders-0", "elsewhere", namespace="shop")
    ready = {"conditions": [objects.condition("Ready", True, 0)]}
    lab.kube.patch("Pod", "orders-0", {"status": ready}, "shop", "status")
    lab.run()
    lab.kube.delete("Pod", "orders-0", "shop", gracePeriodSeconds=0)
    history = lab.healer("history", "shop/orders-0", "-o", "json").json
    assert [(each["node"], each["cause"]) for each in history["departures"]] == [(machine.name, "Healer")]
    assert "healer removed it" in lab.healer("explain", machine.name).stdout
    timeline = history["timeline"]
    story = " | ".join(f"{each['source']}: {each['text']}" for each in timeline)
    parts = ["The last heartbeat", "turned NotReady", ": Cordoned", ": Terminated", "shop/orders-0 was Ready again"]
    assert sorted(parts, key=story.index) == parts
    assert len(re.findall(r"healer: Was asked to repair it by \S+ \| healer: Cordoned", story)) == 1
    for form, row in (("markdown", "| {} |"), ("html", "<td>{}</td>")):
        assert row.format(timeline[0]["at"]) in lab.healer("history", "shop/orders-0", "-o", form).stdout.replace(
            "\\", ""
        )

    before = lab.healer("history", "shop/orders-0", "--until", objects.ago("1h"), "-o", "json")
    assert before.json["timeline"] == []
    assert lab.healer("history", "--since", "1h", "--until", "2h").code == 2


def test_a_pause_for_maintenance_clears_dead_machines_and_never_weakens_a_full_one(lab):
    lab.karpenter()
    lab.healthy(11)
    dead = ghost(lab)
    kept = sick(lab)
    assert lab.healer("pause", "--reason", "maintenance", "--replacements-only").code == 0
    assert reasons(lab.run()) == {dead.name: "healed", kept.name: "Paused"}
    assert "ends and reboots no machine" in lab.healer("status").stdout

    lab.healer("pause", "--reason", "an outage")
    assert lab.healer("pause", "--reason", "maintenance", "--replacements-only").code != 0
    assert lab.state()["pause"]["reason"] == "an outage"


def test_status_and_report_go_by_pool(lab):
    lab.karpenter()
    lab.healthy(6)
    ghost(lab)
    spared = ghost(lab, pool="gpu")
    policy = {"overrides": [{"selector": "karpenter.sh/nodepool=gpu", "mode": "report"}]}
    pools = lab.healer("status", "-o", "json", policy=policy).json["pools"]
    assert {each["name"]: each["mode"] for each in pools} == {"default": "heal", "gpu": "report"}
    assert reasons(lab.report("--pool", "gpu", policy=policy)) == {spared.name: "reported"}
    assert "Did you mean gpu?" in lab.healer("report", "--pool", "gpus").stderr
