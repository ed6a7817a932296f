"""What a tired operator reads first: who is down, when healer acts, and a command that works as it is."""

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from healer.cli.app import app
from healer.model import names
from healer.model.objects import Ref
from healer.model.snapshot import Asker, Standpoint
from healer.model.state import Pause, State
from healer.model.typed_names import TypedName
from healer.plan.request import Request
from healer.report.commands import pasteable
from healer.report.explanation import explain
from healer.state import notices
from tests.unit.clusters import (
    NOW,
    SICK,
    among_healthy,
    disruption,
    event,
    plan_of,
    sketches,
    snapshot_of,
)

DATABASE = SICK | {"since": "1m", "heartbeat": "110s", "pod_says": {"is_stateful": True}}
HEALING = {"standpoint": Standpoint(is_dry_run=False)}


def lead(machine, **fields):
    return explain(plan_of(among_healthy(machine, **HEALING | fields), None, Request(shows_all=True)), "node-0").lead


def test_explain_gives_the_wait_that_will_apply():
    assert lead(DATABASE) == (
        "default/node-0-0 is down: its node has been silent for 1m50s.",
        "If the node stays silent, then in about 4m, at 2026-06-03T12:04:00Z, healer will repair it. "
        "If a pod tolerates the silence for longer, healer waits until 2026-06-03T12:19:00Z.",
        "Get it back now: `healer heal default/node-0-0 --now`.",
    )


def test_a_protection_that_ends_before_the_short_wait_is_not_said_to_hold():
    protected = {"pod_says": {"is_stateful": True, "annotations": {names.DO_NOT_DISRUPT: "true"}}}
    assert lead(DATABASE | protected)[1] == (
        "If the node stays silent, then in about 4m, at 2026-06-03T12:04:00Z, healer will repair it. "
        "karpenter.sh/do-not-disrupt protects a pod only until Kubernetes marks it for deletion."
    )


@pytest.mark.parametrize("holder", ["node", "agent"])
def test_a_protection_that_outlasts_the_short_wait_is_said_to_hold(holder):
    snapshot = among_healthy(DATABASE, **HEALING)
    marks = {"annotations": {names.DO_NOT_DISRUPT: "true"}}
    if holder == "node":
        snapshot = replace(snapshot, nodes=(replace(snapshot.nodes[0], **marks), *snapshot.nodes[1:]))
    else:
        (pod,) = snapshot.pods["node-0"]
        agent = replace(pod, name="agent", uid="agent", is_stateful=False, belongs_to_node=True, **marks)
        snapshot = replace(snapshot, pods=snapshot.pods | {"node-0": (pod, agent)})
    assert "as things stand it may not: karpenter.sh/do-not-disrupt" in explain(plan_of(snapshot), "node-0").lead[1]


def test_it_promises_no_short_wait_that_a_guard_would_refuse():
    together = snapshot_of(sketches((2, DATABASE), (10, {})), **HEALING)
    assert "(20m in all)" in explain(plan_of(together), "node-0").lead[1]


@pytest.mark.parametrize(("heartbeat", "state"), [("55s", "silent"), ("2s", "alive")])
def test_a_kubelet_is_alive_only_if_it_has_spoken_since_kubernetes_lost_it(heartbeat, state):
    plan = plan_of(among_healthy(DATABASE | {"since": "5s", "heartbeat": heartbeat}))
    assert explain(plan, "node-0").views["node"].state == f"Ready=Unknown, kubelet {state}"


def test_an_ordinary_boot_is_left_out_of_the_timeline():
    node = Ref("Node", "node-0")
    events = [event("Starting", "9m", about=node), event("DisruptionBlocked", "3h", about=node)]
    events += [event("Rebooted", "9m", about=node), event("SystemOOM", "2m", about=node)]
    timeline = explain(plan_of(among_healthy(DATABASE, events=tuple(events))), "node-0").timeline
    assert [each.text for each in timeline if each.source == "Event"] == ["Rebooted:", "SystemOOM:"]


def test_a_command_carries_every_flag_that_it_needs():
    spent = tuple(disruption(f"other-{number}", "5m") for number in range(10))
    state = State(pause=Pause(reason="r", by="ana", at=NOW), repairs=spent)
    assert lead(DATABASE, state=state)[2].endswith(" --now --despite budget,pause`.")


@pytest.mark.parametrize("machine", [{"protected": True}, {"annotations": {names.DO_NOT_REPAIR: "true"}}])
def test_none_is_offered_that_would_be_refused(machine):
    assert lead(DATABASE | machine)[2].startswith("Remove the annotation")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("Run `healer heal a --now`.", "Run `healer heal a --now --context 'eu 1' --aws-profile p`."),
        ("Run `healer resume`.", "Run `healer resume --context 'eu 1'`."),
        ("Run `kubectl exec a -- ls`.", "Run `kubectl --context 'eu 1' exec a -- ls`."),
        ("Run `helm list`.", "Run `helm --kube-context 'eu 1' list`."),
        ("Set `after: 5m`.", "Set `after: 5m`."),
    ],
)
def test_a_command_leads_to_the_cluster_that_was_asked_about(given, expected):
    assert pasteable(given, Asker(flags=(("--context", "eu 1"), ("--aws-profile", "p")))) == expected


def test_quoted_text_is_not_taken_for_a_command():
    said = event("Odd", "1m", "run `kubectl drain`", about=Ref("Node", "node-0"))
    snapshot = replace(among_healthy(DATABASE, events=(said,)), asker=Asker(flags=(("--context", "eu"),)))
    explanation = explain(plan_of(snapshot), "node-0")
    assert "Odd: run `kubectl drain`" in [each.text for each in explanation.timeline]
    assert explanation.lead[2].endswith("--context eu`.")


@pytest.mark.parametrize(
    ("typed", "pod", "expected"),
    [
        ("sts/db", "shop/db-12", True),
        ("shop/web", "shop/web-5d8f7c9b6d-x7k2p", True),
        ("sts/db", "shop/db-replica-0", False),
        ("deploy/web", "shop/web-admin-5d8f7c9b6d-x7k2p", False),
        ("other/db", "shop/db-0", False),
    ],
)
def test_a_workloads_name_finds_its_pods_in_the_records(typed, pod, expected):
    assert TypedName.of(typed).covers_pod(pod) is expected


def test_a_notice_opens_with_the_pod_that_is_down():
    plan = plan_of(among_healthy(DATABASE | {"since": "15m", "heartbeat": "16m", "protected": True}))
    (notice,) = notices.news_of(plan.decisions, NOW, lambda labels: ("HOOK",)).values()
    assert notice.text.startswith("default/node-0-0 has been down for 15m. Node node-0 has been NotReady")


def test_a_circuit_breaker_names_the_machines_that_it_counted():
    plan = plan_of(snapshot_of(sketches((4, SICK | {"since": "30m"}), (8, {}))))
    assert plan.decisions[0].message.endswith("failed together (node-0, node-1, node-2, node-3)")


def test_help_shows_a_commands_own_options_and_examples_before_the_settings():
    said = CliRunner().invoke(app, ["heal", "--help"]).stdout
    parts = ["--now", "-n NAMESPACE", "Examples:", "Settings", "--kubeconfig"]
    assert sorted(parts, key=said.index) == parts
