"""The gate and the steps behind it, over the simulator's cluster and clock."""

import asyncio
import itertools
from dataclasses import replace as amend

import pytest
from msgspec.structs import replace

from healer.errors import RefusedError, ServiceError
from healer.model import names
from healer.model.findings import Action, Decision, Outcome, Step
from healer.model.objects import VolumeAttachment
from tests.sim.clock import MINUTE, now
from tests.sim.scene import simulated


@pytest.mark.parametrize(("kind", "done"), [("ghost", "healed"), ("sick", "started")])
@pytest.mark.parametrize("word", [None, "ignore the pool", "ignore the claim", "pause"])
@simulated
async def test_a_word_that_comes_in_mid_pass_stops_the_next_step(scene, kind, done, word):
    box, mark = await scene.broken(kind), {names.IGNORE: "true"}
    words = {
        "ignore the pool": lambda: scene.world.pool_marks.update(default=mark),
        "ignore the claim": lambda: box.edit("claim", annotations=mark),
        "pause": lambda: scene.edit_state(pause={"reason": "", "by": "", "at": now().isoformat()}),
    }
    scene.at_write(0, words.get(word, lambda: None))
    assert await scene.reason(box) == (done if word is None else "Paused" if word == "pause" else "Ignored")
    assert (scene.writes == [f"patch {box.name}"]) == (word is not None)


@pytest.mark.parametrize(
    ("kind", "action", "reason"),
    [
        ("sick", Action.TAINT, "MachineExists"),
        ("sick", Action.FORCE_DELETE_PODS, "MachineExists"),
        ("sick", Action.REMOVE_NODE_FINALIZER, "MachineExists"),
        ("ghost", Action.CORDON, "Changed"),
    ],
)
@simulated
async def test_a_step_that_a_wrong_planner_let_through_is_refused_all_the_same(scene, kind, action, reason):
    box = await scene.broken(kind)
    plan = (await scene.healer().run_once(acts=False)).plan
    steps = (Step(action, box.node.ref),)
    wrong = Decision(amend(plan.decisions[0].finding, steps=steps), Outcome.PLANNED, steps=steps)
    (decision,) = (await scene.healer().executor.act(amend(plan, decisions=(wrong,)), asyncio.Event())).decisions
    assert (decision.blocker.reason, scene.writes) == (reason, [])


@simulated
async def test_a_node_that_recovers_after_its_cordon_keeps_its_claim_and_is_uncordoned(scene):
    box = await scene.broken("sick")
    scene.at_write(0, lambda: asyncio.get_running_loop().call_soon(scene.world.afflict, box, "crash", None))
    assert await scene.reason(box) == "Changed"
    assert (box.node.unschedulable, box.node.annotations, box.claim.deleted) == (False, {}, None)


@simulated
async def test_the_node_stays_while_a_volume_holds_but_not_past_ten_minutes(scene):
    box = await scene.broken("ghost")
    box.attachments.append(VolumeAttachment(name=f"disk-{box.number}", uid="va", created=now(), node=box.name))
    scene.world.detach_if_out_of_service = lambda box: None
    assert (await scene.reason(box), box.pods, bool(box.node)) == ("started", [], True)
    await asyncio.sleep(10 * MINUTE)
    assert "had not detached after 10 minutes" in (await scene.run())[box.name].message
    assert box.node is box.claim is None


@pytest.mark.parametrize("returns", [True, False])
@simulated
async def test_lists_that_grew_old_during_a_slow_look_up_are_read_again(scene, returns):
    box, healer = await scene.broken("leak"), scene.healer()
    cloud = healer.session.clouds.cloud
    await scene.run()
    await asyncio.sleep(2 * MINUTE)
    real, calls = cloud.look_up, []

    async def slow(ids):
        calls.append(ids)
        if len(calls) == 2:  # the gate's
            box.claim = (
                replace(scene.world.boxes[0].claim, name=f"claim-{box.number}", uid="back", provider_id=box.provider_id)
                if returns
                else None
            )
            await asyncio.sleep(21)
        return await real(ids)

    cloud.look_up = slow
    await healer.run_once()
    assert scene.writes == ([] if returns else [f"terminate {box.name}"])


@pytest.mark.parametrize("refusal", [RefusedError("protected"), ServiceError("denied by a policy", status=403)])
@simulated
async def test_a_machine_whose_repair_is_always_refused_does_not_keep_its_neighbours_waiting(scene, refusal):
    stubborn = await scene.broken("sick", claim=False, pods=())
    neighbour = await scene.broken("sick", pods=())

    def refuse(what):
        if what == f"terminate {stubborn.name}":
            raise refusal

    scene.server.before_write = refuse
    assert await scene.reason(neighbour) == "PoolLimit"
    assert await scene.reason(neighbour) == "started"
    assert await scene.reason(stubborn) in ("CloudRefused", "PoolLimit")
    assert len(scene.charges) == 2


def delay(scene, write, meanwhile=lambda: None, times=1):
    """The API server asks for three seconds' patience."""
    left = itertools.count(times, -1)

    def throttle(what):
        if what.startswith(write) and next(left) > 0:
            meanwhile()
            raise ServiceError("429", status=429, retry_after=3, transient=True)

    scene.server.before_write = throttle


@pytest.mark.parametrize("recovers", [True, False])
@pytest.mark.parametrize(("write", "claim"), [("delete claim", True), ("evict", False)])
@simulated
async def test_a_write_that_is_held_up_is_decided_again(scene, write, claim, recovers):
    box = await scene.broken("sick", claim=claim, pods=("broker",))
    delay(scene, write, lambda: recovers and scene.world.afflict(box, "crash", None))
    assert await scene.reason(box) == ("Changed" if recovers else "started")
    assert any(each.startswith(write) for each in scene.writes) != recovers
    assert box.node.unschedulable != recovers


@simulated
async def test_a_force_deletion_that_is_held_up_spares_a_kubelet_that_came_back(scene):
    box = await scene.broken("ghost")
    delay(scene, "force-delete", lambda: setattr(box, "silent_since", None))
    assert (await scene.reason(box), len(box.pods), box.node.taints) == ("KubeletAlive", 1, ())


@simulated
async def test_a_write_that_is_always_held_up_fails_with_its_cause(scene):
    box = await scene.broken("sick")
    delay(scene, "patch", times=99)
    decision = (await scene.run())[box.name]
    assert (decision.reason, "429" in decision.message, scene.writes) == ("StepFailed", True, [])
