"""The history: an episode for each repair, and for each that a dry run would have begun. No decision depends on it."""

import hashlib
from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from healer.actions.declaration import ActionClass, takes
from healer.model import stores
from healer.model.findings import Decision, Finding, Outcome
from healer.model.history import Day, Episode, History
from healer.model.instances import InstanceState
from healer.model.reasons import WAITS_ITS_TURN
from healer.model.repairs import Course, Ending, Repair
from healer.model.view import ClusterView
from healer.repair.progress import has_recovered
from healer.repair.records import with_its_start

KEPT_FOR = timedelta(days=90)
# Each kind has its own room, so that a storm of ghosts never pushes out a disruption.
MOST_EPISODES = 300
_MOST_BYTES = stores.HISTORY.most_bytes * 2 // 5
_MOST_PODS = 250
_MOST_FILED = 2000


def with_repairs(history: History, repairs: Sequence[Repair], now: datetime) -> History:
    """Filing the same repair again changes nothing. What healer did replaces what it would have done."""
    filed = set(history.filed)
    begun = (repair for repair in repairs if repair.actions or repair.has_unlisted_steps)
    new = [repair for repair in begun if not repair.is_filed and _id_of(repair) not in filed]
    keys = {repair.key for repair in new}
    others = [episode for episode in history.episodes if episode.key not in keys or episode.ending is not Ending.OPEN]
    earlier = {
        episode.key: episode for episode in history.episodes if episode.ending is Ending.OPEN and not episode.dry_run
    }
    episodes = [_episode_of(repair, earlier.get(repair.key)) for repair in new]
    ids = (*history.filed, *(_id_of(repair) for repair in new if not repair.is_open))
    history = replace(history, filed=ids[-_MOST_FILED:])
    return _with(history, [*others, *episodes], [_count(repair) for repair in new], now)


def _id_of(repair: Repair) -> str:
    return hashlib.sha256(f"{repair.key} {repair.opened}".encode()).hexdigest()[:10]


def _episode_of(repair: Repair, earlier: Episode | None) -> Episode:
    """`earlier` is its open episode. That may know more: a full state drops pods, and format 1 kept none."""
    episode = Episode(
        rule=repair.rule,
        object=repair.object,
        key=repair.key,
        machine=repair.machine,
        machine_type=repair.machine_type,
        pods=repair.pods,
        unnamed_pods=repair.unnamed_pods,
        began=repair.began,
        due=repair.opened,
        ended=repair.ended,
        disrupts=repair.charged is not None,
        actions=repair.actions,
        asked_by=repair.asked_by,
        ending=repair.ending,
        pods_down=repair.toll.pods_down,
        down_since=repair.toll.down_since,
        lost=repair.toll.lost,
        course=repair.course,
        pool=repair.pool,
    )
    if earlier is None:
        return episode
    pods = tuple(dict.fromkeys([*earlier.pods, *episode.pods]))[:_MOST_PODS]
    episode = replace(
        episode,
        machine=episode.machine or earlier.machine,
        machine_type=episode.machine_type or earlier.machine_type,
        course=episode.course if episode.course.steps else earlier.course,
        pods=pods,
        unnamed_pods=max(0, len(episode.pods) + episode.unnamed_pods - len(pods)),
    )
    if not repair.has_unlisted_steps:
        return episode
    return replace(
        episode,
        due=min(earlier.due, episode.due),
        actions=tuple(dict.fromkeys([*earlier.actions, *episode.actions])),
        disrupts=episode.disrupts or earlier.disrupts,
        asked_by=episode.asked_by or earlier.asked_by,
    )


def _count(repair: Repair) -> Day:
    if repair.ending is not Ending.HEALED:
        return Day()
    return Day(
        repairs=1,
        nodes_repaired=int(bool(repair.machine or repair.uids)),
        seconds_to_heal=round(repair.seconds),
        pods_freed=repair.toll.pods_held,
        volumes_freed=repair.toll.volumes_held,
    )


def with_would_haves(history: History, decisions: Sequence[Decision], now: datetime) -> History:
    """In a dry run no repair ever finishes, so one that only waits its turn would never get it."""
    known = {episode.key for episode in history.episodes if episode.ending is Ending.OPEN}
    new = [
        _would_have(decision, now)
        for decision in decisions
        if decision.finding.key not in known
        if decision.outcome is Outcome.PLANNED or (decision.blocker and decision.blocker.reason in WAITS_ITS_TURN)
    ]
    kept = {episode.naming(0) for episode in _bounded([*history.episodes, *new], now)}
    followed = len(kept.intersection(episode.naming(0) for episode in new))
    today = history.days.get(now.date().isoformat(), Day())
    counted = Day(would_have_acted=followed, without_room=max(0, len(new) - followed - today.without_room))
    return _with(history, [*history.episodes, *new], [counted], now)


