"""Disrupt only what is ours: safety rules 7 and 8. And whether a machine that nothing names could be a claim's own."""

from healer.model import names
from healer.model.instance_ids import cloud_of
from healer.model.instances import Instance, InstanceState
from healer.model.machines import Machine, could_own, live_nodes
from healer.model.objects import NodeClaim
from healer.model.providers import cloud_of_class
from healer.model.reasons import Blocker, Reason, unknown, unread
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.safety.guard_input import GuardInput

_FIND_ITS_OWNER = "Find out whose machine it is, and end it in the cloud."


def cluster_name(view: ClusterView) -> tuple[str | None, str | None]:
    """The one name that the setting, Karpenter's Deployments and the live machines' tags allow, or their dispute."""
    snapshot = view.snapshot
    live = [machine for machine in live_nodes(view.machines) if machine.id]
    stated = {"the setting": snapshot.cluster.name}
    stated |= {
        f"the Deployment {controller.full_name}": controller.settings.get("CLUSTER_NAME")
        for controller in snapshot.controllers
    }
    said: dict[tuple[str, ...], list[str | Machine]] = {}
    for who, name in stated.items():
        if name:
            said.setdefault((name,), []).append(who)
    records = {machine: snapshot.listing.get(machine.key) or machine.instance for machine in live}
    for machine, record in records.items():
        if record and record.exists and record.clusters:
            said.setdefault(record.clusters, []).append(machine)
    shared = set.intersection(*map(set, said)) if said else set()
    if said and not shared:
        return None, "; ".join(f"{' or '.join(name)}, by {_witnesses(who)}" for name, who in sorted(said.items()))
    ours = [record for machine, record in records.items() if machine.is_karpenters]
    all_read = bool(ours) and all(record and record.state is not InstanceState.UNKNOWN for record in ours)
    return (shared.pop() if len(shared) == 1 and (any(stated.values()) or all_read) else None), None


def _witnesses(who: list[str | Machine]) -> str:
    return join_names([each if isinstance(each, str) else f"the tags of {each.ref.name}" for each in who], 2)


def vpcs(view: ClusterView) -> frozenset[str]:
    records = (machine.instance for machine in view.by_key.values() if machine.objects)
    return frozenset(record.vpc for record in records if record and record.vpc)


def machine_exists(given: GuardInput) -> Blocker | None:
    machine = given.machine
    never_launched = (
        not machine.nodes and bool(machine.claims) and not any(claim.provider_id for claim in machine.claims)
    )
    if not machine.exists and not never_launched:
        return unknown(machine.describe_instance())
    return unread("The pods were not all read") if machine.node and machine.pods is None else None


def is_one_machine(given: GuardInput) -> Blocker | None:
    """Two Nodes for one machine may be a stale record beside a healthy one."""
    machine = given.machine
    conflicts = [claim for other in given.view.unidentified for claim in other.claims if other is not machine]
    conflicts = [claim for claim in conflicts if machine.node and claim.node_name == machine.node.name]
    if len(machine.nodes) < 2 and len(machine.claims) < 2 and not conflicts:
        return None
    objects = join_names((str(item.ref) for item in [*machine.objects, *conflicts]), 5)
    return Blocker(Reason.AMBIGUOUS_MACHINE, f"{objects} all point at this machine")


def is_not_healers_node(given: GuardInput) -> Blocker | None:
    machine = given.machine
    snapshot = given.view.snapshot
    is_own = snapshot.standpoint.own_node in machine.node_names or any(
        pod.full_name == snapshot.standpoint.own_pod for pod in machine.pods or ()
    )
    return Blocker(Reason.OWN_NODE, "healer itself runs on this node") if is_own else None


def is_ours(given: GuardInput) -> Blocker | None:
    """Deleting a claim ends a machine too. Without a claim, a drain must not start unless terminating may follow."""
    machine = given.machine
    instance = given.machine.instance
    name = given.view.cluster_name
    if not machine.is_karpenters:
        return Blocker(Reason.NOT_OURS, "Karpenter does not manage this machine")
    if not machine.claims:
        return may_terminate(given)
    if instance is None or not instance.clusters or instance.clusters == (name,):
        return None
    if name is None:  # a Node shows that it joined this cluster, so its one tag is this cluster's name
        may_be_denied = any(each.id and each.state is InstanceState.UNKNOWN for each in live_nodes(given.view.machines))
        is_plain = machine.nodes and len(instance.clusters) == 1 and not given.view.name_dispute and not may_be_denied
        return None if is_plain else _no_name(given.view)
    return _not_ours(instance, name)


def may_terminate(given: GuardInput) -> Blocker | None:
    return why_not_to_terminate(given.machine, given.view)


