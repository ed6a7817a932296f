"""What the stories share."""

import os
import statistics
import time
from pathlib import Path

from tests.lab.clock import wait_until

MINUTE = 60
# Kubernetes alone keeps a dead node's volume for six minutes. Anything well under that is healer's doing.
FREED_WITHIN = 3 * MINUTE


def show(what: str, seconds: list[float]) -> None:
    each = " ".join(f"{one:.0f}" for one in seconds)
    print(f"\n{Path(os.environ['KARPENTER']).name}: {what}: median {statistics.median(seconds):.0f} s ({each})")


def reclaim(cluster, name: str, delay: float, *, warning=False, timeout=15 * MINUTE) -> float:
    """How long the database did not serve."""
    time.sleep(delay)
    (instance,) = cluster.wait_until_serving(name)
    if warning:
        cluster.cloud.warn_of_reclaim(instance)
        wait_until(lambda: not cluster.serving(name), 2 * MINUTE, "Karpenter to drain it")
    else:
        instance.end("reclaim")
    began = time.monotonic()
    cluster.wait_until_serving(name, timeout=timeout)
    return time.monotonic() - began
