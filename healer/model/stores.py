"""Everything that healer keeps in ConfigMaps, each with its bound. No ConfigMap can be written without one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Store:
    title: str
    most_bytes: int  # in one ConfigMap, which holds 1 MiB at most
    gives_way: str  # what happens at the bound, for the manual


STATE = Store(
    "The state",
    1_000_000,
    "Near it, repairs give up their pods' names, `status` lists fewer, and then routine notices go. The report warns "
    "for an hour. If that is not enough, the state is not saved and no machine is ended",
)
HISTORY = Store(
    "The history: 90 days of totals, the last 100 pauses, 300 blips, 300 disruptions and 300 other episodes",
    1_000_000,
    "Pods' names go first, and then the oldest episodes. The totals stay",
)
DEPARTURES = Store("A page of 500 removed nodes. The pages hold the last 10,000 at least", 1_000_000, "Pods' names go")
COPIES = Store(
    "The compressed backup of a CRD, or of 100 NodeClaims",
    1_000_000,
    "It is not saved, and a repair that needs it does not start",
)
ALL = (STATE, HISTORY, DEPARTURES, COPIES)
