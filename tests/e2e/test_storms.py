"""A batch cluster that has run out of capacity, and an API server in trouble."""

import json

from tests.e2e.receivers import receiver
from tests.e2e.scenes import ghost, is_cleared, sick
from tests.e2e.test_chart_pod import Pod
from tests.e2e.test_loop import Replica
from tests.lab import objects
from tests.lab.long_names import longest

PAGES_OF_EVENTS = r"GET /api/v1/namespaces/default/events\?.*limit="
WRITES_OF_EVENTS = r"POST /api/v1/namespaces/[^/]+/events"


def answer_with(lab, match, items):
    """Storing so many in etcd would take minutes. The `flood` benchmark does that."""
    items = [{"metadata": item["metadata"]} | item for item in items]
    body = json.dumps({"metadata": {"resourceVersion": "1"}, "items": items}, separators=(",", ":"))
    lab.kube_proxy.fail(match, 200, body=body)


def test_a_flood_of_pending_pods_and_their_events_is_counted_and_a_ghost_is_cleared(lab):
    lab.healthy(3)
    dead = ghost(lab)
    pods = [objects.pending_pod(longest(number), namespace=longest("batch", 63)) for number in range(15_000)]
    odd = objects.pending_pod("young", pool="absent", since="20m")
    answer_with(lab, r"GET /api/v1/pods\?.*Pending", [*pods, odd])
    said = "Failed to schedule pod, all available instance types exceed limits for nodepool " + "x" * 10_000
    events = [objects.event("FailedScheduling", pod, said) for pod in pods[:2000]]
    answer_with(lab, r"GET /api/v1/events\?.*FailedScheduling", events)

    result = lab.run()
    counts = {each["cause"]: each["podCount"] for each in result.findings if each["rule"] == "pending-pods"}
    assert counts == {"PoolAtLimit": 15_000, "NoMatchingPool": 1}
    assert [any(words in each for each in result.json["warnings"]) for words in ("are Pending", "many Events")] == [
        True
    ] * 2
    assert is_cleared(dead)


def test_events_that_never_answer_fail_no_other_source(lab):
    lab.healthy(4)
    dead, silent = ghost(lab), sick(lab)
    lab.kube_proxy.hang(PAGES_OF_EVENTS)
    result = lab.run(env={"HEALER_PASS_TIMEOUT": "80s"})
    assert [each["name"] for each in result.json["sources"] if not each["ok"]] == ["kubernetes/events"]
    assert is_cleared(dead)
    assert silent.untouched()
    assert "Events" in result.finding(silent.name)["message"]


def test_a_ghost_is_cleared_while_the_first_event_about_it_still_waits_for_its_answer(lab):
    lab.healthy(4)
    dead = ghost(lab)
    lab.kube_proxy.hang(WRITES_OF_EVENTS)
    result = lab.run(env={"HEALER_TIMEOUT": "10m"})
    assert (result.code, is_cleared(dead)) == (0, True)
    unanswered = len(lab.kube_proxy.matching(WRITES_OF_EVENTS))
    assert any(each.startswith(f"Up to {unanswered} Kubernetes Events") for each in result.json["warnings"])


def test_a_list_of_events_that_failed_halfway_goes_on_from_its_last_page(lab):
    node = lab.machine().node()
    lab.kube.put_in_etcd(*(objects.event("Starting", node, kind="Normal") for _ in range(2100)))
    lab.kube_proxy.fail(PAGES_OF_EVENTS + ".*continue=", 500, times=3, skip=1)
    loop = Replica(lab, "--dry-run")
    lab.wait_until(lambda: any(each["complete"] for each in loop.logged("pass ended")))
    assert not loop.logged("pass ended")[0]["complete"]
    assert sum("continue=" not in each.line for each in lab.kube_proxy.matching(PAGES_OF_EVENTS)) == 1


def test_the_loop_gives_up_an_endless_list_of_pods_events_and_says_that_it_has_only_some(lab):
    lab.healthy(1)
    lab.put(objects.pending_pod("waiting"))
    revision = lab.kube.request("GET", "/api/v1/events?limit=1")["metadata"]["resourceVersion"]
    for number in reversed(range(40)):
        page = {"metadata": {"continue": f"page{number}x", "resourceVersion": revision}, "items": []}
        asked = f"continue=page{number - 1}x" if number else "limit="
        lab.kube_proxy.fail(rf"GET /api/v1/events\?.*{asked}", 200, body=page)
    loop = Replica(lab, "--dry-run", "--status-page")
    loop.await_passes(lab, 2)
    assert len(lab.kube_proxy.matching(r"GET /api/v1/events\?.*limit=")) == 30
    assert loop.logged("pass ended")[-1]["complete"]
    assert "many Events" in loop.ask("/")[1]


def test_every_counter_that_a_repair_raises_is_there_at_zero_before_it(lab):
    machine, *_ = lab.healthy(3, pods=1)
    loop = Replica(lab)
    loop.await_passes(lab)

    def counters():
        return {(each.name, str(each.labels)): each.value for each in loop.samples() if each.name.endswith("_total")}

    before = counters()
    machine.terminate()
    machine.set_ready("Unknown", since="5m")
    lab.wait_until(lambda: is_cleared(machine) and loop.metric("healer_repairs_total", rule="ghost-node"))
    lab.wait_until(lambda: any(value for (name, _), value in counters().items() if name == "healer_departures_total"))
    assert counters().keys() == before.keys()


def test_a_webhook_that_takes_six_seconds_gets_each_notice_once(lab):
    ghost(lab)
    with receiver(lab) as webhook:
        webhook.takes = 6
        for _ in range(2):
            lab.run(env={"HEALER_WEBHOOK_URL": webhook.url})
    assert (len(webhook.posts), lab.state().get("outbox")) == (1, None)


def test_doctor_names_a_quota_that_leaves_no_room_for_its_records(lab):
    lab.healthy(1)
    assert lab.healer("doctor").code == 0
    amounts = {"configmaps": "5"}
    quota = {"spec": {"hard": amounts}, "status": {"hard": amounts, "used": amounts}}
    lab.put(objects.resource("v1", "ResourceQuota", objects.metadata("few", "kube-system"), **quota))

    def failures():
        checks = lab.healer("doctor", "-o", "json").json["checks"]
        return [each["detail"] for each in checks if each["result"] == "failed"]

    try:
        (failure,) = lab.wait_until(failures)
    finally:
        lab.kube.delete("ResourceQuota", "few", "kube-system")
    assert "healer-state" in failure
    assert "exceeded quota: few" in failure


def test_in_a_dry_run_installation_doctor_asks_for_no_right_to_heal(lab):
    lab.healthy(1)
    pod = Pod(lab, {"kind": "Deployment", "dryRun": True})
    checked = pod.exec("doctor", "-o", "json")
    assert (checked.code, checked.json["role"]) == (0, None)
    assert "nodes" in pod.exec("doctor", "--no-dry-run", "-o", "json").json["role"]
