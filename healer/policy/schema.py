"""The policy: format version 1."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, create_model, field_validator, model_validator

from healer.model.providers import PROVIDERS
from healer.model.reasons import Blocker, Reason
from healer.model.selectors import parse_selector, selects
from healer.model.state import State
from healer.policy.pools import PoolOverride
from healer.policy.rules import RuleDefaults, RulePolicy, resolve, rules_section
from healer.policy.values import Count, DriverName, Duration, Section, Selector, VersionText
from healer.policy.windows import Window

POLICY_VERSION = 1
MOST_PER_HOUR = 200  # whatever the policy says, so that the state stays small
_SOURCE_KEYS = {"directory": "path", "url": "template"}

if TYPE_CHECKING:
    ProviderName = str
else:
    ProviderName = Literal[tuple(PROVIDERS)]


class Limits(Section):
    unhealthy_percent: Annotated[float, Field(ge=0, le=100)] = Field(
        default=25, description="The breaker's share of machines"
    )
    unhealthy_floor: Count = Field(default=3, description="The breaker stays closed up to this many unhealthy machines")
    breaker_cooldown: Duration = Field(
        default=timedelta(minutes=10), description="How long it stays open after its cause"
    )
    concurrent_disruptions: Count = Field(default=3, description="Disruptions under way in the cluster")
    concurrent_disruptions_per_pool: Count = Field(default=1, description="Disruptions under way in one pool")
    disruptions_per_hour: Count = Field(default=10, description="Disruptions begun in any hour")
    cleanups_per_pass: Count = Field(default=500, description="Clean-ups after dead machines in one pass")

    @property
    def hourly(self) -> int:
        return min(self.disruptions_per_hour, MOST_PER_HOUR)

    @field_validator("unhealthy_percent", mode="before")
    @classmethod
    def _may_carry_its_sign(cls, value: object) -> object:
        return value.removesuffix("%") if isinstance(value, str) else value


class Route(Section):
    selector: Selector = Field(description="On the labels of the finding's node or pool")
    url_from: str = Field(description="The variable that holds the webhook's URL")

    @field_validator("url_from")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,100}", name):  # never quoted: it may be the secret itself
            raise ValueError("this must be the name of an environment variable, and not the URL")
        return name


class KarpenterHints(Section):
    version: VersionText | None = Field(default=None, description="Only where it cannot be seen, as on managed AKS")
    provider: ProviderName | None = Field(default=None, description="Only where it cannot be seen")
    selector: Selector = Field(default="app.kubernetes.io/name=karpenter", description="Finds Karpenter's Deployment")


class CrdSource(Section):
    type: Literal["directory", "helm", "backup", "url", "upstream"]
    path: str | None = Field(default=None, description="For directory")
    template: str | None = Field(default=None, description="For url: https, with {provider}, {version} and {file}")
    sha256: str | dict[str, str] | None = Field(
        default=None,
        alias="sha256",
        description="For url and upstream: the file's digest, or a map from CRD name to digest",
    )

    @model_validator(mode="after")
    def _has_its_own_keys(self) -> Self:
        for source_type, key in _SOURCE_KEYS.items():
            if (self.type == source_type) != bool(getattr(self, key)):
                raise ValueError(
                    f"a source of type {self.type} {'needs' if self.type == source_type else 'takes no'} {key}"
                )
        if self.sha256 is not None and self.type not in ("url", "upstream"):
            raise ValueError(f"a source of type {self.type} takes no sha256")
        return self

    @field_validator("template")
    @classmethod
    def _is_https(cls, template: str) -> str:
        if not template.startswith("https://"):
            raise ValueError("CRDs are only downloaded over https://")
        if re.search(r"[{}]", re.sub(r"\{(provider|version|file)\}", "", template)):
            raise ValueError("the template may use only {provider}, {version} and {file}")
        return template

    @field_validator("sha256")
    @classmethod
    def _is_hex(cls, value: str | dict[str, str]) -> str | dict[str, str]:
        for digest in value.values() if isinstance(value, dict) else [value]:
            if not re.fullmatch(r"[0-9a-fA-F]{64}", digest):
                raise ValueError(f"{digest!r} is not 64 hexadecimal digits")
        return value


class Crds(Section):
    sources: tuple[CrdSource, ...] = Field(default=(CrdSource(type="backup"),), description="Tried in order")

    def uses(self, source_type: str) -> bool:
        return any(source.type == source_type for source in self.sources)


class Policy(Section):
    """What healer repairs, how soon, and how much at once."""

    version: int = POLICY_VERSION
    paused: bool = Field(default=False, description="Stops all acting")
    rules: Section  # `policy_with` fills in the rules
    limits: Limits = Limits()
    windows: tuple[Window, ...] = Field(
        default=(), description="Disruptions start only inside a window. None means always"
    )
    overrides: tuple[PoolOverride, ...] = Field(
        default=(), description="Hold some pools back, under every rule. The stricter of this and a rule's own holds"
    )
    notifications: tuple[Route, ...] = Field(default=(), description="Webhooks that hear only of some nodes and pools")
    remote_volume_drivers: tuple[DriverName, ...] = Field(
        default=(), description="More CSI drivers whose data is not on the cluster's machines"
    )
    karpenter: KarpenterHints = KarpenterHints()
    crds: Crds = Crds()

    @field_validator("version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != POLICY_VERSION:
            raise ValueError(f"this healer reads policy version {POLICY_VERSION}, not {version}")
        return version

    @cached_property
    def by_rule(self) -> dict[str, RulePolicy]:
        return {
            str(field.alias): resolve(getattr(self.rules, key), str(field.alias), self.overrides)
            for key, field in type(self.rules).model_fields.items()
        }

    @cached_property
    def override_labels(self) -> set[str]:
        selectors = [terms for rule in self.by_rule.values() for terms, _ in rule.overrides]
        selectors += [override.terms for override in self.overrides]
        return {term.key for terms in selectors for term in terms}

    @cached_property
    def selected_labels(self) -> set[str]:
        return self.override_labels | {
            term.key for route in self.notifications for term in parse_selector(route.selector)
        }

    def schedules_for(self, labels: Mapping[str, str]) -> list[tuple[Window, ...]]:
        """Return each list of windows that holds for a machine. A disruption starts only while all have one open."""
        own = [override.windows for override in self.overrides if override.matches(labels)]
        return [windows for windows in (self.windows, *own) if windows]

    def routes_for(self, labels: Mapping[str, str]) -> list[str]:
        """What has no labels, such as a pause or a missing CRD, concerns every route."""
        return [route.url_from for route in self.notifications if not labels or selects(route.selector, labels)]

    def pause_blocker(self, state: State, now: datetime) -> Blocker | None:
        if self.paused:
            return Blocker(Reason.PAUSED, "The policy says paused: true", "Set paused: false in the policy.")
        if pause := state.pause_at(now):
            return Blocker(Reason.PAUSED, pause.describe(), "Run `healer resume`.")
        return None

    def stops_everything(self, state: State, now: datetime) -> bool:
        """Whether a pause holds even the clean-ups."""
        pause = state.pause_at(now)
        return self.paused or (pause is not None and not pause.replacements_only)

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def as_stored(self) -> str:
        """Whole, so that a later release with other defaults reads the same policy."""
        return self.model_dump_json(exclude_none=True)


def policy_with(rules: Iterable[RuleDefaults]) -> type[Policy]:
    section = rules_section(rules)
    return create_model(
        "Policy", __base__=Policy, __doc__=Policy.__doc__, rules=(section, Field(default_factory=section))
    )
