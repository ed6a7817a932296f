"""What a pass saw that the cluster and the cloud will not show for long."""

from collections.abc import Sequence
from datetime import datetime

from healer.model import marks, names
from healer.model.durations import HOUR
from healer.model.findings import Finding
from healer.model.hosts import live_nodes
from healer.model.machines import MachineState
from healer.model.providers import provider_of
from healer.model.snapshot import Kind
from healer.model.state import EVERYTHING, Boot, LastSeen, State
from healer.model.view import ClusterView
from healer.policy.schema import Policy
from healer.safety import others, stakes

_MOST_IGNORED = 300
_MOST_LAST_SEEN = 200
_MOST_MACHINES = 5000  # as many as a cluster can have, and only EC2's short IDs are kept
_MOST_SICK = 300  # with more, the circuit breaker is open


def ignored(state: State, view: ClusterView) -> tuple[str, ...]:
    pools = {f"pool/{name}" for name, pool in view.pools.items() if marks.is_ignored(pool, view.now)}
    machines = {host.key for host in view.managed if any(marks.is_ignored(claim, view.now) for claim in host.claims)}
    if not view.snapshot.has(Kind.POOLS):
        pools |= {key for key in state.ignored if key.startswith("pool/")}
    if not view.snapshot.has(Kind.CLAIMS):
        machines |= {key for key in state.ignored if not key.startswith("pool/")}
    found = (*sorted(pools), *sorted(machines))
    return found if len(found) <= _MOST_IGNORED and EVERYTHING not in found else (EVERYTHING,)


def invisible(state: State, view: ClusterView) -> tuple[str, ...]:
    """Machines that the cloud did not know while their kubelets were alive, until it shows them."""
    answers = {host.key: host.machine.state for host in view.hosts if host.machine}
    # A control plane that has just woken still calls a node Ready whose machine ended hours ago.
    alive = [host for host in live_nodes(view.hosts) if view.now - (host.heartbeat or view.now) < HOUR]
    unseen = {host.key for host in alive if answers.get(host.key) is MachineState.NOT_FOUND}
    shown = {key for key, answer in answers.items() if answer not in (MachineState.NOT_FOUND, MachineState.UNKNOWN)}
    return _while_they_matter({*state.invisible, *unseen} - shown, view)


def seen_ending(state: State, view: ClusterView) -> tuple[str, ...]:
    ending = {host.key for host in view.hosts if host.machine and host.machine.is_ending_or_ended}
    return _while_they_matter({*state.seen_ending, *ending}, view)


def seen_terminated(state: State, view: ClusterView) -> tuple[str, ...]:
    gone = {host.key for host in view.hosts if host.machine and host.machine.state is MachineState.GONE}
    return _while_they_matter({*state.seen_terminated, *gone}, view)


def host_directories(state: State, view: ClusterView) -> dict[str, tuple[str, ...]]:
    """Kubernetes takes the pods off a NotReady node, and their data stays. Kept until the node is Ready or gone."""
    kept = {} if view.snapshot.has(Kind.NODES, Kind.CLAIMS, Kind.INSTANCES) else dict(state.host_directories)
    for host in view.hosts:
        if host.state is not MachineState.GONE and not (host.node and host.node.is_ready):
            kept[host.key] = tuple(stakes.host_directories(host, state)[:3])
    return dict(sorted(item for item in kept.items() if item[1])[:_MOST_SICK])


def boots(state: State, view: ClusterView, findings: Sequence[Finding]) -> dict[str, Boot]:
    """Of the nodes that have a fault, for as long as it lasts."""
    if not view.snapshot.has(Kind.NODES):
        return state.boots
    sick = {
        each.host.node.uid: (each.host.node, each.since)
        for each in reversed(findings)
        if each.fault and each.host and each.host.node
    }
    found = {
        uid: Boot(id=node.boot_id, rebooted=others.rebooted(node, since, view, state))
        for uid, (node, since) in sorted(sick.items())[:_MOST_SICK]
    }
    return {uid: boot for uid, boot in found.items() if boot.id or boot.rebooted}


def _while_they_matter(keys: set[str], view: ClusterView) -> tuple[str, ...]:
    def matters(key: str) -> bool:
        host = view.by_key.get(key)
        if host and host.id and (host.objects or host.vanished):
            return not provider_of(host.id.scope).not_found_names_the_machine
        return host is None and not view.snapshot.has(Kind.NODES, Kind.CLAIMS)

    return tuple(sorted(filter(matters, keys))[:_MOST_MACHINES])


def last_seen(state: State, view: ClusterView, policy: Policy) -> tuple[LastSeen, ...]:
    """Troubled Nodes that hold something, so that a later pass knows their machines though they have gone."""
    if not view.snapshot.has(Kind.NODES, Kind.PODS, Kind.ATTACHMENTS):
        return state.last_seen
    keys = {names.POOL_LABEL, names.ZONE_LABEL, names.IGNORE, *policy.selected_labels}
    found = [
        LastSeen(
            name=node.name,
            uid=node.uid,
            machine=host.id,
            created=node.created,
            silent_since=view.now if host.kubelet_alive else host.last_sign_of_life,
            labels={key: value for key, value in (host.labels | node.annotations).items() if key in keys},
        )
        for host in sorted(view.hosts, key=lambda host: (not host.volumes, host.key))
        if host.id and (host.unforced_pods or host.stuck_pods or host.volumes)
        for node in (*host.nodes, *host.vanished)
        if node.uid and (node.deleted or not node.is_ready or node in host.vanished)
    ]
    return tuple(found[:_MOST_LAST_SEEN])


def stopped(state: State, view: ClusterView) -> dict[str, datetime]:
    """Kept through a pass in which the cloud gave no answer, or a day's wait would rarely end."""
    return {
        host.stop_key: host.stopped_since(state.first_seen, view.now)
        for host in view.hosts
        if host.is_karpenters
        if host.state is MachineState.STOPPED
        or (host.state is MachineState.UNKNOWN and host.stop_key in state.first_seen)
    }


def controllers(state: State, view: ClusterView) -> list[str]:
    """Karpenter's Deployments. One that was only ever seen stopped beside another is a leftover, and not missed."""
    found = view.snapshot.controllers
    seen = [each for each in found if not each.is_stopped] or ([] if state.controllers else list(found))
    return list(dict.fromkeys([*state.controllers, *sorted(each.full_name for each in seen)]))[:20]