def _would_have(decision: Decision, now: datetime) -> Episode:
    finding = decision.finding
    machine = decision.finding.machine
    return Episode(
        rule=finding.rule,
        object=finding.object,
        key=finding.key,
        machine=machine.id.name if machine and machine.id else None,
        machine_type=machine.size if machine else None,
        pods=tuple(decision.pods[:_MOST_PODS]),
        began=finding.since,
        due=now,
        dry_run=True,
        course=with_its_start(Course(), finding),
        pool=finding.pool,
        pods_down=len(finding.harm.down),
        down_since=finding.harm.down_since if finding.harm.down else None,
        disrupts=takes(finding.steps, ActionClass.DISRUPTION),
        actions=tuple(dict.fromkeys(str(step.action) for step in finding.steps)),
    )


def with_endings(
    history: History, view: ClusterView, findings: Sequence[Finding], repairs: Sequence[Repair]
) -> History:
    """End the open episodes that no repair stands behind, and whose rules no longer find fault."""
    lasting = {(finding.key, finding.rule) for finding in findings}
    followed = {repair.key for repair in repairs}
    episodes = [
        episode
        if episode.ended or episode.key in followed or (episode.key, episode.rule) in lasting
        else _end(episode, view)
        for episode in history.episodes
    ]
    recovered = sum(each.dry_run and each.ending is Ending.RECOVERED for each in set(episodes) - set(history.episodes))
    return _with(history, episodes, [Day(recovered=recovered)], view.now)


def _end(episode: Episode, view: ClusterView) -> Episode:
    machine = view.by_key.get(episode.key)
    if episode.machine is None and not episode.disrupts:
        is_gone = episode.object.kind in ("VolumeAttachment", "NodeClaim")
        return replace(episode, ending=Ending.REMOVED if is_gone else Ending.RECOVERED, ended=view.now)
    if machine is None or machine.state is InstanceState.GONE or view.machine_of(episode.object) is not machine:
        return replace(episode, ending=Ending.REMOVED, ended=view.now)
    if not has_recovered(machine, is_troubled=False):
        return episode
    ready = machine.nodes[0].readiness.since or view.now
    return replace(episode, ending=Ending.RECOVERED, ended=ready if ready > episode.began else view.now)


def _with(history: History, episodes: list[Episode], counted: list[Day], now: datetime) -> History:
    today = now.date().isoformat()
    oldest = (now - KEPT_FOR).date().isoformat()
    days = history.days | {today: total([history.days.get(today, Day()), *counted])}
    kept = _bounded(sorted(episodes, key=lambda each: (each.due, each.key)), now)
    return replace(history, episodes=kept, days={date: day for date, day in days.items() if date > oldest})


def total(days: Sequence[Day]) -> Day:
    return Day(**{name: sum(getattr(day, name) for day in days) for name in Day.__struct_fields__})


def _bounded(episodes: list[Episode], now: datetime) -> tuple[Episode, ...]:
    """Open ones have first call on the room, the oldest first, or a dry run would begin them again and again."""
    kept: dict[int, Episode] = {}
    for disrupts in (True, False):
        own = [n for n, each in enumerate(episodes) if each.disrupts == disrupts and now - each.due < KEPT_FOR]
        own.sort(key=lambda n: (0, n) if episodes[n].ending is Ending.OPEN else (1, -n))
        kept |= zip(own, _within_the_room([episodes[n] for n in own[:MOST_EPISODES]]), strict=False)
    return tuple(kept[n] for n in sorted(kept))


def _within_the_room(ranked: list[Episode]) -> list[Episode]:
    """The names of pods give way before any episode does."""
    room = _MOST_BYTES
    bare_sizes = []
    for episode in ranked:
        size = _size_of(episode.naming(0))
        if size > room:
            break
        room -= size
        bare_sizes.append(size)
    kept = []
    for episode, bare_size in zip(ranked, bare_sizes, strict=False):
        size_of_names = _size_of(episode) - bare_size
        if size_of_names <= room:
            room -= size_of_names
            kept.append(episode)
        else:
            kept.append(episode.naming(0))
    return kept


def _size_of(episode: Episode) -> int:
    return len(msgspec.json.encode(episode))
