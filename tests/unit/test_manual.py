"""The manual's links lead somewhere, its policies are safe to copy, and the demo prints what it shows."""

import re
import shlex
from datetime import timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from healer.cli.app import app
from healer.policy.values import Mode
from healer.policy_loader import parse_policy, policy_warnings
from tests.unit.clusters import SICK, ago, verdict

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
POLICIES = {
    f"{page.name} {number}": text
    for page in PAGES
    for number, text in enumerate(re.findall(r"```yaml\n(version: 1\n.*?)```", page.read_text(), re.DOTALL))
} | {file.name: file.read_text() for file in ROOT.glob("policies/*.yaml")}


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_is_safe_to_copy(name):
    policy = parse_policy(POLICIES[name].encode(), name)
    usual = policy.by_rule["not-ready-node"].base
    assert policy_warnings(policy) == []
    assert policy.windows == ()
    assert policy.by_rule["leaked-instance"].base.mode is not Mode.HEAL
    assert usual.held_after <= timedelta(minutes=10)
    with_data = SICK | {"pod_says": {"is_stateful": True, "host_paths": ("/var/lib/db",), "deleted": ago("1h")}}
    assert verdict(with_data, policy) != "planned"
    assert verdict(SICK | {"protected": True}, policy) != "planned"


@pytest.mark.parametrize("page", ["README.md", "docs/quick-start.md"])
def test_the_demo_prints_what_the_manual_shows(page):
    screens = re.findall(r"\$ healer (.*demo)\n((?s:.*?))```", (ROOT / page).read_text())
    assert screens
    for command, shown in screens:
        printed = CliRunner().invoke(app, shlex.split(command)).stdout
        assert [part for part in shown.split("...\n") if part.strip() not in printed] == []
