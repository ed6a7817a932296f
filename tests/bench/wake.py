"""The Node watch: how soon it wakes the loop, and how seldom."""

import statistics
import time
from collections.abc import Iterator, Sequence

from healer.model import names
from healer.policies import default_policy
from tests.lab.clock import wait_until

from .bench import Bench
from .figures import Figure, at_most, expect, note
from .fleet import Fleet
from .kubelets import post_heartbeat, post_ready
from .loop import Loop, running_loop
from .member import Member

_AFTER = default_policy().by_rule["ghost-node"].base.after.total_seconds()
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


def wake(bench: Bench) -> Iterator[Figure]:
    """from a node's `after` to its taint, and the passes in a storm of changes"""
    fleet, repeats, seconds = bench.fleet, bench.sizes.repeats, bench.sizes.storm
    chosen = fleet.some(repeats + min(_FLAPPING, len(fleet.members) // 2))
    # With this interval, only the watch can start a pass.
    with fleet.lent(chosen), running_loop(fleet, HEALER_INTERVAL="1h") as loop:
        reactions = [_reaction(fleet, loop, victim) for victim in chosen[:repeats]]
        yield Figure(f"to the taint, {len(fleet.members):,} nodes", f"{statistics.median(reactions):.2f} s")
        yield at_most(f"slowest of {repeats}", max(reactions), 10, " s")
        fleet.lab.clear_audit()
        before = loop.passes()
        changes = _storm(fleet, chosen[repeats:], seconds)
        passes = loop.passes() - before
        loop.await_pass(before + 1)  # a storm that wakes nothing would prove nothing
        loop.stop()
        touched = [each for each in fleet.lab.audit_writes() if each.resource in ("nodes", "nodeclaims")]
        expect(not touched, f"healer wrote to a node whose machine runs: {touched[:1]}")
    yield at_most(f"passes for {changes} changes in {seconds} s", passes, _BURST + seconds // _ONE_PASS_IN, "")
