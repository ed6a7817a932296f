"""Getting a workload back, from the fault to the end of its repair."""

import asyncio
import itertools

import pytest

from healer.cli.following import follow
from healer.errors import ServiceError
from healer.plan.request import Request
from tests.sim.clock import HOUR, MINUTE, clock, simulate
from tests.sim.scene import Scene, endings, looping, simulated, until


@pytest.mark.parametrize("cloud", ["aws", "azure"])
@simulated
async def test_a_database_under_a_dead_kubelet_is_free_within_about_seven_minutes(scene, cloud):
    async with looping(scene):
        box = scene.fail("sick", pods=("web", "database"))
        assert await until(lambda: not box.attachments, 7.2 * MINUTE) > 5.8 * MINUTE
        await until(lambda: endings(scene) == ["healed"], 3 * MINUTE)


@simulated
async def test_a_claim_that_karpenter_removes_during_the_clean_up_blocks_nothing(scene):
    async with looping(scene):
        box = scene.fail("ghost", pods=("database",))
        scene.at_write(1, lambda: setattr(box, "claim", None))
        await until(lambda: box.node is None, 75)


@simulated
async def test_four_minutes_of_silence_cost_nothing(scene):
    async with looping(scene):
        box = scene.fail("sick", pods=("database",))
        await asyncio.sleep(4 * MINUTE)
        scene.world.afflict(box, "crash", None)
        await asyncio.sleep(HOUR)
    assert scene.writes == []


@pytest.mark.parametrize("cloud", ["azure"])
@simulated
async def test_a_vm_that_is_evicted_in_its_first_minutes_is_cleared_like_any_other(scene, cloud):
    async with looping(scene):
        box = scene.fail("ghost", pods=("database",), age=2 * MINUTE)
        await until(lambda: not box.attachments, 2 * MINUTE)


async def with_data(scene, **truth):
    box = await scene.broken("sick", **truth)
    scene.world.store_data(box, "host directory")
    return box


@simulated
async def test_a_reboot_that_works_is_healed_and_leaves_no_mark_and_a_second_fault_that_day_needs_a_person(scene):
    box = await with_data(scene, is_cured_by_a_reboot=True)
    assert await scene.reason(box) == "started"
    await asyncio.sleep(2 * MINUTE)
    assert await scene.reason(box) == "healed"
    assert scene.writes == [f"patch {box.name}", f"reboot {box.name}", f"patch {box.name}"]
    assert (endings(scene), box.node.annotations) == (["healed"], {})

    box.broken_since = clock()
    scene.world.afflict(box, "crash", "Unknown")
    await asyncio.sleep(HOUR)
    assert (await scene.reason(box), box.reboots) == ("RebootFailed", 1)


@simulated
async def test_a_reboot_that_does_not_help_asks_a_person_who_may_then_end_the_machine(scene):
    box, outcomes = await with_data(scene), []
    for minutes in (14, 2, 600):
        outcomes.append(await scene.reason(box))
        await asyncio.sleep(minutes * MINUTE)
    last = (await scene.run())[box.name]

    assert (outcomes, last.reason, box.reboots) == (["started", "started", "RebootFailed"], "RebootFailed", 1)
    assert f"`healer heal {box.name}`" in last.next and box.name in scene.judge.told
    box.data = None  # as far as the judge is concerned
    assert await scene.reason(box, Request(name=box.name, asked_by="admin")) == "started" and box.claim.deleted


@simulated
async def test_a_denied_reboot_names_the_right_and_the_command(scene):
    box, asked = await with_data(scene), []

    def deny(what):
        if what.startswith("reboot"):
            asked.append(what)
            raise ServiceError("UnauthorizedOperation", status=403)

    scene.server.before_write = deny
    for _ in range(2):
        decision = (await scene.run())[box.name]
        assert (decision.reason, len(asked)) == ("RebootFailed", 1)
        assert "ec2:RebootInstances" in decision.next and f"--instance-ids {box.id.key}" in decision.next


