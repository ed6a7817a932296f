import json
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.e2e.scenes import (
    CRD,
    NO_REBOOT,
    OVERLAYS,
    ROOMY,
    TAKING_THE_LEASE,
    changes,
    ghost,
    healing,
    hold_lease,
    is_cleared,
    is_deleting,
    let_karpenter_finish,
    sick,
    steps,
    tally,
)
from tests.lab import objects
from tests.lab.clock import ago


def closed_window():
    opens = datetime.now(UTC) + timedelta(hours=3)
    return [{"from": f"{opens:%H}:00", "to": f"{opens:%H}:30"}]


def test_a_zone_that_fails_at_once_opens_its_breaker_and_no_other(lab):
    lab.healthy(16, zone="us-east-1a")
    cut_off = [sick(lab, zone="us-east-1b", pool=f"pool-{number}") for number in range(4)]
    elsewhere = sick(lab, zone="us-east-1a")

    run = lab.run()

    assert [breaker["scope"] for breaker in run.json["breakers"]] == ["zone us-east-1b"]
    assert tally(run) == {"BreakerOpen": 4, "started": 1}
    assert all(node.untouched() for node in cut_off) and is_deleting(elsewhere.claim())


def test_an_open_breaker_holds_an_escalation_but_not_an_old_zombie_or_a_ghost(lab):
    lab.karpenter()
    lab.machine()
    first = sick(lab)
    lab.run()
    cut_off = [sick(lab) for _ in range(3)]
    zombie, dead = sick(lab, claim=False, pods=0, pool="other", since="9d"), ghost(lab)

    run = lab.run(policy=healing("not-ready-node", escalateAfter="0s"))

    assert {run.finding(node.name)["reason"] for node in [first, *cut_off]} == {"BreakerOpen"}
    assert (first.state(), zombie.state(), is_cleared(dead)) == ("running", "terminated", True)


def test_the_floor_lets_a_small_pool_heal_one_node_at_a_time(lab):
    lab.healthy(2)
    nodes = {node.name: node for node in (sick(lab), sick(lab))}

    report, run = lab.report(), lab.run()
    assert tally(report) == {"planned": 1, "PoolLimit": 1}
    assert tally(run) == {"started": 1, "PoolLimit": 1}
    assert [each["object"] for each in report.findings if each["steps"]] == [
        each["object"] for each in run.findings if each["steps"]
    ]

    let_karpenter_finish(lab, next(node for node in nodes.values() if is_deleting(node.claim())))
    assert tally(lab.run()) == {"started": 1, "healed": 1}


def test_the_cooldown_saves_the_stragglers_of_a_pool_that_was_cut_off(lab):
    lab.healthy(9)
    database = [sick(lab, pool="db") for _ in range(3)]
    assert tally(lab.run()) == {"BreakerOpen": 3}

    database[0].recover()
    run = lab.run()
    assert tally(run) == {"BreakerOpen": 2} and "cooling down until" in run.findings[0]["message"]
    assert changes(lab) == []

    lab.edit_state(lambda state: state["breakers"]["pool db"].update(cleared=ago("11m")))
    database[0].set_ready(True, since="11m")
    assert tally(lab.report()) == {"planned": 1, "PoolLimit": 1}


def test_a_mass_failure_between_observing_and_acting_stops_the_disruption(lab):
    others = lab.healthy(4, pods=1)
    node = sick(lab)
    lab.kube_proxy.before(TAKING_THE_LEASE, lambda: [each.set_ready("Unknown") for each in others], times=1)
    assert lab.run().finding(node.name)["reason"] == "BreakerOpen"
    assert changes(lab) == []


def test_separate_processes_share_one_hourly_budget_and_take_turns(lab):
    lab.machine()
    nodes = [sick(lab, pool=f"pool-{number}") for number in range(5)]
    policy = {"limits": ROOMY | {"disruptionsPerHour": 2}}
    # Each wants a different node, so only the shared ledger can stop the third.
    actors = [lab.start("heal", node.name, "--yes", "-o", "json", policy=policy) for node in nodes[:3]]

    assert sum((tally(actor.wait()) for actor in actors), Counter()) == {"started": 2, "HourlyLimit": 1}
    assert tally(lab.run(policy=policy)) == {"started": 2, "HourlyLimit": 3}
    assert sum(is_deleting(node.claim()) for node in nodes) == 2


def test_two_actors_started_together_never_both_write(lab):
    ghosts = [ghost(lab) for _ in range(3)]
    actors = [lab.start("run", "--once", "-o", "json") for _ in range(2)]
    results = [actor.wait() for actor in actors]

    wrote = [any(set(steps(finding)) - {"confirm-gone"} for finding in result.findings) for result in results]
    assert sorted(wrote) == [False, True] and [result.code for result in results] == [0, 0]
    assert all(map(is_cleared, ghosts))


