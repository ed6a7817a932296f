"""Machines that have left the cluster. The stored names are format version 1 of the departures' ConfigMaps."""

from enum import StrEnum

from healer.model.durations import Time
from healer.model.instance_ids import short_name
from healer.model.pod_names import NamesPods
from healer.model.record import Record
from healer.model.typed_names import TypedName, bare_name

DEPARTURES_VERSION = 1


class Why(StrEnum):
    UNDERUTILIZED = "Underutilized"
    EMPTY = "Empty"
    DRIFTED = "Drifted"
    EXPIRED = "Expired"
    SPOT_INTERRUPTION = "SpotInterruption"
    STATUS_CHECK = "StatusCheck"
    MAINTENANCE = "Maintenance"
    NEVER_JOINED = "NeverJoined"
    REPAIR = "Repair"
    HEALER = "Healer"
    VANISHED = "Vanished"
    UNKNOWN = "Unknown"


_IN_WORDS: dict[str, str] = {
    Why.UNDERUTILIZED: "Karpenter removed it to consolidate",
    Why.EMPTY: "Karpenter removed it because it was empty",
    Why.DRIFTED: "Karpenter replaced it because it had drifted",
    Why.EXPIRED: "Karpenter removed it because it had reached its expireAfter",
    Why.SPOT_INTERRUPTION: "The cloud took its capacity back",
    Why.STATUS_CHECK: "Karpenter removed it because EC2 called it unhealthy",
    Why.MAINTENANCE: "It was removed for the cloud's maintenance",
    Why.NEVER_JOINED: "It never joined the cluster",
    Why.REPAIR: "Karpenter's node repair removed it",
    Why.HEALER: "healer removed it",
    Why.VANISHED: "Its machine ended before anything in the cluster asked for that",
}


class Departure(NamesPods, frozen=True, kw_only=True):
    id: str  # the uid of its NodeClaim, else of its Node
    node: str | None = None
    node_claim: str | None = None
    machine: str | None = None
    pool: str | None = None
    zone: str | None = None
    machine_type: str | None = None
    capacity_type: str | None = None
    began: Time | None = None
    left: Time | None = None  # when its removal began
    ended: Time
    cause: str  # a Why
    detail: str | None = None

    def describe(self) -> str:
        said = _IN_WORDS.get(self.cause, "Nothing that healer saw says who removed it, or why")
        return f"{said} ({self.cause})" + (f": {self.detail}" if self.detail else "")

    def answers_to(self, name: str, namespace: str | None = None) -> bool:
        own = {self.node, self.node_claim, self.machine, self.pool, self.node and short_name(self.node)}
        is_its_own = bare_name(name).lower() in {each.lower() for each in own if each}
        return is_its_own or any(map(TypedName.of(name, namespace).covers_pod, self.pods))


class Span(Record, frozen=True):
    """A stretch of time in which a pass came at least every few minutes."""

    start: Time
    end: Time
