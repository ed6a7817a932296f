"""`helm upgrade` from the last release, with a pause, a history and a repair under way."""

import json
from pathlib import Path

from healer import __version__
from tests.e2e.scenes import changes, is_cleared, let_karpenter_finish, reasons, sick
from tests.e2e.test_chart_pod import NAMESPACE, Pod, refusals
from tests.lab import objects
from tests.lab.clock import ago

FIXTURES = Path(__file__).parents[1] / "fixtures"
HEALING = {"kind": "CronJob", "dryRun": False}


def store_as_the_last_release_did(lab, node):
    """After it had deleted that node's claim, and someone had paused it."""
    at, began, about = ago("5m"), ago("1h"), {"kind": "Node", "name": node.name, "uid": node.uid}
    own = {"key": node.instance_id, "rule": "not-ready-node"}
    charge = own | {"at": at, "uids": [node.uid, node.claim_uid], "pool": "default"}
    pause = {"reason": "the upgrade", "by": "admin", "at": at}
    state = {
        "version": 1,
        "observedAt": at,
        "pause": pause,
        "installation": {"standing": 2, "healerVersion": "0.1.0", "policy": '{"version":1}'},
        "controller": "kube-system/karpenter",
        "disruptions": [charge | {"name": node.name, "zone": "us-east-1a", "unhealthy": True, "failedAt": began}],
        "repairs": [charge | {"object": about, "since": began, "scope": "aws/us-east-1"}],
    }
    done = {"rule": "ghost-node", "object": {"kind": "Node", "name": "earlier"}, "key": "i-0", "ending": "healed"}
    under_way = own | {"object": about, "disrupts": True, "actions": ["cordon", "delete-nodeclaim"]}
    history = {
        "version": 1,
        "episodes": [each | {"began": began, "due": at} for each in (done | {"ended": at}, under_way)],
        "days": {at[:10]: {"repairs": 1, "nodesRepaired": 1}},
        "pauses": [pause],
    }
    owners = [objects.reference(lab.kube.get("ConfigMap", "healer-policy", NAMESPACE))]
    for name, content in (("state", state), ("history", history)):
        meta = objects.metadata(f"healer-{name}", NAMESPACE, ownerReferences=owners)
        lab.put(objects.resource("v1", "ConfigMap", meta, data={f"{name}.json": json.dumps(content)}))


def await_the_new_admission_policy(lab):
    """The API server takes up to a second to swap it, which is less than a real pod takes to start."""
    path, token = f"/api/v1/namespaces/{NAMESPACE}/configmaps?dryRun=All", lab.kube.token("healer", NAMESPACE)

    def admits(name):
        return lab.kube.send("POST", path, {"metadata": {"name": name}}, token=token).status == 201

    lab.wait_until(lambda: not admits("another") and admits("healer-departures"))
    lab.clear_audit()


def test_the_pod_rolls_and_the_pause_the_history_and_the_repair_all_go_on(lab):
    lab.karpenter()
    lab.healthy(3)
    node = sick(lab, since="1h", deleting="5m", pods=0)
    old = Pod(lab, HEALING, source=FIXTURES / "healer-0.1.0.tgz")
    store_as_the_last_release_did(lab, node)

    pod = Pod(lab, HEALING)
    await_the_new_admission_policy(lab)
    assert pod.container["image"] == old.container["image"].replace("0.1.0", __version__) != old.container["image"]
    assert (reasons(pod.start().wait()), changes(lab)) == ({node.name: "Paused"}, [])
    status = pod.exec("status", "-o", "json").json
    assert (status["healerVersion"], status["budget"]["hourlyLeft"]) == (__version__, 9)
    assert "the upgrade" in status["paused"] and "in the stage drain" in status["unfinished"][0]

    pod.exec("resume")
    let_karpenter_finish(lab, node)
    assert reasons(pod.start().wait()) == {node.name: "healed"} and is_cleared(node)
    past = pod.exec("history", "-o", "json").json
    assert {each["object"]["name"]: each["ending"] for each in past["episodes"]} == dict.fromkeys(
        ("earlier", node.name), "healed"
    )
    assert (len(past["episodes"]), past["totals"]["repairs"], len(past["totals"]["pauses"])) == (2, 2, 1)
    assert not any("ownerReferences" in each["metadata"] for each in lab.kube.list("ConfigMap", NAMESPACE))
    assert refusals(lab) == []
