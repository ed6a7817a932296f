"""Disrupt only what is ours, and only while Karpenter can follow through."""

import pytest
from msgspec.structs import replace

from healer.model.instances import CloudView
from healer.model.objects import Condition
from healer.model.snapshot import Cluster
from healer.model.state import State
from healer.plan.request import Request
from tests.unit.clusters import (
    GHOST,
    SICK,
    ago,
    crds,
    karpenter,
    plan_of,
    second_plan,
    sketches,
    snapshot_of,
    verdict,
    verdicts,
)

ZOMBIE = SICK | {"claim": False, "pods": 0}


@pytest.mark.parametrize(
    ("setting", "deployments", "tags", "name"),
    [
        ("prod", ["prod"], ["prod"], "prod"),
        (None, [], ["prod", "prod"], "prod"),
        ("prod", [], [], "prod"),
        (None, ["prod"], [], "prod"),
        (None, [], [], None),
        ("prod", ["ci"], [], None),
        ("prod", [], ["ci"], None),
        (None, ["prod"], ["prod", "ci"], None),
        (None, ["prod", "ci"], [], None),
    ],
)
def test_the_clusters_name_is_known_only_where_nobody_disagrees(setting, deployments, tags, name):
    controllers = tuple(karpenter(name=each, cluster=each) for each in deployments)
    snapshot = snapshot_of(
        sketches(*((1, {"cluster": each}) for each in tags)), cluster=Cluster(setting), controllers=controllers
    )
    view = plan_of(snapshot).view
    assert (view.cluster_name, bool(view.name_dispute)) == (name, len({setting, *deployments, *tags} - {None}) > 1)


@pytest.mark.parametrize(
    ("machine", "setting", "expected"),
    [
        (SICK, None, "planned"),
        (SICK | {"cluster": "other"}, None, "NotOurs"),
        (SICK | {"cloud_says": {"clusters": ("other", "prod")}}, None, "NotOurs"),
        (SICK | {"cloud_says": {"clusters": ()}}, None, "planned"),
        (ZOMBIE | {"cloud_says": {"clusters": ()}}, None, "NotOurs"),
        ({"node": False, "cluster": "other"}, None, "NotOurs"),  # a claim restored from another cluster's backup
        (SICK, "wrong", "ClusterNameUnknown"),
        (GHOST, "wrong", "planned"),
        (SICK | {"cloud": "azure", "cloud_says": {"via_machine_api": True}}, None, "planned"),
        (SICK | {"cloud": "azure", "cloud_says": {"via_machine_api": True}, "deleted": "1h"}, None, "MachineApi"),
    ],
)
def test_whose_machine_may_be_ended(machine, setting, expected):
    assert verdict(machine, cluster=Cluster(setting)) == expected


@pytest.mark.parametrize(
    ("machine", "expected"),
    [(SICK, "planned"), (ZOMBIE, "ClusterNameUnknown"), ({"node": False}, "ClusterNameUnknown")],
)
def test_with_nothing_to_name_the_cluster_only_the_claim_of_a_machine_that_joined_it_is_deleted(machine, expected):
    assert list(verdicts(second_plan(snapshot_of(sketches((1, machine))))).values()) == [expected]


def test_a_tag_is_not_taken_for_the_clusters_name_while_a_live_machine_that_could_deny_it_is_unread():
    snapshot = snapshot_of(sketches((1, SICK | {"cloud": "azure", "cluster": "other"}), (9, {})))
    failed = {scope: CloudView("down") for scope in snapshot.views if scope.startswith("aws")}
    listing = {key: machine for key, machine in snapshot.listing.items() if machine.id.scope not in failed}
    lookups = {key: machine for key, machine in snapshot.lookups.items() if key in listing}
    blind = replace(snapshot, views=snapshot.views | failed, listing=listing, lookups=lookups)
    assert list(verdicts(second_plan(blind)).values()) == ["ClusterNameUnknown"]


def available(age):
    return (Condition("Available", "True", ago(age)),)


@pytest.mark.parametrize(
    ("controllers", "seen", "expected"),
    [
        ([karpenter(ready=1, conditions=available("4m"))], [], "planned"),
        ([karpenter(ready=0)], [], "KarpenterDown"),
        ([karpenter(ready=1, conditions=available("90s"))], [], "KarpenterDown"),
        ([karpenter(ready=1), karpenter(name="second", ready=0)], [], "KarpenterDown"),
        ([karpenter(ready=1), karpenter(name="second", ready=0, replicas=0)], [], "planned"),
        ([karpenter(ready=1), karpenter(name="second", replicas=0)], ["k/karpenter", "k/second"], "UninstallUnderWay"),
        ([karpenter(ready=1)], ["k/karpenter", "k/second"], "UninstallUnderWay"),
    ],
)
def test_every_karpenter_must_be_able_to_follow_through_but_ghosts_need_none(controllers, seen, expected):
    fields = {"controllers": tuple(controllers), "crds": crds(), "state": State(controllers=tuple(seen))}
    assert (verdict(SICK, **fields), verdict(GHOST, **fields)) == (expected, "planned")


def test_a_person_may_go_on_while_karpenter_is_down():
    assert verdict(SICK, None, Request(name="node-0"), controllers=(karpenter(ready=0),), crds=crds()) == "planned"
