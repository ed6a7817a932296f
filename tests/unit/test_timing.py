import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path

from healer.kube.connection import Connection
from healer.kube.kubeconfig import Login
from healer.tasks import RightOfWay

NOON = datetime(2026, 6, 5, 12, tzinfo=UTC)


def test_the_servers_clock_is_read_to_a_fraction_of_a_second_and_followed_when_it_jumps():
    connection = Connection(Login(None, Path("unused")), 1)
    for second, at in ((0, 100.75), (5, 105.25), (9, 109.5)):
        connection.note_time(NOON + timedelta(seconds=second), at)
    assert connection.when(NOON + timedelta(seconds=20)) == 120.25
    connection.note_time(NOON - timedelta(seconds=60), 110)
    assert connection.when(NOON) == 170


def test_others_give_way_to_an_urgent_task_and_it_does_not_wait_for_itself():
    async def race():
        way, order = RightOfWay(), []

        async def work(name, *, urgent):
            if urgent:
                way.take(0.05)
            for _ in range(3):
                await way.give()
                order.append(name)

        await asyncio.gather(work("ghost", urgent=True), work("list", urgent=False))
        return order

    assert asyncio.run(race()) == ["ghost"] * 3 + ["list"] * 3
