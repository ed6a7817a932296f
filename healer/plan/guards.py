"""What may never be disrupted, whatever the budget says."""

from datetime import datetime

from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Action, Finding
from healer.model.hosts import Host
from healer.model.machines import Machine
from healer.model.objects import Object
from healer.model.reasons import Blocker, Reason, unknown, unread
from healer.model.snapshot import Kind
from healer.model.state import State
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.policy.schema import Policy
from healer.rules.crd_holds import standing_back, state_damaged
from healer.rules.protection import protection_hold

_NEEDED_TO_DISRUPT = frozenset({Kind.NODES, Kind.CLAIMS, Kind.POOLS, Kind.LEASES})


def pause_hold(state: State, policy: Policy, now: datetime) -> Blocker | None:
    if policy.paused:
        return Blocker(Reason.PAUSED, "The policy says paused: true", "Set paused: false in the policy.")
    if pause := state.pause_at(now):
        until = f" until {format_time(pause.until)}" if pause.until else ""
        return Blocker(Reason.PAUSED, f"Paused by {pause.by}{until}: {pause.reason}", "Run `healer resume`.")
    return None


def ignored(what: object) -> Blocker:
    return Blocker(Reason.IGNORED, f"{what} is annotated {names.IGNORE}", "Remove the annotation.")


def ignore_hold(view: ClusterView, host: Host) -> Blocker | None:
    pool = view.pools.get(host.pool or "")
    objects: list[Object] = [*host.objects, *([pool] if pool else [])]
    if marked := next((item for item in objects if item.is_ignored), None):
        return ignored(marked.ref)
    # What cannot be read now is as it was last seen.
    if not view.snapshot.has(Kind.CLAIMS) and host.key in view.state.ignored:
        return ignored("Its NodeClaim")
    if not view.snapshot.has(Kind.POOLS) and f"pool/{host.pool}" in view.state.ignored:
        return ignored(f"NodePool/{host.pool}")
    return None


def general_hold(view: ClusterView, finding: Finding, policy: Policy) -> Blocker | None:
    """These hold every kind of action."""
    if not view.snapshot.has(Kind.STATE):
        return unread("healer's state could not be read, so it may be paused")
    return pause_hold(view.state, policy, view.now) or (ignore_hold(view, finding.host) if finding.host else None)


def disruption_hold(view: ClusterView, finding: Finding, host: Host, settings: RuleSettings) -> Blocker | None:
    snapshot = view.snapshot
    if snapshot.state_damage:
        return state_damaged(snapshot.state_damage)
    never_launched = not host.nodes and bool(host.claims) and not any(claim.provider_id for claim in host.claims)
    if not host.exists and not never_launched:
        return unknown(host.describe_machine())
    if failed := (snapshot.unread & _NEEDED_TO_DISRUPT) or ({Kind.PODS} if host.node and host.pods is None else None):
        return unread(f"The {join_names(failed)} were not all read")
    blocker = standing_back(view) or _ambiguity(view, host) or _own_node(view, host)
    # Without a claim the only way to end it is to terminate it, so a drain must not start unless that may follow.
    if (
        blocker is None
        and host.machine
        and (not host.claims or any(s.action is Action.TERMINATE for s in finding.steps))
    ):
        blocker = termination_hold(host.machine, host, view.cluster_name)
    if blocker is None and not settings.ignore_pod_protection:
        blocker = protection_hold([*host.objects, *(host.pods or ())], view.now)
    return blocker


def _ambiguity(view: ClusterView, host: Host) -> Blocker | None:
    """Two Nodes for one machine may be a stale record beside a healthy one."""
    rivals = [claim for other in view.unidentified for claim in other.claims if other is not host]
    rivals = [claim for claim in rivals if host.node and claim.node_name == host.node.name]
    if len(host.nodes) < 2 and len(host.claims) < 2 and not rivals:
        return None
    objects = join_names((str(item.ref) for item in [*host.objects, *rivals]), 5)
    return Blocker(Reason.AMBIGUOUS_MACHINE, f"{objects} all point at this machine", "Remove the stale object by hand.")


def _own_node(view: ClusterView, host: Host) -> Blocker | None:
    snapshot = view.snapshot
    node_names = {node.name for node in host.nodes} | {claim.node_name for claim in host.claims}
    if snapshot.own_node in node_names or any(pod.full_name == snapshot.own_pod for pod in host.pods or ()):
        return Blocker(Reason.OWN_NODE, "healer itself runs on this node", "Move healer off Karpenter's nodes.")
    return None


def termination_hold(machine: Machine, host: Host, cluster: str | None) -> Blocker | None:
    """Safety rule 8."""
    if machine.via_machine_api or any(names.AKS_MACHINE in claim.annotations for claim in host.claims):
        return Blocker(
            Reason.MACHINE_API,
            "AKS made this VM through its machine API, so only its claim may end it",
            "Remove it with `az aks nodepool delete-machines`.",
        )
    if cluster is None:
        return Blocker(Reason.CLUSTER_NAME_UNKNOWN, "The cluster's name is not known", "Set HEALER_CLUSTER_NAME.")
    if not machine.belongs_to(cluster) or machine.id.scale_set:
        tags = f"the cluster {join_names(machine.clusters)}" if machine.clusters else "no cluster"
        return Blocker(
            Reason.NOT_OURS,
            f"The tags of {machine.id.name} must name Karpenter and only the cluster {cluster}; they name {tags}"
            + ("" if machine.karpenter else ", and not Karpenter"),
            "Find out whose machine it is, and end it in the cloud.",
        )
    return None
