import pytest

from healer.model.objects import Ref
from tests.unit.clusters import among_healthy, event, finding_of, pool_with

ENDS = {
    "SpotInterruption": ("SpotInterrupted", "Spot interruption warning was triggered"),
    **{
        cause: ("DisruptionTerminating", f"Disrupting NodeClaim: {cause}")
        for cause in ("Drifted", "Underutilized", "Empty")
    },
}


def churn(cause, lives):
    """Each life is the minutes since its launch, and since its end."""
    events = []
    for number, (born, left) in enumerate(lives):
        claim, (reason, message) = Ref("NodeClaim", f"default-{number:05}"), ENDS[cause]
        events += [event("Launched", f"{born}m", "", claim), event(reason, f"{left}m", message, claim)]
    return finding_of("node-churn", among_healthy({}, events=tuple(events), pools=pool_with(consolidate_after="30s")))


ONE_AFTER_ANOTHER = [(born, born - 7) for born in range(56, 7, -7)]


@pytest.mark.parametrize(
    ("cause", "setting"),
    [
        ("Underutilized", "consolidateAfter, now 30s"),
        ("Drifted", "disruption budget"),
        ("SpotInterruption", "on-demand"),
    ],
)
def test_it_gives_the_rate_the_lifetime_the_cause_and_the_setting(cause, setting):
    found = churn(cause, ONE_AFTER_ANOTHER)
    assert (found.cause, setting in found.advice) == (cause, True)
    assert "about 8 machines an hour, each after about 7m" in found.summary


def test_a_successor_may_be_launched_long_before_the_drain_ends():
    assert churn("Drifted", [(born, born - 14) for born in range(56, 14, -8)])


@pytest.mark.parametrize(
    ("cause", "lives"),
    [
        ("Empty", ONE_AFTER_ANOTHER),
        ("Drifted", [(600, left) for left in range(40, 0, -2)]),
        ("Drifted", [(born, born - 15) for born in (20, 19, 19, 18, 18, 17, 17, 16)]),
        ("Drifted", [(33, 24), (24, 15), (15, 6)]),
        ("Drifted", [(27, 19), (18, 11), (19, 10), (9, 3), (11, 2), (9, 1)]),
        ("Underutilized", ONE_AFTER_ANOTHER[:4]),
        ("SpotInterruption", [(12, 4)] * 30),
    ],
    ids=[
        "a CI pool",
        "a rollout",
        "a rollout just after a scale-up",
        "three edits",
        "three edits, with scaling between them",
        "it has stopped",
        "one mass reclaim",
    ],
)
def test_what_is_no_churn(cause, lives):
    assert churn(cause, lives) is None
