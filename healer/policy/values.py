"""The kinds of value in a policy, each accepting the spellings that people use."""

import re
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from healer.model.durations import exact, parse_duration
from healer.model.selectors import parse_selector
from healer.model.text import suggest
from healer.model.versions import parse_version, show_version

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_FULL_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        for key in data:
            if key not in known:
                raise UnknownKeyError(key, [name for name in known if name])
        # A blank mode is an unfilled template more often than a wish, and its default may be to heal.
        return {
            key: "" if value is None else value for key, value in data.items() if value is not None or key == "mode"
        }


class UnknownKeyError(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(f"unknown key {key!r}.{suggest(key, known) or ' Valid here: ' + ', '.join(sorted(known))}")
        self.key = key


class Mode(StrEnum):
    HEAL = "heal"
    REPORT = "report"
    DISABLED = "disabled"

    def is_stricter_than(self, other: "Mode") -> bool:
        return list(Mode).index(self) > list(Mode).index(other)


def _one_of(choices: str, value: object) -> Mode:
    word = str(value).lower()
    if word in ("off", "false"):
        return Mode.DISABLED
    if word not in list(Mode):
        raise ValueError(f"{repr(value) if word else 'a blank'} is not a mode; use {choices}")
    return Mode(word)


def _mode(value: object) -> Mode:
    return _one_of("heal, report or disabled", value)


def _lesser_mode(value: object) -> Mode:
    if str(value).lower() == Mode.HEAL:
        raise ValueError(
            "an override here can only hold healer back, so its mode is report or disabled. "
            "To heal one pool alone, report on the others: {selector: karpenter.sh/nodepool!=NAME, mode: report}"
        )
    return _one_of("report or disabled", value)


def _condition_mode(value: object) -> Mode:
    mode = _one_of("heal or report", value)
    if mode is Mode.DISABLED:
        raise ValueError("a condition's mode is heal or report. To disable it, leave it out")
    return mode


def _duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(str(value))


def _selector(value: str) -> str:
    parse_selector(value)
    return value


def _driver_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([\w./-]*[A-Za-z0-9])?", value):
        raise ValueError(f"{value!r} is not one driver's name, as `kubectl get csidrivers` prints it")
    return value


def _day(value: object) -> str:
    word = str(value).lower()
    for day, full in zip(DAYS, _FULL_DAYS, strict=True):
        if len(word) >= 3 and full.startswith(word):
            return day
    raise ValueError(f"{value!r} is not a day; use {', '.join(DAYS)}")


def _clock(value: object) -> str:
    match = re.fullmatch(r"([0-9]{1,2}):([0-5][0-9])(?::00)?", str(value))
    if not match or (int(match[1]), int(match[2])) > (24, 0):
        raise ValueError(f'{value!r} is not a time of day; write it like "09:00" or "17:30"')
    return f"{int(match[1]):02}:{match[2]}"


def _timezone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{value!r} is not an IANA time zone.{suggest(value, available_timezones())}") from None
    return value


def _version(value: object) -> str:
    version = parse_version(str(value))
    if version is None:
        raise ValueError(f"{value!r} is not a full version such as 1.7.1")
    return show_version(version)


def _statuses(value: object) -> object:
    return [str(item).capitalize() for item in (value if isinstance(value, list | tuple) else [value])]


def _schema(**keywords: object) -> WithJsonSchema:
    return WithJsonSchema(dict(keywords))


_STATUS_SCHEMA = {"enum": ["True", "False", "Unknown", True, False]}

ModeValue = Annotated[Mode, PlainValidator(_mode), PlainSerializer(str), _schema(enum=[*map(str, Mode), "off", False])]

LesserMode = Annotated[
    Mode, PlainValidator(_lesser_mode), PlainSerializer(str), _schema(enum=["report", "disabled", "off", False])
]
ConditionMode = Annotated[Mode, PlainValidator(_condition_mode), PlainSerializer(str), _schema(enum=["heal", "report"])]
Duration = Annotated[
    timedelta,
    PlainValidator(_duration),
    PlainSerializer(exact),
    _schema(type="string", pattern=r"^([0-9.]+ ?(ns|us|µs|ms|s|m|h|d) ?)+$"),
]
Count = Annotated[int, Field(ge=0)]
Selector = Annotated[str, AfterValidator(_selector)]
DriverName = Annotated[str, AfterValidator(_driver_name)]
Day = Annotated[str, PlainValidator(_day), _schema(type="string", examples=list(DAYS))]
Clock = Annotated[str, PlainValidator(_clock), _schema(type="string", pattern="^[0-9]{1,2}:[0-5][0-9](:00)?$")]
Timezone = Annotated[str, AfterValidator(_timezone)]
VersionText = Annotated[str, PlainValidator(_version), _schema(type="string")]
Statuses = Annotated[
    tuple[Literal["True", "False", "Unknown"], ...],
    Field(min_length=1),
    BeforeValidator(_statuses),
    _schema(anyOf=[_STATUS_SCHEMA, {"type": "array", "items": _STATUS_SCHEMA}]),
]
Words = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    _schema(anyOf=[{"type": "string"}, {"type": "array", "items": {"type": "string"}}]),
]
