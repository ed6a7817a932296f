"""Force only the dead: safety rules 3, 4 and 5."""

from shlex import quote

from healer.model.findings import Action, Step
from healer.model.instances import InstanceState
from healer.model.machines import HEARTBEAT_LASTS
from healer.model.names import FINALIZER
from healer.model.objects import NodeClaim
from healer.model.reasons import Blocker, Reason, unknown, unread, unsafe
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.safety.guard_input import GuardInput
from healer.safety.ownership import machine_could_exist


def machine_is_gone(given: GuardInput) -> Blocker | None:
    machine = given.machine
    if machine.id is None and not machine.nodes and not machine.claims[0].provider_id:
        return machine_could_exist(given.view, machine.claims[0])
    if machine.exists:
        return Blocker(Reason.MACHINE_EXISTS, f"{machine.describe_instance()}, and only the dead are forced")
    return None if machine.state is InstanceState.GONE else unknown(machine.describe_instance())


def kubelet_is_dead(given: GuardInput) -> Blocker | None:
    machine = given.machine
    view = given.view
    beats = [view.snapshot.heartbeats.get(name) for name in machine.node_names if name not in view.nodes]
    if machine.kubelet_alive or any(beat and view.now - beat <= HEARTBEAT_LASTS for beat in beats):
        message = "The cloud says that the machine is gone, but the Node is Ready or its Lease is under a minute old"
        return Blocker(Reason.KUBELET_ALIVE, message)
    if (machine.nodes or machine.vanished) and not view.snapshot.has(Kind.LEASES):
        return unread("Without the node Leases, the kubelet could be alive")
    # A Node keeps its first providerID, though a later machine's kubelet may have taken it over.
    for node in (*machine.nodes, *machine.vanished):
        for other in view.instances_named(node.name):
            was_there = other.launched is None or other.launched <= machine.last_sign_of_life
            if other.id.key != machine.key and other.state is InstanceState.RUNNING and was_there:
                message = f"{other.id.name} runs under the name {node.name}, and could be its kubelet's machine"
                return Blocker(Reason.KUBELET_ALIVE, message, "Check the Node's providerID against that machine.")
    return None


def name_is_not_anothers(given: GuardInput) -> Blocker | None:
    """Pods and attachments know their Node by name alone."""
    machine = given.machine
    view = given.view
    taken = [node.name for node in machine.vanished if node.name in view.nodes]
    taken += [claim.node_name for claim in machine.claims if not machine.nodes and view.may_have_a_node(claim)]
    return _in_use(f"Another Node is named {join_names(taken)}", min(taken)) if taken else None


def nothing_else_bears_its_name(given: GuardInput) -> Blocker | None:
    """Once the Node has gone, what is left under its name may be a later machine's."""
    machine = given.machine
    snapshot = given.view.snapshot
    for name in (node.name for node in machine.vanished):
        instances = given.view.namesakes(name)
        conflicts = [
            str(claim.ref) for claim in snapshot.claims if claim.node_name == name and claim not in machine.claims
        ]
        if users := [*conflicts, *(f"the machine {instance}" for instance in instances or ())]:
            return _in_use(f"{join_names(users)} now bears the name {name}", name)
        if instances is None:
            return unknown(f"Another machine named {name} may exist: the cloud could not be asked")
    return None


def nothing_bears_its_nodes_name(given: GuardInput) -> Blocker | None:
    """Guard a VolumeAttachment: a machine that has only lost its Node may still be writing to the disk."""
    view = given.view
    snapshot = given.view.snapshot
    name = next((attachment.node for attachment in snapshot.attachments if attachment.ref == given.step.target), None)
    if name is None or name not in snapshot.pods:
        return unread("The attachment and its Node's pods were not all read")
    instances = given.view.namesakes(name)
    users = [f"Node/{name}"] if name in view.nodes else []
    users += [f"Pod/{pod.full_name}" for pod in snapshot.pods[name]]
    users += [str(claim.ref) for claim in snapshot.claims if claim.node_name == name]
    if users := users + [f"the machine {instance}" for instance in instances or ()]:
        return _in_use(f"{join_names(users)} still bears the name {name}", name)
    distrust = next((text for _, text in sorted(view.distrust.items()) if text), None)
    if instances is None or distrust:
        return unknown(f"A machine named {name} may exist: {distrust or 'no cloud could be asked'}")
    return None


def finalizer_may_go(given: GuardInput) -> Blocker | None:
    """Safety rule 5. The step itself can remove no finalizer but Karpenter's."""
    machine = given.machine
    earlier = given.context.earlier
    item = next((each for each in machine.objects if each.ref == given.step.target), None)
    deletion = Action.DELETE_DEAD_CLAIM if isinstance(item, NodeClaim) else Action.DELETE_NODE
    if item and not item.deleted and Step(deletion, item.ref) not in earlier:
        return unsafe(f"{item.ref} is not being deleted")
    if isinstance(item, NodeClaim):
        for node in machine.nodes:
            if FINALIZER in node.finalizers and Step(Action.REMOVE_NODE_FINALIZER, node.ref) not in earlier:
                return unsafe(f"{node.ref} must lose its finalizer before its NodeClaim does")
    return None


def _in_use(message: str, name: str) -> Blocker:
    pods = f"`kubectl get pods -A --field-selector spec.nodeName={quote(name)}`"
    return Blocker(Reason.NAME_IN_USE, message, f"See what still runs under that name with {pods}.")
