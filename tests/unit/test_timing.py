from datetime import UTC, datetime, timedelta
from pathlib import Path

from healer.kube.connection import Connection
from healer.kube.kubeconfig import Login

NOON = datetime(2026, 6, 5, 12, tzinfo=UTC)


def test_the_servers_clock_is_read_to_a_fraction_of_a_second_and_followed_when_it_jumps():
    connection = Connection(Login(None, Path("unused")), 1)
    for second, at in ((0, 100.75), (5, 105.25), (9, 109.5)):
        connection.note_time(NOON + timedelta(seconds=second), at)
    assert connection.when(NOON + timedelta(seconds=20)) == 120.25
    connection.note_time(NOON - timedelta(seconds=60), 110)
    assert connection.when(NOON) == 170
