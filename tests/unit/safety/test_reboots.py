"""A machine with something at risk is rebooted where that could help, within every limit."""

import pytest

from healer.model import names
from healer.model.instances import InstanceState
from healer.model.objects import Condition, PoolBudget
from healer.plan.request import Request
from tests.unit.clusters import (
    NO_REBOOT,
    SICK,
    ago,
    among_healthy,
    crds,
    karpenter,
    plan_of,
    pool_with,
    tally,
    verdict,
    verdicts,
)

DATA = SICK | {"pod_says": {"host_paths": ("/data",)}}
ALIVE = {"ready": "False", "heartbeat": "5s"}


@pytest.mark.parametrize(
    ("machine", "policy", "expected"),
    [
        ({}, None, "reboot"),
        ({"pod_says": {}}, None, "planned"),
        ({}, NO_REBOOT, "LocalVolume"),
        ({"since": "19m"}, None, "TooRecent"),
        ({"since": "6m", "pod_says": DATA["pod_says"] | {"is_stateful": True, "deleted": ago("1s")}}, None, "reboot"),
        (ALIVE, None, "reboot"),
        (ALIVE | {"pod_says": DATA["pod_says"] | {"is_ready": True}}, None, "LocalVolume"),
        ({"deleted": "1h"}, None, "LocalVolume"),
        ({"cloud": "azure"}, None, "LocalVolume"),
        (
            {"state": InstanceState.STOPPED, "cloud_says": {"stopped": ago("2d")}, "age": "9d", "since": "2d"},
            None,
            "LocalVolume",
        ),
        ({"ignored": "node"}, None, "Ignored"),
        ({"annotations": {names.DO_NOT_REPAIR: "true"}}, None, "DoNotRepair"),
        ({"protected": True}, None, "DoNotDisrupt"),
        ({"cluster": "staging"}, None, "NotOurs"),
        ({}, {"paused": True}, "Paused"),
        ({}, {"limits": {"disruptionsPerHour": 0}}, "HourlyLimit"),
        ({}, {"windows": [{"days": ["Sun"]}]}, "OutsideWindow"),
    ],
)
def test_when_a_machine_is_rebooted(machine, policy, expected):
    assert verdict(DATA | machine, policy, controllers=(karpenter(),), crds=crds()) == expected


def test_it_obeys_a_frozen_pool_and_the_circuit_breaker():
    assert verdict(DATA, pools=pool_with(PoolBudget("0"))) == "PoolBudget"
    assert tally((5, DATA), (5, {})) == {"BreakerOpen": 5}


def test_what_keeps_new_machines_from_joining_would_keep_it_out_too():
    pools = pool_with(conditions=(Condition("NodeRegistrationHealthy", "False", ago("9m"), "RegistrationFailed"),))
    assert verdicts(plan_of(among_healthy(DATA, pools=pools)))["node-0"] == "LocalVolume"


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_a_person_can_ask_for_it_on_either_cloud(cloud):
    assert verdict(SICK | {"cloud": cloud, "since": "1m"}, None, Request(name="node-0", reboot=True)) == "reboot"
