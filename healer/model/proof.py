"""When a machine counts as gone: safety rules 1 and 2."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from healer.model.hosts import Host
from healer.model.machines import Machine, MachineState, cloud_of
from healer.model.snapshot import Kind, Snapshot
from healer.model.text import join_names, pluralize

# providerIDs precede machines, and both clouds are only eventually consistent.
NOT_FOUND_COUNTS_AFTER = timedelta(minutes=10)


def is_young(host: Host, now: datetime) -> bool:
    return host.born is None or now - host.born < NOT_FOUND_COUNTS_AFTER


def state_from_lookup(
    host: Host, answer: Machine, now: datetime, distrust: str | None
) -> tuple[MachineState, str | None]:
    """What a direct look-up proves, and where it proves nothing, why."""
    if answer.state is MachineState.UNKNOWN:
        return MachineState.UNKNOWN, answer.describe()
    if answer.state is not MachineState.NOT_FOUND:
        return answer.state, None
    if is_young(host, now):
        return MachineState.UNKNOWN, f"{answer.describe()}, which proves nothing in a machine's first 10 minutes"
    if distrust:
        return MachineState.UNKNOWN, f"{answer.describe()}, but {distrust}"
    return MachineState.GONE, None


def resolve_state(host: Host, snapshot: Snapshot, distrust: str | None) -> tuple[MachineState, str | None]:
    if host.id is None:
        provider_id = next((item.provider_id for item in host.objects if item.provider_id), None)
        return (
            MachineState.UNKNOWN,
            f"The providerID {provider_id!r} is not recognised" if provider_id else "No providerID",
        )
    cloud_view = snapshot.views.get(host.id.scope)
    if cloud_view is None or cloud_view.error:
        return MachineState.UNKNOWN, f"{host.id.scope} could not be {'trusted or read' if cloud_view else 'read'}"
    answer, listed = snapshot.lookups.get(host.key), snapshot.listing.get(host.key)
    if listed and listed.exists:
        if answer is None:
            return listed.state, None
        distrust = "the listing shows it"
    if answer is None:
        return MachineState.UNKNOWN, f"The cloud's record of {host.id.name} was not seen"
    return state_from_lookup(host, answer, snapshot.now, distrust)


def live_nodes(hosts: Sequence[Host]) -> list[Host]:
    return [host for host in hosts if host.kubelet_alive and not host.is_foreign]


def invisible(hosts: Sequence[Host]) -> list[Host]:
    """Nodes with a live kubelet that the cloud did not show."""
    unseen = (MachineState.NOT_FOUND, MachineState.UNKNOWN)
    return [host for host in live_nodes(hosts) if host.machine is None or host.machine.state in unseen]


def distrust_of(scope: str, hosts: Sequence[Host], snapshot: Snapshot) -> str | None:
    """Why EC2 not knowing an ID proves nothing here. From the wrong account, every instance looks absent."""
    if cloud_of(scope) != "aws":
        return None
    if not snapshot.has(Kind.NODES, Kind.LEASES):
        return "the nodes that could vouch for this view of EC2 were not all read"
    if unseen := invisible(hosts):
        return (
            f"EC2 does not show {pluralize(len(unseen), 'node')} with a live kubelet "
            f"({join_names(host.ref.name for host in unseen)}). "
            "Check that the credentials belong to the cluster's account"
        )
    if not live_nodes(hosts) and not snapshot.views[scope].account_confirmed:
        return "no live node in this region vouches for the credentials. Set HEALER_AWS_ACCOUNT_ID to confirm them"
    return None
