"""The nodes that fell silent and came back by themselves. They show what a shorter wait would have cost."""

from collections.abc import Iterator

from msgspec.structs import replace

from healer.model.history import Blip, History
from healer.model.view import ClusterView
from healer.safety import reboots
from healer.state.episodes import KEPT_FOR

_MOST_BLIPS = 300


def with_blips(history: History, view: ClusterView) -> History:
    """A sick machine's record lasts a day, so each pass sees the same blip again, and it counts once."""
    blips = sorted(blip for blip in {*history.blips, *_seen(view)} if view.now - blip.at < KEPT_FOR)
    return replace(history, blips=tuple(blips[-_MOST_BLIPS:]))


def _seen(view: ClusterView) -> Iterator[Blip]:
    """Only a machine that holds a stateful pod gets the short wait, and one that has data is never replaced."""
    for key, record in view.state.sick.items():
        machine = view.by_key.get(key)
        if machine is None or not (record.failed and record.was_silent and record.workloads) or record.data:
            continue
        node = machine.node
        back = node.readiness.since if node and node.is_ready and node.uid == record.node_uid else None
        if back and back > record.failed and reboots.last_reboot(machine, view.state, view) is None:
            yield Blip(record.failed, round((back - record.failed).total_seconds()), machine.pool or "")
