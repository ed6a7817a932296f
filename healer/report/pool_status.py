"""What the policy comes to in each NodePool."""

from collections.abc import Sequence
from datetime import datetime

from healer.model.durations import exact, format_time
from healer.model.names import POOL_LABEL
from healer.model.objects import NodePool
from healer.model.text import join_names
from healer.policy import windows
from healer.policy.schema import Policy
from healer.policy.values import Mode
from healer.report.document import Part
from healer.rules import RULES

_NOT_READY = "not-ready-node"


class PoolStatus(Part, frozen=True, kw_only=True):
    name: str
    mode: str  # the most that any rule may do to its machines
    heals: tuple[str, ...]  # those rules
    windows: tuple[str, ...]
    is_open: bool
    next_opening: datetime | None  # while it is closed
    summary: str


def pool_statuses(pools: Sequence[NodePool], policy: Policy, now: datetime) -> tuple[PoolStatus, ...]:
    return tuple(_status(pool, policy, now) for pool in sorted(pools, key=lambda pool: pool.name))


def _status(pool: NodePool, policy: Policy, now: datetime) -> PoolStatus:
    fixed = (term for term in pool.requirements if term.operator == "In" and len(term.values) == 1)
    labels = {term.key: term.values[0] for term in fixed} | {POOL_LABEL: pool.name}
    repairing = [name for name, rule in RULES.items() if rule.actions and rule.is_about_machines]
    modes = {name: policy.by_rule[name].settings_for(labels).mode for name in repairing}
    mode = next(mode for mode in Mode if mode in modes.values())
    schedules = policy.schedules_for(labels) if mode is Mode.HEAL else []
    opening = windows.next_common_opening(schedules, now)
    described = tuple(" or ".join(window.describe() for window in schedule) for schedule in schedules)

    sentences = [_what_it_does(mode, labels, policy)]
    if described:
        then = f"next at {format_time(opening)}" if opening else "which is never"
        sentences.append(
            f"It ends or reboots machines only {', and only '.join(described)}: " + ("now" if opening == now else then)
        )
    if unknown := policy.override_labels - labels.keys():
        sentences.append(f"Some machines may differ, by their {join_names(unknown)}")
    return PoolStatus(
        name=pool.name,
        mode=str(mode),
        heals=tuple(name for name in repairing if modes[name] is Mode.HEAL),
        windows=described,
        is_open=opening == now,
        next_opening=None if opening == now else opening,
        summary=". ".join(sentences),
    )


def _what_it_does(mode: Mode, labels: dict[str, str], policy: Policy) -> str:
    if mode is not Mode.HEAL:
        return "only reports" if mode is Mode.REPORT else "neither repairs nor reports"
    settings = policy.by_rule[_NOT_READY].settings_for(labels)
    if settings.mode is not Mode.HEAL:
        return "heals, but leaves NotReady nodes alone"
    held = "with a pod down" if not settings.wait_for_eviction else "once Kubernetes has given a held pod up"
    return f"heals a NotReady node after {exact(settings.after)}, or after {exact(settings.held_after)} {held}"
