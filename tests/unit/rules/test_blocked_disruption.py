import pytest
from msgspec.structs import replace

from healer.model.objects import Condition, DisruptionBudget, Event, PoolBudget, Ref
from tests.unit.clusters import NOW, ago, among_healthy, finding_of, plan_of, pool_with, sketches, snapshot_of

BUDGET = DisruptionBudget(name="keep", uid="keep", created=NOW, namespace="default", selector="")


def said(message):
    about = Ref("NodeClaim", "claim-0")
    return {"events": (Event(about=about, reason="DisruptionBlocked", message=message, first=ago("9d"), last=NOW),)}


def causes(machine=None, neighbour=None, since="9d", pool_budget="10%", **fields):
    drifted = {"age": "20d", "claim_conditions": (Condition("Drifted", "True", ago(since)),)} | (machine or {})
    snapshot = snapshot_of(sketches((1, drifted), (1, neighbour or {}), (3, {})), **fields)
    pools = (replace(snapshot.pools[0], budgets=(PoolBudget(pool_budget),)),)
    decisions = plan_of(replace(snapshot, pools=pools)).decisions
    return [each.finding.cause for each in decisions if each.finding.rule == "blocked-disruption"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"machine": {"protected": True}}, ["DoNotDisrupt"]),
        ({"budgets": (BUDGET,)}, ["PodDisruptionBudget"]),
        ({"budgets": (BUDGET, replace(BUDGET, name="other", allowed=1))}, ["SeveralBudgets"]),
        ({"pool_budget": "0"}, ["PoolBudget"]),
        ({"neighbour": {"deleted": "2d"}}, ["BudgetUsedUp"]),
        (said("Not all pods would schedule, a/b => unsatisfiable topology constraint"), ["PodsFitNowhere"]),
        (said("Node isn't initialized"), ["Unknown"]),
        ({"neighbour": {"age": "20m"}}, []),  # it is rolling
        ({"since": "23h", "pool_budget": "0"}, []),
    ],
)
def test_what_blocks_a_drift(options, expected):
    assert causes(**options) == expected


@pytest.mark.parametrize(
    ("machine", "since", "fields", "is_found"),
    [
        ({}, "25h", {}, True),
        ({}, "2h", {}, False),
        ({"pods": 1}, "25h", {}, False),
        ({"pods": 1, "pod_says": {"belongs_to_node": True}}, "25h", {}, True),
        ({}, "25h", {"buffers": 1}, False),
        ({}, "25h", {"pools": pool_with(is_static=True, replicas=5)}, False),
    ],
)
def test_an_empty_node_that_stays_is_named(machine, since, fields, is_found):
    free = {"age": "9d", "pods": 0, "claim_conditions": (Condition("Consolidatable", "True", ago(since)),)}
    found = finding_of("blocked-disruption", among_healthy(free | machine, **fields))
    assert (found and (found.cause, found.summary.endswith("node-0"))) == (
        ("EmptyNotRemoved", True) if is_found else None
    )
