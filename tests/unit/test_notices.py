from healer.model.findings import Decision, Outcome
from healer.model.reasons import Blocker, Reason
from healer.model.state import State
from healer.state.notices import news_of, with_news
from tests.unit.clusters import GHOST, NOW, SICK, plan_of, sketches, snapshot_of

SICK_ONE, *GHOSTS = sorted(
    (each.finding for each in plan_of(snapshot_of(sketches((1, SICK), (40, GHOST), (9, {})))).decisions),
    key=lambda finding: finding.rule == "ghost-node",
)


def told(state, finding, outcome, reason=None):
    return with_news(state, news_of([Decision(finding, outcome, reason and Blocker(reason, "why"))], NOW))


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
