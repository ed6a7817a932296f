"""A batch cluster that has run out of capacity: the loop's memory, and how soon it still repairs."""

import statistics
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.lab import objects
from tests.lab.clock import wait_until
from tests.lab.command import HEALER
from tests.lab.long_names import longest

from . import manifests
from .bench import Bench
from .figures import Figure, at_most, expect, note
from .fleet import PODS_PER_GHOST, Fleet
from .kubelets import post_heartbeat, post_ready
from .loop import Loop
from .measure import Cost
from .member import POOLS, Member
from .wake import reaction, woken_loop

_BATCH = 100
_REFUSAL = "Failed to schedule pod, all available instance types exceed limits for nodepool"
# Half of the flood shares a namespace with the Nodes' own Events.
_NAMESPACES = ("default", longest("batch", 63))


def _pod(number: int) -> dict:
    """Each has the longest name, and requests of its own. Every tenth has a volume claim, so it is never left out."""
    requests = {"cpu": f"{100 + number}m"}
    claims = [] if number % 10 else [longest(("data", number))]
    pod = objects.pending_pod(longest(number), namespace=_NAMESPACES[number % 2], requests=requests, claims=claims)
    pod["spec"]["containers"][0]["args"] = [longest(number, 11_000)]
    return pod


def _events(number: int, pod: dict) -> Iterator[dict]:
    """One of 10 kB for the pod, and nine for pods that have gone. No two say the same."""
    yield objects.event("FailedScheduling", pod, f"{_REFUSAL}; {longest(number, 10_000)}")
    for each in range(9):
        gone = {"kind": "Pod", "name": longest((number, each), 230), "namespace": _NAMESPACES[each % 2]}
        source = "default-scheduler" if each % 3 == 0 else "karpenter"
        yield objects.event("FailedScheduling", gone, f"{_REFUSAL} {number} {each}", source=source)


def _flood(fleet: Fleet, numbers: range) -> None:
    began = time.monotonic()
    for start in numbers[::_BATCH]:
        pods = {number: _pod(number) for number in range(start, min(start + _BATCH, numbers.stop))}
        fleet.put(list(pods.values()))
        fleet.kube.put_in_etcd(*(event for number, pod in pods.items() for event in _events(number, pod)))
    note(f"  loaded {len(numbers):,} pods and their Events in {time.monotonic() - began:.0f} s")


def _loop(fleet: Fleet, **env: str) -> AbstractContextManager[Loop]:
    return woken_loop(fleet, HEALER, may_miss_events=True, HEALER_INTERVAL="1m", **env)


def _until_all_is_read(loop: Loop, pods: int) -> None:
    def is_all_read() -> bool:
        loop.passes()
        return any(entry["event"] == "pass ended" and entry["complete"] for entry in loop.entries)

    wait_until(is_all_read, 900, "a pass that reads everything")
    expect(any(entry.get("rule") == "pending-pods" for entry in loop.entries), f"the {pods:,} pods were missed")


def _first_outcomes(loop: Loop, *members: Member) -> list[dict]:
    first_pass = next(number for number, entry in enumerate(loop.entries) if entry["event"] == "pass ended")
    findings = [entry for entry in loop.entries[:first_pass] if entry["event"] == "finding"]
    return [next((each for each in findings if each["object"].endswith(member.name)), {}) for member in members]


def _typical_reaction(fleet: Fleet, loop: Loop, victims: Iterator[Member], repeats: int) -> float:
    timed = [next(victims) for _ in range(repeats)]
    fleet.put([manifests.pod(victim, number) for victim in timed for number in range(PODS_PER_GHOST)])
    return statistics.median(reaction(fleet, loop, victim) for victim in timed)


class _Storm(NamedTuple):
    cost: Cost
    ghost: dict  # its finding in the first pass
    sick: dict
    early_reaction: float
    was_listing: bool  # until those early reactions had ended
    reaction: float


def _start_in_the_flood(fleet: Fleet, victims: Iterator[Member], repeats: int, *, pods: int, pool: str) -> _Storm:
    """The loop finds a ghost and a NotReady node as it starts, and more machines die while it lists, and after."""
    ghost, sick = next(victims), next(each for each in victims if each.pool == pool)
    fleet.store([ghost], ghost=True)
    fleet.cloud.set([ghost], "terminated")
    fleet.put([manifests.pod(sick, 0)])
    post_heartbeat(fleet, sick, 1850), post_ready(fleet, sick, "Unknown", 1800)
    with _loop(fleet) as loop:
        first = _first_outcomes(loop, ghost, sick)
        early = _typical_reaction(fleet, loop, victims, repeats)
        was_listing = not any(each["complete"] for each in loop.entries if each["event"] == "pass ended")
        _until_all_is_read(loop, pods)
        late = _typical_reaction(fleet, loop, victims, repeats)
        return _Storm(loop.stop(), *first, early, was_listing, late)


def flood(bench: Bench) -> Iterator[Figure]:
    """the loop among 50,000 Pending pods of 12 kB and 500,000 Events, and while the Events never finish listing"""
    count, repeats = bench.sizes.flood, bench.sizes.repeats
    with Fleet(bench.sizes.watched) as fleet:
        victims = iter(fleet.members)

        def reaction_of_a_new_loop(**env: str) -> float:
            with _loop(fleet, **env) as loop:
                seconds = _typical_reaction(fleet, loop, victims, repeats)
                loop.stop()
            return seconds

        quiet = reaction_of_a_new_loop()
        proxy = {"KUBERNETES_SERVICE_PORT": str(urlsplit(fleet.lab.kube_proxy.url).port)}
        quiet_behind_the_proxy = reaction_of_a_new_loop(**proxy)
        fleet.lab.kube_proxy.hang(r"GET .*/events\?.*limit=")
        yield at_most(
            "to the taint while Events never list", reaction_of_a_new_loop(**proxy) / quiet_behind_the_proxy, 2
        )

        _flood(fleet, range(count // 10))
        tenth = _start_in_the_flood(fleet, victims, repeats, pods=count // 10, pool=POOLS[-2]).cost.peak
        _flood(fleet, range(count // 10, count))
        storm = _start_in_the_flood(fleet, victims, repeats, pods=count, pool=POOLS[-1])
    yield Figure(f"{count:,} pods and {10 * count:,} Events", storm.cost)
    yield at_most("memory", storm.cost.peak, 300, " MiB")
    yield at_most(f"memory against a tenth's {tenth:.0f} MiB", storm.cost.peak / tenth, 1.3)
    yield at_most(f"to the taint, against a quiet fleet's {quiet:.2f} s", storm.reaction / quiet, 2)
    when = "while its lists were under way" if storm.was_listing else "just after its first pass"
    yield at_most(f"  the same {when}", storm.early_reaction / quiet, 2)
    outcome = storm.ghost.get("outcome")
    yield Figure("a ghost, in the first pass", outcome, "healed", outcome == "healed")
    outcome, message = storm.sick.get("outcome"), storm.sick.get("message")
    is_handled = outcome == "started" or (outcome == "blocked" and bool(message))
    yield Figure("a NotReady node, in that pass", f"{outcome}: {message}", "", is_handled)
