import json

import pytest
from msgspec.structs import replace

from healer.kube.pods import pending_pod
from healer.model import names
from healer.model.objects import Condition, Event, PersistentVolume, Taint, Term
from tests.lab import objects
from tests.unit.clusters import NOW, ago, among_healthy, crds, finding_of, karpenter, plan_of, pool_with

AT_LIMIT = "all available instance types exceed limits for nodepool (NodePool=limited)"
NOISE = f"Failed to schedule pod, did not tolerate taint (taint=gpu:NoSchedule); {AT_LIMIT}"
TOO_LARGE = "no instance type has enough resources, requirements=karpenter.sh/nodepool In [default]"


def waiting(name="web", since="1h", spec=None, **options):
    manifest = objects.pending_pod(name, **options)
    manifest["spec"] |= spec or {}
    pod = pending_pod(json.dumps(manifest).encode())
    return pod and replace(pod, since=ago(since))


def decisions(*pods, said=NOISE, **fields):
    snapshot = among_healthy({}, **fields)
    (default,) = snapshot.pools
    gpu = replace(default, name="gpu", uid="gpu", taints=(Taint("gpu", "NoSchedule"),))
    limited = replace(default, name="limited", uid="limited", requirements=(Term("team", "In", ("a",)),))
    told = {"reason": "FailedScheduling", "source": "karpenter", "first": ago("1h"), "last": NOW}
    pods = tuple(filter(None, pods))
    events = tuple(Event(about=pod.ref, message=said, **told) for pod in pods[-1:] if said)
    return plan_of(replace(snapshot, pools=(default, gpu, limited), pending_pods=pods, events=events)).decisions


def affinity(key, operator, *values):
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


@pytest.mark.parametrize(
    ("pod", "said", "expected"),
    [
        (waiting(pool="limited"), NOISE, [("limited", "PoolAtLimit")]),
        (waiting(spec={"nodeSelector": {"team": "a"}}), NOISE, [("limited", "PoolAtLimit")]),
        (waiting(pool="gpu"), NOISE, [("gpu", "Taint")]),
        (waiting(pool="gpu", tolerations=[{"operator": "Exists"}]), NOISE, [("gpu", "Refused")]),
        (waiting(pool="default"), f"{NOISE}; {TOO_LARGE}", [("default", "TooLarge")]),
        (waiting(pool="typo"), NOISE, [("default/web", "NoMatchingPool")]),
        (waiting(spec=affinity("team", "In", "b")), NOISE, [("default/web", "NoMatchingPool")]),
        (waiting(pool="default"), None, [("default", "ControllerStuck")]),
        (waiting(pool="limited", since="9m"), NOISE, []),
        (waiting(pool="typo", daemon=True), NOISE, [("default/web", "DaemonSet")]),
        (waiting(), TOO_LARGE.replace("[default]", "[limited]"), [("limited", "TooLarge")]),
        (waiting(), "unsatisfiable topology constraint for topology spread", [("default/web", "Topology")]),
        (waiting(spec=affinity("karpenter.sh/nodepool", "DoesNotExist")), NOISE, []),
    ],
)
def test_the_cause_is_that_of_a_pool_which_the_pod_could_use(pod, said, expected):
    assert [(each.finding.object.name, each.finding.cause) for each in decisions(pod, said=said)] == expected


def test_many_pods_give_one_finding_though_only_one_has_an_event():
    (decision,) = decisions(*(waiting(f"web-{number}", pool="limited") for number in range(300)))
    assert (decision.finding.cause, len(decision.pods)) == ("PoolAtLimit", 300)


def test_a_controller_that_is_down_speaks_for_the_pods_that_have_no_cause_of_their_own():
    down = karpenter(ready=0, conditions=(Condition("Available", "False", ago("2h")),))
    found = decisions(waiting(), waiting("typo", pool="typo"), said=None, controllers=(down,), crds=crds())
    assert [(each.finding.rule, each.pods) for each in found] == [
        ("controller-down", ["default/web"]),
        ("pending-pods", ["default/typo"]),
    ]


@pytest.mark.parametrize(
    ("pool", "said", "cause"),
    [
        ("gpu", NOISE, "Taint"),
        ("default", "unsatisfiable topology constraint for pod anti-affinity", "Topology"),
    ],
)
def test_the_cause_reads_as_well_for_one_pod_as_for_many(pool, said, cause):
    (decision,) = decisions(waiting(pool=pool), said=said)
    assert decision.finding.cause == cause
    assert decision.finding.summary.startswith("1 pod ")
    assert not {"they", "their", "them"}.intersection(decision.finding.summary.split())


def test_a_static_pool_does_not_grow_for_pods():
    snapshot = among_healthy({}, pools=pool_with(is_static=True, replicas=5), pending_pods=(waiting(),))
    found = finding_of("pending-pods", snapshot)
    assert (found.cause, "--replicas=6" in found.advice) == ("StaticPool", True)


@pytest.mark.parametrize(
    ("term", "said"),
    [
        (Term("topology.disk.csi.azure.com/zone", "In", ("",)), "empty zone"),
        (Term(names.ZONE_LABEL, "In", ("c",)), "zone=c, and the pool default has topology.kubernetes.io/zone In a, b"),
        (Term(names.HOSTNAME_LABEL, "In", ("node-77",)), "kubectl -n default delete pvc data"),
        (Term(names.HOSTNAME_LABEL, "In", ("node-1",)), "it can run only on node-1"),
        (Term(names.ZONE_LABEL, "In", ("a",)), None),
    ],
)
def test_a_volumes_affinity_is_read_before_the_pod_or_karpenter_is_blamed(term, said):
    fields = {
        "pending_pods": (waiting(claims=["data"]),),
        "volumes": (PersistentVolume("pv", "default/data", ((term,),)),),
    }
    pools = pool_with(requirements=(Term(names.ZONE_LABEL, "In", ("a", "b")),))
    found = finding_of("pending-pods", among_healthy({}, pools=pools, **fields))
    assert (found.cause == "Volume") == bool(said) and (said or "") in found.summary + found.advice


@pytest.mark.parametrize(("operators", "rule"), [(("In", "Gt"), "stale-crd"), (("In", "Gt", "Gte"), "pending-pods")])
def test_a_crd_that_refuses_karpenters_claims_is_no_reason_to_restart_it(operators, rule):
    fields = {"crds": crds(nodeclaims={"operators": operators}), "controllers": (karpenter("1.9.0", ready=1),)}
    pools = pool_with(requirements=(Term("karpenter.k8s.aws/instance-generation", "Gt", ("4",)),))
    (decision,) = plan_of(among_healthy({}, pools=pools, pending_pods=(waiting(),), **fields)).decisions
    assert (decision.finding.rule, decision.pods) == (rule, ["default/web"])
    assert ("Restart" in decision.next) == (rule == "pending-pods")
