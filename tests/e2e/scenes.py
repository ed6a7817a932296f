"""States and questions that many tests share."""

import json
from collections import Counter
from datetime import datetime, timedelta

from tests.lab import objects
from tests.lab.clock import seconds

TAINT = "node.kubernetes.io/out-of-service"
FINALIZER = "karpenter.sh/termination"
CRD = "CustomResourceDefinition"
CLAIMS, POOLS, OVERLAYS = "nodeclaims.karpenter.sh", "nodepools.karpenter.sh", "nodeoverlays.karpenter.sh"
TAKING_THE_LEASE = r"GET .*/leases/healer-actor"  # after observing, and before the first step
NO_REBOOT = {"rules": {"not-ready-node": {"reboot": False}}}
ROOMY = {"concurrentDisruptions": 20, "concurrentDisruptionsPerPool": 20, "unhealthyFloor": 20}
_OWN_BOOKS = ("leases", "configmaps", "events", "selfsubjectreviews", "selfsubjectaccessreviews")


def healing(*rules, **settings):
    return {"rules": {rule: {"mode": "heal", **settings} for rule in rules}}


def ghost(lab, **options):
    return lab.machine(**{"ready": "Unknown", "instance": "terminated", "pods": 1} | options)


def sick(lab, **options):
    """By default each failed alone, within the last hour."""
    alone = {} if "deleting" in options or "age" in options else {"since": 3600 - 150 * (next(lab.failures) % 15)}
    return lab.machine(**{"ready": "Unknown", "pods": 1} | alone | options)


def stuck_database(lab, *, since="7m", volumes=(), **options):
    """A dead kubelet, whose pod Kubernetes has marked for deletion. The real controller holds its disk."""
    machine = lab.machine(**options)
    machine.add_held_volume(name="orders-0", namespace="shop", terminating=seconds(since) - 300, volumes=volumes)
    machine.set_ready("Unknown", since=since)
    return machine


def on_cloud(lab, cloud):
    if cloud == "azure":
        lab.install_crds("azure-v1.7.1")


def is_cleared(machine):
    return machine.node() is None and machine.claim() is None and not machine.pods()


def is_deleting(item):
    return "deletionTimestamp" in item["metadata"]


def taints(machine):
    return [taint["key"] for taint in machine.node()["spec"].get("taints", [])]


def steps(finding, result="done"):
    return [step["action"] for step in finding["steps"] if step["result"] == result]


def changes(lab):
    """What healer did to users' objects and machines, as the audit log and the clouds saw it."""
    cluster = [(each.verb, each.resource, each.name) for each in lab.audit_writes() if each.resource not in _OWN_BOOKS]
    return cluster + [request.line for request in lab.ec2_proxy.writes + lab.arm_proxy.writes]


def let_karpenter_finish(lab, machine):
    machine.terminate()
    for kind, name in (("Node", machine.name), ("NodeClaim", machine.claim_name)):
        if lab.kube.get(kind, name):
            lab.kube.patch(kind, name, {"metadata": {"finalizers": None}})
            lab.kube.delete(kind, name)


def minutes_pass(lab, minutes):
    """For what healer remembers of its last pass."""

    def earlier(time):
        return (datetime.fromisoformat(time) - timedelta(minutes=minutes)).isoformat()

    def backdate(state):
        state["observedAt"] = earlier(state["observedAt"])
        state["sightings"] = {key: earlier(time) for key, time in state.get("sightings", {}).items()}

    lab.edit_state(backdate)


def reasons(result):
    return {name: reason or outcome for name, (_, outcome, reason) in result.outcomes.items()}


def tally(result):
    return Counter(reasons(result).values())


def log_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{") and line.endswith("}")]


def hold_lease(lab, name, holder):
    lease = lab.put(objects.lease(name, "kube-system", holder=holder, duration=15))
    lab.heartbeats.keep_alive(lease)
    return lease


def forget_lease(lab):
    """Saves waiting 15 s for a killed actor's Lease to lapse."""
    lab.kube.delete("Lease", "healer-actor", "kube-system")


def charges(lab, namespace="kube-system"):
    return [each for each in (lab.state(namespace) or {}).get("repairs", []) if "charged" in each]
