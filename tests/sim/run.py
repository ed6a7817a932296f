"""Living through one generated day. To see why a day failed: python -m tests.sim.run SEED [loop] [quick]"""

import asyncio
import contextlib
import math
import sys
from functools import cache

from structlog.testing import capture_logs

from tests.sim.api_server import ApiServer
from tests.unit.clusters import policy_of

from .clock import DAY, HOUR, MINUTE, clock, simulate
from .healer import Healer
from .stories import Day

LOOP_HOURS = 4


@cache
def _policy(heals_strays: bool, is_quick: bool):
    rules = {rule: {"mode": "heal"} for rule in ("unclaimed-node", "leaked-instance") if heals_strays}
    if is_quick:
        rules["not-ready-node"] = {"heldAfter": "30s", "waitForEviction": False}
    return policy_of({"rules": rules, "crds": {"sources": []}})


async def _one_pass(day: Day, healer: Healer, show, *, is_alone: bool) -> None:
    judge = day.judge
    left_behind = judge.left_behind()
    result = await healer.run_once()
    if healer.was_killed:
        judge.seen["killed"] += 1
        judge.note_disturbance()
        return
    judge.seen["passes"] += 1
    judge.check_freed(left_behind if is_alone else [])
    for each in result.decisions:
        show(f"{clock() / HOUR:.2f} h {each.finding.rule} {each.finding.object} {each.outcome}: {each.message}")
        judge.seen[str(each.reason or each.outcome)] += 1


async def _as_a_cronjob(day: Day, server: ApiServer, policy, show) -> None:
    world, judge, random = day.world, day.judge, day.random
    interval, kills = random.choice((2, 5, 5, 10)) * MINUTE, random.choice((0, 0, 0, 0.3))
    healers = random.choice((1, 1, 1, 1, 2))
    while clock() < DAY and not judge.violations:
        if "asleep" not in world.faults:
            # Not in the first pass, from which healer learns which live machines it cannot see.
            calls = random.randint(20, 90) if clock() and random.random() < kills else math.inf
            running = [Healer(server, policy, calls=calls) for _ in range(healers)]
            sick, began = judge.sick_with_data(), clock()
            await asyncio.gather(*(_one_pass(day, each, show, is_alone=healers == 1) for each in running))
            judge.note_chance([] if any(each.was_killed for each in running) else sick, began)
            judge.check_progress()
        # It passes less often once nothing has changed for a while, which only makes the simulation quicker.
        world.changed.clear()
        if (quiet := clock() - world.changed_at) > 35 * MINUTE:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(world.changed.wait(), max(20 * MINUTE, quiet - 2 * HOUR))
        await asyncio.sleep(interval)
    await Healer(server, policy).run_once()


async def _as_a_deployment(day: Day, server: ApiServer, policy, show) -> None:
    """A leader and a standby, for the first hours. While healer is asleep, neither runs."""
    while clock() < LOOP_HOURS * HOUR and not day.judge.violations:
        stop, is_awake = asyncio.Event(), "asleep" not in day.world.faults
        async with asyncio.TaskGroup() as replicas:
            for _ in range(1 + (clock() < 20 * MINUTE) if is_awake else 0):
                replicas.create_task(Healer(server, policy, interval=120).run_loop(stop))
            for _ in range(10):
                sick, began = day.judge.sick_with_data(), clock()
                await asyncio.sleep(3 * MINUTE)
                day.judge.note_chance(sick if is_awake else [], began)
            stop.set()
        day.judge.check_progress() if is_awake else day.judge.note_disturbance()


def live_through(seed: int, show=lambda line: None, *, looping=False, is_quick=False) -> Day:
    async def main() -> Day:
        day = Day(seed)
        server, policy = ApiServer(day.world, day.judge), _policy(day.random.random() < 0.5, is_quick)
        asyncio.get_running_loop().set_exception_handler(lambda _, context: day.judge.violate("crashed", None, context))
        with capture_logs() as logs:
            playing = asyncio.create_task(day.play())
            await (_as_a_deployment if looping else _as_a_cronjob)(day, server, policy, show)
            playing.cancel()
        for line in (line for line in logs if "crashed" in line["event"]):
            day.judge.violate("crashed", None, line)
        if not day.world.faults:
            day.judge.check_history(server.stored("healer-history"))
        return day

    return simulate(main())


if __name__ == "__main__":
    lived = live_through(int(sys.argv[1]), print, looping="loop" in sys.argv, is_quick="quick" in sys.argv)
    print(*lived.told, *lived.judge.violations, sep="\n")
