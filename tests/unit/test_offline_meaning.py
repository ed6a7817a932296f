"""What a dump proves, and what it does not."""

import json
from datetime import UTC, datetime

import pytest

from healer.errors import InputError
from healer.model.snapshot import Kind
from healer.offline.load import load_saved
from tests.fixtures.dumps.samples import (
    claim,
    instance,
    instance_id,
    listing,
    node,
    outcomes,
    replay,
    save,
)
from tests.lab import crds, karpenter, objects

WELL = [node("well"), claim("well"), instance("well")]
SICK = [node("sick", ready="Unknown"), claim("sick"), instance("sick")]
GHOST = [node("ghost", ready="Unknown"), claim("ghost"), instance("ghost", "terminated")]
AGENTS = [objects.pod(f"agent-{name}", name, namespace="kube-system", daemon=True) for name in ("well", "sick")]


def state(**state) -> dict:
    data = {"state.json": json.dumps({"version": 1} | state)}
    return objects.resource("v1", "ConfigMap", objects.metadata("healer-state", "kube-system"), data=data)


def installed(release: str) -> list[dict]:
    return [crd | {"metadata": objects.metadata(name)} for name, crd in crds.release(release).items()]


@pytest.fixture
def report(tmp_path):
    return lambda *items: replay(save(tmp_path, list(items)))


@pytest.fixture
def snapshot(tmp_path):
    return lambda *items: load_saved(save(tmp_path, list(items))).snapshot


def test_nodes_and_a_terminated_instance_are_enough_for_a_ghost(report):
    found = report(node("well"), node("ghost", ready="Unknown"), instance("well"), instance("ghost", "terminated"))
    assert outcomes(found) == {"ghost": ("ghost-node", "planned", None)}
    assert found.findings[0].summary == "Its instance is terminated; its pods are not known"
    assert found.complete
    assert found.warnings == (
        "No NodeClaims were given, so nothing is called unclaimed or leaked. Add `kubectl get nodeclaims -o json`.",
        "Some kinds were not given, so findings may be missed or held. Add `kubectl get "
        "leases,pods,volumeattachments,pv,pdb,nodepools,events,deployments,crds,ec2nodeclasses -A -o json`.",
    )


def test_kinds_that_a_cluster_may_have_none_of_are_asked_for_only_once(report):
    usual = [*WELL, objects.lease("well"), *AGENTS, objects.pod("app", "well"), karpenter.deployment("1.1.1")]
    usual += [node("sick"), claim("sick"), instance("sick"), karpenter.pool(), karpenter.node_class()]
    usual += installed("aws-v1.1.1")
    (warning,) = report(*usual).warnings
    assert "`kubectl get volumeattachments,pv,pdb,events -A -o json`" in warning
    assert report(*usual, listing()).warnings == ()


def test_a_machine_that_is_merely_omitted_is_unknown(report):
    found = report(*WELL, *GHOST[:2])
    assert outcomes(found) == {"ghost": ("not-ready-node", "blocked", "MachineUnknown")}
    assert found.complete
    assert "`aws ec2 describe-instances --region us-east-1 --output json`" in found.warnings[0]


def test_a_fresh_lease_vetoes_a_terminated_instance(report):
    assert outcomes(report(*WELL, *GHOST, objects.lease("ghost")))["ghost"] == ("ghost-node", "blocked", "KubeletAlive")
    assert outcomes(report(*WELL, *GHOST, objects.lease("ghost", "shop")))["ghost"][1] == "planned"


def test_with_nodes_claims_and_machines_the_other_rules_have_their_say(report):
    faults = [claim("orphan"), instance("orphan", "terminated"), claim("lost"), instance("lost"), instance("leak")]
    assert outcomes(report(*WELL, *faults, node("rogue"), instance("rogue"))) == {
        "claim-orphan": ("orphaned-nodeclaim", "planned", None),
        "claim-lost": ("stranded-nodeclaim", "waiting", "SeenOnce"),
        instance_id("leak"): ("leaked-instance", "reported", None),
        "rogue": ("unclaimed-node", "reported", None),
    }


def test_without_nodes_nothing_is_orphaned_stranded_or_leaked(report):
    found = report(claim("orphan"), instance("orphan", "terminated"), claim("lost"), instance("lost"), instance("leak"))
    assert outcomes(found) == {}
    assert "`kubectl get nodes -o json`" in found.warnings[0]


def test_a_disruption_is_planned_once_the_nodes_pods_are_known(report):
    assert outcomes(report(*WELL, *SICK)) == {"sick": ("not-ready-node", "blocked", "SourceUnavailable")}
    assert outcomes(report(*WELL, *SICK, objects.pod("app", "sick"))) == {"sick": ("not-ready-node", "planned", None)}


def test_only_pods_of_the_whole_cluster_show_a_node_to_be_empty(snapshot):
    assert snapshot(*WELL, *SICK).pods == {}
    assert snapshot(*WELL, *SICK, *AGENTS).pods == {}
    assert snapshot(*WELL, *SICK, AGENTS[0], objects.pod("app", "well")).pods.keys() == {"well"}
    whole = snapshot(*WELL, *SICK, *GHOST, *AGENTS, objects.pod("app", "well")).pods
    assert {name: len(pods) for name, pods in whole.items()} == {"well": 2, "sick": 1, "ghost": 0}


