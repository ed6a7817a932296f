"""Generated days. Each guard that is taken out must make some of them fail, or they show nothing."""

from collections import Counter
from datetime import timedelta

import pytest

from healer.observe import observer
from healer.safety import breaker, proof

from .run import live_through

SAMPLE, SOAK, BATCH = 150, 10_000, 50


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
    assert all(seen[what] for what in ("disrupted", "forced", "healed", "BreakerOpen", "MachineUnknown")), seen


def forget_who_just_recovered(patch):
    patch.setattr(breaker, "_recovering", lambda *args: {})


def overlook_emptied_nodes(patch):
    def failure_of(host, *args, real=breaker.failure_of):
        return None if host.is_known_empty else real(host, *args)

    patch.setattr(breaker, "failure_of", failure_of)


def take_all_failures_for_one_outage(patch):
    patch.setattr(breaker, "_APART", timedelta(days=365))


def believe_not_found_once_no_live_node_is_missing(patch):
    def why_not(host, scope, view):
        return "it is young" if host.is_young(view.now) else view.distrust[scope]

    patch.setattr(proof, "_why_not_found_is_no_proof", why_not)


def wait_for_the_node_to_be_there(patch):
    patch.setattr(observer, "vanished_nodes", lambda *args: ())


@pytest.mark.parametrize(
    ("remove_guard", "harm"),
    [
        (forget_who_just_recovered, "ended a sound machine"),
        (overlook_emptied_nodes, "ended a sound machine"),
        (take_all_failures_for_one_outage, "left a lone failure"),
        (believe_not_found_once_no_live_node_is_missing, "forced a live machine"),
        (wait_for_the_node_to_be_there, "left a volume"),
    ],
)
def test_the_sample_finds_the_harm_when_a_guard_is_taken_out(monkeypatch, remove_guard, harm):
    remove_guard(monkeypatch)
    assert any(kind == harm for _, kind, _ in violations(range(SAMPLE)))
