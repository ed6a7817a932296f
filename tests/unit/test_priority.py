import asyncio

import pytest

from healer.tasks import Priority, clock
from tests.sim.clock import simulate


@pytest.mark.parametrize(("held_for", "waited"), [(0.25, 0.25), (60, 1)])
def test_work_gives_way_until_the_urgent_work_is_done_or_for_a_second(held_for, waited):
    async def waits():
        priority = Priority()

        async def urgent():
            with priority.taken():
                await asyncio.sleep(held_for)

        task = asyncio.create_task(urgent())
        await asyncio.sleep(0)
        began = clock()
        await priority.give_way()
        await priority.give_way()
        seconds = clock() - began
        await task
        return seconds

    assert simulate(waits()) == pytest.approx(waited, abs=0.01)
