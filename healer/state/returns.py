"""When the pods that an incident held were Ready again. healer watches no running pod, so it asks for a while."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec.structs import replace

from healer.model.durations import HOUR
from healer.model.history import Episode, History
from healer.model.objects import Pod

_MOST_AT_ONCE = 5  # episodes, so that a storm costs a pass no more than this


def awaited(episodes: Iterable[Episode], now: datetime) -> list[Episode]:
    """Return the latest episodes that ended within the hour, and of which a pod is not known to be back."""
    recent = [each for each in episodes if each.ended and now - each.ended < HOUR and unserved(each)]
    return recent[-_MOST_AT_ONCE:]


def unserved(episode: Episode) -> list[str]:
    return [pod for pod in episode.course.down if pod not in dict(episode.course.served)]


def with_returns(history: History, ready: Mapping[str, Pod]) -> History:
    """`ready` holds pods by their names. One that became Ready long after an episode tells nothing of it."""
    episodes = []
    for episode in history.episodes:
        times = {name: ready[name].ready_since for name in unserved(episode) if name in ready}
        ended = episode.ended
        served = {name: at for name, at in times.items() if at and ended and episode.began < at < ended + HOUR}
        course = replace(episode.course, served=(*episode.course.served, *served.items()))
        episodes.append(replace(episode, course=course) if served else episode)
    return replace(history, episodes=tuple(episodes))
