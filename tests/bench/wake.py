"""The Node watch: how soon it wakes the loop, and how seldom."""

import json
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from healer.model import names
from tests.lab.clock import wait_until
from tests.lab.command import HEALER

from .bench import Bench
from .figures import Figure, at_least, at_most, expect, note
from .fleet import Fleet
from .kubelets import post_heartbeat, post_ready
from .loop import Loop, running_loop
from .member import Member

_AFTER, _FEW = 20, 50
_SILENCE = 50  # how long a kubelet has been silent when its Node turns Unknown
_FLAPPING, _CHANGES_A_SECOND = 100, 20
_BURST, _ONE_PASS_IN = 3, 10


def _reaction(fleet: Fleet, loop: Loop, victim: Member) -> float:
    passes = loop.passes()
    fleet.cloud.set([victim], "terminated")
    post_heartbeat(fleet, victim, _SILENCE)
    due = post_ready(fleet, victim, "Unknown", 0).timestamp() + _AFTER

    def is_tainted() -> bool:
        node = fleet.kube.get("Node", victim.name)
        expect(node, "the Node went before its taint was seen")
        return any(taint["key"] == names.OUT_OF_SERVICE for taint in node["spec"].get("taints", []))

    while not is_tainted():
        expect(time.time() < due + 120, "healer did not act within two minutes")
        time.sleep(0.05)
    seconds = time.time() - due
    expect(seconds >= 0, f"healer acted {-seconds:.1f} s before `after` had passed")
    wait_until(lambda: not fleet.kube.get("NodeClaim", victim.claim_name), 60, "the ghost's claim to go")
    loop.await_pass(passes + 1)
    note(f"  tainted after {seconds:.2f} s")
    return seconds


def _storm(fleet: Fleet, members: Sequence[Member], seconds: int) -> int:
    """Their machines run. Each turns Unknown with `after` already over, which is worth a pass, and later recovers."""
    began, changes = time.monotonic(), 0
    while time.monotonic() - began < seconds:
        # Half a round behind the failures come the recoveries.
        post_ready(fleet, members[changes // 2 % len(members)], "Unknown", _AFTER)
        post_ready(fleet, members[(changes // 2 + len(members) // 2) % len(members)], True, 0)
        changes += 2
        time.sleep(max(began + changes / _CHANGES_A_SECOND - time.monotonic(), 0))
    return changes


def _woken_loop(fleet: Fleet, program) -> AbstractContextManager[Loop]:
    """With this interval, only the watch can start a pass."""
    policy = fleet.lab.directory / "wake.json"
    policy.write_text(json.dumps({"rules": {"ghost-node": {"after": f"{_AFTER}s"}}}))
    return running_loop(fleet, "--policy", str(policy), program=program, HEALER_INTERVAL="1h")


def _typical_reaction(fleet: Fleet, program, repeats: int) -> float:
    with fleet.lent(fleet.some(repeats)) as victims, _woken_loop(fleet, program) as loop:
        reactions = [_reaction(fleet, loop, victim) for victim in victims]
        loop.stop()
    return statistics.median(reactions)


def wake(bench: Bench) -> Iterator[Figure]:
    """from a node's `after` to its taint, while the pass that it woke reads the fleet"""
    fleet, repeats = bench.fleet, bench.sizes.repeats
    with Fleet(_FEW) as few:
        small = _typical_reaction(few, HEALER, repeats)
    large = _typical_reaction(fleet, HEALER, repeats)
    yield Figure(f"to the taint, {_FEW} and {len(fleet.members):,} nodes", f"{small:.2f} s, {large:.2f} s")
    yield at_most("against the small fleet's", large / small, 1.5)
    if bench.earlier:
        earlier = _typical_reaction(fleet, bench.earlier, repeats)
        yield at_least(f"sooner than the earlier's {earlier:.2f} s", earlier / large, 3)


def storm(bench: Bench) -> Iterator[Figure]:
    """the passes in a storm of node changes"""
    fleet, seconds = bench.fleet, bench.sizes.storm
    with fleet.lent(fleet.some(min(_FLAPPING, len(fleet.members) // 2))) as chosen, _woken_loop(fleet, HEALER) as loop:
        fleet.lab.clear_audit()
        before = loop.passes()
        changes = _storm(fleet, chosen, seconds)
        passes = loop.passes() - before
        loop.await_pass(before + 1)  # a storm that wakes nothing would prove nothing
        loop.stop()
        touched = [each for each in fleet.lab.audit_writes() if each.resource in ("nodes", "nodeclaims")]
        expect(not touched, f"healer wrote to a node whose machine runs: {touched[:1]}")
    yield at_most(f"passes for {changes} changes in {seconds} s", passes, _BURST + seconds // _ONE_PASS_IN, "")