def test_a_crd_is_missing_only_from_a_whole_list_of_them(report):
    controller = karpenter.deployment("1.1.1")
    pools, *others = sorted(installed("aws-v1.1.1"), key=lambda crd: crd["spec"]["names"]["kind"] != "NodePool")
    assert report(*WELL, controller).karpenter.missing_crds == ()
    assert report(*WELL, controller, others[0]).karpenter.missing_crds == ()
    assert report(*WELL, controller, karpenter.pool(), *others).karpenter.missing_crds == ()
    assert report(*WELL, controller, *others).karpenter.missing_crds == (pools["metadata"]["name"],)


def test_a_node_class_that_was_not_dumped_is_not_called_missing(report):
    cluster = [*WELL, karpenter.pool(), *installed("aws-v1.1.1")]
    assert outcomes(report(*cluster)) == {}
    assert "default does not exist" in report(*cluster, karpenter.node_class("other")).findings[0].summary


def test_the_state_brings_its_pause_but_no_false_uninstall(report):
    pause = {"reason": "upgrade", "by": "ana", "at": "2020-01-01T00:00:00Z"}
    found = report(*WELL, *GHOST, state(pause=pause, controller="kube-system/karpenter"))
    assert outcomes(found) == {"ghost": ("ghost-node", "blocked", "Paused")}
    assert not any("is gone" in warning for warning in found.warnings)


def test_other_projects_objects_are_not_karpenters(snapshot):
    foreign_pool = karpenter.pool() | {"apiVersion": "hypershift.openshift.io/v1beta1"}
    found = snapshot(*WELL, foreign_pool, karpenter.deployment(name="web", labels={"app": "web"}))
    assert (found.pools, found.controllers) == ((), ())


def test_events_are_read_in_both_apis(snapshot):
    old = objects.event("InsufficientCapacityError", {"kind": "NodeClaim", "name": "default-a"}, "no room")
    new = {key: old[key] for key in ("kind", "metadata", "reason", "type")}
    new |= {"apiVersion": "events.k8s.io/v1", "regarding": old["involvedObject"], "note": "no room"}
    new |= {"reportingController": "karpenter"}
    assert snapshot(new).events == snapshot(old).events
    assert snapshot(new).events[0].message == "no room"


@pytest.mark.parametrize(
    ("broken", "source", "rest"),
    [
        (claim("other") | {"status": 3}, "kubernetes/nodeclaims", [node("other"), instance("other")]),
        (node("other") | {"spec": []}, "kubernetes/nodes", [claim("other"), instance("other", "terminated")]),
        (instance("other") | {"State": {}}, "aws", [node("other"), claim("other")]),
        (claim("other") | {"kind": "Nodeclaim"}, "kubernetes/nodeclaims", [node("other"), instance("other")]),
        (claim("other") | {"kind": "NodeClaim. "}, "kubernetes/nodeclaims", [node("other"), instance("other")]),
    ],
    ids=["claim", "node", "instance", "kind-in-lower-case", "kind-with-a-full-stop"],
)
def test_a_malformed_object_fails_its_source_and_is_not_taken_for_absent(report, broken, source, rest):
    found = report(*WELL, *GHOST, broken, *rest)
    (failed,) = (each for each in found.sources if not each.ok)
    assert (failed.name, found.complete) == (source, False)
    assert "0.json: line 1: skipped the malformed" in failed.error
    assert outcomes(found) == {"ghost": ("ghost-node", "planned", None)}


def test_one_page_of_a_list_is_not_the_whole_list(snapshot):
    assert not snapshot(listing(node("a")) | {"metadata": {"continue": "token"}}).has(Kind.NODES)


@pytest.mark.parametrize("order", [1, -1])
def test_the_later_revision_wins_and_termination_is_final(snapshot, order):
    twice = [node("a", resourceVersion="99"), node("a", ready=False, resourceVersion="100")]
    found = snapshot(*[*twice, instance("a"), instance("a", "terminated")][::order])
    assert [each.revision for each in found.nodes] == ["100"]
    assert found.lookups[instance_id("a")].detail == "terminated"


def test_the_time_is_the_newest_heartbeat(snapshot):
    alive, lease = node("a"), objects.lease("a")
    alive["status"]["conditions"][-1]["lastHeartbeatTime"] = "2026-06-05T05:33:00Z"
    lease["spec"]["renewTime"] = "2026-06-05T07:36:00.250000+02:00"
    assert snapshot(alive).now == datetime(2026, 6, 5, 5, 33, tzinfo=UTC)
    assert snapshot(alive, lease).now == datetime(2026, 6, 5, 5, 36, tzinfo=UTC)


def test_without_a_live_kubelet_the_newest_past_timestamp_is_the_time(snapshot):
    deleted = claim("ghost", deleting="2h")
    found = snapshot(GHOST[0], deleted, objects.pod("app", "ghost", started="4h", terminating="3h", grace="24h"))
    assert found.now == datetime.fromisoformat(deleted["metadata"]["deletionTimestamp"])
    assert found.warnings[-1].startswith("No live kubelet's heartbeat dates these files")


def test_two_clusters_are_not_mixed(snapshot):
    with pytest.raises(InputError, match="more than one cluster"):
        snapshot(objects.namespace("kube-system"), objects.namespace("kube-system"))
