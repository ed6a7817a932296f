"""The settings that a rule can have, and which of them apply to one object."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from typing import Annotated, Any, Self

from pydantic import Field, create_model, model_validator

from healer.model.durations import exact, parse_duration
from healer.model.selectors import Requirement, parse_selector
from healer.model.sickness import DataKind
from healer.policy.pools import PoolOverride
from healer.policy.values import ConditionMode, Duration, Mode, ModeValue, Section, Selector, Statuses, Words

# Kubernetes' own conditions, each with the status that every healthy node has.
_HEALTHY = {
    "Ready": "True",
    "MemoryPressure": "False",
    "DiskPressure": "False",
    "PIDPressure": "False",
    "NetworkUnavailable": "False",
}


SHORTEST_WITHOUT_EVICTION = timedelta(seconds=30)


class BadCondition(Section):
    type: str = Field(min_length=1)
    status: Statuses
    reason: Words | None = None
    after: Duration | None = None
    mode: ConditionMode | None = Field(default=None, description="report names it, and replaces no node for it")

    @model_validator(mode="after")
    def _is_not_health(self) -> Self:
        if _HEALTHY.get(self.type) in self.status:
            raise ValueError(f"{self.type}={_HEALTHY[self.type]} describes a healthy node")
        return self


@dataclass(frozen=True)
class RuleSettings:
    mode: Mode
    after: timedelta
    escalate_after: timedelta | None = None  # None: `drain_may_last`, and no wait where nobody can drain
    held_after: timedelta = timedelta(minutes=5)
    wait_for_eviction: bool = True
    stopped_after: timedelta = timedelta(hours=24)
    reboot: bool = True
    reboot_timeout: timedelta = timedelta(minutes=15)
    ignore_pod_protection: bool = False
    ignore_pool_budgets: bool = False
    ignore_local_volumes: bool = False
    ignore_pinned_volumes: bool = False
    ignore_host_directories: bool = False
    ignore_pinned_pods: bool = False
    ignore_empty_dirs: bool = False
    ignore_unknown_drivers: bool = False
    ignore_capacity: bool = False
    conditions: tuple[BadCondition, ...] = (BadCondition(type="Ready", status=("False", "Unknown")),)
    overridden_after: timedelta = timedelta(0)  # an override's own `after`, which no condition shortens
    skips_drain: bool = False  # no policy sets these two: a person asks, with `heal --now` or `--reboot`
    only_reboots: bool = False
    entry: str = ""  # where in the policy these come from

    @property
    def drain_may_last(self) -> timedelta:
        return timedelta(minutes=10) if self.escalate_after is None else self.escalate_after

    def held_to(self, mode: Mode, entry: str) -> "RuleSettings":
        """Return these settings with that mode, if it is the stricter. `entry` is where the policy says it."""
        return replace(self, mode=mode, entry=entry) if mode.is_stricter_than(self.mode) else self

    def gives_up(self, kind: DataKind) -> bool:
        by_kind = {
            DataKind.PINNED_VOLUME: self.ignore_pinned_volumes,
            DataKind.HOST_DIRECTORY: self.ignore_host_directories,
            DataKind.PINNED_POD: self.ignore_pinned_pods,
            DataKind.EMPTY_DIR: self.ignore_empty_dirs,
            DataKind.UNKNOWN_DRIVER: self.ignore_unknown_drivers,
        }
        return self.ignore_local_volumes or by_kind.get(kind, False)


@dataclass(frozen=True)
class RulePolicy:
    base: RuleSettings
    overrides: tuple[tuple[tuple[Requirement, ...], RuleSettings], ...] = ()
    pool_overrides: tuple[PoolOverride, ...] = ()

    def settings_for(self, labels: Mapping[str, str]) -> RuleSettings:
        settings = self._own_settings_for(labels)
        for index, override in enumerate(self.pool_overrides):
            settings = settings.held_to(override.mode_for(labels), f"overrides[{index}] ({override.selector})")
        return settings

    def _own_settings_for(self, labels: Mapping[str, str]) -> RuleSettings:
        for requirements, settings in self.overrides:
            if all(requirement.matches(labels) for requirement in requirements):
                return settings
        return self.base

    @property
    def variants(self) -> list[RuleSettings]:
        return [self.base, *(settings for _, settings in self.overrides)]

    @property
    def is_enabled(self) -> bool:
        return any(settings.mode is not Mode.DISABLED for settings in self.variants)

    @property
    def heals(self) -> bool:
        return any(settings.mode is Mode.HEAL for settings in self.variants)


_OPTIONS: dict[str, tuple[Any, str]] = {
    "mode": (ModeValue, "heal, report or disabled"),
    "after": (Duration, "How long the fault must have lasted"),
    "ignore_pod_protection": (bool, "Override do-not-disrupt and PodDisruptionBudgets"),
    "ignore_pool_budgets": (bool, "Go on though the NodePool's disruption budget is zero"),
    "ignore_local_volumes": (bool, "Go on though data of any kind on the machine's own disks would be lost"),
    "ignore_pinned_volumes": (bool, "Go on though a PersistentVolume on the machine's own disks would be lost"),
    "ignore_host_directories": (bool, "Go on though a pod's host directory would be lost"),
    "ignore_pinned_pods": (bool, "Go on though a Pending pod asks for the machine by name"),
    "ignore_empty_dirs": (bool, "Go on though a stateful pod's emptyDir may be the last copy"),
    "ignore_unknown_drivers": (bool, "Go on though the machine runs a storage driver that healer does not know"),
    "ignore_capacity": (bool, "Go on though the pool may be unable to launch a replacement"),
    "stopped_after": (Duration, "How long a stopped machine is left alone"),
    "escalate_after": (
        Duration | None,
        "How long a drain may last before the machine is terminated. Unset: 10m, or no wait where nobody can drain",
    ),
    "held_after": (
        Duration,
        "In place of `after` while the machine holds a pod. Where `after` is set, that is the default",
    ),
    "wait_for_eviction": (
        bool,
        "With false, heldAfter does not also wait for Kubernetes to mark the pods for deletion",
    ),
    "reboot": (bool, "Reboot a machine whose end would lose data or capacity"),
    "reboot_timeout": (Duration, "How long a reboot may take before a person is asked"),
    "conditions": (Annotated[tuple[BadCondition, ...], Field(min_length=1)], "The node conditions that count as bad"),
}


@dataclass(frozen=True, kw_only=True)
class RuleDefaults:
    """The part of a rule's declaration that the policy is made from."""

    name: str
    after: str
    mode: Mode = Mode.REPORT  # a new rule must keep this default
    own_options: tuple[str, ...] = ()

    @property
    def options(self) -> tuple[str, ...]:
        return ("mode", "after", *self.own_options)


