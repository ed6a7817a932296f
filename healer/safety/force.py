"""Force only the dead: safety rules 3, 4 and 5."""

from healer.model.findings import Action, Step
from healer.model.hosts import HEARTBEAT_LASTS
from healer.model.machines import MachineState
from healer.model.names import FINALIZER
from healer.model.objects import NodeClaim
from healer.model.reasons import Blocker, Reason, unknown, unread, unsafe
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.safety.case import Case
from healer.safety.ownership import machine_could_exist


def machine_is_gone(case: Case) -> Blocker | None:
    host = case.host
    if host.id is None and not host.nodes and not host.claims[0].provider_id:
        return machine_could_exist(case.view, host.claims[0])
    if host.exists:
        return Blocker(Reason.MACHINE_EXISTS, f"{host.describe_machine()}, and only the dead are forced")
    return None if host.state is MachineState.GONE else unknown(host.describe_machine())


def kubelet_is_dead(case: Case) -> Blocker | None:
    host, view = case.host, case.view
    beats = [view.snapshot.heartbeats.get(name) for name in host.node_names if name not in view.nodes]
    if host.kubelet_alive or any(beat and view.now - beat <= HEARTBEAT_LASTS for beat in beats):
        message = "The cloud says that the machine is gone, but the Node is Ready or its Lease is under a minute old"
        return Blocker(Reason.KUBELET_ALIVE, message)
    if (host.nodes or host.vanished) and not view.snapshot.has(Kind.LEASES):
        return unread("Without the node Leases, the kubelet could be alive")
    # A Node keeps its first providerID, though a later machine's kubelet may have taken it over.
    for node in (*host.nodes, *host.vanished):
        for other in view.machines_named(node.name):
            was_there = other.launched is None or other.launched <= host.last_sign_of_life
            if other.id.key != host.key and other.state is MachineState.RUNNING and was_there:
                message = f"{other.id.name} runs under the name {node.name}, and could be its kubelet's machine"
                return Blocker(Reason.KUBELET_ALIVE, message, "Check the Node's providerID against that machine.")
    return None


def name_is_not_anothers(case: Case) -> Blocker | None:
    """Pods and attachments know their Node by name alone."""
    host, view = case.host, case.view
    taken = [node.name for node in host.vanished if node.name in view.nodes]
    taken += [claim.node_name for claim in host.claims if not host.nodes and view.may_have_a_node(claim)]
    return Blocker(Reason.NAME_IN_USE, f"Another Node is named {join_names(taken)}") if taken else None


def nothing_else_bears_its_name(case: Case) -> Blocker | None:
    """Once the Node has gone, what is left under its name may be a later machine's."""
    host, snapshot = case.host, case.view.snapshot
    for name in (node.name for node in host.vanished):
        machines = case.view.namesakes(name)
        rivals = [str(claim.ref) for claim in snapshot.claims if claim.node_name == name and claim not in host.claims]
        if users := [*rivals, *(f"the machine {machine}" for machine in machines or ())]:
            return Blocker(Reason.NAME_IN_USE, f"{join_names(users)} now bears the name {name}")
        if machines is None:
            return unknown(f"Another machine named {name} may exist: the cloud could not be asked")
    return None


def nothing_bears_its_nodes_name(case: Case) -> Blocker | None:
    """For a VolumeAttachment. A machine that has only lost its Node may still be writing to the disk."""
    view, snapshot = case.view, case.view.snapshot
    name = next((each.node for each in snapshot.attachments if each.ref == case.step.target), None)
    if name is None or name not in snapshot.pods:
        return unread("The attachment and its Node's pods were not all read")
    machines = case.view.namesakes(name)
    users = [f"Node/{name}"] if name in view.nodes else []
    users += [f"Pod/{pod.full_name}" for pod in snapshot.pods[name]]
    users += [str(claim.ref) for claim in snapshot.claims if claim.node_name == name]
    if users := users + [f"the machine {machine}" for machine in machines or ()]:
        return Blocker(Reason.NAME_IN_USE, f"{join_names(users)} still bears the name {name}")
    distrust = next((text for _, text in sorted(view.distrust.items()) if text), None)
    if machines is None or distrust:
        return unknown(f"A machine named {name} may exist: {distrust or 'no cloud could be asked'}")
    return None


def finalizer_may_go(case: Case) -> Blocker | None:
    """Safety rule 5. The step itself can remove no finalizer but Karpenter's."""
    host, earlier = case.host, case.terms.earlier
    item = next((each for each in host.objects if each.ref == case.step.target), None)
    deletion = Action.DELETE_DEAD_CLAIM if isinstance(item, NodeClaim) else Action.DELETE_NODE
    if item and not item.deleted and Step(deletion, item.ref) not in earlier:
        return unsafe(f"{item.ref} is not being deleted")
    for node in host.nodes if isinstance(item, NodeClaim) else ():
        if FINALIZER in node.finalizers and Step(Action.REMOVE_NODE_FINALIZER, node.ref) not in earlier:
            return unsafe(f"{node.ref} must lose its finalizer before its NodeClaim does")
    return None
