"""When a machine counts as gone: safety rules 1 and 2."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from healer.model.hosts import Host
from healer.model.machines import Machine, State, cloud_of
from healer.model.snapshot import Kind, Snapshot
from healer.model.text import count, some

# providerIDs precede machines, and both clouds are only eventually consistent.
NOT_FOUND_COUNTS_AFTER = timedelta(minutes=10)


def is_young(host: Host, now: datetime) -> bool:
    return host.born is None or now - host.born < NOT_FOUND_COUNTS_AFTER


def judge(host: Host, answer: Machine, now: datetime, distrust: str | None) -> tuple[State, str | None]:
    """What a direct look-up proves, and where it proves nothing, why."""
    if answer.state is State.UNKNOWN:
        return State.UNKNOWN, answer.describe()
    if answer.state is not State.NOT_FOUND:
        return answer.state, None
    if is_young(host, now):
        return State.UNKNOWN, f"{answer.describe()}, which proves nothing in a machine's first 10 minutes"
    if distrust:
        return State.UNKNOWN, f"{answer.describe()}, but {distrust}"
    return State.GONE, None


def settle(host: Host, snapshot: Snapshot, distrust: str | None) -> tuple[State, str | None]:
    if host.id is None:
        provider_id = next((item.provider_id for item in host.objects if item.provider_id), None)
        return State.UNKNOWN, f"The providerID {provider_id!r} is not recognised" if provider_id else "No providerID"
    view = snapshot.views.get(host.id.scope)
    if view is None or view.error:
        return State.UNKNOWN, f"{host.id.scope} could not be {'trusted or read' if view else 'read'}"
    answer, listed = snapshot.lookups.get(host.key), snapshot.listing.get(host.key)
    if listed and listed.exists:
        if answer is None:
            return listed.state, None
        distrust = "the listing shows it"
    if answer is None:
        return State.UNKNOWN, f"The cloud's record of {host.id.name} was not seen"
    return judge(host, answer, snapshot.now, distrust)


def witnesses(hosts: Sequence[Host]) -> list[Host]:
    return [host for host in hosts if host.kubelet_alive and not host.is_foreign]


def invisible(hosts: Sequence[Host]) -> list[Host]:
    """Nodes with a live kubelet that the cloud did not show."""
    unseen = (State.NOT_FOUND, State.UNKNOWN)
    return [host for host in witnesses(hosts) if host.machine is None or host.machine.state in unseen]


def distrust_of(scope: str, hosts: Sequence[Host], snapshot: Snapshot) -> str | None:
    """Why EC2 not knowing an ID proves nothing here. From the wrong account, every instance looks absent."""
    if cloud_of(scope) != "aws":
        return None
    if not snapshot.has(Kind.NODES, Kind.LEASES):
        return "the nodes that could vouch for this view of EC2 were not all read"
    if unseen := invisible(hosts):
        return (
            f"EC2 does not show {count(len(unseen), 'node')} with a live kubelet "
            f"({some(host.ref.name for host in unseen)}). Check that the credentials belong to the cluster's account"
        )
    if not witnesses(hosts) and not snapshot.views[scope].account_confirmed:
        return "no live node in this region vouches for the credentials. Set HEALER_AWS_ACCOUNT_ID to confirm them"
    return None