def test_whenever_healer_is_killed_a_machine_is_rebooted_once_at_most_and_never_forgotten():
    async def killed_at(calls):
        box = await with_data(scene := Scene("aws"))
        await (healer := scene.healer(calls)).run_once()
        for _ in range(3):
            await asyncio.sleep(9 * MINUTE)
            last = await scene.reason(box)
        assert (last, box.reboots <= 1, scene.judge.violations) == ("RebootFailed", True, []), calls
        return healer.was_killed

    assert len(list(itertools.takewhile(lambda calls: simulate(killed_at(calls)), itertools.count(30)))) > 20


@simulated
async def test_a_machine_that_was_kept_for_its_capacity_is_replaced_once_its_pool_launches_again(scene):
    scene.world.cannot_launch["default"] = clock()
    box = await scene.broken("sick")
    await scene.run()
    await asyncio.sleep(20 * MINUTE)
    assert (await scene.reason(box), scene.writes) == ("RebootFailed", [f"reboot {box.name}"])
    scene.world.cannot_launch.clear()
    await scene.run()
    assert box.claim.deleted


@simulated
async def test_a_node_that_recovers_while_it_drains_gives_up_its_turn(scene):
    draining, dead = await scene.broken("sick", pods=("broker",)), await scene.broken("sick")
    scene.world.karpenter = lambda box: None  # so that the drain goes on and on
    await scene.run(Request(name=draining.name))
    assert await scene.reason(dead) == "PoolLimit"
    scene.world.afflict(draining, "crash", None)
    await asyncio.sleep(MINUTE)
    assert await scene.reason(dead) == "started"


@simulated
async def test_a_ghost_whose_volume_never_detaches_is_not_healed_and_a_person_is_asked(scene):
    await scene.broken("ghost", pods=("database",))
    seen = []
    scene.server.detaches, scene.world.detach_if_out_of_service = False, lambda box: None
    for _ in range(6):
        seen.append({str(each.outcome) for each in (await scene.run()).values()})
        await asyncio.sleep(6 * MINUTE)
    assert (seen[0], "blocked" in seen[-1], scene.total("repairs"), endings(scene)) == ({"started"}, True, 0, ["open"])
    assert all(each and "healed" not in each for each in seen)


@simulated
async def test_a_ghost_that_took_a_local_volume_along_names_the_claim_to_delete(scene):
    box = await scene.broken("ghost")
    scene.world.store_data(box, "local volume")
    await scene.run()
    box.waiting.append(box.data_pod)
    await asyncio.sleep(5 * MINUTE)
    decision = (await scene.run())[box.name]
    assert decision.reason == "NeedsPerson" and f"kubectl -n broker delete pvc broker-{box.number}" in decision.message
    assert "delete pvc" in scene.history["episodes"][0]["lost"][0] and endings(scene) == ["open"]
    box.volumes, box.waiting = [], []
    assert await scene.reason(box) == "healed"


@pytest.mark.parametrize("stop_after", [None, 20])
@simulated
async def test_a_person_who_waits_sees_the_repair_through_or_is_told_what_is_left(scene, stop_after):
    box, healer, stop = await scene.broken("sick", pods=("database",)), scene.healer(), asyncio.Event()
    reconciler = healer.session.reconciler(lambda _: None, None, healer.executor.act, heals=True)
    if stop_after:
        asyncio.get_running_loop().call_later(stop_after, stop.set)

    first = await reconciler.run_pass(scene.policy, Request(name=box.name, now=True, asked_by="admin"))
    (decision,) = (await follow(first, reconciler, stop)).decisions

    if stop_after:
        assert (decision.reason, "shutting-down" in decision.message, "--wait" in decision.next) == (
            "Interrupted",
            True,
            True,
        )
    else:
        assert (decision.outcome, box.attachments, box.pods) == ("healed", [], [])


@simulated
async def test_a_blip_is_counted_once_and_only_where_the_short_wait_would_apply(scene):
    async with looping(scene):
        for pods in (("database",), ("web",)):
            box = scene.fail("sick", pods=pods)
            await asyncio.sleep(3 * MINUTE)
            scene.world.afflict(box, "crash", None)
            await asyncio.sleep(10 * MINUTE)
    assert [(blip["pool"], 100 < blip["seconds"] <= 190) for blip in scene.history["blips"]] == [("default", True)]
