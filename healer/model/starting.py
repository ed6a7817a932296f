"""A pod that has a node, and that the node keeps failing to start."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from healer.model.events import ATTACH_FAILED, OF_BOUND_PODS
from healer.model.objects import Event
from healer.model.scheduling import PendingPod

REPEATS_FOR = timedelta(minutes=5)
_REPEATS_WITHIN = timedelta(minutes=10)
_SAYS_NO_WHY = "timed out waiting for the condition"


@dataclass(frozen=True)
class StartFailure:
    pod: PendingPod
    event: Event  # the one that tells most
    since: datetime


def start_failure(pod: PendingPod, events: Sequence[Event], now: datetime) -> StartFailure | None:
    """`events` are those about the pod's name, the newest first."""
    own = [event for event in events if event.reason in OF_BOUND_PODS and event.about.uid in (None, pod.uid)]
    if not own or pod.has_started:
        return None
    since = min(event.first for event in own)
    # That another node has its volume is said only once.
    current = [
        event
        for event in own
        if now - event.last < _REPEATS_WITHIN or (event.reason == ATTACH_FAILED and "Multi-Attach" in event.message)
    ]
    if not current:
        return None
    telling = min(current, key=lambda event: _SAYS_NO_WHY in event.message)
    until = now if telling.reason == ATTACH_FAILED else own[0].last
    return StartFailure(pod, telling, since) if until - since >= REPEATS_FOR else None
