"""One spot ghost whose volume the real attach-detach controller holds: healer against the usual manual fix."""

import statistics
import time
from collections.abc import Callable, Iterator

from tests.lab.command import HEALER
from tests.lab.machine import Machine
from tests.lab.services import Services
from tests.lab.world import Lab

from .bench import Bench
from .checks import expect_ghosts
from .figures import Figure, at_least, expect, note
from .fleet import PODS_PER_GHOST
from .pod import Pod

Milestones = dict[str, float]


def _spot_ghost(lab: Lab) -> Machine:
    ghost = lab.machine(ready="Unknown", deleting="3h", instance="terminated")
    stuck = {"terminating": "3h", "grace": "24h"}
    for _ in range(PODS_PER_GHOST - 1):
        ghost.add_pod(**stuck)
    ghost.add_held_volume(**stuck)
    return ghost


def _watch(ghost: Machine, began: float, pause: float, limit: float, *, claim: bool) -> Milestones:
    """Seconds until each thing has gone."""
    left: dict[str, Callable] = {"pods": ghost.pods, "volume": ghost.attachments, "Node": ghost.node}
    left |= {"claim": ghost.claim} if claim else {}
    reached: Milestones = {}
    while left := {name: read for name, read in left.items() if name not in reached}:
        expect(time.monotonic() - began < limit, f"still there after {limit} s: {', '.join(left)}")
        reached |= {name: time.monotonic() - began for name, read in left.items() if not read()}
        time.sleep(pause)
    return reached


def _healed(lab: Lab, pod: Pod) -> Milestones:
    ghost = _spot_ghost(lab)
    nodes, began = len(lab.kube.list("Node")), time.monotonic()
    with pod.start([HEALER, "run", "--once", "-o", "json"]) as process:
        try:
            reached = _watch(ghost, began, 0.05, 60, claim=True)
        finally:  # healer's own account of a failure says more
            expect_ghosts(process.wait(), [ghost.name], "healed", nodes=nodes, pods=PODS_PER_GHOST)
    note(f"  healer: {_shown(reached)}")
    return reached


def _shown(reached: Milestones) -> str:
    return ", ".join(f"{name} {seconds:.1f} s" for name, seconds in reached.items())


def ghost(bench: Bench) -> Iterator[Figure]:
    """one ghost with a held volume, against removing its finalizer by hand"""
    with Services() as services, Lab(services) as lab:
        pod = Pod(lab, {"AWS_ENDPOINT_URL": lab.ec2.url})
        bystanders = [*lab.healthy(2), lab.machine("system-node", karpenter=False)]
        lab.karpenter()
        lab.controllers("attach-detach", "pod-gc")
        runs = [_healed(lab, pod) for _ in range(bench.sizes.repeats)]
        expect(all(each.untouched() for each in bystanders), "healer touched a healthy machine")
        healed = statistics.median(max(run.values()) for run in runs)
        yield Figure(
            "gone after healer starts", _shown({k: statistics.median(run[k] for run in runs) for k in runs[0]})
        )
        if not bench.manual_fix:
            return
        stuck = _spot_ghost(lab)
        bench.only_waiting.set()
        began = time.monotonic()
        lab.kube.patch("Node", stuck.name, {"metadata": {"finalizers": None}})
        manual = _watch(stuck, began, 0.5, 900, claim=False)  # the claim is Karpenter's to finish, and none runs
    yield Figure("gone after the manual fix", _shown(manual))
    yield at_least("healed sooner", max(manual.values()) / healed, 30)
