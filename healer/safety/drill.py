"""A drill may end only the machine that it made: safety rule 15."""

from datetime import timedelta

from healer.model import marks, names
from healer.model.drills import drill_that_made
from healer.model.durations import format_time
from healer.model.reasons import Blocker, Reason, unread, unsafe
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.safety.guard_input import GuardInput

_CLOCKS_DIFFER_BY = timedelta(seconds=30)  # the cloud's and the API server's


def made_this_machine(given: GuardInput) -> Blocker | None:
    """The pool, the NodeClaim and the Node must be the very ones, and the cloud must have launched it for that pool."""
    own = given.context.drill
    if own is None:
        return unsafe("Only `healer drill` may take this step")
    machine = given.machine
    pool = given.view.pools.get(machine.pool or "")
    if pool is None or pool.uid != own.pool_uid or drill_that_made(pool.name, pool.labels) != own.drill:
        return _not_its_own("It is not in the NodePool that this drill made")
    if [claim.uid for claim in machine.claims] != [own.claim_uid] or machine.claims[0].pool != pool.name:
        return _not_its_own("Its NodeClaim is not the one that this drill's pool made")
    if [node.uid for node in machine.nodes] != [own.node_uid]:
        return _not_its_own("Its Node is not the one on which this drill's pod started")

    instance = machine.instance
    if instance is None or instance.pool != pool.name or instance.launched is None:
        return _not_its_own("The cloud's record does not show that it was launched for this drill's pool")
    if instance.launched < pool.created - _CLOCKS_DIFFER_BY or machine.claims[0].created < pool.created:
        return _not_its_own(f"It is older than this drill's pool, which was made at {format_time(pool.created)}")
    return None


def runs_nothing_else(given: GuardInput) -> Blocker | None:
    own = given.context.drill
    pods = [pod for pod in given.machine.pods or () if not pod.belongs_to_node]
    if others := [pod.full_name for pod in pods if own is None or pod.uid != own.pod_uid]:
        fix = "Such a pod tolerates every taint. Run the drill again, or narrow that toleration first."
        return Blocker(Reason.PODS_REMAIN, f"{join_names(others)} has landed on the drill's machine", fix)
    return None if pods else _not_its_own("The drill's pod is no longer on it")


def nobody_objects(given: GuardInput) -> Blocker | None:
    """A pause and the machine's own annotations hold. Its pool's do not, since the drill itself sets the twin's."""
    snapshot = given.view.snapshot
    if not snapshot.has(Kind.STATE) or snapshot.state_is_illegible:
        return unread("healer's state could not be read, so it may be paused")
    if paused := given.context.policy.pause_blocker(given.state, given.view.now):
        return paused
    if any(marks.is_ignored(item, given.view.now) for item in given.machine.objects):
        return Blocker(Reason.IGNORED, f"Someone has annotated it {names.IGNORE}")
    return None


def _not_its_own(message: str) -> Blocker:
    return Blocker(Reason.NOT_OURS, message, "Run the drill again.")
