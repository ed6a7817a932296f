"""A bad rollout gives every node of a pool the same trouble. The work of a pass must grow no faster than the pool."""

import cProfile

import pytest

from healer.model import names
from healer.plan.result import PassResult
from healer.report.build import build_report
from tests.lab import objects
from tests.lab.long_names import longest
from tests.unit.clusters import plan_of
from tests.unit.dumps import Dump

SITE = {"storage.example.com/site": "one"}
NAME_LENGTH = 253 - len("data-")  # its pod and its volume are named after a node


def bad_condition(dump, name):
    dump.machine(name, extra={"KernelDeadlock": (True, "1h")})


def no_sandbox(dump, name):
    dump.machine(name)
    pod = dump.add(objects.pod(f"web-{name}", name, phase="Pending", started="40m"))
    dump.repeating("FailedCreatePodSandBox", pod, "failed to assign an IP address to container")


def startup_taint(dump, name):
    stage = ("Unknown", "50m", "StartupTaintsExist", 'StartupTaint "example.com/agent=:NoSchedule" still exists')
    dump.machine(name, age="1h", stages={"Initialized": stage})


def never_ready(dump, name):
    stage = ("Unknown", "50m", "NodeNotReady", "Node status is NotReady")
    dump.machine(name, age="1h", ready=False, stages={"Initialized": stage})


def dead_kubelet(dump, name):
    dump.machine(name, ready="Unknown", since="1h")
    dump.add(objects.pod(f"web-{name}", name))


def dead_over_a_network_disk(dump, name):
    dump.machine(name, ready="Unknown", since="1h", labels=SITE)
    dump.add(network_disk(f"data-{name}"))
    dump.add(objects.pod(f"db-{name}", name, claims=[f"data-{name}"]))


def network_disk(name):
    _, volume, _ = objects.bound_volume(name)
    terms = [{"key": key, "operator": "In", "values": [value]} for key, value in SITE.items()]
    volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": terms}]}}
    return volume


def dead_over_a_local_disk(dump, name):
    dump.machine(name, ready="Unknown", since="1h")
    dump.add(objects.local_volume(name, name))
    dump.add(objects.pending_pod(f"db-{name}", claims=[f"data-{name}"]))


def cannot_attach(dump, name):
    dump.machine(name)
    dump.add(objects.bound_volume(name)[1])
    dump.add(objects.attachment(name, volume=name, attached=False))
    pod = dump.add(objects.pod(f"db-{name}", name, phase="Pending", claims=[name]))
    dump.repeating("FailedAttachVolume", pod, "timed out", source="attachdetach-controller")


def shifted_away(dump, name):
    node = dump.machine(name, ready="Unknown", since="1h")
    dump.add(objects.event(names.SHIFT_BEGAN, node, "Zonal shift started"))


def being_deleted(dump, name):
    dump.machine(name, deleting="3h", finalizers=["karpenter.sh/termination"])
    dump.claim["metadata"] |= {"deletionTimestamp": objects.ago("3h"), "finalizers": ["karpenter.sh/termination"]}
    dump.add(objects.pod(f"web-{name}", name))


def stopped(dump, name):
    dead_kubelet(dump, name)
    dump.instances[-1]["State"]["Name"] = "stopped"


def ghost(dump, name):
    dead_kubelet(dump, name)
    dump.instances[-1]["State"]["Name"] = "terminated"


def drifted(dump, name):
    dump.machine(name, age="9d", stages={"Drifted": (True, "8d")})


def pool_of(size, trouble, folder, is_half_healthy=False):
    dump = Dump(folder, healthy=0)
    for number in range(size):
        trouble(dump, longest(number, NAME_LENGTH))
        if is_half_healthy:
            dump.machine(longest(f"healthy {number}", NAME_LENGTH), labels=SITE)
    return dump


def calls_for(dump):
    snapshot = dump.snapshot()
    with cProfile.Profile() as profile:
        report = build_report(PassResult.of_dry_run(plan_of(snapshot)))
    assert report.findings
    return sum(each.callcount for each in profile.getstats())


@pytest.mark.parametrize("is_half_healthy", [False, True])
@pytest.mark.parametrize(
    "trouble",
    [
        bad_condition,
        no_sandbox,
        startup_taint,
        never_ready,
        dead_kubelet,
        dead_over_a_network_disk,
        dead_over_a_local_disk,
        cannot_attach,
        shifted_away,
        being_deleted,
        stopped,
        ghost,
        drifted,
    ],
)
def test_each_further_node_costs_what_the_one_before_did(tmp_path, trouble, is_half_healthy):
    calls_for(pool_of(3, trouble, tmp_path, is_half_healthy))  # patterns are compiled at their first use
    small, medium, large = (calls_for(pool_of(size, trouble, tmp_path, is_half_healthy)) for size in (40, 80, 160))
    assert (large - medium) / 80 < 1.1 * (medium - small) / 40


@pytest.mark.parametrize(("size", "named", "has_more"), [(30, 30, False), (100, 30, True)])
def test_a_finding_names_so_many_volumes_and_says_when_there_are_more(tmp_path, size, named, has_more):
    finding = pool_of(size, dead_over_a_network_disk, tmp_path).findings()[0]
    risks = [risk.what for risk in finding.at_risk if "PersistentVolume" in risk.what]
    assert len(risks) == named + has_more
    assert risks[-1].startswith("too many other") == has_more
