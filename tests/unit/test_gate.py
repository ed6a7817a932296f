"""The gate and the steps behind it, over the simulator's cluster and clock."""

import asyncio
import functools
from dataclasses import replace as amend

import pytest
from msgspec.structs import replace

from healer.errors import RefusedError, ServiceError
from healer.model import names
from healer.model.findings import Action, Decision, Outcome, Step
from healer.model.objects import VolumeAttachment
from healer.model.state import Pause
from healer.reconciler import Reconciler
from tests.sim.clock import MINUTE, clock, now, simulate
from tests.sim.healer import Healer
from tests.sim.judge import Judge
from tests.sim.world import World
from tests.unit.clusters import healing, policy_of

ZONE = "us-east-1a"
POLICY = policy_of(healing("unclaimed-node", "leaked-instance") | {"crds": {"sources": []}})


class Scene:
    def __init__(self):
        self.world = World(has_ghost_bug=True)
        self.judge = Judge(self.world)
        self.healer = Healer(self.world, self.judge)
        self.writes = self.healer.writer.writes
        for _ in range(4):
            self.world.add("default", ZONE)

    async def broken(self, kind, **options):
        """A machine that failed in that way half an hour ago."""
        lacks = {"rogue": {"claim": False}, "leak": {"claim": False, "node": False}}.get(kind, {})
        box = self.world.add("default", ZONE, **lacks | options)
        box.broken_since = clock()
        if kind in ("ghost", "sick"):
            self.world.afflict(box, "reclaim" if kind == "ghost" else "crash", "Unknown")
        if kind == "ghost":
            self.world.set_power(box, "terminated")
        await asyncio.sleep(30 * MINUTE)
        return box

    def at_write(self, number, action):
        """Does that as the write of that number, from 0, lands."""
        self.healer.writer.before_write = lambda what: action() if len(self.writes) == number else None

    async def run(self):
        return {each.finding.object.name: each for each in (await self.healer.run_pass(POLICY)).decisions}

    async def reason(self, box):
        decision = (await self.run())[box.name]
        return str(decision.blocker.reason if decision.blocker else decision.outcome)


def simulated(test):
    @functools.wraps(test)
    def run(scene, **cases):
        async def main():
            await test(made := Scene(), **cases)
            assert made.judge.violations == []

        simulate(main())

    return run


@pytest.fixture
def scene():
    """Made by `simulated`, inside the loop whose clock it needs."""


@pytest.mark.parametrize(("kind", "done"), [("ghost", "healed"), ("sick", "started")])
@pytest.mark.parametrize("word", [None, "ignore the pool", "ignore the claim", "pause"])
@simulated
async def test_a_word_that_comes_in_mid_pass_stops_the_next_step(scene, kind, done, word):
    box, store, mark = await scene.broken(kind), scene.healer.store, {names.IGNORE: "true"}
    words = {
        "ignore the pool": lambda: scene.world.pool_marks.update(default=mark),
        "ignore the claim": lambda: box.edit("claim", annotations=mark),
        "pause": lambda: setattr(store, "state", replace(store.state, pause=Pause(reason="", by="", at=now()))),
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
    plan = (await Reconciler(scene.healer.observer.observe).run_pass(POLICY)).plan
    steps = (Step(action, box.node.ref),)
    wrong = Decision(amend(plan.decisions[0].finding, steps=steps), Outcome.PLANNED, steps=steps)
    (decision,) = (await scene.healer.act(amend(plan, decisions=(wrong,)), asyncio.Event())).decisions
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
    box.attachments.append(VolumeAttachment(name="va", uid="va", created=now(), node=box.name))
    scene.world.detach_if_out_of_service = lambda box: None
    assert (await scene.reason(box), box.pods, bool(box.node)) == ("started", [], True)
    await asyncio.sleep(10 * MINUTE)
    assert "had not detached after 10 minutes" in (await scene.run())[box.name].message
    assert box.node is box.claim is None


@pytest.mark.parametrize("returns", [True, False])
@simulated
async def test_lists_that_grew_old_during_a_slow_look_up_are_read_again(scene, returns):
    box, cloud = await scene.broken("leak"), scene.healer.observer.clouds
    await scene.run()
    await asyncio.sleep(2 * MINUTE)
    real, calls = cloud.look_up, []

    async def slow(ids):
        calls.append(ids)
        if len(calls) == 2:  # the gate's
            box.claim = replace(scene.world.boxes[0].claim, uid="back", machine=box.id) if returns else None
            await asyncio.sleep(21)
        return await real(ids)

    cloud.look_up = slow
    await scene.run()
    assert scene.writes == ([] if returns else [f"terminate {box.name}"])


@pytest.mark.parametrize("refusal", [RefusedError("protected"), ServiceError("denied by a policy", status=403)])
@simulated
async def test_a_machine_whose_repair_is_always_refused_does_not_keep_its_neighbours_waiting(scene, refusal):
    stubborn = await scene.broken("sick", claim=False, pods=())
    neighbour = await scene.broken("sick", pods=())

    def refuse(what):
        if what == f"terminate {stubborn.name}":
            raise refusal

    scene.healer.writer.before_write = refuse
    assert await scene.reason(neighbour) == "PoolLimit"
    assert await scene.reason(neighbour) == "started"
    assert await scene.reason(stubborn) in ("CloudRefused", "PoolLimit")
    assert len(scene.healer.store.state.disruptions) == 2


@pytest.mark.parametrize("kind", ["ghost", "sick", "rogue", "leak"])
@pytest.mark.parametrize("lifetime", [tenths / 10 for tenths in range(2, 36, 2)])
@simulated
async def test_after_a_kill_at_any_moment_later_passes_finish_the_job_and_charge_once(scene, kind, lifetime):
    box = await scene.broken(kind)
    if kind in ("rogue", "leak"):
        await scene.run()
        await asyncio.sleep(2 * MINUTE)
    await scene.healer.run_pass(POLICY, lifetime)
    for _ in range(4):
        await asyncio.sleep(3 * MINUTE)
        await scene.run()
    assert (box.power, box.node, box.claim) == ("terminated", None, None)
    assert len(scene.healer.store.state.disruptions) == (kind != "ghost")
