"""Rules that are wrong on purpose. What they propose must be refused, whatever they claim."""

from dataclasses import replace as amend

import pytest

from healer.actions.check import check
from healer.model.crds import CRD
from healer.model.findings import Action, Finding, Step
from healer.model.instances import InstanceState
from healer.model.objects import (
    Ref,
)
from healer.model.state import Breaker, State
from healer.plan.steps import context_of
from healer.rules import RULES
from tests.unit.clusters import (
    GHOST,
    NOW,
    SICK,
    Sketch,
    ago,
    among_healthy,
    plan_of,
    verdicts,
)

NODE, CLAIM = Sketch(0).as_node().ref, Sketch(0).as_claim().ref
INSTANCE = Ref("Instance", Sketch(0).id.name, Sketch(0).id.key)
FORCING = [
    Step(Action.TAINT, NODE),
    Step(Action.FORCE_DELETE_PODS, NODE),
    Step(Action.DELETE_NODE, NODE),
    Step(Action.DELETE_DEAD_CLAIM, CLAIM),
    Step(Action.REMOVE_NODE_FINALIZER, NODE),
    Step(Action.REMOVE_CLAIM_FINALIZER, CLAIM),
]


@pytest.fixture
def proposing(monkeypatch):
    """The verdict when the clean-up rule, which obeys no budget, proposes these steps for machine 0."""

    def verdict_on(machine, *steps, actions=(*Action, "reboot"), **fields):
        def find(view, rule):
            found = view.by_key[INSTANCE.uid]
            yield Finding(object=NODE, machine=found, summary="", evidence=(), since=ago("9h"), advice="", steps=steps)

        monkeypatch.setitem(RULES, "ghost-node", amend(RULES["ghost-node"], find=find, actions=actions))
        return verdicts(plan_of(among_healthy(machine, **fields)))["node-0"]

    return verdict_on


@pytest.mark.parametrize(("machine", "expected"), [(SICK, "MachineExists"), (GHOST, "MachineUnknown")])
def test_terminating_is_no_clean_up(proposing, machine, expected):
    assert proposing(machine, Step(Action.CONFIRM_GONE, INSTANCE), Step(Action.TERMINATE, INSTANCE)) == expected


def test_terminating_meets_the_guards_of_a_disruption_whichever_rule_proposes_it(proposing):
    terminate, opened = Step(Action.TERMINATE, INSTANCE), State(breakers={"cluster": Breaker(cause="", opened=NOW)})
    assert proposing(SICK, terminate) == "planned"
    assert proposing(SICK, terminate, state=opened) == "BreakerOpen"
    assert proposing(SICK | {"protected": True}, terminate) == "DoNotDisrupt"
    assert proposing(SICK | {"karpenter": False}, terminate) == "NotOurs"
    assert proposing({}, terminate) == "PodsRemain"


@pytest.mark.parametrize("step", FORCING, ids=lambda step: step.action.name)
@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({}, "MachineExists"),
        (SICK, "MachineExists"),
        (SICK | {"state": InstanceState.STOPPED}, "MachineExists"),
        (SICK | {"ending": True}, "MachineExists"),
        (SICK | {"state": InstanceState.UNKNOWN}, "MachineUnknown"),
        (GHOST | {"heartbeat": "30s"}, "KubeletAlive"),
        (GHOST | {"labels": {"node-role.kubernetes.io/control-plane": ""}}, "NotOurs"),
    ],
)
def test_nothing_is_forced_on_a_machine_that_is_not_proven_dead(proposing, step, machine, expected):
    assert proposing(machine | {"deleted": "1h"}, step) == expected


def test_the_dead_are_forced(proposing):
    assert proposing(GHOST, *FORCING) == "planned"


def test_a_finalizer_goes_only_from_what_is_being_deleted_and_the_nodes_first(proposing):
    assert proposing(GHOST, FORCING[4]) == proposing(GHOST | {"deleted": "1h"}, FORCING[5], FORCING[4]) == "UnsafeStep"
    assert proposing(GHOST | {"deleted": "1h"}, FORCING[4], FORCING[5]) == "planned"


@pytest.mark.parametrize(
    "step",
    [
        Step("reboot", NODE),
        Step(Action.CORDON, CLAIM),
        Step(Action.DELETE_CLAIM, Ref("NodePool", "default", "default")),
        Step(Action.DELETE_CLAIM, Ref("NodeClaim", "nowhere", "nowhere")),
        Step(Action.TERMINATE, Ref("Instance", "i-0000ffff", "i-0000ffff")),
        Step(Action.DELETE_CLAIM, Sketch(1).as_claim().ref),  # a neighbour's
        Step(Action.CREATE_CRD, Ref(CRD, "secrets.example.com")),
        Step(Action.UNCORDON, NODE),
    ],
    ids=lambda step: f"{step.action} {step.target}",
)
def test_an_unknown_action_or_one_on_the_wrong_subject_is_refused(proposing, step):
    assert proposing(SICK, step) == "UnsafeStep"


def test_a_rule_may_take_only_the_actions_that_it_declares(proposing):
    step = Step(Action.DELETE_CLAIM, CLAIM)
    assert [proposing(SICK, step, actions=(each,)) for each in (Action.CORDON, step.action)] == [
        "UnsafeStep",
        "planned",
    ]


def test_check_alone_refuses_a_disruption_with_no_machine():
    plan = plan_of(among_healthy(SICK))
    terms = context_of(plan.matches[0], plan.state, NOW, plan.policy, plan.request)
    assert check(Step(Action.DELETE_CLAIM, CLAIM), plan.view, plan.state, terms) is None
    assert check(Step(Action.DELETE_CLAIM, Ref("NodeClaim", "x")), plan.view, plan.state, terms).reason == "UnsafeStep"
