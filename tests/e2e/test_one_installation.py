"""A laptop and the chart share one policy, one pause and one hourly limit, whichever came first."""

from tests.e2e.scenes import changes, charges, ghost, is_cleared, reasons, sick
from tests.e2e.test_chart_pod import NAMESPACE, Pod

REPORT_ONLY = {"rules": {"not-ready-node": {"mode": "report"}}}


def as_admin(lab):
    return {"token": lab.plane.tokens["admin"]}


def test_a_laptops_state_gives_way_to_the_chart_and_hands_over_its_budget(lab):
    lab.karpenter()
    lab.healthy(6)
    assert lab.healer("heal", sick(lab).name, "--yes").code == 0
    pod = Pod(lab, {"kind": "CronJob", "dryRun": False})
    assert pod.start().wait().code == 0
    assert len(charges(lab, NAMESPACE)) == 1

    assert lab.healer("pause", "--reason", "an outage", **as_admin(lab)).code == 0
    dead = ghost(lab)
    assert reasons(pod.start().wait())[dead.name] == "Paused"
    assert lab.healer("resume", **as_admin(lab)).code == 0
    assert reasons(pod.start().wait())[dead.name] == "healed"


def test_a_pause_from_before_the_chart_holds(lab):
    assert lab.healer("pause", "--reason", "an outage").code == 0
    dead = ghost(lab)
    assert reasons(Pod(lab, {"kind": "CronJob", "dryRun": False}).start().wait()) == {dead.name: "Paused"}


def test_a_laptop_follows_the_policy_of_a_chart_that_has_never_run(lab):
    lab.karpenter()
    lab.healthy(3)
    node = sick(lab)
    Pod(lab, {"kind": "CronJob", "policy": REPORT_ONLY})
    assert reasons(lab.run(**as_admin(lab))) == {node.name: "reported"}
    assert node.untouched()


def test_one_runs_flags_end_with_that_run(lab):
    lab.healthy(3)
    assert lab.run(policy={"rules": {"ghost-node": {"mode": "report"}}}).code == 0
    lab.run("--cluster-name", "typo")
    dead = ghost(lab)
    run = lab.run()
    assert (reasons(run), is_cleared(dead)) == ({dead.name: "healed"}, True)
    assert "typo" not in run.stdout


def test_two_installations_warn_of_each_other_and_both_are_paused(lab):
    pod = Pod(lab, {"kind": "CronJob", "dryRun": False})
    other = Pod(lab, {"kind": "CronJob"}, "healer-2")
    assert lab.healer("pause", "--reason", "an outage", **as_admin(lab)).code == 0
    assert all(lab.state(namespace)["pause"]["reason"] == "an outage" for namespace in (NAMESPACE, "healer-2"))

    refused = lab.run(**as_admin(lab))
    assert (refused.code, "--namespace" in refused.stderr) == (2, True)
    other.start().wait()
    assert any("also installed in healer-2." in each for each in pod.start().wait().json["warnings"])
    assert any("also installed in healer." in each for each in other.start().wait().json["warnings"])


def test_status_and_history_work_in_the_dry_run_pod(lab):
    dead = ghost(lab)
    pod = Pod(lab, {"kind": "CronJob"})
    pod.start().wait()
    assert pod.exec("status").code == 0
    assert dead.name in pod.exec("history").stdout
    assert changes(lab) == []


def test_a_pods_flags_stick_only_where_they_are_all_that_it_has(lab):
    def stored_policy():
        return lab.state(NAMESPACE)["installation"]["policy"]

    pod = Pod(lab, {"kind": "CronJob", "dryRun": False})
    pod.start().wait()
    before = stored_policy()
    lab.run(env=pod.env, policy=REPORT_ONLY)
    assert stored_policy() == before
    lab.run(env=pod.env | {"HEALER_POLICY": None}, policy=REPORT_ONLY)
    assert stored_policy() != before


def test_a_namespace_where_healer_is_not_installed_is_refused(lab):
    node = sick(lab)
    lab.namespace("shop")
    Pod(lab, {"kind": "CronJob"})
    refused = lab.healer("heal", node.name, "--yes", "--namespace", "shop", **as_admin(lab))
    assert (refused.code, f"installed in {NAMESPACE}" in refused.stderr) == (2, True)
    assert node.untouched() and lab.state("shop") is None
