"""Changes to a fleet's Nodes, made through the API server as a kubelet's or the node controller's are."""

from datetime import datetime

from tests.lab import objects
from tests.lab.clock import Age, ago_micro

from .fleet import Fleet
from .member import Member


def post_ready(fleet: Fleet, member: Member, status: bool | str, since: Age) -> datetime:
    """Returns the time of the transition, as stored."""
    condition = objects.ready_condition(status, since)
    path, patch = fleet.kube.path("Node", member.name) + "/status", {"status": {"conditions": [condition]}}
    fleet.kube.request("PATCH", path, patch, "application/strategic-merge-patch+json")
    return datetime.fromisoformat(condition["lastTransitionTime"])


def post_heartbeat(fleet: Fleet, member: Member, age: Age) -> None:
    fleet.kube.patch("Lease", member.name, {"spec": {"renewTime": ago_micro(age)}}, "kube-node-lease")


def kill(fleet: Fleet, member: Member, silent_for: Age) -> datetime:
    """Returns when its Node turned Unknown."""
    fleet.cloud.set([member], "terminated")
    post_heartbeat(fleet, member, silent_for)
    return post_ready(fleet, member, "Unknown", 0)
