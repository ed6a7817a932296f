"""Events often have an etcd of their own, which a flood slows first. No repair and no notice waits for it."""

import asyncio
from collections import Counter

import pytest
from msgspec.structs import replace

from healer.errors import ServiceError
from healer.execute import event_queue, executor
from healer.report.build import build_report
from tests.lab.long_names import longest_pod
from tests.sim.clock import MINUTE, clock
from tests.sim.scene import simulated, until
from tests.unit.clusters import policy_of

EVENTS_OF_A_GHOST = (
    "HealerTaintOutOfService",
    "HealerForceDeletePods",
    "HealerForceDeleted",
    *["HealerRemoveFinalizer"] * 2,
)


def writes_of_events_take(scene, seconds):
    async def obstacle(path, params):
        if path.endswith("/events") and "fieldManager" in params:
            await asyncio.sleep(min(seconds, 20))
            if seconds > 20:
                raise ServiceError("The API server did not answer within 20 s", transient=True)

    scene.server.obstacle = obstacle


async def ghosts(scene, count):
    scene.policy = policy_of({"limits": {"cleanupsPerPass": 200}, "crds": {"sources": []}})
    boxes = [scene.fail("ghost") for _ in range(count)]
    for box in boxes:
        namespace, name = longest_pod(box.number).split("/")
        box.pods = [replace(box.pods[0], namespace=namespace, name=name)]
    await asyncio.sleep(5 * MINUTE)
    return boxes


async def kept_machines(scene, count):
    boxes = [scene.fail("sick", pool=f"pool-{number}", pods=("database",), tolerates=False) for number in range(count)]
    scene.policy = policy_of({"rules": {"not-ready-node": {"mode": "report"}}, "crds": {"sources": []}})
    await asyncio.sleep(90 * MINUTE)
    return {box.name for box in boxes}


def unwritten(scene, ghost_count):
    return ghost_count * len(EVENTS_OF_A_GHOST) - len(scene.server.events)


def warning_about_events(result):
    return next((each for each in build_report(result).warnings if "Kubernetes Event" in each), None)


@pytest.mark.parametrize("count", [1, 150])
@simulated
async def test_events_that_cannot_be_written_delay_no_repair_and_the_report_says_so(scene, count):
    boxes = await ghosts(scene, count)
    writes_of_events_take(scene, MINUTE)
    running = asyncio.create_task(scene.healer().run_once())
    await until(lambda: not any(box.node or box.claim for box in boxes), 15)
    await until(running.done, 10)
    assert running.result().is_complete
    assert f" {count * len(EVENTS_OF_A_GHOST)} Kubernetes Events" in warning_about_events(running.result())


@pytest.mark.parametrize("seconds", [0, 3])
@simulated
async def test_events_that_are_only_slow_are_all_written(scene, seconds):
    await ghosts(scene, 20)
    writes_of_events_take(scene, seconds)
    result = await scene.healer().run_once()
    assert Counter(each["reason"] for each in scene.server.events) == Counter(EVENTS_OF_A_GHOST * 20)
    assert warning_about_events(result) is None


@simulated
async def test_a_late_event_bears_the_time_of_its_step(scene):
    await ghosts(scene, 20)
    writes_of_events_take(scene, 3)
    await scene.run()
    assert len({each["lastTimestamp"] for each in scene.server.events}) <= 3


@simulated
async def test_a_long_line_of_slow_events_does_not_keep_the_pass_from_ending(scene):
    await ghosts(scene, 150)
    writes_of_events_take(scene, 3)
    began = clock()
    result = await scene.healer().run_once()
    assert clock() - began < 1.5 * MINUTE
    assert warning_about_events(result).startswith(f"Up to {unwritten(scene, 150)} ")


@simulated
async def test_healer_that_is_asked_to_stop_waits_only_briefly_for_its_events(scene):
    boxes = await ghosts(scene, 150)
    writes_of_events_take(scene, 3)
    running = asyncio.create_task(scene.healer().run_loop(stop := asyncio.Event()))
    await until(lambda: not any(box.node for box in boxes), MINUTE)
    stop.set()
    await until(running.done, 12)


def test_only_so_many_events_wait_and_the_rest_are_counted(monkeypatch):
    monkeypatch.setattr(event_queue, "_MOST_WAITING", 5)

    async def story(scene):
        await ghosts(scene, 20)
        writes_of_events_take(scene, 3)
        result = await scene.healer().run_once()
        assert len(scene.server.events) < 40
        assert warning_about_events(result).startswith(f"Up to {unwritten(scene, 20)} ")

    simulated(story)()


@simulated
async def test_refused_events_are_counted_with_their_cause(scene):
    async def obstacle(path, params):
        if path.endswith("/events") and "fieldManager" in params:
            raise ServiceError("Forbidden: events", status=403)

    await ghosts(scene, 1)
    scene.server.obstacle = obstacle
    assert "Forbidden: events" in warning_about_events(await scene.healer().run_once())


def test_a_pass_that_fails_after_its_repairs_still_writes_their_events(monkeypatch):
    async def remove_owners(*_, **__):
        raise ServiceError("no")

    monkeypatch.setattr(executor, "remove_owners", remove_owners)

    async def story(scene):
        await ghosts(scene, 20)
        writes_of_events_take(scene, 3)
        with pytest.raises(ServiceError):
            await scene.run()
        assert unwritten(scene, 20) == 0

    simulated(story)()


def test_warnings_that_cannot_be_written_delay_no_notice_and_are_written_later(monkeypatch):
    sent = []

    async def send_outbox(*_):
        sent.append(clock())

    monkeypatch.setattr(executor, "send_outbox", send_outbox)

    async def story(scene):
        names = await kept_machines(scene, 3)
        writes_of_events_take(scene, MINUTE)
        healer = scene.healer()
        healer.executor.webhook = "unused"
        began = clock()
        await healer.run_once()
        assert (sent[0] - began < 2, clock() - began < 30, scene.judge.told) == (True, True, set())
        scene.server.obstacle = None
        await scene.run()
        assert names <= scene.judge.told

    simulated(story)()


@simulated
async def test_warnings_that_are_only_slow_are_each_written_once(scene):
    names = await kept_machines(scene, 3)
    writes_of_events_take(scene, 15)
    await scene.run()
    written = len(scene.server.events)
    await scene.run()
    assert (names <= scene.judge.told, len(scene.server.events)) == (True, written)
