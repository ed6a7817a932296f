"""The files under deploy/ and docs/ that are made from others. `deploy/render` writes them."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from healer.kube import permissions
from healer.model.findings import Action
from healer.policy.values import Mode
from healer.policy_loader import CurrentPolicy
from healer.rules import RULES
from healer.safety.actions import ActionClass, class_of
from tests.deploy import tables
from tests.lab import chart

MANIFESTS = chart.DEPLOY / "manifests"
VARIANTS = {
    f"{kind.lower()}-{mode}": {"kind": kind, "dryRun": mode == "report"}
    for kind in ("Deployment", "CronJob")
    for mode in ("report", "heal")
}
NAMESPACE = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "healer", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
}
DURATIONS = ("after", "heldAfter", "rebootTimeout", "escalateAfter", "stoppedAfter", "breakerCooldown")
DURATION = {"type": ["string", "null"], "pattern": "^ *(([0-9]+[.]?[0-9]*|[.][0-9]+) ?(ns|us|µs|ms|s|m|h|d) *)+$"}
HEADER = "# Made from the Helm chart by deploy/render. Do not edit.\n"
KUSTOMIZATION = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n  - healer.yaml\n"


def generate() -> Iterator[tuple[Path, str]]:
    declarations = {name: _for_the_chart(rule) for name, rule in RULES.items()}
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in declarations.items())
    yield chart.CHART / "files" / "rules.json", f"{{\n{lines}\n}}\n"
    reads = list(dict.fromkeys(permissions.to_read()))
    rules = {
        "cluster": _rbac(each for each in reads if not each.namespace),
        "namespaced": [_rbac([each])[0] | {"namespace": each.namespace} for each in reads if each.namespace],
        "watching": _rbac(permissions.to_watch()),
        "records": permissions.RECORDS,
    }
    lists = (
        f'  "{name}": [\n' + ",\n".join(f"    {json.dumps(each)}" for each in own) + "\n  ]"
        for name, own in rules.items()
    )
    yield chart.CHART / "files" / "reads.json", "{\n" + ",\n".join(lists) + "\n}\n"
    yield from tables.generate()

    path = chart.CHART / "values.schema.json"
    schema, policy = json.loads(path.read_text()), CurrentPolicy.model_json_schema()
    schema["properties"]["policy"] = _keys_only(policy, policy["$defs"]) | {"description": "Made by deploy/render"}
    yield path, json.dumps(schema, indent=2) + "\n"
    for name, values in VARIANTS.items():
        # Sorted, because each release of Helm has its own order.
        manifests = sorted(chart.render(values), key=lambda each: (each["kind"], each["metadata"].get("namespace", "")))
        text = yaml.dump_all([NAMESPACE, *map(_without_helm, manifests)], Dumper=_Dumper, sort_keys=False, width=120)
        yield MANIFESTS / name / "healer.yaml", HEADER + text
        yield MANIFESTS / name / "kustomization.yaml", HEADER + KUSTOMIZATION


def _for_the_chart(rule) -> dict:
    crd_actions = [action for action in rule.actions if class_of(action) is ActionClass.CRD]
    crd_actions = [action for action in crd_actions if action is not Action.WAKE_OVERLAYS]  # it changes no CRD
    return {
        "healsByDefault": rule.mode is Mode.HEAL,
        "cluster": _rbac(each for each in rule.permissions if not each.namespace),
        "namespaced": _rbac(each for each in rule.permissions if each.namespace),
        "crdChanges": sorted({"create" if action is Action.CREATE_CRD else "update" for action in crd_actions}),
    }


def _rbac(permissions) -> list[dict]:
    rules = {}
    for each in permissions:
        rule = {"apiGroups": [each.group], "resources": [each.resource], "verbs": [each.verb]}
        rule = rules.setdefault((each.group, each.resource, each.verb), rule)
        if each.name:
            rule.setdefault("resourceNames", []).append(each.name)
    return list(rules.values())


def _keys_only(schema: dict, definitions: dict) -> dict:
    """Helm refuses a misspelt key or duration. Other values are left to healer, which accepts more spellings."""
    if "$ref" in schema:
        return _keys_only(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "properties" in schema:
        properties = {
            name: DURATION if name in DURATIONS else _keys_only(each, definitions)
            for name, each in schema["properties"].items()
        }
        return {"type": ["object", "null"], "additionalProperties": False, "properties": properties}
    if "items" in schema:
        return {"type": ["array", "null"], "items": _keys_only(schema["items"], definitions)}
    # A section or a list that may be null. Other unions are spellings of one value.
    choices = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    return _keys_only(choices[0], definitions) if len(choices) == 1 else {}


def _without_helm(value):
    if isinstance(value, dict):
        return {key: _without_helm(each) for key, each in value.items() if key != "app.kubernetes.io/managed-by"}
    return [_without_helm(each) for each in value] if isinstance(value, list) else value


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
