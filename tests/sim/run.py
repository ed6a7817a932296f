"""Living through one generated day. To see why a day failed: python -m tests.sim.run SEED"""

import asyncio
import contextlib
import math
import sys
from functools import cache

from tests.unit.clusters import policy_of

from .clock import DAY, HOUR, MINUTE, clock, simulate
from .healer import Healer
from .stories import Day


@cache
def _policy(heals_strays: bool):
    strays = {rule: {"mode": "heal"} for rule in ("unclaimed-node", "leaked-instance") if heals_strays}
    return policy_of({"rules": strays, "crds": {"sources": []}})


async def _one_pass(day: Day, healer: Healer, policy, lifetime: float, show) -> None:
    judge = day.judge
    left_behind = judge.left_behind()
    result = await healer.run_pass(policy, lifetime)
    if result is None:
        judge.seen["killed"] += 1
        judge.note_disturbance()
        return
    judge.seen["passes"] += 1
    judge.check_freed(left_behind)
    for each in result.decisions:
        show(f"{clock() / HOUR:.2f} h {each.finding.rule} {each.finding.object} {each.outcome}: {each.message}")
        judge.seen[str(each.blocker.reason if each.blocker else each.outcome)] += 1
        if "A bug in healer" in (each.message or ""):
            judge.violate("crashed", None, each.message)


async def _live(day: Day, show) -> None:
    world, judge, random = day.world, day.judge, day.random
    healer, policy = Healer(world, judge), _policy(random.random() < 0.5)
    interval, kills = random.choice((2, 5, 5, 10)) * MINUTE, random.choice((0, 0, 0, 0.3))
    while clock() < DAY and not judge.violations:
        if "asleep" not in world.faults:
            # Not in the first pass, from which healer learns which live machines it cannot see.
            lifetime = random.uniform(0.2, 3) if clock() and random.random() < kills else math.inf
            await _one_pass(day, healer, policy, lifetime, show)
            judge.check_progress()
        # It passes less often once nothing has changed for a while, which only makes the simulation quicker.
        world.changed.clear()
        if (quiet := clock() - world.changed_at) > 35 * MINUTE:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(world.changed.wait(), max(20 * MINUTE, quiet - 2 * HOUR))
        await asyncio.sleep(interval)


def live_through(seed: int, show=lambda line: None) -> Day:
    async def main() -> Day:
        day = Day(seed)
        asyncio.get_running_loop().set_exception_handler(
            lambda loop, context: day.judge.violate("crashed", None, context)
        )
        await asyncio.gather(day.play(), _live(day, show))
        return day

    return simulate(main())


if __name__ == "__main__":
    lived = live_through(int(sys.argv[1]), print)
    print(*lived.told, *lived.judge.violations, sep="\n")
