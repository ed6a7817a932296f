import pytest

from tests.unit.clusters import among_healthy, healing, plan_of, verdict


@pytest.mark.parametrize(
    ("machine", "expected"),
    [({}, "planned"), ({"age": "29m"}, "TooRecent"), ({"age": "1m"}, None), ({"deleted": "1m"}, None)],
)
def test_a_node_gets_its_time_to_initialize(machine, expected):
    assert verdict({"initialized": False} | machine, healing("uninitialized-node")) == expected


def test_its_fault_is_stored_as_a_code():
    assert plan_of(among_healthy({"initialized": False})).decisions[0].finding.fault.startswith("Uninitialized:")
