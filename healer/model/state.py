"""What healer remembers between passes. These field names are format version 1 of the state ConfigMap."""

from datetime import datetime, timedelta
from enum import IntEnum

from msgspec import Struct, field

from healer.model.durations import Time
from healer.model.objects import Ref

STATE_VERSION = 1
HOUR = timedelta(hours=1)


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    pass


class Pause(Record, frozen=True, kw_only=True):
    reason: str
    by: str
    at: Time
    until: Time | None = None


class Disruption(Record, frozen=True, kw_only=True):
    key: str
    name: str
    rule: str
    at: Time
    uids: tuple[str, ...] = ()
    pool: str | None = None
    zone: str | None = None
    unhealthy: bool = False
    finished: bool = False
    asked_by: str | None = None
    refused_at: Time | None = None
    refusal: str | None = None

    def is_recent(self, now: datetime) -> bool:
        return now - self.at < HOUR

    def is_under_way(self, now: datetime) -> bool:
        return not self.finished and self.is_recent(now)

    def covers(self, key: str, uids: tuple[str, ...]) -> bool:
        """An Azure VM's name can come back, so the objects must be the same too."""
        return not self.finished and self.key == key and (not self.uids or not set(self.uids).isdisjoint(uids))


class Breaker(Record, frozen=True, kw_only=True):
    cause: str
    opened: Time
    cleared: Time | None = None


class FailedReplacements(Record, frozen=True, kw_only=True):
    """Disruptions in one pool, each of a machine that came after the one before and failed alike."""

    fault: str
    length: int
    at: Time
    newest: Time  # the pool's youngest machine at that time; anything younger is a replacement


class FailedJoin(Record, frozen=True, kw_only=True):
    pool: str
    claim: str
    at: Time


class Standing(IntEnum):
    """Whose policy the state keeps: a higher one is never replaced by a lower."""

    VISITOR = 0  # outside a pod, with no namespace set
    NAMED = 1  # outside a pod, with the namespace set
    POD = 2


class Installation(Record, frozen=True, kw_only=True):
    standing: Standing
    healer_version: str
    policy: str | None  # JSON; None where it is too large to keep
    cluster_name: str | None = None
    aws_account_id: str | None = None
    notifies: bool = False


class Entry(Record, frozen=True, kw_only=True):
    at: Time
    rule: str
    object: Ref
    outcome: str
    actions: tuple[str, ...] = ()
    message: str | None = None
    asked_by: str | None = None


class Notice(Record, frozen=True, kw_only=True):
    at: Time
    type: str
    text: str
    rule: str | None = None
    object: Ref | None = None
    outcome: str | None = None


class State(Record, frozen=True, kw_only=True):
    observed_at: Time | None = None
    pause: Pause | None = None
    installation: Installation | None = None
    controller: str | None = None  # Karpenter's Deployment, once seen
    disruptions: tuple[Disruption, ...] = ()
    # The faults that the last pass saw, and when each began.
    first_seen: dict[str, Time] = field(default_factory=dict, name="sightings")
    breakers: dict[str, Breaker] = {}
    failed_replacements: dict[str, FailedReplacements] = field(default_factory=dict, name="streaks")
    failed_joins: tuple[FailedJoin, ...] = ()
    ignored: tuple[str, ...] = ()  # pools and machines with healer/ignore, for when they cannot be read
    history: tuple[Entry, ...] = ()
    announced: tuple[str, ...] = ()
    outbox: tuple[Notice, ...] = ()

    def pause_at(self, now: datetime) -> Pause | None:
        return self.pause if self.pause and (self.pause.until is None or now < self.pause.until) else None

    def charge_for(self, key: str, uids: tuple[str, ...]) -> Disruption | None:
        return next((charge for charge in reversed(self.disruptions) if charge.covers(key, uids)), None)
