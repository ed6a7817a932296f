"""Following a repair to its end, whoever takes the last step: safety rule 11."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from healer.model.findings import Decision, Finding, Outcome
from healer.model.snapshot import Kind
from healer.model.state import OpenRepair, State
from healer.model.view import ClusterView

_MOST_OPEN = 100
_IS_SEEN_IN = (Kind.NODES, Kind.CLAIMS, Kind.ATTACHMENTS, Kind.PODS)


def key_of(finding: Finding) -> str:
    return finding.host.key if finding.host else finding.object.uid or finding.object.name


def open_repair(state: State, finding: Finding) -> OpenRepair | None:
    return next((each for each in state.repairs if each.key == key_of(finding)), None)


def with_open_repair(state: State, finding: Finding, now: datetime) -> State:
    """One for each machine: a clean-up that follows a disruption is part of the same repair."""
    host, before = finding.host, open_repair(state, finding)
    repair = before or OpenRepair(
        rule=finding.rule,
        object=finding.object,
        key=key_of(finding),
        scope=host.id.scope if host and host.id else None,
        uids=host.uids if host else (),
        pool=host.pool if host else None,
        since=finding.since,
        at=now,
    )
    others = [each for each in state.repairs if each is not before]
    return replace(state, repairs=(*others[1 - _MOST_OPEN :], replace(repair, at=now)))


def with_outcomes(state: State, decisions: Iterable[Decision], now: datetime) -> State:
    for decision in decisions:
        finding = decision.finding
        if decision.outcome is Outcome.HEALED:
            # A disruption stays open beyond the clean-up after it, so that the next pass tells of its end too.
            others = (each for each in state.repairs if (each.key, each.rule) != (key_of(finding), finding.rule))
            last_seen = tuple(each for each in state.last_seen if each.machine.key != key_of(finding))
            state = replace(state, repairs=tuple(others), last_seen=last_seen)
        elif decision.done and (finding.host or finding.object.kind == "VolumeAttachment"):
            state = with_open_repair(state, finding, now)
    return state


def what_remains(repair: OpenRepair, view: ClusterView) -> str | None:
    """Nothing, once the repair's effect is seen."""
    snapshot, host = view.snapshot, view.by_key.get(repair.key)
    cloud = snapshot.views.get(repair.scope or "")
    if not snapshot.has(*_IS_SEEN_IN) or (repair.scope and (cloud is None or cloud.error)):
        return "the cluster or the cloud could not be read"
    if attachment := next((each for each in snapshot.attachments if each.uid == repair.key), None):
        return f"the volume {attachment.volume} is still attached"
    if host is None or (host.objects and set(host.uids).isdisjoint(repair.uids)):  # a VM's name can come back
        return None
    if host.exists:
        return host.describe_machine()
    if host.objects:
        return f"{host.ref} is still there"
    return "its pods or volumes are still held" if host.unforced_pods or host.volumes else None


def still_open(state: State, view: ClusterView, findings: Sequence[Finding]) -> tuple[OpenRepair, ...]:
    """Without those whose node recovered before anything irreversible, and those that healer has given up on."""
    troubled = {finding.host for finding in findings if not finding.must_finish}

    def has_recovered(repair: OpenRepair) -> bool:
        host = view.by_key.get(repair.key)
        if host is None or host in troubled or repair.at > view.now or not view.snapshot.has(Kind.NODES, Kind.CLAIMS):
            return False
        return host.exists and host.node is not None and host.node.is_ready and not (host.deleted or host.is_ending)

    return tuple(each for each in state.repairs if not has_recovered(each) and (view.now - each.at).days < 7)