def test_an_actor_that_cannot_get_the_lease_names_the_holder_and_writes_nothing(lab):
    dead = ghost(lab)
    hold_lease(lab, "healer-actor", "someone-else")
    run = lab.run()
    finding = run.finding(dead.name)
    assert (run.code, finding["reason"], "someone-else" in finding["message"]) == (1, "LeaseHeld", True)
    assert lab.audit_writes() == []


def test_a_dead_holders_lease_is_taken_only_after_its_duration_whatever_time_it_bears(lab):
    dead = ghost(lab)
    lab.put(objects.lease("healer-actor", "kube-system", holder="crashed", duration=4, renewed="3h"))
    assert lab.run().finding(dead.name)["outcome"] == "healed"
    watched, taken = (lab.kube_proxy.matching(f"{verb} .*healer-actor")[0].time for verb in ("GET", "PUT"))
    assert taken - watched >= 4
    assert not lab.kube.get("Lease", "healer-actor", "kube-system")["spec"].get("holderIdentity")


@pytest.mark.parametrize("loss", ["taken", "cannot renew"])
def test_an_actor_that_loses_the_lease_stops_writing(lab, loss):
    dead = ghost(lab)

    def lose():
        if loss == "taken":
            hold_lease(lab, "healer-actor", "usurper")
        else:
            lab.kube_proxy.hang("PUT .*/leases/healer-actor")
        time.sleep(4 if loss == "taken" else 11)

    lab.kube_proxy.before(r"GET /api/v1/pods.*nodeName", lose, skip=1, times=1)  # in the middle of a step
    run = lab.run()
    assert (run.code, run.finding(dead.name)["reason"]) == (1, "LeaseLost")
    assert changes(lab) == [("patch", "nodes", dead.name)]


def test_windows_hold_the_start_of_a_disruption_and_a_person_may_set_them_aside(lab):
    lab.machine()
    node, policy = sick(lab), {"windows": closed_window()}
    assert lab.run(policy=policy).finding(node.name)["reason"] == "OutsideWindow"
    assert lab.healer("heal", node.name, "--yes").code == 0 and is_deleting(node.claim())
    lab.run(policy=policy | healing("not-ready-node", escalateAfter="0s"))
    assert node.state() == "terminated"


def test_a_pause_from_a_laptop_reaches_the_installation_in_another_namespace(lab):
    admin = {"token": lab.plane.tokens["admin"]}
    lab.namespace("ops")
    (lab.home / "policy.yaml").write_text("limits: {disruptionsPerHour: 7}")
    lab.run("--namespace", "ops", env={"HEALER_POLICY": lab.home / "policy.yaml"}, **admin)
    dead = ghost(lab)

    paused = lab.healer("pause", "--reason", "network change", "--for", "2h", **admin)
    assert "Paused in ops" in paused.stdout
    assert (
        "admin"
        in lab.run("--namespace", "ops", policy={"limits": {"disruptionsPerHour": 7}}, **admin).finding(dead.name)[
            "message"
        ]
    )
    assert lab.healer("heal", dead.name, "--yes", "-o", "json", **admin).finding(dead.name)["reason"] == "Paused"
    status = lab.healer("status", "-o", "json", **admin).json
    assert (status["namespace"], status["budget"]["hourlyLimit"], "network change" in status["paused"]) == (
        "ops",
        7,
        True,
    )
    assert "disruptionsPerHour: 7" in lab.healer("policy", "show", **admin).stdout
    assert dead.untouched()

    lab.healer("resume", **admin)
    lab.run(policy={}, **admin)
    assert is_cleared(dead) and lab.state() is None
    assert json.loads(lab.state("ops")["installation"]["policy"])["limits"]["disruptionsPerHour"] == 7
    assert "ago: repaired Node" in lab.healer("status", **admin).stdout


def test_with_several_installations_a_laptop_refuses_to_heal(lab):
    admin = {"token": lab.plane.tokens["admin"]}
    lab.namespace("one"), lab.namespace("two")
    lab.run("--namespace", "one", **admin)
    lab.edit_state(lambda _: lab.state("one"), "two")
    dead = ghost(lab)
    result = lab.run(**admin)
    assert (result.code, "one, two" in result.stderr) == (2, True)
    assert lab.report(**admin).code == 0 and dead.untouched()


def test_a_pause_stops_a_pass_that_is_under_way_and_lapses_by_itself(lab):
    dead = ghost(lab)
    pause = {"reason": "now", "by": "someone", "at": ago()}
    lab.kube_proxy.after(
        "PATCH /api/v1/nodes/", lambda: lab.edit_state(lambda state: state.update(pause=pause)), times=1
    )
    assert lab.run().finding(dead.name)["reason"] == "Paused" and len(dead.pods()) == 1

    lab.edit_state(lambda state: state["pause"].update(until=ago("1s")))
    assert lab.run().finding(dead.name)["outcome"] == "healed"


