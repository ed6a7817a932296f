"""`healer drill`: its verdicts, what it refuses, and that it leaves nothing behind."""

import signal
from contextlib import closing

import pytest

from tests.lab import objects
from tests.lab.drilling import DrillGround
from tests.lab.world import Lab

TERMINATING = "TerminateInstances"


def prepared(lab, **options):
    lab.karpenter()
    bystanders = lab.healthy(3)
    return DrillGround(lab, **options), bystanders


@pytest.fixture
def ground(lab):
    ground, bystanders = prepared(lab)
    with closing(ground):
        yield ground
        assert all(machine.untouched() for machine in bystanders)


def foreign_writes(lab, ground):
    """What the person wrote to, but for the drill's own objects and new Events."""
    own = {name for machine in ground.machines for name in (machine.name, machine.claim_name)}
    return [
        entry
        for entry in lab.audit_writes()
        if entry.user == "nobody" and entry.resource not in ("events", "volumeattachments")
        if not any(
            name.startswith(("healer-drill-", "data-drill-")) for name in (entry.name or "", entry.namespace or "")
        )
        if entry.name not in own
    ]


def test_with_nothing_installed_it_heals_its_own_pool_alone(lab, ground):
    dead = lab.machine(ready="Unknown", instance="terminated")
    done = ground.start("-o", "json", input="y\n").wait(180)
    report = done.json

    assert (done.code, report["verdict"], report["healedBy"], report["foundItsData"]) == (0, "passed", "command", True)
    question = " ".join(done.stderr.partition("Go ahead?")[0].split())
    assert "Cost:" in question
    assert "only against stand-in clouds" in question
    assert [len(lab.ec2_proxy.writes), ground.left(), foreign_writes(lab, ground)] == [1, [], []]
    assert dead.untouched()
    assert lab.state() is None


def test_an_installation_heals_it_at_no_cost_to_its_limits_and_leaves_the_twin(lab, ground):
    installation = lab.start(
        "run", "--interval", "2s", env={"HEALER_NAMESPACE": "kube-system", "HEALER_LISTEN": "127.0.0.1:0"}
    )
    lab.wait_until(lambda: "pass ended" in installation.stderr)
    drill = ground.start("--compare", "--yes", "-o", "markdown")
    lab.wait_until(lambda: "drill-0 runs again" in drill.stderr, 120)
    twin = next(machine for machine in ground.machines if "twin" in machine.claim_name)
    assert twin.pods()
    ground.frees_dead_machines = True
    done = drill.wait(180)

    assert done.code == 0
    assert done.stdout.startswith("# The drill in prod passed")
    assert "The installation did the repair" in done.stdout
    assert "Its twin, which healer left to Karpenter, was down for" in done.stdout
    assert [ground.left(), foreign_writes(lab, ground)] == [[], []]
    state = lab.state()
    assert not state.get("breakers")
    assert not any("charged" in repair for repair in state.get("repairs", []))


def test_lost_data_fails_it_and_saves_a_snapshot(lab, ground):
    ground.disks.lose_their_data = True
    done = ground.start("--yes", "-o", "json").wait(180)
    assert (done.code, done.json["verdict"], done.json["foundItsData"]) == (3, "failed", False)
    assert lab.healer("report", "--from", done.json["snapshot"]).code == 0
    assert ground.left() == []


def test_a_twin_that_lost_its_data_fails_it_too(lab, ground):
    drill = ground.start("--compare", "--yes", "-o", "json")
    lab.wait_until(lambda: "drill-0 runs again" in drill.stderr, 120)
    ground.disks.lose_their_data = True
    ground.frees_dead_machines = True
    done = drill.wait(180)
    assert (done.code, done.json["verdict"], done.json["foundItsData"]) == (3, "failed", True)
    assert done.json["summary"][-1].endswith("Its disk did not hold what it had written.")


def test_an_error_that_nobody_foresaw_still_cleans_up(lab, ground):
    lab.kube_proxy.rewrite(r"GET .*/pods\?.*metadata.name", lambda page: page | {"items": [{"metadata": 7}]})
    done = ground.start("--yes", "-o", "json").wait(180)
    assert ground.left() == []
    assert (done.code, done.json["verdict"]) == (1, "error")
    assert "Expected `object`" in done.json["summary"][1]


