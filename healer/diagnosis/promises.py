"""What a NodeClaim, an overlay or a pool promised, against what is delivered; and whether a new node would help."""

import re
from collections.abc import Hashable
from dataclasses import replace
from shlex import quote

from healer.diagnosis.neighbours import failing_agents
from healer.model.causes import Cause, CauseCode
from healer.model.machines import JOINING_TAKES_UP_TO, Machine
from healer.model.objects import NodePool
from healer.model.quantities import thousandths
from healer.model.scheduling import limits_exceeded
from healer.model.text import join_names
from healer.model.view import ClusterView, once_per_view


def undelivered(machine: Machine, view: ClusterView) -> Cause | None:
    """Name a resource that the NodeClaim requested, and that its Node does not have."""
    claim = machine.claim
    node = machine.node
    stage = claim.condition("Initialized") if claim else None
    named = re.search(r'Resource "(.+?)" was requested', stage.message) if stage else None
    if not (claim and node and named and node.allocatable) or _has(node.allocatable, named[1]):
        return None
    resource = named[1]
    promised = claim.allocatable.get(resource) or claim.requests.get(resource, "it")
    if not any(_has(other.allocatable, resource) for other in view.snapshot.nodes):
        for overlay in sorted(view.snapshot.overlays, key=lambda overlay: overlay.name):
            if resource in overlay.capacity and (not overlay.pools or claim.pool in overlay.pools):
                return Cause(
                    f"the NodeOverlay {overlay.name} promises {resource}={overlay.capacity[resource]}, "
                    "and no Node delivers any",
                    f"Take {resource} out with `kubectl edit nodeoverlay {quote(overlay.name)}`, "
                    "or make a device plugin advertise it.",
                    CauseCode.OVERLAY,
                )
    own = [f"{name}={amount}" for name, amount in node.allocatable.items() if "/" in name]
    return Cause(
        f"its NodeClaim promised {resource}={promised}, and its Node has none",
        f"Check that the device plugin for {resource} runs on it, and tolerates its taints.",
        CauseCode.NEVER_READY,
        facts=(f"Its Node has {join_names(own)}",) if own else (),
    )


def _has(amounts: dict[str, str], resource: str) -> bool:
    return bool(thousandths(amounts.get(resource, "0")))


def never_ready(machine: Machine, view: ClusterView) -> Cause | None:
    """Name the agent that fails on a node which has never been initialized."""
    agents = failing_agents(machine, view) if _is_uninitialized(machine) else []
    if not agents:
        return None
    pod = agents[0]
    fix = f"Read why with `kubectl -n {quote(pod.namespace)} logs {quote(pod.name)} --all-containers --tail=30`."
    text = f"its pod of the DaemonSet {pod.daemon_set} fails ({pod.problem})"
    return Cause(text, fix, CauseCode.NEVER_READY)


def taint_stays(machine: Machine, view: ClusterView) -> Cause | None:
    """A startup taint that is still there, though every agent that could remove it is Ready."""
    stage = machine.claim.condition("Initialized") if machine.claim else None
    named = re.search(r'StartupTaint "([^"=:]+)', stage.message) if stage else None
    agents = [pod for pod in machine.pods or () if pod.daemon_set]
    if not (named and machine.node and agents and all(pod.is_ready for pod in agents)):
        return None
    running = join_names({pod.daemon_set or "" for pod in agents}, 8)
    return Cause(
        f"the startup taint {named[1]} is still there, though all its DaemonSets' pods are Ready. "
        "Either none of them removes that taint, or it came back after one did",
        "Karpenter never removes a startup taint. If an agent should, delete that agent's pod so that it tries again. "
        "If none does, take the taint out of the pool's startupTaints. For this node, run "
        f"`kubectl taint node {quote(machine.node.name)} {quote(named[1])}-`.",
        CauseCode.STARTUP_TAINT,
        facts=(f"It runs the DaemonSets {running}",),
    )


def _is_uninitialized(machine: Machine) -> bool:
    stage = machine.claim.condition("Initialized") if machine.claim and machine.node else None
    return stage is not None and stage.status != "True" and not machine.deleted and not machine.is_ending


def why_a_replacement_is_the_same(machine: Machine, view: ClusterView) -> str | None:
    """Say how healer knows that the pool's next node would fail as this one has."""
    if not _is_uninitialized(machine):
        return None
    promise = undelivered(machine, view)
    if promise and promise.code is CauseCode.OVERLAY:
        return "A replacement would get the same promise"
    how = _how_it_is_stuck(machine, view)
    return _why_the_pool_is_stuck(view, machine.pool, how) if how else None


@once_per_view
def _why_the_pool_is_stuck(view: ClusterView, pool: str | None, how: Hashable) -> str | None:
    members = [each for each in view.by_pool.get(pool, ()) if each.claim and each.node]
    overdue = (each for each in members if view.now - each.nodes[0].created >= JOINING_TAKES_UP_TO)
    alike = [each for each in overdue if _is_uninitialized(each) and _how_it_is_stuck(each, view) == how]
    if len(alike) < 2:
        return None
    first = min(each.claims[0].created for each in alike)
    if any(each.claims[0].is_true("Initialized") and each.claims[0].created >= first for each in members):
        return None
    return f"It is the same on each of the pool's {len(alike)} newest nodes, so replacing them will not help"


def _how_it_is_stuck(machine: Machine, view: ClusterView) -> Hashable:
    """That a node is NotReady says too little. The agent that fails on it, or what it lacks, says enough."""
    stage = machine.claims[0].condition("Initialized")
    if stage and stage.reason in ("StartupTaintsExist", "ResourceNotRegistered"):
        return stage.message
    return frozenset(pod.daemon_set for pod in failing_agents(machine, view))


def no_room_for_drift(pool: NodePool) -> Cause | None:
    """Karpenter launches a drifted node's replacement before it removes the node."""
    edit = f"`kubectl edit nodepool {quote(pool.name)}`"
    cause = Cause("", f"Raise spec.limits with {edit}.", CauseCode.POOL_AT_LIMIT)
    most = thousandths(pool.limits.get("nodes", ""))
    if pool.replicas is not None and most is not None and pool.replicas * 1000 >= most:
        text = f"The pool has {pool.replicas} replicas and a limit of {pool.limits['nodes']} nodes"
        return replace(cause, text=f"{text}, which leaves no room to launch a replacement first")
    if exceeded := limits_exceeded(pool):
        return replace(
            cause, text=f"The pool is over its limits ({', '.join(exceeded)}), so it launches no replacement"
        )
    return None