class _Waits(Section):
    @model_validator(mode="after")
    def _is_never_hurried_past_its_own_wait(self) -> Self:
        is_unset = "held_after" in type(self).model_fields and "held_after" not in self.model_fields_set
        if is_unset and "after" in self.model_fields_set:
            self.__dict__["held_after"] = self.__dict__["after"]
        return self


class _RuleSection(_Waits):
    @model_validator(mode="after")
    def _outlasts_a_blip(self) -> Self:
        for settings in resolve(self, "").variants:
            if not settings.wait_for_eviction and settings.held_after < SHORTEST_WITHOUT_EVICTION:
                raise ValueError(
                    f"with waitForEviction: false, heldAfter must be {exact(SHORTEST_WITHOUT_EVICTION)} or more, "
                    f"and not {exact(settings.held_after)}: a node that misses a few heartbeats would be ended"
                )
        return self


def _rule_field(rule: RuleDefaults) -> tuple[type[Section], Any]:
    title = rule.name.title().replace("-", "")
    defaults = RuleSettings(rule.mode, parse_duration(rule.after))
    fields: dict[str, Any] = {
        option: (_OPTIONS[option][0], Field(getattr(defaults, option), description=_OPTIONS[option][1]))
        for option in rule.options
    }
    override: Any = _override_section(rule.options)
    fields["overrides"] = (tuple[override, ...], Field((), description="The first whose selector matches applies"))
    section = create_model(title, __base__=_RuleSection, **fields)
    return section, Field(default_factory=section, alias=rule.name)


@cache  # building a model is slow, and most rules have the same options
def _override_section(options: tuple[str, ...]) -> type[Section]:
    fields: dict[str, Any] = {option: (_OPTIONS[option][0] | None, None) for option in options}
    return create_model(f"Override{len(options)}", __base__=_Waits, selector=(Selector, ...), **fields)


def rules_section(rules: Iterable[RuleDefaults]) -> type[Section]:
    fields: dict[str, Any] = {rule.name.replace("-", "_"): _rule_field(rule) for rule in rules}
    return create_model("Rules", __base__=Section, **fields)


def resolve(section: Any, name: str, pool_overrides: tuple[PoolOverride, ...] = ()) -> RulePolicy:
    options = [option for option in type(section).model_fields if option != "overrides"]
    base = RuleSettings(**{option: getattr(section, option) for option in options}, entry=f"rules.{name}")
    overrides = []
    for index, override in enumerate(section.overrides):
        changes = {option: getattr(override, option) for option in options if getattr(override, option) is not None}
        entry = f"rules.{name}.overrides[{index}] ({override.selector})"
        settings = replace(base, **changes, entry=entry, overridden_after=override.after or timedelta(0))
        overrides.append((parse_selector(override.selector), settings))
    return RulePolicy(base, tuple(overrides), pool_overrides)