def may_reboot_it(given: GuardInput) -> Blocker | None:
    return _why_not_ours(given.machine, given.view)


def why_not_to_terminate(machine: Machine, view: ClusterView) -> Blocker | None:
    is_marked = any(names.AKS_MACHINE in claim.annotations for claim in machine.claims)
    if machine.instance and (machine.instance.via_machine_api or is_marked):
        return Blocker(Reason.MACHINE_API, "AKS made this VM through its machine API, so only its claim may end it")
    return _why_not_ours(machine, view)


def _why_not_ours(machine: Machine, view: ClusterView) -> Blocker | None:
    instance = machine.instance
    name = view.cluster_name
    if instance is None:
        return unknown(machine.describe_instance())
    if name is None:
        return _no_name(view)
    if not instance.belongs_to(name) or instance.id.scale_set:
        return _not_ours(instance, name)
    message = (
        f"{instance.id.name} is in {instance.vpc}, where this cluster has no node. Another cluster may have its name"
    )
    return Blocker(Reason.NOT_OURS, message, _FIND_ITS_OWNER) if view.is_elsewhere(instance) else None


def _no_name(view: ClusterView) -> Blocker:
    dispute = f". It is called {view.name_dispute}" if view.name_dispute else ""
    return Blocker(Reason.CLUSTER_NAME_UNKNOWN, f"The cluster's name is not known{dispute}")


def _not_ours(instance: Instance, cluster: str) -> Blocker:
    tags = f"the cluster {join_names(instance.clusters)}" if instance.clusters else "no cluster"
    message = f"The tags of {instance.id.name} must name Karpenter and only the cluster {cluster}; they name {tags}"
    return Blocker(Reason.NOT_OURS, message + ("" if instance.karpenter else ", and not Karpenter"), _FIND_ITS_OWNER)


def listing_is_whole(view: ClusterView, cloud: str | None) -> Blocker | None:
    """Safety rule 6: why the listings may not show every machine that Karpenter launched."""
    if not view.snapshot.has(Kind.NODES, Kind.LEASES):
        return unread("The Nodes and their Leases, which vouch for the cloud's listing, were not all read")
    scopes = sorted(scope for scope in view.snapshot.views if cloud in (None, cloud_of(scope)))
    if not scopes:
        fix = "Name where Karpenter launches with --aws-regions or --azure-resource-groups."
        return Blocker(Reason.MACHINE_UNKNOWN, "No region or resource group is known to look in", fix)
    if failed := [scope for scope in scopes if view.snapshot.views[scope].error]:
        return unknown(f"{join_names(failed)} could not be listed")
    for answer in sorted(view.snapshot.lookups.values(), key=lambda answer: answer.id.key):
        if answer.state is InstanceState.UNKNOWN and answer.id.scope in scopes:
            return unknown(answer.describe())
    unlisted = [machine.ref.name for machine in live_nodes(view.managed) if machine.key not in view.snapshot.listing]
    return unknown(f"The cloud's listing omits the live {join_names(unlisted)}") if unlisted else None


def unaccounted_instances(view: ClusterView) -> list[Instance]:
    """Karpenter machines that no claim names, but for those that are plainly another cluster's."""
    name = view.cluster_name
    machines = [machine for machine in view.machines if not machine.claims and machine.state is not InstanceState.GONE]
    records = filter(None, (view.snapshot.listing.get(machine.key) or machine.instance for machine in machines))
    return [each for each in records if each.karpenter and (not name or not each.clusters or name in each.clusters)]


def machine_could_exist(view: ClusterView, claim: NodeClaim) -> Blocker | None:
    """A launch can succeed without its providerID ever being written to the claim."""
    cloud = cloud_of_class(claim.node_class.kind)
    if not view.snapshot.has(Kind.NODES, Kind.CLAIMS):
        return unread("Not every Node and claim was read")
    if view.by_key[f"claim/{claim.uid}"].is_young(view.now):
        message = "In a claim's first 10 minutes the cloud may not show its machine yet"
        return Blocker(Reason.MACHINE_UNKNOWN, message, "Wait.")
    if blocker := listing_is_whole(view, cloud):
        return blocker
    for scope, distrust in sorted(view.distrust.items()):
        if distrust and cloud in (None, cloud_of(scope)):
            return unknown(f"In {scope}, {distrust}")
    if candidates := [instance.id.name for instance in unaccounted_instances(view) if could_own(claim, instance)]:
        message = f"{join_names(candidates)} has no claim and could be its own, so the finalizer stays"
        return Blocker(Reason.MACHINE_EXISTS, message, "End that machine, or let healer end it as a leak.")
    return None
