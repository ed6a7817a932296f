"""What a recorded dry run and a healing run leave to read afterwards, and what a person is told before a repair."""

import json

from tests.e2e.receivers import receiver
from tests.e2e.scenes import changes, ghost, is_deleting, let_karpenter_finish, log_lines, reasons, sick


def history(lab, *args):
    return lab.healer("history", "-o", "json", *args).json


def test_a_recorded_dry_run_tells_a_ghost_a_recovery_and_a_lasting_fault_apart(lab):
    lab.karpenter()
    lab.healthy(12)
    dead, returns, stays = ghost(lab), sick(lab, since="22m", pool="a"), sick(lab, since="3h", pool="b")
    assert lab.run("--dry-run", "--record").code == 0
    returns.recover()
    let_karpenter_finish(lab, dead)
    for pod in dead.pods():
        lab.kube.delete("Pod", pod["metadata"]["name"], "default", gracePeriodSeconds=0)
    lab.run("--dry-run", "--record")

    past = history(lab)
    assert {each["object"]["name"]: (each["rule"], each["ending"]) for each in past["episodes"]} == {
        dead.name: ("ghost-node", "removed"),
        returns.name: ("not-ready-node", "recovered"),
        stays.name: ("not-ready-node", "open"),
    }
    assert (past["totals"]["wouldHaveActed"], past["totals"]["recovered"], past["totals"]["repairs"]) == (3, 1, 0)
    assert [each["after"] for each in past["suggestions"]] == ["25m"]
    pod = returns.pods()[0]["metadata"]["name"]
    assert [each["object"]["name"] for each in history(lab, pod)["episodes"]] == [returns.name]
    assert "set `after: 25m`" in " ".join(lab.healer("history").stdout.split())
    assert changes(lab) == []


def test_a_recorded_dry_run_is_no_sighting_and_spends_no_budget(lab):
    lab.karpenter()
    lab.healthy(6)
    sick(lab)
    stranded = lab.machine(node=False, age="3h", pool="other")
    lab.run("--dry-run", "--record")
    assert not {"sightings", "repairs"} & lab.state().keys()
    assert lab.state()["dryRun"]["sightings"]
    assert reasons(lab.run())[stranded.claim_name] == "SeenOnce"


def test_each_pod_is_named_in_the_log_the_history_and_its_own_namespace(lab):
    dead = lab.machine()
    lab.namespace("shop")
    dead.add_held_volume(name="db-0", namespace="shop")
    dead.terminate()
    dead.set_ready("Unknown", since="1h")
    run = lab.run()
    assert ["shop/db-0"] in [line.get("pods") for line in log_lines(run.stderr)]
    assert [
        each["involvedObject"]["name"] for each in lab.kube.list("Event", "shop", fieldSelector="source=healer")
    ] == ["db-0"]
    lab.healer("pause", "--reason", "an outage")
    past = history(lab, "--since", "30d")
    assert [(each["ending"], each["pods"]) for each in past["episodes"]] == [("healed", ["shop/db-0"])]
    totals = past["totals"]
    assert (totals["nodesRepaired"], totals["podsFreed"], totals["volumesFreed"]) == (1, 1, 1)
    assert [each["reason"] for each in totals["pauses"]] == ["an outage"]


def test_the_prompt_says_what_will_be_destroyed(lab):
    lab.healthy(3)
    node = sick(lab, since="3m", pods=0)
    node.add_pod("trainer-0")
    asked = lab.healer("heal", node.name, "--fail-on-findings", input="n\n")
    said = " ".join(asked.stderr.split())
    assert all(each in said for each in (node.instance_id, "will be terminated", "default/trainer-0", "skip"))
    assert (asked.code, changes(lab)) == (3, [])


