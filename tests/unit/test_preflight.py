import pytest

from healer.model import names
from healer.model.objects import DisruptionBudget, NodeClass
from healer.plan.upgrade import concerns
from tests.unit.clusters import NOW, SICK, among_healthy, crds, karpenter, plan_of, pool_with, sketches, snapshot_of

AL2 = {"classes": (NodeClass(name="old", uid="old", created=NOW, kind="EC2NodeClass", image_family="al2"),)}
TIGHT = {"budgets": (DisruptionBudget(name="keep", uid="keep", created=NOW, namespace="default", selector=""),)}
UNMIGRATED = {"crds": crds(nodeclaims={"stored": ("v1beta1", "v1")})}


def codes(running, target=None, kubernetes=None, gates="", **fields):
    """Those that must be done first end in a `!`."""
    snapshot = among_healthy({}, **{"controllers": (karpenter(running, gates),), "crds": crds()} | fields)
    found = concerns(plan_of(snapshot).view, target, kubernetes)
    return [each.code + "!" * each.must for each in found if each.code != "UpgradeCrds"]


@pytest.mark.parametrize(
    ("arguments", "fields", "expected"),
    [
        (("1.13.0", (1, 14, 1)), {}, []),
        (("0.37.2", (1, 1, 1)), {}, ["Path!"]),
        (("0.37.2", (1, 0, 8)), {}, []),
        (("1.0.8", (1, 1, 1)), UNMIGRATED, ["Unmigrated!"]),
        (("1.6.0", (1, 7, 0), None, "NodeOverlay=true"), {}, ["NewCrd!", "NewRights!"]),
        (("1.11.0", (1, 12, 1)), TIGHT, ["NewRights!", "KnownFault", "Drift", "RolloutBlocked"]),
        (("1.14.1", (1, 16, 0)), {}, ["NewerThanKnown"]),
        (("1.14.1", (1, 13, 0)), {}, ["Downgrade!", "KnownFault"]),
        (("1.8.0", None, (1, 35)), {}, ["KarpenterTooOld!", "Drift"]),
        (("1.8.0", (1, 9, 0), (1, 35)), {}, ["Drift"]),
        (("1.8.0", None, (1, 33)), AL2, ["NoImages!", "Drift"]),
        (("1.8.0", None, (1, 32)), AL2, ["Drift"]),
        (("1.13.0", (1, 14, 1)), {"crds": crds(names.POOL_CRD, names.CLAIM_CRD)}, ["MissingCrd!", "NewCrd!"]),
    ],
)
def test_what_an_upgrade_needs(arguments, fields, expected):
    assert codes(*arguments, **fields) == expected


def rollout(*groups, **fields):
    snapshot = snapshot_of(sketches(*groups), controllers=(karpenter("1.14.1"),), crds=crds(), **fields)
    return [(each.code + "!" * each.must, each.text) for each in concerns(plan_of(snapshot).view, None, (1, 34))]


def test_it_says_which_nodes_will_drift():
    assert rollout((2, {}), (1, {"pool": "db"}))[0][1].endswith(
        "3 nodes (by pool: default 2, db 1; node-0, node-1, node-2)"
    )
    pinned = NodeClass(name="default", uid="c", created=NOW, kind="EC2NodeClass", pins_its_image=True)
    assert [code for code, _ in rollout((3, {}), classes=(pinned,))] == ["PinnedImage"]


@pytest.mark.parametrize(("healthy", "code"), [(9, "RolloutBlocked!"), (11, "RolloutBlocked")])
def test_a_not_ready_node_uses_up_the_disruption_budget(healthy, code):
    assert [found for found, text in rollout((1, SICK), (healthy, {})) if "NotReady node (node-0)" in text] == [code]


@pytest.mark.parametrize(("used", "expected"), [("16", ["Drift", "RolloutBlocked!"]), ("8", ["Drift"])])
def test_a_pool_at_its_limit_has_no_room_for_a_replacement(used, expected):
    assert [
        code for code, _ in rollout((4, {}), pools=pool_with(limits={"cpu": "16"}, usage={"cpu": used}))
    ] == expected
