"""Repairs go on while the API server is in trouble, and healer's own records stay within their bounds."""

import asyncio
import gc
import itertools
import json
from datetime import timedelta

import pytest
from msgspec.structs import replace
from opentelemetry.metrics import NoOpMeter

from healer.cli.running import loop_of
from healer.errors import ServiceError
from healer.execute import notify
from healer.execute.departures import DepartureLog
from healer.execute.state_writer import StateWriter
from healer.model.departures import Departure
from healer.model.objects import Event, Ref
from healer.model.snapshot import Cluster, Snapshot
from healer.model.state import MAIN_WEBHOOK, Notice
from healer.plan.request import Request
from healer.report.build import build_report
from healer.service.probes import Probes
from healer.state.notices import with_notices
from healer.store.departures import load_departures
from healer.telemetry.metrics import Metrics
from tests.lab.long_names import longest, longest_pod
from tests.sim.clock import DAY, HOUR, MINUTE, clock, now
from tests.sim.scene import looping, simulated, until
from tests.unit.clusters import among_healthy, plan_of, policy_of


def lists_of_events_take(scene, seconds):
    async def obstacle(path, params):
        if path.endswith("/events") and "limit" in params:
            await asyncio.sleep(seconds)

    scene.server.obstacle = obstacle


def note_requests(scene):
    requests = []

    async def obstacle(path, params):
        requests.append((path, params))

    scene.server.obstacle = obstacle
    return requests


@simulated
async def test_events_that_never_finish_listing_block_only_what_they_guard(scene):
    ghost, sick = scene.fail("ghost"), await scene.broken("sick", pool="other")
    lists_of_events_take(scene, DAY)
    began = clock()
    result = await scene.healer().run_once()
    assert [source.name for source in result.sources if not source.ok] == ["kubernetes/events"]
    assert (ghost.node, sick.claim.deleted, clock() - began < MINUTE) == (None, None, True)
    (blocked,) = (each for each in result.decisions if each.finding.object.name == sick.name)
    assert "Events" in blocked.message


@pytest.mark.parametrize("trouble", ["none", "refused", "overloaded", "slow"])
@simulated
async def test_the_loop_holds_no_snapshot_of_a_pass_that_has_ended(scene, trouble):
    """In a flood each weighs 10 MiB, and Python looks for cycles only every few passes."""

    async def obstacle(path, params):
        if trouble != "none" and path.endswith(("/nodepools", "/events")):
            await asyncio.sleep(DAY if trouble == "slow" else 0)
            raise ServiceError("no", transient=trouble == "overloaded")

    def held():
        return sum(isinstance(each, Snapshot) for each in gc.get_objects())

    scene.server.obstacle = obstacle
    gc.collect()
    before = held()
    gc.disable()
    try:
        async with looping(scene):
            await asyncio.sleep(30 * MINUTE)
            assert held() - before <= 2  # a pass may be under way
    finally:
        gc.enable()


@simulated
async def test_events_that_are_only_slow_hold_nothing_back(scene):
    sick = await scene.broken("sick")
    lists_of_events_take(scene, 15)
    await scene.run()
    assert sick.claim.deleted


@simulated
async def test_the_loop_waits_once_for_a_long_list_of_events_and_repairs_when_it_ends(scene):
    sick = await scene.broken("sick", pool="other")
    lists_of_events_take(scene, 10 * MINUTE)
    async with looping(scene):
        await asyncio.sleep(MINUTE)
        ghost = scene.fail("ghost")
        await until(lambda: ghost.node is None, 3 * MINUTE)
        assert sick.claim.deleted is None
        await until(lambda: sick.claim is None or sick.claim.deleted, 9 * MINUTE)


@simulated
async def test_refused_watches_wait_as_long_as_they_are_told_and_events_are_not_listed_on_each_pass(scene):
    requests = []

    async def obstacle(path, params):
        requests.append((path, "watch" in params, clock()))
        if "watch" in params:
            raise ServiceError("The API server answered 429", status=429, retry_after=30, transient=True)

    scene.server.obstacle = obstacle
    async with looping(scene):
        ghost = scene.fail("ghost")
        await asyncio.sleep(4 * MINUTE)
        tries = [at for path, is_a_watch, at in requests if is_a_watch and path.endswith("/nodes")]
        assert min(later - earlier for earlier, later in itertools.pairwise(tries)) >= 30
        lists = [path for path, is_a_watch, _ in requests if path.endswith("/events") and not is_a_watch]
        assert len(lists) - len(scene.server.events) <= 1
        assert ghost.node is None
        scene.server.obstacle = None
        sick = scene.fail("sick", pool="other")
        await until(lambda: sick.claim is None or sick.claim.deleted, 25 * MINUTE)


