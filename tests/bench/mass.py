"""A mass reclaim, healed in one pass."""

import json
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .bench import Bench
from .checks import expect_ghosts
from .figures import Figure, at_most, expect, note
from .fleet import PODS_PER_GHOST, Fleet
from .manifests import STUCK_NAMESPACE, stuck_workload
from .measure import Cost, median, program

DEADLINE = 600  # the CronJob's
_EC2_BURST, _EC2_RATE = 100, 20  # DescribeInstances' token bucket
_SHARE = 0.25


def share_of_bucket(calls: Sequence[float]) -> float:
    """The smallest share of EC2's burst and rate that would have let every call through, in the worst window."""
    windows = (
        (last - first + 1, calls[last] - calls[first]) for last in range(len(calls)) for first in range(last + 1)
    )
    return max(number / (_EC2_BURST + _EC2_RATE * seconds) for number, seconds in windows)


class _Pair(NamedTuple):
    healer: Cost
    bare: Cost
    kube_calls: int
    ec2_calls: Sequence[float]


def _pair(fleet: Fleet, count: int) -> _Pair:
    policy = fleet.lab.directory / "mass.json"
    policy.write_text(json.dumps({"limits": {"cleanupsPerPass": count}}))
    with fleet.ghosts(count, half_forgotten=False) as ghosts:
        named = (f"{each.name}={each.claim_name}={stuck_workload(each)}" for each in ghosts)
        bare = fleet.pod.run([*program("writes"), STUCK_NAMESPACE, str(PODS_PER_GHOST), *named])
        bare.expect_code(0)
    with fleet.ghosts(count, half_forgotten=False) as ghosts:
        fleet.lab.clear_audit()
        began = time.monotonic()
        ended = fleet.pod.healer("run", "--once", "--policy", str(policy), timeout=DEADLINE + 60)
        calls, audit = fleet.cloud.calls(began), fleet.lab.audit()
        expect_ghosts(ended, [each.name for each in ghosts], "healed", nodes=len(fleet.members), pods=PODS_PER_GHOST)
        ended.expect_code(0)
        healthy = set(fleet.members) - set(ghosts)
        expect(fleet.names("Node") == {each.name for each in healthy}, "the wrong Nodes are left")
        expect(fleet.names("NodeClaim") == {each.claim_name for each in healthy}, "the wrong claims are left")
        expect(not fleet.names("Pod", STUCK_NAMESPACE), "a ghost's pod is left")
    note(f"  {count} ghosts: {ended.cost}; the bare writes: {bare.cost}")
    return _Pair(ended.cost, bare.cost, len(audit), calls)


def mass(bench: Bench) -> Iterator[Figure]:
    """many ghosts with their pods, in one `healer run --once`"""
    with Fleet(bench.sizes.ghosts * 13 // 10) as fleet:
        for count in (bench.sizes.ghosts * 3 // 10, bench.sizes.ghosts):
            pairs = [_pair(fleet, count) for _ in range(bench.sizes.repeats)]
            cost = median([pair.healer for pair in pairs])
            yield Figure(
                f"{count} ghosts of {len(fleet.members):,} nodes", f"{cost}; {pairs[0].kube_calls:,} API calls"
            )
            ratio = statistics.median(pair.healer.wall / pair.bare.wall for pair in pairs)
            yield at_most("  time against the bare writes'", ratio, 3)
            yield at_most("  EC2 calls", max(len(pair.ec2_calls) for pair in pairs), 99, "")
            yield at_most("  time against the deadline", cost.wall, DEADLINE, " s")
            share = max(share_of_bucket(pair.ec2_calls) for pair in pairs)
            yield at_most("  EC2's bucket, in the worst window", 100 * share, 100 * _SHARE, "%")
