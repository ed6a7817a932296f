import pytest
from msgspec.structs import replace

from healer.model.objects import Condition, DisruptionBudget, Leader, VolumeAttachment
from healer.model.snapshot import Kind, Source
from healer.model.state import State
from tests.unit.clusters import NOW, ago, among_healthy, crds, healing, plan_of, verdicts

DELETING = {"deleted": "7d", "age": "9d"}
BUDGET = DisruptionBudget(name="keep", uid="keep", created=NOW, namespace="default", selector="")
LOOSE = replace(BUDGET, allowed=1)
DRAINED = (Condition("Drained", "True"), Condition("VolumesDetached", "True"))
VOLUME = VolumeAttachment(name="va", uid="va", created=NOW, node="node-0", volume="pv-data")


@pytest.mark.parametrize(
    ("machine", "fields", "cause"),
    [
        ({}, {"budgets": (BUDGET,)}, "PodDisruptionBudget default/keep allows no eviction of default/node-0-0"),
        ({"protected": True}, {}, "do-not-disrupt protects Pod/default/node-0-0"),
        ({"pods": 0}, {"attachments": (VOLUME,)}, "Volumes are still attached: pv-data"),
        ({}, {}, "Karpenter itself is stuck"),
        ({}, {"unread": frozenset([Kind.PDBS])}, "Pods have not been evicted"),
        ({}, {"budgets": (LOOSE, replace(LOOSE, name="other"))}, "PodDisruptionBudgets default/keep, default/other"),
        ({"ending": True}, {}, "Its machine has been"),
        ({"pods": 0, "claim_conditions": DRAINED}, {}, "call to end the machine is failing"),
        ({}, {"leaders": {"k": Leader("k", renewed=ago("2d"))}}, "Lease was last renewed 2d ago"),
        ({}, {"sources": (Source("kubernetes/deployments"),), "crds": crds()}, "No Deployment of Karpenter was found"),
        ({}, {"state": State(controllers=("k/karpenter",))}, "k/karpenter is gone"),
    ],
)
def test_it_names_what_holds_the_claim_and_never_acts(machine, fields, cause):
    plan = plan_of(among_healthy(DELETING | machine, **fields), healing("stuck-deletion"))
    (decision,) = [each for each in plan.decisions if each.finding.machine]
    assert (decision.outcome, cause in decision.finding.summary) == ("reported", True)


@pytest.mark.parametrize(("hours", "is_stuck"), [(24, False), (1, True)])
def test_a_drain_is_stuck_only_past_its_termination_grace_period(hours, is_stuck):
    snapshot = among_healthy({"deleted": "2h"})
    claims = (replace(snapshot.claims[0], grace_seconds=hours * 3600), *snapshot.claims[1:])
    assert bool(verdicts(plan_of(replace(snapshot, claims=claims)))) == is_stuck


@pytest.mark.parametrize(("deadline", "is_stuck"), [(NOW + (NOW - ago("1h")), False), (ago("5m"), True)])
def test_a_pod_may_take_its_own_grace_period(deadline, is_stuck):
    snapshot = among_healthy({"deleted": "2h"})
    pods = snapshot.pods | {"node-0": (replace(snapshot.pods["node-0"][0], deleted=deadline),)}
    assert bool(verdicts(plan_of(replace(snapshot, pods=pods)))) == is_stuck
