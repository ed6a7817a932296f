"""The cluster as a grid of pools and zones, with one cell for each machine."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from healer.model.findings import Outcome
from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.plan.result import PassResult

NO_ZONE = "no zone"


class Health(StrEnum):
    """The worst first."""

    GONE = "gone"
    NOT_READY = "not-ready"
    NO_NODE = "no-node"
    FLAGGED = "flagged"
    UNKNOWN = "unknown"
    LEAVING = "leaving"
    HEALED = "healed"
    READY = "ready"
    FOREIGN = "foreign"


# Each has a sign of its own, so that colour is never the only difference; then a long name and a short one.
LEGEND = {
    Health.GONE: ("\N{MULTIPLICATION SIGN}", "Machine gone", "gone"),
    Health.NOT_READY: ("!", "Not Ready", "NotReady"),
    Health.NO_NODE: ("\N{LATIN SMALL LETTER O WITH STROKE}", "No Node", "no Node"),
    Health.FLAGGED: ("i", "Ready, with a finding", "flagged"),
    Health.UNKNOWN: ("?", "Machine unknown", "unknown"),
    Health.LEAVING: ("\N{DOWNWARDS ARROW}", "Being deleted", "leaving"),
    Health.HEALED: ("\N{CHECK MARK}", "Healed", "healed"),
    Health.READY: ("", "Ready", "Ready"),
    Health.FOREIGN: ("\N{EN DASH}", "Never touched", "foreign"),
}
_ORDER = {health: number for number, health in enumerate(Health)}


@dataclass(frozen=True)
class Cell:
    name: str
    health: Health
    finding: int | None  # its number in the report, from 1


@dataclass(frozen=True)
class Row:
    pool: str
    is_pool: bool
    zones: dict[str, list[Cell]]
    finding: int | None  # about the pool itself

    @property
    def size(self) -> int:
        return sum(map(len, self.zones.values()))


@dataclass(frozen=True)
class ClusterMap:
    zones: list[str]
    rows: list[Row]
    tally: dict[Health, int]

    @property
    def size(self) -> int:
        return sum(self.tally.values())


def map_cluster(result: PassResult) -> ClusterMap:
    view = result.plan.view
    numbered = list(enumerate(result.decisions, 1))
    by_machine = {each.finding.machine.key: (number, each.outcome) for number, each in numbered if each.finding.machine}
    by_pool = {each.finding.object.name: number for number, each in numbered if each.finding.object.kind == "NodePool"}
    grid: dict[tuple[bool, str], dict[str, list[Cell]]] = {(False, name): {} for name in view.pools}
    for machine in view.by_key.values():
        number, outcome = by_machine.get(machine.key, (None, None))
        # A region's listing also holds other clusters' machines.
        if machine.objects or number or (machine.instance and machine.instance.belongs_to(view.cluster_name)):
            row = (
                (False, machine.pool)
                if machine.pool
                else (True, "no pool" if machine.is_karpenters else "not Karpenter's")
            )
            cell = Cell(machine.ref.name, _health(machine, outcome), number)
            grid.setdefault(row, {}).setdefault(machine.zone or NO_ZONE, []).append(cell)
    if pool := result.plan.request.pool:
        grid = {row: zones for row, zones in grid.items() if row == (False, pool)}
    groups = [cells for zones in grid.values() for cells in zones.values()]
    for cells in groups:
        cells.sort(key=lambda cell: (_ORDER[cell.health], cell.name))
    tally = Counter(cell.health for cells in groups for cell in cells)
    return ClusterMap(
        zones=sorted({zone for zones in grid.values() for zone in zones}, key=lambda zone: (zone == NO_ZONE, zone)),
        rows=[
            Row(name, not is_other, zones, None if is_other else by_pool.get(name))
            for (is_other, name), zones in sorted(grid.items())
        ],
        tally={health: tally[health] for health in Health if tally[health]},
    )


def _health(machine: Machine, outcome: Outcome | None) -> Health:
    if machine.is_foreign:
        return Health.FOREIGN
    if outcome is Outcome.HEALED:
        return Health.HEALED
    if machine.state is InstanceState.GONE:
        return Health.GONE
    if machine.node is None:
        return Health.NO_NODE
    if not machine.node.is_ready:
        return Health.NOT_READY
    if outcome:
        return Health.FLAGGED
    if machine.deleted:
        return Health.LEAVING
    # A healthy scale-set member is never looked up, and its live kubelet speaks for it.
    is_unasked = machine.id is not None and machine.id.scale_set is not None
    return Health.UNKNOWN if machine.state is InstanceState.UNKNOWN and not is_unasked else Health.READY