def test_heal_now_ends_a_machine_only_if_its_kubelet_is_dead(lab):
    lab.healthy(6)
    silent, talking = sick(lab, pool="a"), sick(lab, pool="b", ready=False, kubelet="alive")
    assert lab.healer("heal", silent.name, "--now", "--yes").code == 0
    following = lab.start("heal", talking.name, "--now", "--yes")
    lab.wait_until(lambda: "It is draining" in following.stderr)
    assert (silent.state(), talking.state()) == ("terminated", "running")


def test_despite_sets_aside_a_pause_for_one_machine_and_is_recorded(lab):
    lab.healthy(6)
    node, protected = sick(lab, pool="a"), sick(lab, pool="b", annotations={"healer/ignore": "true"})
    lab.healer("pause", "--reason", "an outage")
    assert reasons(lab.healer("heal", node.name, "--yes", "-o", "json")) == {node.name: "Paused"}
    assert lab.healer("heal", node.name, "--yes", "--despite", "ignore").code == 2
    for each in (node, protected):
        lab.healer("heal", each.name, "--yes", "--despite", "pause")
    assert is_deleting(node.claim()) and protected.untouched()
    assert "despite" in history(lab)["episodes"][0]["askedBy"]
    assert lab.state()["pause"]


def test_what_needs_a_person_a_pause_and_a_resume_are_each_told_once(lab):
    lab.healthy(3)
    sick(lab, annotations={"karpenter.sh/do-not-disrupt": "true"})
    with receiver(lab) as hook:
        env = {"HEALER_WEBHOOK_URL": hook.url, "HEALER_NAMESPACE": "kube-system"}  # as an installation
        for command in ((), ("pause", "--reason", "an outage"), ("resume",)):
            assert not command or lab.healer(*command).code == 0
            lab.run(env=env), lab.run(env=env)
    told = [each["type"] for _, body in hook.posts for each in json.loads(body)["events"]]
    assert told == ["needs-person", "paused", "resumed"]


def test_pause_status_and_resume_go_on_past_a_cluster_that_is_down(lab):
    file = lab.kubeconfig()
    config = json.loads(file.read_text())
    config["contexts"].insert(0, {"name": "broken", "context": {"cluster": "missing"}})
    file.write_text(json.dumps(config))
    env = {"KUBECONFIG": file}
    paused = lab.healer("pause", "--reason", "an outage", "--all-contexts", env=env)
    assert (paused.code, "broken" in paused.stdout + paused.stderr, "pause" in lab.state()) == (1, True, True)
    assert "an outage" in lab.healer("status", "--all-contexts", env=env).stdout
    lab.healer("resume", "--all-contexts", env=env)
    assert "pause" not in lab.state()


def test_a_healing_run_takes_over_the_cases_that_a_dry_run_left_open(lab):
    lab.karpenter()
    lab.healthy(6)
    dead, returns = ghost(lab), sick(lab)
    lab.run("--dry-run", "--record")
    returns.recover()
    lab.run()
    past = history(lab)
    assert sorted((each["ending"], each["object"]["name"], each["dryRun"]) for each in past["episodes"]) == [
        ("healed", dead.name, False),
        ("recovered", returns.name, True),
    ]
    assert (past["totals"]["wouldHaveActed"], past["totals"]["recovered"], past["totals"]["repairs"]) == (2, 1, 1)


def test_a_recorded_dry_run_sees_a_repair_by_hand_through_and_counts_it_once(lab):
    lab.karpenter()
    lab.healthy(6)
    node = sick(lab, pods=0)
    lab.run("--dry-run", "--record")
    lab.healer("heal", node.name, "--yes")
    lab.run("--dry-run", "--record")
    assert [each["ending"] for each in history(lab)["episodes"]] == ["open"]
    let_karpenter_finish(lab, node)
    for _ in range(2):
        last = lab.run("--dry-run", "--record")
    past = history(lab)
    assert [(each["ending"], each["dryRun"]) for each in past["episodes"]] == [("healed", False)]
    assert (past["totals"]["repairs"], last.json["findings"]) == (1, [])
