"""A mass reclaim, healed in one pass."""

import json
import time
from collections.abc import Iterator, Sequence

from .bench import Bench
from .checks import expect_ghosts
from .figures import Figure, at_most, expect
from .fleet import PODS_PER_GHOST
from .measure import program

DEADLINE = 600  # the CronJob's
_EC2_BURST, _EC2_RATE = 100, 20  # DescribeInstances' token bucket
_SHARE = 0.25


def share_of_bucket(calls: Sequence[float]) -> float:
    """The smallest share of EC2's burst and rate that would have let every call through, in the worst window."""
    windows = (
        (last - first + 1, calls[last] - calls[first]) for last in range(len(calls)) for first in range(last + 1)
    )
    return max(number / (_EC2_BURST + _EC2_RATE * seconds) for number, seconds in windows)


def mass(bench: Bench) -> Iterator[Figure]:
    """many ghosts with their pods, in one `healer run --once`"""
    fleet = bench.fleet
    policy = fleet.lab.directory / "mass.json"
    policy.write_text(json.dumps({"limits": {"cleanupsPerPass": bench.sizes.ghosts}}))
    with fleet.ghosts(bench.sizes.ghosts, half_forgotten=False) as ghosts:
        named = (f"{each.name}={each.claim_name}=stuck-{each.number:05x}" for each in ghosts)
        bare = fleet.pod.run([*program("writes"), str(PODS_PER_GHOST), *named])
        bare.expect_code(0)
    with fleet.ghosts(bench.sizes.ghosts, half_forgotten=False) as ghosts:
        fleet.lab.clear_audit()
        began = time.monotonic()
        ended = fleet.pod.healer("run", "--once", "--policy", str(policy), timeout=DEADLINE + 60)
        calls, audit = fleet.cloud.calls(began), fleet.lab.audit()
        expect_ghosts(ended, [each.name for each in ghosts], "healed", nodes=len(fleet.members), pods=PODS_PER_GHOST)
        ended.expect_code(0)
        healthy = set(fleet.members) - set(ghosts)
        expect(fleet.names("Node") == {each.name for each in healthy}, "the wrong Nodes are left")
        expect(fleet.names("NodeClaim") == {each.claim_name for each in healthy}, "the wrong claims are left")
        expect(not any(name.startswith("stuck-") for name in fleet.names("Pod", "default")), "a ghost's pod is left")
    yield Figure(f"{len(ghosts)} ghosts of {len(fleet.members):,} nodes, healed", ended.cost)
    yield Figure("calls", f"{len(audit):,} API ({sum(each.write for each in audit):,} writes) and {len(calls)} EC2")
    yield Figure("the bare writes", bare.cost)
    yield at_most("time against the bare writes'", ended.cost.wall / bare.cost.wall, 2)
    yield at_most("EC2 calls", len(calls), 99, "")
    yield at_most("time against the deadline", ended.cost.wall, DEADLINE, " s")
    yield at_most("EC2's bucket, in the worst window", 100 * share_of_bucket(calls), 100 * _SHARE, "%")
