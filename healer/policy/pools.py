"""The policy's top-level `overrides`, which hold some machines back under every rule at once."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from healer.model.selectors import Requirement, parse_selector
from healer.policy.values import LesserMode, Mode, Section, Selector
from healer.policy.windows import Window


class PoolOverride(Section):
    """It can only hold healer back. Every override that matches applies."""

    selector: Selector = Field(description="On the labels of the finding's node or pool")
    mode: LesserMode | None = Field(default=None, description="report or disabled")
    windows: tuple[Window, ...] = Field(default=(), description="Disruptions start only inside one of these")

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.mode is None and not self.windows:
            raise ValueError("an override needs a mode, or windows")
        return self

    @cached_property
    def terms(self) -> tuple[Requirement, ...]:
        return parse_selector(self.selector)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(term.matches(labels) for term in self.terms)

    def describe(self) -> str:
        if self.mode:
            return f"For {self.selector}, healer {'only reports' if self.mode is Mode.REPORT else 'is disabled'}"
        windows = " or ".join(window.describe() for window in self.windows)
        return f"For {self.selector}, healer ends or reboots machines only {windows}"

    def mode_for(self, labels: Mapping[str, str]) -> Mode:
        """What belongs to no pool, such as a missing CRD, concerns every pool, so it is never hidden."""
        if self.mode is None or not self.matches(labels):
            return Mode.HEAL
        return self.mode if labels else Mode.REPORT
