"""When a machine counts as gone: safety rules 1 and 2."""

from collections.abc import Sequence
from datetime import timedelta

from healer.model.hosts import Host, live_nodes
from healer.model.machines import Machine, MachineState
from healer.model.providers import provider_of
from healer.model.snapshot import Kind
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView

_TERMINATED_SHOWS_FOR = timedelta(hours=1)
_A_DAY = timedelta(days=1)


def resolve_state(host: Host, view: ClusterView) -> tuple[MachineState, str | None]:
    """The machine's state, and where that is unknown, why."""
    if host.id is None:
        provider_id = next((item.provider_id for item in host.objects if item.provider_id), None)
        why = f"The providerID {provider_id!r} is not recognised" if provider_id else "No providerID"
        return MachineState.UNKNOWN, why
    cloud, answer = view.snapshot.views.get(host.id.scope), view.snapshot.lookups.get(host.key)
    # `terminated` is final, so it needs no listing. That one fails for a whole region when one zone is cut off.
    if cloud is None or (cloud.error and not (answer and answer.state is MachineState.GONE)):
        return MachineState.UNKNOWN, f"{host.id.scope} could not be {'trusted or read' if cloud else 'read'}"
    if answer:
        return state_from_lookup(host, answer, view)
    if host.machine and host.machine.exists:
        return host.machine.state, None
    return MachineState.UNKNOWN, f"The cloud's record of {host.id.name} was not seen"


def state_from_lookup(host: Host, answer: Machine, view: ClusterView) -> tuple[MachineState, str | None]:
    if answer.state is not MachineState.NOT_FOUND:
        return answer.state, answer.describe() if answer.state is MachineState.UNKNOWN else None
    why = _why_not_found_is_no_proof(host, answer.id.scope, view)
    return (MachineState.UNKNOWN, f"{answer.describe()}, but {why}") if why else (MachineState.GONE, None)


def _why_not_found_is_no_proof(host: Host, scope: str, view: ClusterView) -> str | None:
    if (listed := view.snapshot.listing.get(host.key)) and listed.exists:
        return "the listing shows it"
    if host.key in view.state.seen_terminated:
        return None
    names_it = provider_of(scope).not_found_names_the_machine
    if host.is_young(view.now) and not (names_it and host.has_registered):  # a VM whose Node registered had been made
        return "that proves nothing in a machine's first 10 minutes"
    if names_it:
        return None
    if distrust := view.distrust[scope]:
        return distrust
    if view.snapshot.state_damage or not view.snapshot.has(Kind.STATE, Kind.EVENTS):
        return "healer's state or the Events, which could show why it is out of sight, could not be read"
    if host.zone in view.shifted_zones:
        return f"traffic is shifted away from {host.zone}, so its answers for that zone may be wrong"
    if host.key in view.state.invisible:
        return "it did not show it while its kubelet was alive either. It may belong to another account"
    if view.now - host.last_sign_of_life < _TERMINATED_SHOWS_FOR and host.key not in view.state.seen_ending:
        return "it was alive within the hour, and an instance that ended so lately would still show as terminated"
    if host.zone in view.doubted_zones:
        return f"it shows no live node of {host.zone or 'its zone'}, which may be cut off. healer waits a day"
    return None


def invisible(hosts: Sequence[Host]) -> list[Host]:
    """Nodes with a live kubelet that the cloud did not show."""
    unseen = (MachineState.NOT_FOUND, MachineState.UNKNOWN)
    return [host for host in live_nodes(hosts) if host.machine is None or host.machine.state in unseen]


def doubted_zones(view: ClusterView) -> frozenset[str | None]:
    """Zones that may be cut off: the cloud shows no live node there, and misses one that was alive within a day."""
    shown = {host.zone for host in live_nodes(view.hosts) if host.machine and host.machine.exists} - {None}
    missed = [host for host in view.hosts if host.machine and host.machine.state is MachineState.NOT_FOUND]
    return frozenset(host.zone for host in missed if host.born and view.now - host.last_sign_of_life < _A_DAY) - shown


def distrust_of(scope: str, view: ClusterView) -> str | None:
    """Why not-found proves nothing in a whole region. From the wrong account, every instance looks absent."""
    provider, hosts = provider_of(scope), view.by_scope[scope]
    if provider.not_found_names_the_machine:
        return None
    if not view.snapshot.has(Kind.NODES, Kind.LEASES):
        return f"the nodes that could vouch for this view of {provider.cloud_title} were not all read"
    if unseen := invisible(hosts):
        return (
            f"{provider.cloud_title} does not show {pluralize(len(unseen), 'node')} with a live kubelet "
            f"({join_names(host.ref.name for host in unseen)}). "
            "Check that the credentials belong to the cluster's account"
        )
    if not live_nodes(hosts) and not view.snapshot.views[scope].account_confirmed:
        return "no live node in this region vouches for the credentials. Set HEALER_AWS_ACCOUNT_ID to confirm them"
    return view.stale_leases