@pytest.mark.parametrize("removed", [0, 5, 40])
@simulated
async def test_a_new_ghost_waits_for_no_pass_however_many_nodes_are_removed_beside_it(scene, removed):
    """A mass clean-up removes them in bursts, and each is worth a look."""

    async def obstacle(path, params):
        if path.endswith("/deployments"):  # which only a whole pass lists
            await asyncio.sleep(DAY)

    crowd = [scene.fail("sick") for _ in range(removed)]
    await asyncio.sleep(MINUTE)
    async with looping(scene):
        scene.server.obstacle = obstacle
        ghost, still_running = scene.fail("ghost"), scene.fail("sick")
        await until(lambda: not ghost.node.is_ready, MINUTE)
        assert not still_running.node.is_ready
        before = (still_running.node, still_running.claim, list(still_running.pods))
        for box in crowd:
            box.node, box.claim, box.pods = None, None, []
        await until(lambda: ghost.node is None, 30)
    assert (still_running.node, still_running.claim, still_running.pods) == before


@pytest.mark.parametrize("unreadable", ["poddisruptionbudgets", "volumeattachments"])
@simulated
async def test_nodes_that_left_while_a_source_was_unreadable_are_forgotten(scene, unreadable):
    async with looping(scene):
        scene.world.faults.append(unreadable)
        boxes = [scene.fail("ghost") for _ in range(3)]
        await asyncio.sleep(15)
        for box in boxes:
            box.node, box.claim, box.pods = None, None, []
        await asyncio.sleep(13 * MINUTE)
        requests = note_requests(scene)
        await asyncio.sleep(3 * MINUTE)
    assert requests
    assert [params for _, params in requests if "spec.nodeName" in params.get("fieldSelector", "")] == []


@simulated
async def test_the_gauges_move_on_after_the_api_servers_clock_has_jumped_ahead_and_back(scene):
    probes, stop = Probes(200, status_page=False), asyncio.Event()
    loop = loop_of(scene.healer().session, Request(), probes, Metrics(NoOpMeter("healer")), dry_run=True, record=False)
    running = asyncio.create_task(loop.run(stop))
    for seconds in (DAY, 0):
        scene.server.clock_is_ahead_by = timedelta(seconds=seconds)
        await asyncio.sleep(3 * MINUTE)
    published = []
    probes.keep = published.append
    await asyncio.sleep(2 * MINUTE)
    stop.set()
    await running
    assert abs(published[-1].plan.view.now - now()) < timedelta(minutes=2)


@simulated
async def test_dense_ghosts_with_the_longest_names_are_all_counted(scene):
    scene.policy = policy_of({"limits": {"cleanupsPerPass": 200}, "crds": {"sources": []}})
    scene.server.detaches = False  # so that each repair stays open
    for number in range(40):
        box = scene.fail("ghost", pods=("database",))
        names = (longest_pod((number, each)).split("/") for each in range(110))
        box.pods = [replace(box.pods[0], namespace=space, name=name, uid=name[:36]) for space, name in names]
    await asyncio.sleep(5 * MINUTE)
    result = await scene.healer().run_once()
    assert result.failures == ()
    assert any("state was full" in warning for warning in build_report(await scene.healer().run_once()).warnings)
    for box in scene.world.boxes:
        box.attachments = []
    await scene.run()
    episodes = scene.history["episodes"]
    assert {len(each.get("pods", ())) + each.get("unnamedPods", 0) for each in episodes} == {110}
    assert (len(episodes), scene.total("repairs"), scene.total("podsFreed")) == (40, 40, 4400)


@simulated
async def test_a_page_of_departures_with_the_longest_names_loses_only_names(scene):
    class Leavers:
        async def departures(self, view, known, known_until):
            pods = [tuple(longest_pod((number, each)) for each in range(30)) for number in range(600)]
            return [Departure(id=str(n), node=longest(n), ended=now(), cause="Empty", pods=pods[n]) for n in range(600)]

    api = scene.healer().session.reader.api
    await DepartureLog(Leavers(), api).note(plan_of(among_healthy({}, now=now())).view)
    kept = (await load_departures(api)).departures
    assert (len(kept), {len(each.pods) + each.unnamed_pods for each in kept}) == (600, {30})
    assert all(each.pods for each in kept)


