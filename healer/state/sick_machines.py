"""One record for each sick machine, so that its data and a person's touch are not forgotten between passes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from healer.model.findings import Finding
from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.model.sickness import Data, SickMachine
from healer.model.snapshot import Kind
from healer.model.state import State
from healer.model.view import ClusterView
from healer.safety import capacity, data, touches, turns

_FORGOTTEN_AFTER = timedelta(days=1)  # of being Ready
_MOST_OF_A_KIND = 3
_MOST_BYTES_IN_DETAIL = 40_000
_MOST_BYTES = 100_000


def sick_machines(state: State, view: ClusterView, findings: Sequence[Finding]) -> dict[str, SickMachine]:
    faults = {finding.machine: finding for finding in reversed(findings) if finding.fault}
    records = {key: record for key, record in state.sick.items() if _is_only_out_of_sight(key, state, view)}
    for machine in view.machines:
        if record := _record_of(machine, faults.get(machine), view):
            records[machine.key] = record
    return _bounded(records)


def _is_only_out_of_sight(key: str, state: State, view: ClusterView) -> bool:
    """An open repair still needs the record of a machine that has gone, to say what was lost."""
    if key in view.by_key:
        return False
    snapshot = view.snapshot
    is_all_read = snapshot.has(Kind.NODES, Kind.CLAIMS, Kind.INSTANCES)
    return not is_all_read or any(cloud.error for cloud in snapshot.views.values()) or bool(state.open_repair(key))


def _record_of(machine: Machine, fault: Finding | None, view: ClusterView) -> SickMachine | None:
    node = machine.node
    is_ready = node is not None and node.is_ready
    if is_ready and fault is None and machine.key not in view.state.sick:
        return None
    before = view.record_of(machine)
    if node is None and not view.snapshot.has(Kind.NODES):
        return before if before != SickMachine() else None
    if node and is_ready and fault is None and view.now - (node.readiness.since or node.created) >= _FORGOTTEN_AFTER:
        return None

    record = before
    # Pods leave a node that serves for reasons of their own, and take nothing from it.
    is_sick = not is_ready or (fault is not None and not fault.is_serving)
    if is_sick and machine.state is not InstanceState.GONE:
        record = replace(
            record, data=_a_few(data.on_its_disks(machine, view)), workloads=turns.workloads_of(machine, view)
        )
    if machine.has_registered:
        record = replace(record, failed_launch=capacity.last_failed_launch(machine, view) if is_sick else None)
    if node and not machine.is_booting(view.now):
        record = replace(
            record,
            node_uid=node.uid,
            failed=before.failed if is_ready else view.bad_since(node, node.readiness),
            was_silent=before.was_silent if is_ready else node.readiness.status == "Unknown",
            boot_id=node.boot_id,
            rebooted=touches.rebooted(machine, fault.since if fault else view.now, view),
            cordoned=touches.cordoned(machine, view),
        )
    return record if record != SickMachine() else None


def _a_few(found: Iterable[Data]) -> tuple[Data, ...]:
    """Keep some of each kind, since a policy may give up one kind and keep another."""
    counts: Counter[str] = Counter()
    kept = []
    for held in found:
        counts[held.kind] += 1
        if counts[held.kind] <= _MOST_OF_A_KIND:
            kept.append(held)
    return tuple(kept)


def _bounded(records: dict[str, SickMachine]) -> dict[str, SickMachine]:
    """Machines with data come first, and then the latest to fail. Detail gives way before any record does."""

    def rank(key: str) -> tuple[bool, float, str]:
        failed: datetime | None = records[key].failed
        return not records[key].data, -failed.timestamp() if failed else 0, key

    kept = {}
    size = 0
    for key in sorted(records, key=rank):
        record = records[key]
        if size + _size(key, record) > _MOST_BYTES_IN_DETAIL:
            record = _in_brief(record)
        size += _size(key, record)
        if size > (_MOST_BYTES if record.data else _MOST_BYTES_IN_DETAIL):
            break
        kept[key] = record
    return dict(sorted(kept.items()))


def _size(key: str, record: SickMachine) -> int:
    return len(key) + len(msgspec.json.encode(record))


def _in_brief(record: SickMachine) -> SickMachine:
    kinds = dict.fromkeys(held.kind for held in record.data)
    return replace(record, data=tuple(Data(kind, "data that an earlier pass saw") for kind in kinds))