def test_a_newer_healers_state_stops_everything_and_is_never_overwritten(lab):
    lab.karpenter()
    lab.machine()
    sick(lab), ghost(lab)
    lab.edit_state(lambda _: {"version": 99})
    run = lab.run()
    assert (run.code, tally(run), changes(lab)) == (1, {"StateDamaged": 2}, [])
    assert (lab.healer("pause", "--reason", "x").code, lab.state()) == (1, {"version": 99})


def test_damaged_state_blocks_disruptions_and_is_not_overwritten(lab):
    lab.karpenter()
    lab.machine()
    node, dead, state = sick(lab), ghost(lab), {"version": 1, "breakers": 3}
    lab.edit_state(lambda _: state)
    run = lab.run()
    assert (run.code, run.finding(node.name)["reason"]) == (1, "StateDamaged")
    assert lab.state() == state and node.untouched() and is_cleared(dead)


def test_a_mistyped_pause_holds_and_a_person_can_still_pause_and_resume(lab):
    dead = ghost(lab)
    lab.healer("pause", "--reason", "an outage", "--for", "1h")
    lab.edit_state(lambda state: state["pause"].update(until="tomorrow"))
    assert (tally(lab.run()), dead.untouched()) == ({"Paused": 1}, True)
    assert lab.healer("pause", "--reason", "still an outage").code == 0
    assert "tomorrow" in lab.kube.get("ConfigMap", "healer-state", "kube-system")["data"]["damaged.json"]
    assert (lab.healer("resume").code, tally(lab.run())) == (0, {"healed": 1})


def test_a_version_1_state_is_obeyed(lab):
    dead = ghost(lab)
    lab.edit_state(lambda _: json.loads((Path(__file__).parents[1] / "fixtures" / "state-v1.json").read_text()))
    assert "storage migration" in lab.run().finding(dead.name)["message"]
    assert len(lab.state()["history"]) == 1


@pytest.mark.parametrize("sign", ["scaled to zero", "gone", "is being deleted"])
def test_healer_stands_back_during_an_uninstall(lab, sign):
    lab.machine()
    lab.karpenter(gates="NodeOverlay=true")
    lab.run()
    if sign == "scaled to zero":
        lab.karpenter(replicas=0, gates="NodeOverlay=true")
    elif sign == "gone":
        lab.kube.delete("Deployment", "karpenter", "kube-system")
    else:
        lab.kube.delete(CRD, "nodeclaims.karpenter.sh")
    lab.remove_crd("nodepools.karpenter.sh"), lab.remove_crd(OVERLAYS)
    node, dead = sick(lab, claim=False, pool=None), ghost(lab, claim=False, pool=None)

    run = lab.run(policy=healing("missing-crd", after="0s"))

    for name in (node.name, "nodepools.karpenter.sh"):
        assert (run.finding(name)["reason"], sign in run.finding(name)["message"]) == ("UninstallUnderWay", True)
    assert node.untouched() and is_cleared(dead)
    if sign == "gone":
        lab.healer("resume", "--forget-controller")
        assert lab.report(policy=NO_REBOOT).finding(node.name)["reason"] == "CannotBeReplaced"  # for its CRDs alone


def test_heal_shows_its_steps_asks_and_records_who_asked(lab):
    lab.machine()
    rogue, other = lab.machine(claim=False, age="1m", pods=1), ghost(lab)
    admin = {"token": lab.plane.tokens["admin"]}

    declined, unanswered = (lab.healer("heal", rogue.name, input=answer, **admin) for answer in ("n\n", ""))
    assert "evict its pods" in declined.stderr and (declined.code, unanswered.code) == (0, 2)
    assert rogue.untouched()

    assert lab.healer("heal", rogue.instance_id, input="y\n", **admin).code == 0
    assert is_deleting(rogue.pods()[0]) and other.untouched()
    assert lab.state()["history"][0]["askedBy"] == "admin"
    events = lab.kube.list("Event", "default", fieldSelector="source=healer")
    assert ["asked for by admin" in event["message"] for event in events] == [True] * 3

    lab.kube.delete("Pod", rogue.pods()[0]["metadata"]["name"], "default", gracePeriodSeconds=0)
    lab.run()  # goes on with what a person began, though the rule only reports
    assert rogue.state() == "terminated"


def test_heal_never_sets_aside_a_safety_rule_and_refuses_a_healthy_or_unknown_name(lab):
    healthy, alive = lab.machine(), ghost(lab, kubelet="alive")
    assert lab.healer("heal", alive.name, "--yes", "-o", "json").finding(alive.name)["reason"] == "KubeletAlive"
    assert "no rule finds fault" in " ".join(lab.healer("heal", healthy.name, "--yes").stdout.split())
    unknown = lab.healer("heal", healthy.claim_name[:-1], "--yes")
    assert (unknown.code, healthy.claim_name in unknown.stderr) == (2, True)
    assert changes(lab) == []
