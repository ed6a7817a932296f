"""`healer policy check`, `show` and `schema`."""

import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import structlog
import yaml

from healer.cli.invocation import Invocation
from healer.cli.options import Flags
from healer.errors import InputError
from healer.policy.schema import Policy
from healer.policy_loader import CurrentPolicy, default_policy, load_policy, load_values, policy_warnings
from healer.rules import RULES
from healer.tasks import run_to_end


def check(files: Sequence[Path], values: Sequence[Path]) -> int:
    if not files and not values:
        raise InputError("Name a policy file, or a file of Helm values with --values.")
    problems = []
    loads = {str(file): partial(load_policy, file) for file in files}
    loads |= {" with ".join(map(str, values)): partial(load_values, values)} if values else {}
    for file, load in loads.items():
        try:
            policy = load()
        except InputError as error:
            problems.append(str(error))
            continue
        healed = [name for name, rule in policy.by_rule.items() if rule.heals and RULES[name].actions]
        print(
            f"{file} is valid. It heals {', '.join(healed) or 'nothing'}{', but is paused' if policy.paused else ''}."
        )
        for override in policy.overrides:
            print(f"  {override.describe()}.")
        for warning in policy_warnings(policy):
            print(f"warning: {file}: {warning}")
    if problems:
        raise InputError("\n".join(problems))
    return 0


def show(flags: Flags, context: str | None, *, as_json: bool) -> int:
    invocation = Invocation.of(flags)
    data = (invocation.policy or run_to_end(_installed_policy(invocation, context))).as_data()
    sys.stdout.write(json.dumps(data, indent=2) + "\n" if as_json else yaml.safe_dump(data, sort_keys=False))
    return 0


async def _installed_policy(invocation: Invocation, context: str | None) -> Policy:
    from healer.cli.session import open_session
    from healer.kube.kubeconfig import NoKubeconfigError

    try:
        async with open_session(invocation, context) as session:
            return session.policy
    except NoKubeconfigError:
        if context or invocation.kubeconfig:
            raise
        structlog.get_logger().info("there is no cluster to ask, so this is the built-in policy")
        return default_policy()


def schema() -> int:
    print(
        json.dumps(
            {"$schema": "https://json-schema.org/draft/2020-12/schema", **CurrentPolicy.model_json_schema()}, indent=2
        )
    )
    return 0
