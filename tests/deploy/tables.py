"""The manual's tables that follow from the rules' declarations and the action table."""

import re
from collections.abc import Iterator
from pathlib import Path

from healer.actions.declaration import ACTIONS, ActionClass
from healer.model import stores
from healer.model.snapshot import Kind
from healer.rules import RULES

DOCS = Path(__file__).parents[2] / "docs"
OBJECTS = {Kind.NODES: "Node", Kind.CLAIMS: "NodeClaim", Kind.POOLS: "NodePool", Kind.CRDS: "CRD", None: "Instance"}
OBJECTS |= {
    Kind.ATTACHMENTS: "VolumeAttachment",
    Kind.CONTROLLERS: "Deployment",
    Kind.PENDING: "Pending pod",
    Kind.WEBHOOKS: "Webhook",
    Kind.EVENTS: "Event",
    Kind.STATEFUL_SETS: "Pod",
}
CLASSES = {
    ActionClass.CLEAN_UP: "Clean-up",
    ActionClass.DEFENCE: "Defence",
    ActionClass.DISRUPTION: "Disruption",
    ActionClass.CHANGE: "Change",
    ActionClass.UNDO: "Undo",
    ActionClass.DRILL: "Drill",
}


def generate() -> Iterator[tuple[Path, str]]:
    tables = {"rules.md": _rules(), "reference.md": _actions(), "security.md": _permissions(), "limits.md": _stores()}
    for page, rows in tables.items():
        heading, *rest = (f"| {' | '.join(row)} |\n" for row in rows)
        table = "".join([heading, "|---" * (heading.count("|") - 1) + "|\n", *rest])
        before, _, after = re.split(
            r"(?<=<!-- Made by deploy/render\. -->\n\n)((?:\|.*\n)*)", (DOCS / page).read_text()
        )
        yield DOCS / page, before + table + after


def _code(words) -> str:
    return ", ".join(f"`{word}`" for word in dict.fromkeys(map(str, words)))


def _rules():
    yield "Rule", "Default mode, after", "Object", "Healing", "Runs only with all of"
    for name, rule in RULES.items():
        healing = ", ".join(word for kind, word in CLASSES.items() if kind in rule.classes - {ActionClass.UNDO})
        needs = ", ".join(f"{OBJECTS.get(kind, kind)}s" for kind in rule.needs)
        yield f"[{name}](#{name})", f"{rule.mode}, {rule.after}", OBJECTS[rule.about], healing or "None", needs


def _actions():
    yield "Class", "Actions"
    for kind, word in CLASSES.items():
        yield word, _code(action for action, spec in ACTIONS.items() if spec.kind is kind)


def _permissions():
    yield "Resource", "Verb", "Where", "When this rule heals"
    granted = {}
    for name, rule in RULES.items():
        for each in rule.permissions:
            named = {
                other.name for other in rule.permissions if (other.verb, other.resource) == (each.verb, each.resource)
            }
            where = "healer's" if each.namespace else "Karpenter's" if len(named) > 1 else each.name or "cluster"
            granted.setdefault((each.resource, each.verb, where), []).append(name)
    alike = {}
    for (resource, *how), rules in sorted(granted.items()):
        alike.setdefault((*how, _code(rules)), []).append(resource)
    for row, resources in alike.items():
        yield ", ".join(resources), *row


def _stores():
    yield "ConfigMap", "Limit", "Past it"
    for store in stores.ALL:
        yield store.title, f"{store.most_bytes // 1000:,} kB", store.gives_way