@simulated
async def test_more_departures_than_it_can_remember_are_each_recorded_once(scene):
    def left(number):
        claim = Ref("NodeClaim", f"default-{number}", f"uid-{number}")
        return [
            Event(about=claim, reason=each, message="", first=now(), last=now()) for each in ("Launched", "Finalized")
        ]

    async def note(events):
        await asyncio.sleep(MINUTE)
        view = plan_of(among_healthy({}, now=now(), events=tuple(events))).view
        return len(await scene.healer().session.departure_log(stores=True).note(view))

    events = [event for number in range(5600) for event in left(number)]
    assert [await note(events), await note(events)] == [5600, 0]
    await asyncio.sleep(MINUTE)
    assert await note([*events, *left(5600)]) == 1
    assert len((await load_departures(scene.healer().session.reader.api)).departures) == 5601


class Webhook:
    """In place of the HTTP client, which would take real time."""

    def __init__(self, scene, monkeypatch, answer):
        self.posts, self._answer = [], answer
        self._store = StateWriter(scene.healer().session.reader.api)
        monkeypatch.setattr(notify, "post_json", self._post)

    async def _post(self, url, body, timeout):
        self.posts.append(json.loads(body)["events"])
        self._answer(body)

    async def queue(self, *types):
        pods = tuple(map(longest_pod, range(10)))
        notices = [Notice(at=now(), type=kind, text=f"{n} {longest(n)}", pods=pods) for n, kind in enumerate(types)]
        await self._store.update(lambda state: with_notices(state, notices))

    async def send(self):
        return (await notify.send_outbox({MAIN_WEBHOOK: "unused"}, self._store, Cluster(), now())).outbox


def refuse(status, **more):
    raise ServiceError(f"the server answered {status}", status=status, **more)


def with_webhook(test):
    def run(monkeypatch):
        async def story(scene):
            await test(lambda answer: Webhook(scene, monkeypatch, answer))

        simulated(story)()

    return run


@with_webhook
async def test_a_backlog_arrives_in_parts_with_the_calls_for_a_person_first(webhook_that):
    webhook = webhook_that(lambda body: len(body) > 28_000 and refuse(413))
    await webhook.queue(*["acted"] * 20, "step-failed", "needs-person")
    assert await webhook.send() == ()
    types = [event["type"] for post in webhook.posts for event in post]
    assert types == ["needs-person", "step-failed", *["acted"] * 20]


@with_webhook
async def test_a_post_that_is_refused_holds_up_no_other(webhook_that):
    webhook = webhook_that(lambda body: b"needs-person" in body and refuse(400))
    await webhook.queue("needs-person", *["acted"] * 10)
    assert len(await webhook.send()) <= len(webhook.posts[0])


@with_webhook
async def test_a_webhook_that_stays_down_is_tried_less_and_less_and_then_no_more(webhook_that):
    webhook = webhook_that(lambda body: refuse(503))
    await webhook.queue("acted")
    tries = []
    for _ in range(25 * 30):
        outbox = await webhook.send()
        tries.append(len(webhook.posts))
        await asyncio.sleep(2 * MINUTE)
    assert (tries[1], outbox) == (2, ())
    assert tries[-1] == tries[-15] < 35


@with_webhook
async def test_a_webhook_is_left_alone_for_as_long_as_it_asks(webhook_that):
    began = clock()
    webhook = webhook_that(lambda body: clock() < began + MINUTE and refuse(429, retry_after=HOUR / 6))
    await webhook.queue("acted")
    for _ in range(9):
        assert await webhook.send()
        await asyncio.sleep(MINUTE)
    await asyncio.sleep(2 * MINUTE)
    assert (await webhook.send(), len(webhook.posts)) == ((), 2)


@pytest.mark.parametrize("seconds", [DAY, 15])
@simulated
async def test_a_machine_is_replaced_only_once_the_pending_pods_were_read(scene, seconds):
    async def obstacle(path, params):
        if params.get("fieldSelector") == "status.phase=Pending":
            await asyncio.sleep(seconds)

    ghost, sick = scene.fail("ghost"), await scene.broken("sick", pool="other")
    scene.server.obstacle = obstacle
    decision = (await scene.run())[sick.name]
    assert ghost.node is None
    assert ("Pending pods could not be read" in (decision.message or "")) == (seconds == DAY)
    assert (sick.claim.deleted is None) == (seconds == DAY)
