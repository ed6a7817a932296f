"""Many disruptions at once, each decided again over the whole fleet."""

import json
from collections.abc import Iterator

from .bench import Bench
from .figures import Figure, at_most, expect
from .kubelets import post_heartbeat, post_ready
from .mass import DEADLINE

_MOST_SICK = 30


def sick(bench: Bench) -> Iterator[Figure]:
    """many NotReady nodes, drained in one `healer run --once`"""
    fleet = bench.fleet
    number = min(_MOST_SICK, len(fleet.members) // 10)
    limits = dict.fromkeys(("concurrentDisruptions", "concurrentDisruptionsPerPool", "disruptionsPerHour"), number)
    policy = fleet.lab.directory / "sick.json"
    policy.write_text(json.dumps({"limits": limits}))
    with fleet.lent(fleet.some(number)) as members:
        for place, member in enumerate(members):  # too far apart to go one at a time
            post_heartbeat(fleet, member, 3650 + 150 * place)
            post_ready(fleet, member, "Unknown", 3600 + 150 * place)
        fleet.lab.clear_audit()
        ended = fleet.pod.healer("run", "--once", "--policy", str(policy), timeout=DEADLINE + 60)
        ended.expect_code(0)
        deleted = {(each.resource, each.name) for each in fleet.lab.audit_writes() if each.verb == "delete"}
        expect(deleted == {("nodeclaims", each.claim_name) for each in members}, "the wrong objects were deleted")
    yield Figure(f"{number} of {len(fleet.members):,} nodes, cordoned and deleted", ended.cost)
    yield at_most("time against the deadline", ended.cost.wall, DEADLINE, " s")
    yield at_most("memory against the chart's request", ended.cost.peak, 256, " MiB")
