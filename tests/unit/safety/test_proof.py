"""When a machine that the cloud does not know counts as gone."""

import pytest
from msgspec.structs import replace

from healer.model import names
from healer.model.instances import CloudView, Instance, InstanceState
from healer.model.objects import Taint
from healer.model.providers import provider_of
from healer.model.state import State
from tests.unit.clusters import GHOST, SICK, Sketch, ago, among_healthy, plan_of, sketches, snapshot_of, verdict

LOST = SICK | {"state": InstanceState.NOT_FOUND, "age": "9d"}
KEY = Sketch(0).id.key


def is_gone(*groups, **fields):
    return (
        plan_of(snapshot_of(sketches(*groups), **fields)).view.by_key[Sketch(0, **groups[0][1]).id.key].state == "gone"
    )


@pytest.mark.parametrize(
    ("machine", "state", "expected"),
    [
        ({"since": "61m"}, State(), True),
        ({"since": "59m"}, State(), False),
        ({"since": "2h", "heartbeat": "5m"}, State(), False),
        ({"since": "5m", "heartbeat": "9h"}, State(), False),  # its kubelet's clock was wrong
        ({"since": "5m"}, State(seen_ending=(KEY,)), True),
        ({"since": "8d"}, State(invisible=(KEY,)), False),
        ({"node": False, "age": "59m"}, State(), False),
        ({"node": False, "age": "61m"}, State(), True),
        ({"cloud": "azure", "since": "2m"}, State(), True),
        ({"cloud": "azure", "since": "2m", "age": "9m"}, State(), True),  # its Node had registered
    ],
)
def test_not_found_needs_an_hour_of_silence_from_a_machine_that_could_be_seen(machine, state, expected):
    assert is_gone((1, LOST | machine), (2, {}), state=state) == expected


@pytest.mark.parametrize(
    ("silences", "expected"), [(["23h"], False), (["25h"], True), (["25h", "5m"], False), (["25h", "26h"], True)]
)
def test_a_zone_with_no_live_node_in_sight_must_all_have_been_silent_for_a_day(silences, expected):
    assert is_gone(*((1, LOST | {"zone": "b", "since": each}) for each in silences), (2, {})) == expected


@pytest.mark.parametrize(
    ("others", "confirmed", "expected"),
    [
        ([], False, False),
        ([], True, True),
        ([(1, {"labels": {"node-role.kubernetes.io/control-plane": ""}})], False, False),
        ([(1, {"taints": (Taint(names.AKS_HOSTED, "NoSchedule"),)})], False, False),
        ([(1, {}), (1, {"state": InstanceState.NOT_FOUND})], True, False),
        ([(3, {"heartbeat": "2d"})], True, False),
    ],
)
def test_something_must_vouch_for_the_credentials_and_the_clock(others, confirmed, expected):
    views = {Sketch(0).id.scope: CloudView(account_confirmed=confirmed)}
    assert is_gone((1, LOST | {"since": "2d"}), *others, views=views) == expected


@pytest.mark.parametrize(("answer", "expected"), [(InstanceState.GONE, True), (InstanceState.NOT_FOUND, False)])
def test_without_a_listing_only_terminated_is_proof(answer, expected):
    assert is_gone((1, LOST | {"state": answer}), (2, {}), views={Sketch(0).id.scope: CloudView("down")}) == expected


def test_a_machine_is_remembered_as_invisible_until_the_cloud_shows_it():
    state, remembered = State(), []
    for machine in ({"state": InstanceState.NOT_FOUND}, LOST, LOST | {"state": InstanceState.UNKNOWN}, SICK):
        state = plan_of(among_healthy(machine, state=state)).state
        remembered.append(state.invisible == (KEY,))
    assert remembered == [True, True, True, False]


def test_a_machine_that_was_seen_ending_is_remembered_while_its_node_lasts():
    state = plan_of(among_healthy(SICK | {"ending": True})).state
    assert verdict(LOST | {"since": "5m"}, state=state) == "planned"
    assert plan_of(snapshot_of([Sketch(1)], state=state)).state.seen_ending == ()


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"launched": ago("3h")}, "KubeletAlive"),
        ({"launched": ago("1h")}, "planned"),
        ({"hostname": "other"}, "planned"),
    ],
)
def test_a_running_machine_that_could_have_been_the_kubelets_vetoes_gone(other, expected):
    machine = Instance(Sketch(99).id, InstanceState.RUNNING, "running", **{"hostname": "node-0.ec2.internal"} | other)
    assert verdict(GHOST, found_by_name={machine.id.key: machine}) == expected


def test_a_cloud_without_a_record_is_distrusted():
    assert not provider_of("gce/europe-west1").not_found_names_the_machine


@pytest.mark.parametrize(("heartbeat", "is_remembered"), [("5s", True), ("10m", True), ("2h", False)])
def test_a_ready_node_whose_lease_is_hours_old_was_not_seen_alive(heartbeat, is_remembered):
    unseen = {"state": InstanceState.NOT_FOUND, "heartbeat": heartbeat}
    assert bool(plan_of(among_healthy(unseen)).state.invisible) == is_remembered


def test_a_young_vm_whose_node_never_registered_may_still_be_on_its_way():
    snapshot = among_healthy(LOST | {"cloud": "azure", "node": False, "age": "9m"})
    claims = (replace(snapshot.claims[0], conditions=(), node_name=""), *snapshot.claims[1:])
    assert plan_of(replace(snapshot, claims=claims)).view.by_key[Sketch(0, "azure").id.key].state == "unknown"