def test_a_pod_that_came_back_without_healer_proves_nothing(lab, ground):
    lab.edit_state(lambda state: {"version": 3, "installation": HEALING | {"lastPass": objects.ago()}})
    ground.frees_dead_machines = True
    done = ground.start("--yes", "-o", "html").wait(180)
    assert done.code == 3
    assert "proved nothing</h1>" in done.stdout


HEALING = {"standing": 2, "healerVersion": "0.3.0", "policy": '{"version": 1}'}


@pytest.mark.parametrize(("is_a_daemons", "code"), [(False, 1), (True, 0)])
def test_only_a_daemon_sets_pod_may_land_there_at_the_last_moment(lab, ground, is_a_daemons, code):
    def land():
        pod = objects.pod("stranger", ground.machines[0].name, daemon=is_a_daemons)
        lab.put(pod | {"metadata": pod["metadata"] | {"finalizers": []}})

    def leave():
        lab.kube.delete("Pod", "stranger", "default", gracePeriodSeconds=0)

    lab.kube_proxy.before("POST .*/leases", land, times=1)
    lab.kube_proxy.before("DELETE .*/statefulsets/", leave, times=1)
    done = ground.start("--yes", "-o", "json").wait(180)
    assert (done.code, len(lab.ec2_proxy.writes), ground.left()) == (code, 1 - code, [])
    if code:
        assert done.json["failedStep"] == "ending its machine"
        assert "default/stranger has landed" in done.json["summary"][1]


def test_a_cloud_that_refuses_has_the_right_named(lab, ground):
    lab.ec2_proxy.fail(TERMINATING, 403, code="UnauthorizedOperation")
    done = ground.start("--yes").wait(180)
    said = " ".join(done.stdout.split())
    assert (done.code, ground.left()) == (1, [])
    assert "It stopped while ending its machine" in said
    assert "ec2:TerminateInstances" in said


def test_nothing_is_made_without_the_rights_a_yes_or_a_known_node_class(lab, ground):
    lacking = lab.healer("drill", "--yes")
    assert lacking.code == 1
    assert "create namespaces" in " ".join(lacking.stdout.split())
    assert ground.start(input="n\n").wait().code == 0
    assert ground.start().wait().code == 2
    assert ground.start("--yes", "--node-class", "defualt").wait().code == 2
    assert lab.audit_writes() == []
    lab.healer("pause", "--reason", "an outage")
    assert "an outage" in ground.start("--yes").wait().stdout
    assert ground.machines == []


def test_an_interruption_cleans_up(lab, ground):
    drill = ground.start("--yes")
    lab.wait_until(lambda: "Made the NodePool" in drill.stderr)
    drill.send_signal(signal.SIGTERM)
    assert (drill.wait(180).code, ground.left()) == (1, [])


def test_cleanup_touches_nothing_that_only_looks_like_a_drills(lab, ground):
    lab.put(objects.resource("v1", "Namespace", objects.metadata("shop", labels={"healer/drill": "0123abcd"})))
    lab.namespace("healer-drill-0123abcd")
    assert "No drill has left anything" in ground.start("--cleanup").wait().stdout
    assert lab.audit_writes() == []


def killed_after(services, nth):
    """Return whether the drill made that many writes. Its disk is of a class that would keep it."""
    with Lab(services) as lab:
        ground, bystanders = prepared(lab, reclaim_policy="Retain")
        with closing(ground):
            writes = []

            def changes_something(request):
                return request.write and not any(word in request.line for word in ("/events", "/leases", "review"))

            def count():
                writes.append(1)
                if len(writes) == nth:
                    drill.kill()

            for proxy in (lab.kube_proxy, lab.ec2_proxy):
                proxy.after(changes_something, count)
            drill = ground.start("--yes")
            lab.wait_until(lambda: not drill.running(), 180)
            was_killed = len(writes) >= nth
            assert ground.start("--cleanup").wait(180).code == 0, nth
            assert [ground.left(), foreign_writes(lab, ground)] == [[], []]
            assert all(machine.untouched() for machine in bystanders)
            return was_killed


@pytest.mark.parametrize("first", [1, 2, 3])
def test_after_a_kill_at_any_write_cleanup_leaves_nothing(services, first):
    nth = first
    while killed_after(services, nth):
        nth += 3
    assert nth > 9
