"""Following each case to its end, for `healer history`. No decision depends on any of it."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from healer.model.findings import Decision, Finding, Outcome
from healer.model.history import Day, Ending, Episode, History
from healer.model.machines import MachineState
from healer.model.reasons import WAITS_ITS_TURN
from healer.plan.planner import Plan
from healer.safety.actions import ActionClass, class_of
from healer.state.repairs import key_of

KEPT_FOR = timedelta(days=90)
# Each kind has its own room, so that a storm of ghosts never pushes out a disruption. A ConfigMap holds 1 MiB.
_MOST_EPISODES, _MOST_BYTES = 300, 400_000
_MOST_PODS = 250


def with_pass(history: History, plan: Plan, decisions: Sequence[Decision], *, dry_run: bool) -> History:
    now, counted = plan.view.now, list[Day]()
    episodes = list(history.episodes)
    places = {(each.key, each.rule): n for n, each in enumerate(episodes) if each.ending is Ending.OPEN}
    for decision in decisions:
        place = places.get((key_of(decision.finding), decision.finding.rule))
        is_real = bool(decision.done) or decision.outcome is Outcome.HEALED
        if not is_real and not (dry_run and _would_act(decision) and (place is None or episodes[place].dry_run)):
            continue
        if place is None:
            place = len(episodes)
            episodes.append(_begin(decision.finding, now, not is_real))
        elif is_real and episodes[place].dry_run:  # what healer did replaces what it would have done
            episodes[place] = _begin(decision.finding, now, False)
        episodes[place] = _go_on(episodes[place], decision, plan)
        counted.append(_count(decision, plan))
    lasting = {(key_of(each), each.rule) for each in plan.matches if not each.must_finish}
    lasting |= {(each.key, each.rule) for each in plan.state.repairs}
    for subject, place in places.items() if plan.saw_everything else ():
        if subject not in lasting and episodes[place].ending is Ending.OPEN:
            episodes[place] = _end(episodes[place], plan)
            counted.append(Day(recovered=episodes[place].dry_run and episodes[place].ending is Ending.RECOVERED))
    kept = _bounded(episodes, now)
    counted.append(
        Day(would_have_acted=sum(each.dry_run for each in set(kept) & set(episodes[len(history.episodes) :])))
    )
    today, oldest = now.date().isoformat(), (now - KEPT_FOR).date().isoformat()
    days = history.days | {today: total([history.days.get(today, Day()), *counted])}
    return replace(history, episodes=kept, days={date: day for date, day in days.items() if date > oldest})


def total(days: Sequence[Day]) -> Day:
    return Day(**{name: sum(getattr(day, name) for day in days) for name in Day.__struct_fields__})


def _would_act(decision: Decision) -> bool:
    """In a dry run no repair ever finishes, so one that only waits its turn would never get it."""
    return decision.outcome is Outcome.PLANNED or bool(decision.blocker and decision.blocker.reason in WAITS_ITS_TURN)


def _begin(finding: Finding, now: datetime, dry_run: bool) -> Episode:
    host = finding.host
    return Episode(
        rule=finding.rule,
        object=finding.object,
        key=key_of(finding),
        machine=host.id.name if host and host.id else None,
        machine_type=host.size if host else None,
        began=finding.since,
        due=now,
        dry_run=dry_run,
    )


def _go_on(episode: Episode, decision: Decision, plan: Plan) -> Episode:
    steps = decision.finding.steps if episode.dry_run else decision.done
    disrupts = any(class_of(step.action) is ActionClass.DISRUPTION for step in steps)
    pods = (*episode.pods, *decision.pods_taken, *(decision.pods if episode.dry_run or disrupts else ()))
    is_healed = decision.outcome is Outcome.HEALED
    return replace(
        episode,
        pods=tuple(dict.fromkeys(pods))[:_MOST_PODS],
        actions=tuple(dict.fromkeys([*episode.actions, *(str(step.action) for step in steps)])),
        disrupts=episode.disrupts or disrupts,
        asked_by=plan.request.asker or episode.asked_by,
        ending=Ending.HEALED if is_healed else Ending.OPEN,
        ended=plan.view.snapshot.latest if is_healed else None,
    )


def _count(decision: Decision, plan: Plan) -> Day:
    freed = Day(pods_freed=decision.pods_released, volumes_freed=decision.volumes_released)
    finding = decision.finding
    # The clean-up after a disruption is part of that repair, which is counted when its own end is told.
    is_part = any(each.key == key_of(finding) and each.rule != finding.rule for each in plan.state.repairs)
    if decision.outcome is not Outcome.HEALED or is_part or (finding.must_finish and finding.host):
        return freed
    seconds = max(0, round((plan.view.snapshot.latest - finding.since).total_seconds()))
    return replace(freed, repairs=1, nodes_repaired=int(finding.host is not None), seconds_to_heal=seconds)


def _end(episode: Episode, plan: Plan) -> Episode:
    """Its rule no longer finds fault, and healer did not see to that."""
    view, host = plan.view, plan.view.by_key.get(episode.key)
    if episode.machine is None and not episode.disrupts:
        is_gone = episode.object.kind in ("VolumeAttachment", "NodeClaim")
        return replace(episode, ending=Ending.REMOVED if is_gone else Ending.RECOVERED, ended=view.now)
    if host is None or host.state is MachineState.GONE or view.host_of(episode.object) is not host:
        return replace(episode, ending=Ending.REMOVED, ended=view.now)
    if host.node is None or not host.node.is_ready or host.deleted or host.is_ending:
        return episode
    ready = host.node.readiness.since or view.now
    return replace(episode, ending=Ending.RECOVERED, ended=ready if ready > episode.began else view.now)


def _bounded(episodes: list[Episode], now: datetime) -> tuple[Episode, ...]:
    """Open ones have first call on the room, the oldest first, or a dry run would begin them again and again."""
    kept: set[int] = set()
    for disrupts in (True, False):
        own = [n for n, each in enumerate(episodes) if each.disrupts == disrupts and now - each.due < KEPT_FOR]
        room = _MOST_BYTES
        for n in sorted(own, key=lambda n: (0, n) if episodes[n].ending is Ending.OPEN else (1, -n))[:_MOST_EPISODES]:
            room -= len(msgspec.json.encode(episodes[n]))
            kept |= {n} if room >= 0 else set()
    return tuple(episodes[n] for n in sorted(kept))
