"""Each rule's settings and defaults, and which of them apply to one object."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import Field, create_model, model_validator

from healer.model.durations import parse_duration
from healer.model.selectors import Requirement, parse_selector
from healer.policy.values import Duration, Mode, ModeValue, Section, Selector, Statuses

# Kubernetes' own conditions, each with the status that every healthy node has.
_HEALTHY = {
    "Ready": "True",
    "MemoryPressure": "False",
    "DiskPressure": "False",
    "PIDPressure": "False",
    "NetworkUnavailable": "False",
}


class BadCondition(Section):
    type: str = Field(min_length=1)
    status: Statuses
    after: Duration | None = None

    @model_validator(mode="after")
    def _is_not_health(self) -> Self:
        if _HEALTHY.get(self.type) in self.status:
            raise ValueError(f"{self.type}={_HEALTHY[self.type]} describes a healthy node")
        return self


@dataclass(frozen=True)
class RuleSettings:
    mode: Mode
    after: timedelta
    escalate_after: timedelta = timedelta(minutes=10)
    ignore_pod_protection: bool = False
    conditions: tuple[BadCondition, ...] = (BadCondition(type="Ready", status=("False", "Unknown")),)
    entry: str = ""  # where in the policy these come from


@dataclass(frozen=True)
class RulePolicy:
    base: RuleSettings
    overrides: tuple[tuple[tuple[Requirement, ...], RuleSettings], ...] = ()

    def settings_for(self, labels: Mapping[str, str]) -> RuleSettings:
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
    "escalate_after": (Duration, "How long a drain may last before the machine is terminated"),
    "conditions": (Annotated[tuple[BadCondition, ...], Field(min_length=1)], "The node conditions that count as bad"),
}
_PLAIN = ("mode", "after")
_DISRUPTING = (*_PLAIN, "ignore_pod_protection")
_DRAINING = (*_DISRUPTING, "escalate_after")

# A rule added from now on must default to `report`.
DEFAULTS: dict[str, tuple[Mode, str, tuple[str, ...]]] = {
    "ghost-node": (Mode.HEAL, "30s", _PLAIN),
    "orphaned-nodeclaim": (Mode.HEAL, "2m", _PLAIN),
    "stranded-nodeclaim": (Mode.HEAL, "20m", _DISRUPTING),
    "not-ready-node": (Mode.HEAL, "20m", (*_DRAINING, "conditions")),
    "missing-crd": (Mode.HEAL, "5m", _PLAIN),
    "unclaimed-node": (Mode.REPORT, "15m", _DRAINING),
    "uninitialized-node": (Mode.REPORT, "30m", _DISRUPTING),
    "duplicate-nodeclaim": (Mode.REPORT, "5m", _DISRUPTING),
    "leaked-instance": (Mode.REPORT, "30m", _PLAIN),
    "stuck-deletion": (Mode.REPORT, "1h", _PLAIN),
    "stuck-volume": (Mode.REPORT, "10m", _PLAIN),
    "unreadable-crd": (Mode.REPORT, "0s", _PLAIN),
    "stale-crd": (Mode.REPORT, "0s", _PLAIN),
    "launch-loop": (Mode.REPORT, "0s", _PLAIN),
    "stalled-nodepool": (Mode.REPORT, "10m", _PLAIN),
}


def _override_section(name: str, options: tuple[str, ...]) -> type[Section]:
    fields: dict[str, Any] = {option: (_OPTIONS[option][0] | None, None) for option in options}
    return create_model(name, __base__=Section, selector=(Selector, ...), **fields)


_OVERRIDES = {
    options: _override_section(f"Override{number}", options)
    for number, options in enumerate(dict.fromkeys(options for _, _, options in DEFAULTS.values()), 1)
}


def _rule_field(name: str) -> tuple[type[Section], Any]:
    mode, after, options = DEFAULTS[name]
    defaults = RuleSettings(mode, parse_duration(after))
    fields: dict[str, Any] = {
        option: (_OPTIONS[option][0], Field(getattr(defaults, option), description=_OPTIONS[option][1]))
        for option in options
    }
    override: Any = _OVERRIDES[options]
    fields["overrides"] = (tuple[override, ...], Field((), description="The first whose selector matches applies"))
    section = create_model(name.title().replace("-", ""), __base__=Section, **fields)
    return section, Field(default_factory=section, alias=name)


_RULE_FIELDS: dict[str, Any] = {name.replace("-", "_"): _rule_field(name) for name in DEFAULTS}
Rules: Any = create_model("Rules", __base__=Section, **_RULE_FIELDS)


def resolve(rules: Section, name: str) -> RulePolicy:
    section = getattr(rules, name.replace("-", "_"))
    options = DEFAULTS[name][2]
    base = RuleSettings(**{option: getattr(section, option) for option in options}, entry=f"rules.{name}")
    overrides = []
    for index, override in enumerate(section.overrides):
        changes = {option: getattr(override, option) for option in options if getattr(override, option) is not None}
        entry = f"rules.{name}.overrides[{index}] ({override.selector})"
        overrides.append((parse_selector(override.selector), replace(base, **changes, entry=entry)))
    return RulePolicy(base, tuple(overrides))
