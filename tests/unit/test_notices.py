from datetime import timedelta

import pytest

from healer.model.findings import Decision, Outcome
from healer.model.reasons import Blocker, Reason
from healer.model.state import State
from healer.state.notices import news_of, to_warn_of, with_announced, with_news
from tests.unit.clusters import GHOST, NOW, SICK, ago, among_healthy, healing, plan_of, sketches, snapshot_of

SICK_ONE, *GHOSTS = sorted(
    (each.finding for each in plan_of(snapshot_of(sketches((1, SICK), (40, GHOST), (9, {})))).decisions),
    key=lambda finding: finding.rule == "ghost-node",
)


def told(state, finding, outcome, reason=None):
    return with_news(
        state, news_of([Decision(finding, outcome, reason and Blocker(reason, "why"))], NOW, lambda labels: ("HOOK",))
    )


def test_while_the_webhook_is_down_routine_notices_give_way_to_one_that_needs_a_person():
    state = told(State(), SICK_ONE, Outcome.BLOCKED, Reason.LOCAL_VOLUME)
    first = state.outbox[0]
    for ghost in GHOSTS:
        state = told(state, ghost, Outcome.HEALED)
    assert (state.outbox[0], len({each.id for each in state.outbox})) == (first, 30)


def test_a_person_is_told_once_for_each_reason():
    state = State()
    for reason in (Reason.KARPENTER_DOWN, Reason.KARPENTER_DOWN, Reason.LOCAL_VOLUME, Reason.KARPENTER_DOWN):
        state = told(state, SICK_ONE, Outcome.BLOCKED, reason)
    assert len(state.outbox) == 2


def heard(machine, policy=None, state=None, later=timedelta(0)):
    """Each notice of one pass, and each Event that it is to write."""
    plan = plan_of(among_healthy(SICK | machine), policy)
    state = with_news(state or State(), news_of(plan.decisions, NOW + later, lambda labels: ("HOOK",)))
    return state, to_warn_of(state, plan.decisions, NOW + later)


CLOSED = {"windows": [{"days": ["Sun"]}]}


def holding(age):
    return {"since": "30m", "pod_says": {"is_stateful": True, "deleted": ago(age), "marked": ago(age)}}


@pytest.mark.parametrize("policy", [CLOSED, {"paused": True}, healing("not-ready-node", after="2h")])
@pytest.mark.parametrize(("held", "is_told"), [("14m", False), ("15m", True)])
def test_a_held_pod_reaches_a_person_whatever_holds_its_repair(policy, held, is_told):
    state, warnings = heard(holding(held), policy)
    assert [(each.type, each.pods) for each in state.outbox] == [("needs-person", ("default/node-0-0",))] * is_told
    assert len(warnings) == is_told and all(each.next for each in state.outbox)


@pytest.mark.parametrize(("since", "is_told"), [("79m", False), ("80m", True)])
def test_so_does_a_node_that_has_been_blocked_for_an_hour(since, is_told):
    state, warnings = heard({"since": since}, CLOSED)
    assert len(state.outbox) == len(warnings) == is_told


def test_a_person_is_told_again_daily_and_when_the_reason_changes():
    state, counts = State(), []
    for policy, hours in (
        (CLOSED, 0),
        (CLOSED, 1),
        ({"paused": True}, 2),
        ({"paused": True}, 20),
        ({"paused": True}, 24),
    ):
        state, warnings = heard(holding("20m"), policy, state, timedelta(hours=hours))
        state = with_announced(state, warnings)
        counts.append((len(state.outbox), len(warnings)))
    assert counts == [(1, 1), (1, 0), (2, 1), (2, 0), (3, 1)]
