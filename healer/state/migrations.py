"""Every change to what an earlier release stored, as plain JSON. Each leaves today's form as it is."""

from typing import Any

from healer.model import names

Json = dict[str, Any]


def migrate_state(state: Json) -> Json:
    """A recorded dry run kept its evidence apart, where no healing pass looked."""
    dry_run = state.get("dryRun")
    if not isinstance(dry_run, dict):
        return state
    state, dry_run = dict(state), dict(dry_run)
    for key in ("invisible", "seenEnding", "failedJoins", "lastSeen"):
        if key in dry_run:
            state[key] = [*state.get(key, []), *(each for each in dry_run.pop(key) if each not in state.get(key, []))]
    if "shiftedZones" in dry_run:
        state["shiftedZones"] = dry_run.pop("shiftedZones") | state.get("shiftedZones", {})
    controllers = {key: dry_run.pop(key) for key in ("controller", "otherControllers") if key in dry_run}
    return state | ({} if "controller" in state else controllers) | {"dryRun": dry_run}


def migrate_snapshot(snapshot: Json) -> Json:
    """Of a local volume's node affinity, only the names in it were kept."""
    snapshot = snapshot | {"ledger": migrate_state(snapshot.get("ledger", {}))}
    if "local_volumes" in snapshot:
        snapshot["volumes"] = [
            each | {"affinity": [[{"key": names.HOSTNAME_LABEL, "operator": "In", "values": each.get("places", [])}]]}
            for each in snapshot.pop("local_volumes")
        ]
    return snapshot
