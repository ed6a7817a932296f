"""The parts of the chart's schema that follow from healer's own policy and alerts."""

import json
import re
from pathlib import Path

from healer.policy.values import DAYS
from healer.policy_loader import CurrentPolicy
from tests.lab import chart

NAME = "[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?"
KEY = f"([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?{NAME}"
TERM = rf"\s*(!\s*{KEY}|{KEY}(\s*(==|=|!=)\s*({NAME})?|\s*[<>]\s*[0-9]+|\s+(in|notin)\s*\([A-Za-z0-9._, -]*\))?)\s*"
DAY_ENDINGS = ("day", "sday", "nesday", "rsday", "day", "urday", "day")


def _text(pattern: str, *other_types: str) -> dict:
    return {"type": ["string", *other_types, "null"], "pattern": f"^ *({pattern}) *$"}


def _any_case(words: str) -> str:
    """JSON Schema's patterns have no flag for it."""
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].upper()}{letter[0].lower()}]", words)


def _or_a_list(item: dict) -> dict:
    return {"anyOf": [item, {"type": "array", "minItems": 1, "items": item}]}


# healer accepts more spellings than the schema that it prints for editors, and so must the chart.
KINDS = {
    "duration": _text("(([0-9]+[.]?[0-9]*|[.][0-9]+) ?(ns|us|µs|ms|s|m|h|d) ?)+"),
    "selector": _text(f"{TERM}(,{TERM})*"),
    "clock": _text("([01]?[0-9]|2[0-3]):[0-5][0-9](:00)?|24:00(:00)?"),
    "boolean": _text(_any_case("true|false|yes|no|on|off|t|f|y|n|0|1"), "boolean", "integer")
    | {"minimum": 0, "maximum": 1},
    "integer": _text("[+]?[0-9][0-9_]*", "integer") | {"minimum": 0},
    "number": _text("(100([.]0*)?|[0-9]{1,2}([.][0-9]*)?)%?", "number") | {"minimum": 0, "maximum": 100},
}
DAY = "|".join(
    day + "".join(f"({x}" for x in rest) + ")?" * len(rest) for day, rest in zip(DAYS, DAY_ENDINGS, strict=True)
)
DIGEST = _text("[0-9a-fA-F]{64}")
BY_KEY = {
    "days": {"type": ["array", "null"], "minItems": 1, "items": _text(_any_case(DAY))},
    "timezone": _text("[A-Za-z][A-Za-z0-9_+-]*(/[A-Za-z0-9_+-]+)*"),
    "status": _or_a_list(_text(_any_case("true|false|unknown"), "boolean")),
    "reason": _or_a_list({"type": ["string", "null"]}),
    "urlFrom": _text("[A-Za-z_][A-Za-z0-9_]*"),
    "template": _text("https://([^{}]|[{](provider|version|file)[}])*"),
    "sha256": {"anyOf": [DIGEST, {"type": "object", "additionalProperties": DIGEST}]},
    "mode": {},  # a template checks it, with a clearer message
}
KIND_BY_KEY = dict.fromkeys(("after", "heldAfter", "rebootTimeout", "escalateAfter", "stoppedAfter"), "duration")
KIND_BY_KEY |= {"breakerCooldown": "duration", "selector": "selector", "from": "clock", "to": "clock"}


def generate() -> tuple[Path, str]:
    path, policy = chart.CHART / "values.schema.json", CurrentPolicy.model_json_schema()
    schema, definitions = json.loads(path.read_text()), policy["$defs"]
    own = {name: _lenient(each) for name, each in definitions.items()}
    schema["definitions"] = KINDS | own
    schema["properties"]["policy"] = _lenient(policy) | {"description": "Made by deploy/render"}
    schema["properties"]["policy"]["properties"]["version"] = {"enum": [1, "1", None]}
    own["KarpenterHints"]["properties"]["version"] = _text("v?[0-9]+[.][0-9]+[.][0-9]+([-+].*)?")
    own["CrdSource"]["allOf"] = [
        {"if": {"properties": {"type": {"const": kind}}}, "then": {"required": [key]}}
        for kind, key in (("directory", "path"), ("url", "template"))
    ]
    schema["properties"]["prometheusRule"]["properties"]["alerts"] = _alerts()
    return path, json.dumps(schema, indent=2) + "\n"


def _lenient(schema: dict, key: str = "") -> dict:
    """Null means the default, wherever it stands."""
    if kind := KIND_BY_KEY.get(key):
        return {"$ref": f"#/definitions/{kind}"}
    if (known := BY_KEY.get(key)) is not None:
        return known
    if "$ref" in schema:
        return {"$ref": schema["$ref"].replace("$defs", "definitions")}
    if "properties" in schema:
        properties = {name: _lenient(each, name) for name, each in schema["properties"].items()}
        required = {"required": schema["required"]} if "required" in schema else {}
        return {"type": ["object", "null"], "additionalProperties": False, **required, "properties": properties}
    if "items" in schema:
        least = {"minItems": schema["minItems"]} if "minItems" in schema else {}
        return {"type": ["array", "null"], **least, "items": _lenient(schema["items"])}
    if "enum" in schema:
        return {"enum": [*schema["enum"], None]}
    if schema.get("type") in KINDS:
        return {"$ref": f"#/definitions/{schema['type']}"}
    choices = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    return _lenient(choices[0]) if len(choices) == 1 else {}


def _alerts() -> dict:
    words = {"type": "object", "additionalProperties": {"type": "string"}}
    own = {"enabled": {"type": "boolean"}, "for": {"type": "string", "pattern": "^([0-9]+(ms|s|m|h|d|w))+$"}}
    own |= {"expr": {"type": "string", "minLength": 1}, "labels": words, "annotations": words}
    return {
        "type": "object",
        "propertyNames": {"enum": re.findall(r"alert: (\w+)", (chart.CHART / "files" / "alerts.yaml").read_text())},
        "additionalProperties": {"type": "object", "additionalProperties": False, "properties": own},
    }
