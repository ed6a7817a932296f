"""Generated days. Each guard that is taken out must make some of them fail, or they show nothing."""

import re
from collections import Counter

import pytest

from healer.model.machines import Machine
from healer.observe import observer
from healer.safety import breaker, capacity, data, defence, half_open, proof, reboots, touches, turns
from healer.state import notices

from .run import live_through

SAMPLE, SOAK, BATCH = 40, 10_000, 20


def violations(seeds, seen=None):
    for seed in seeds:
        judge = live_through(seed).judge
        (Counter() if seen is None else seen).update(judge.seen)
        yield from ((seed, *violation) for violation in judge.violations)


@pytest.mark.parametrize(
    "first", [pytest.param(first, marks=[pytest.mark.soak] * (first >= SAMPLE)) for first in range(0, SOAK, BATCH)]
)
def test_no_sound_machine_is_harmed_and_every_lone_failure_is_repaired_in_time(first):
    seen = Counter()
    assert list(violations(range(first, first + BATCH), seen)) == []
    assert all(seen[what] for what in ("disrupted", "forced", "healed")), seen


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.soak] * (seed >= 4)) for seed in range(200)])
def test_nor_when_healer_runs_as_a_loop(seed):
    assert live_through(seed, looping=True).judge.violations == []


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.soak] * (seed >= 10)) for seed in range(200)])
def test_nor_where_the_policy_does_not_wait_for_eviction(seed):
    assert live_through(seed, is_quick=True).judge.violations == []


def forget_who_just_recovered(patch):
    patch.setattr(breaker, "_recovering", lambda *args: {})


def overlook_emptied_nodes(patch):
    def failure_of(machine, *args, real=breaker.failure_of):
        return None if machine.is_known_empty else real(machine, *args)

    patch.setattr(breaker, "failure_of", failure_of)


def believe_not_found_once_no_live_node_is_missing(patch):
    def why_not(machine, scope, view):
        return "it is young" if machine.is_young(view.now) else view.distrust[scope]

    patch.setattr(proof, "_why_not_found_is_no_proof", why_not)


def wait_for_the_node_to_be_there(patch):
    patch.setattr(observer, "vanished_nodes", lambda *args: ())


def overlook_host_directories(patch):
    patch.setattr(data, "host_directories_of", lambda *args: [])


def overlook_local_volumes(patch):
    patch.setattr(data, "_pinned_volumes", lambda *args: [])


def take_every_host_path_for_data(patch):
    patch.setattr(data, "_SYSTEM_PATH", re.compile("nothing"))


def trust_every_pool_to_launch(patch):
    patch.setattr(capacity, "why_it_cannot_be_replaced", lambda *args: None)


def never_take_turns(patch):
    patch.setattr(half_open, "_shares_a_cause", lambda *args: False)


def never_half_open(patch):
    patch.setattr(breaker, "_half_opened", lambda found, *args: found)


def overlook_reboots(patch):
    patch.setattr(touches, "rebooted", lambda *args: None)


def tell_nobody(patch):
    patch.setattr(notices, "is_left_waiting", lambda decision: False)


def forget_the_last_reboot(patch):
    patch.setattr(reboots, "last_reboot", lambda *args: None)


def never_reboot(patch):
    patch.setattr(reboots, "could_help", lambda *args: False)


def doubt_every_young_vm(patch):
    patch.setattr(Machine, "has_registered", False)


def never_defend(patch):
    patch.setattr(defence, "is_kept", lambda *args: False)


def release_as_soon_as_it_is_ready(patch):
    patch.setattr(turns, "is_back", lambda machine, view: machine.node.is_ready)


def trust_every_storage_driver(patch):
    patch.setattr(data, "_of_unknown_drivers", lambda *args: [])


def forget_the_data_of_earlier_passes(patch):
    patch.setattr(data, "_still_matters", lambda *args: False)


def reboot_a_workloads_machines_at_once(patch):
    patch.setattr(turns, "workloads_of", lambda *args: ())


def overlook_cordons(patch):
    patch.setattr(touches, "cordoned", lambda *args: None)


def overlook_starts(patch):
    patch.setattr(touches, "_started", lambda *args, **options: None)


@pytest.mark.parametrize(
    ("remove_guard", "harm", "first"),  # the search begins at a day that is known to show it
    [
        (forget_who_just_recovered, "ended a sound machine", 98),
        (overlook_emptied_nodes, "ended a sound machine", 4),
        (believe_not_found_once_no_live_node_is_missing, "forced a live machine", 5),
        (wait_for_the_node_to_be_there, "left a volume", 31),
        (overlook_host_directories, "destroyed data", 6),
        (overlook_local_volumes, "destroyed data", 17),
        (take_every_host_path_for_data, "left a lone failure", 35),
        (trust_every_pool_to_launch, "ended what cannot be replaced", 166),
        (never_take_turns, "ended machines that failed together at once", 35),
        (never_half_open, "left a lone failure", 4),
        (overlook_reboots, "ended a sound machine", 23),
        (tell_nobody, "left a held pod untold", 7),
        (forget_the_last_reboot, "rebooted a machine twice", 16),
        (never_reboot, "left a lone failure", 16),
        (doubt_every_young_vm, "left a volume", 31),
        (never_defend, "lost data that an annotation would have saved", 16),
        (release_as_soon_as_it_is_ready, "lost data that an annotation would have saved", 37),
        (trust_every_storage_driver, "destroyed data", 5),
        (forget_the_data_of_earlier_passes, "destroyed data", 11),
        (reboot_a_workloads_machines_at_once, "rebooted out of turn", 16),
        (overlook_cordons, "ended a sound machine", 250),
        (overlook_starts, "ended a sound machine", 196),
    ],
)
def test_the_sample_finds_the_harm_when_a_guard_is_taken_out(monkeypatch, remove_guard, harm, first):
    remove_guard(monkeypatch)
    assert any(kind == harm for _, kind, _ in violations(range(first, first + 300)))
