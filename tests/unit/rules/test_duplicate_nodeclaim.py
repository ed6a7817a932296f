import pytest
from msgspec.structs import replace

from tests.unit.clusters import plan_of, sketches, snapshot_of, verdicts

IDLE, BUSY = {"used": False, "pods": 0}, {}


@pytest.mark.parametrize(
    ("first", "second", "found"),
    [
        (IDLE, BUSY, ["claim-0"]),
        (BUSY, IDLE, ["claim-1"]),
        (BUSY, BUSY, []),
        (IDLE, IDLE, []),
        ({"pods": 0}, BUSY, []),  # it has run a pod
        ({"used": False}, BUSY, []),  # it runs one, though Karpenter has not said so
        (IDLE | {"age": "3h90s"}, BUSY, []),
        (IDLE | {"pool": "other"}, BUSY, []),
    ],
)
def test_only_the_unused_one_of_two_twins_is_a_duplicate(first, second, found):
    assert list(verdicts(plan_of(snapshot_of(sketches((1, {"age": "3h3s"} | first), (1, second)))))) == found


def test_twins_have_equal_requests_and_a_pool_that_is_not_static():
    twins = snapshot_of(sketches((1, IDLE), (1, BUSY)))
    larger = replace(twins.claims[0], requests={"cpu": "2"})
    for unlike in (
        {"claims": (larger, twins.claims[1])},
        {"pools": (replace(twins.pools[0], is_static=True),)},
        {"pools": ()},
    ):
        assert plan_of(replace(twins, **unlike)).decisions == ()
