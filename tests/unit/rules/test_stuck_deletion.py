import pytest

from healer.model.objects import DisruptionBudget, VolumeAttachment
from healer.model.state import State
from tests.unit.clusters import NOW, among_healthy, healing, plan_of

DELETING = {"deleted": "7d", "age": "9d"}
BUDGET = DisruptionBudget(name="keep", uid="keep", created=NOW, namespace="default", selector="")
VOLUME = VolumeAttachment(name="va", uid="va", created=NOW, node="node-0", volume="pv-data")


@pytest.mark.parametrize(
    ("machine", "fields", "cause"),
    [
        ({}, {"budgets": (BUDGET,)}, "PodDisruptionBudget default/keep allows no eviction of default/node-0-0"),
        ({"protected": True}, {}, "do-not-disrupt protects Pod/default/node-0-0"),
        ({"pods": 0}, {"attachments": (VOLUME,)}, "Volumes are still attached: pv-data"),
        ({}, {}, "Pods have not been evicted"),
        ({}, {"state": State(controller="k/karpenter")}, "k/karpenter is gone"),
    ],
)
def test_it_names_what_holds_the_claim_and_never_acts(machine, fields, cause):
    (decision,) = plan_of(among_healthy(DELETING | machine, **fields), healing("stuck-deletion")).decisions
    assert (decision.outcome, cause in decision.finding.summary) == ("reported", True)
