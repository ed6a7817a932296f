"""When a machine counts as gone: safety rules 1 and 2."""

from collections.abc import Sequence
from datetime import timedelta

from healer.model.instances import Instance, InstanceState
from healer.model.machines import Machine, live_nodes
from healer.model.providers import provider_of
from healer.model.snapshot import Kind
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView

_TERMINATED_SHOWS_FOR = timedelta(hours=1)
_A_DAY = timedelta(days=1)


def resolve_state(machine: Machine, view: ClusterView) -> tuple[InstanceState, str | None]:
    """The machine's state, and where that is unknown, why."""
    if machine.id is None:
        provider_id = next((item.provider_id for item in machine.objects if item.provider_id), None)
        why = f"The providerID {provider_id!r} is not recognised" if provider_id else "No providerID"
        return InstanceState.UNKNOWN, why
    cloud = view.snapshot.views.get(machine.id.scope)
    answer = view.snapshot.lookups.get(machine.key)
    # `terminated` is final, so it needs no listing. That one fails for a whole region when one zone is cut off.
    if cloud is None or (cloud.error and not (answer and answer.state is InstanceState.GONE)):
        return InstanceState.UNKNOWN, f"{machine.id.scope} could not be {'trusted or read' if cloud else 'read'}"
    if answer:
        return state_from_lookup(machine, answer, view)
    if machine.instance and machine.instance.exists:
        return machine.instance.state, None
    return InstanceState.UNKNOWN, f"The cloud's record of {machine.id.name} was not seen"


def state_from_lookup(machine: Machine, answer: Instance, view: ClusterView) -> tuple[InstanceState, str | None]:
    if answer.state is not InstanceState.NOT_FOUND:
        return answer.state, answer.describe() if answer.state is InstanceState.UNKNOWN else None
    why = _why_not_found_is_no_proof(machine, answer.id.scope, view)
    return (InstanceState.UNKNOWN, f"{answer.describe()}, but {why}") if why else (InstanceState.GONE, None)


def _why_not_found_is_no_proof(machine: Machine, scope: str, view: ClusterView) -> str | None:
    if (listed := view.snapshot.listing.get(machine.key)) and listed.exists:
        return "the listing shows it"
    if machine.key in view.state.seen_terminated:
        return None
    names_it = provider_of(scope).not_found_names_the_machine
    was_certainly_made = names_it and machine.has_registered
    if machine.is_young(view.now) and not was_certainly_made:
        return "that proves nothing in a machine's first 10 minutes"
    if names_it:
        return None
    if distrust := view.distrust[scope]:
        return distrust
    if view.snapshot.state_damage or not view.snapshot.has(Kind.STATE, Kind.EVENTS):
        return "healer's state or the Events, which could show why it is out of sight, could not be read"
    if machine.zone in view.shifted_zones:
        return f"traffic is shifted away from {machine.zone}, so its answers for that zone may be wrong"
    if machine.key in view.state.invisible:
        return "it did not show it while its kubelet was alive either. It may belong to another account"
    if view.now - machine.last_sign_of_life < _TERMINATED_SHOWS_FOR and machine.key not in view.state.seen_ending:
        return "it was alive within the hour, and an instance that ended so lately would still show as terminated"
    if machine.zone in view.doubted_zones:
        return f"it shows no live node of {machine.zone or 'its zone'}, which may be cut off. healer waits a day"
    return None


def invisible(machines: Sequence[Machine]) -> list[Machine]:
    """Nodes with a live kubelet that the cloud did not show."""
    unseen = (InstanceState.NOT_FOUND, InstanceState.UNKNOWN)
    return [machine for machine in live_nodes(machines) if machine.instance is None or machine.instance.state in unseen]


def doubted_zones(view: ClusterView) -> frozenset[str | None]:
    """Zones that may be cut off: the cloud shows no live node there, and misses one that was alive within a day."""
    missed = [
        machine for machine in view.machines if machine.instance and machine.instance.state is InstanceState.NOT_FOUND
    ]
    zones = {machine.zone for machine in missed if machine.born and view.now - machine.last_sign_of_life < _A_DAY}
    if not zones:
        return frozenset()
    shown = {machine.zone for machine in live_nodes(view.machines) if machine.instance and machine.instance.exists}
    return frozenset(zones - (shown - {None}))


def distrust_of(scope: str, view: ClusterView) -> str | None:
    """Why not-found proves nothing in a whole region. From the wrong account, every instance looks absent."""
    provider = provider_of(scope)
    machines = view.by_scope[scope]
    if provider.not_found_names_the_machine:
        return None
    if not view.snapshot.has(Kind.NODES, Kind.LEASES):
        return f"the nodes that could vouch for this view of {provider.cloud_title} were not all read"
    if unseen := invisible(machines):
        return (
            f"{provider.cloud_title} does not show {pluralize(len(unseen), 'node')} with a live kubelet "
            f"({join_names(machine.ref.name for machine in unseen)}). "
            "Check that the credentials belong to the cluster's account"
        )
    if not live_nodes(machines) and not view.snapshot.views[scope].account_confirmed:
        return "no live node in this region vouches for the credentials. Set HEALER_AWS_ACCOUNT_ID to confirm them"
    return view.stale_leases
