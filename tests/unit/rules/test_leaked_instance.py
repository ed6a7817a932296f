import pytest

from tests.unit.clusters import healing, second_plan, sketches, snapshot_of, verdict, verdicts

LEAK = {"node": False, "claim": False}


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({}, "planned"),
        ({"age": "29m"}, "TooRecent"),
        ({"cluster": "prod-2"}, None),
        ({"karpenter": False}, None),
        ({"ending": True}, None),
        ({"cloud_says": {"clusters": ("other", "prod")}}, None),
    ],
)
def test_only_this_clusters_own_machine_is_a_leak(machine, expected):
    assert verdict(LEAK | machine, healing("leaked-instance")) == expected


def test_the_machines_of_a_twin_cluster_with_the_same_name_open_the_breaker():
    theirs = [(1, LEAK | {"age": f"{days}d"}) for days in (1, 3, 5, 7, 9, 11)]
    plan = second_plan(snapshot_of(sketches((6, {}), *theirs)), healing("leaked-instance"))
    assert list(verdicts(plan).values()) == ["BreakerOpen"] * 6
