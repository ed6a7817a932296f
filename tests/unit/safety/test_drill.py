"""A drill may end only the machine that it made. Each proof is tested by taking it away."""

from dataclasses import replace as changed
from datetime import timedelta

import pytest

from healer.actions.check import check
from healer.model import names
from healer.model.drills import Drill, DrillMachine
from healer.model.findings import Action, Step
from healer.model.objects import NodePool
from healer.model.state import Pause, State
from healer.policy.rules import RuleSettings
from healer.policy.values import Mode
from healer.safety.guard_input import StepContext
from tests.unit.clusters import NOW, SICK, ago, among_healthy, plan_of, sketches, snapshot_of

DRILL = Drill("0123abcd")
OWN = DrillMachine(drill=DRILL, pool_uid="pool", claim_uid="claim-uid-0", node_uid="node-uid-0", pod_uid="node-0-0")
MACHINE = {"pool": DRILL.pool, "labels": DRILL.labels, "age": "2m"}
POOL = NodePool(name=DRILL.pool, uid="pool", created=ago("3m"), labels=DRILL.labels)


def refusal(machine=None, own=OWN, **fields):
    plan = plan_of(among_healthy(MACHINE | (machine or {}), **{"pools": (POOL,)} | fields))
    context = StepContext(policy=plan.policy, settings=RuleSettings(Mode.HEAL, timedelta(0)), since=NOW, drill=own)
    step = Step(Action.END_DRILL_MACHINE, plan.view.machine_named("node-0").instance_ref)
    blocker = check(step, plan.view, plan.view.state, context)
    return blocker and blocker.reason


def test_its_own_machine_may_be_ended():
    assert refusal() is None


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"own": None}, "UnsafeStep"),
        ({"own": changed(OWN, pool_uid="earlier")}, "NotOurs"),
        ({"own": changed(OWN, claim_uid="earlier")}, "NotOurs"),
        ({"own": changed(OWN, node_uid="earlier")}, "NotOurs"),
        ({"own": changed(OWN, drill=Drill("ffffffff"))}, "NotOurs"),
        ({"machine": {"pool": "default"}}, "NotOurs"),
        ({"machine": {"cloud_says": {"pool": "default"}}}, "NotOurs"),
        ({"machine": {"cloud_says": {"launched": ago("4m")}}}, "NotOurs"),
        ({"machine": {"cloud_says": {"launched": None}}}, "NotOurs"),
        ({"machine": {"cluster": "another"}}, "ClusterNameUnknown"),
        ({"machine": {"pods": 0}}, "NotOurs"),
        ({"machine": {"pods": 2}}, "PodsRemain"),
        ({"pods": {}}, "SourceUnavailable"),
        ({"machine": {"ignored": "node"}}, "Ignored"),
        ({"machine": {"annotations": {names.DO_NOT_DISRUPT: "true"}}}, "DoNotDisrupt"),
        ({"state": State(pause=Pause(reason="r", by="ana", at=NOW, replacements_only=True))}, "Paused"),
    ],
)
def test_any_doubt_stops_it(case, expected):
    assert refusal(**case) == expected


@pytest.mark.parametrize(("pool", "breakers"), [(DRILL.pool, 0), ("default", 3)])
def test_its_machines_count_toward_no_circuit_breaker_but_its_label_alone_excuses_none(pool, breakers):
    failed = SICK | {"since": "1m", "pool": pool, "labels": DRILL.labels}
    assert len(plan_of(snapshot_of(sketches((4, failed), (4, {})))).state.breakers) == breakers
