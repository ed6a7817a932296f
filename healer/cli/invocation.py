"""What a command was given, checked before anything is touched."""

from collections.abc import Sequence
from dataclasses import dataclass

from healer.cli.options import Flags
from healer.cli.settings import Settings, load_settings
from healer.errors import InputError
from healer.model.text import suggest
from healer.policy.schema import Policy
from healer.policy_loader import load_policy
from healer.rules import RULES
from healer.telemetry.logs import configure_logs


@dataclass(frozen=True)
class Invocation:
    settings: Settings
    kubeconfig: str | None
    policy: Policy | None  # None where no file was given

    @classmethod
    def of(cls, flags: Flags) -> "Invocation":
        settings = load_settings(flags)
        configure_logs(settings.log_level, settings.log_format)
        return cls(settings, flags.get("kubeconfig"), load_policy(settings.policy) if settings.policy else None)


def chosen_rules(given: Sequence[str]) -> frozenset[str]:
    rules = [rule.strip() for each in given for rule in each.split(",")]
    for rule in rules:
        if rule not in RULES:
            raise InputError(f"--rule: there is no rule {rule!r}.{suggest(rule, RULES)}")
    return frozenset(rules)
