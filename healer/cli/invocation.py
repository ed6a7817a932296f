"""What a command was given, checked before anything is touched."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from healer.cli.options import Flags
from healer.cli.settings import Settings, load_settings
from healer.errors import InputError
from healer.model.snapshot import Asker
from healer.model.text import suggest
from healer.policy.schema import Policy
from healer.policy_loader import load_policy
from healer.rules import RULES
from healer.telemetry.logs import configure_logs

_LEAD_TO_A_CLUSTER = ("kubeconfig", "namespace", "cluster_name", "aws_profile", "azure_tenant", "azure_endpoint")


@dataclass(frozen=True)
class Invocation:
    settings: Settings
    kubeconfig: str | None
    policy: Policy | None  # None where no file was given
    asker: Asker

    @classmethod
    def of(cls, flags: Flags, *, is_quiet: bool = False) -> "Invocation":
        """`is_quiet` is for a command that tells of its work in words: it logs that too only if asked to."""
        settings = load_settings(flags)
        is_asked = "log_level" in settings.model_fields_set
        configure_logs("warning" if is_quiet and not is_asked else settings.log_level, settings.log_format)
        typed = tuple((f"--{name.replace('_', '-')}", flags[name]) for name in _LEAD_TO_A_CLUSTER if name in flags)
        asker = Asker(namespace=flags.get("pod_namespace"), flags=typed)
        return cls(settings, flags.get("kubeconfig"), load_policy(settings.policy) if settings.policy else None, asker)

    def asker_with(self, *flags: tuple[str, str]) -> Asker:
        return replace(self.asker, flags=(*flags, *self.asker.flags))


def chosen_rules(given: Sequence[str]) -> frozenset[str]:
    rules = [rule.strip() for each in given for rule in each.split(",")]
    for rule in rules:
        if rule not in RULES:
            raise InputError(f"--rule: there is no rule {rule!r}.{suggest(rule, RULES)}")
    return frozenset(rules)
