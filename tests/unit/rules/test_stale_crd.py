import pytest

from healer.model import names
from healer.model.crds import Offer
from tests.unit.clusters import (
    among_healthy,
    crds,
    healing,
    karpenter,
    plan_of,
    steps_of,
    verdict,
)

HEAL = healing("stale-crd")
LEFTOVERS = crds(nodeclaims={"stored": ("v1beta1", "v1")})


def test_objects_are_rewritten_before_stored_versions_is_trimmed():
    plan = plan_of(among_healthy({}, crds=LEFTOVERS, unconverted={names.CLAIM_CRD: ()}), HEAL)
    assert steps_of(plan) == ["rewrite-objects", "trim-stored-versions"]


@pytest.mark.parametrize(
    ("unconverted", "expected"), [({names.CLAIM_CRD: ("old",)}, "NeedsPerson"), ({}, "SourceUnavailable")]
)
def test_objects_that_may_have_an_old_shape_are_not_rewritten(unconverted, expected):
    assert verdict({}, HEAL, crds=LEFTOVERS, unconverted=unconverted) == expected


@pytest.mark.parametrize(("managers", "expected"), [(("healer",), "planned"), (("argocd",), "NotOurs")])
def test_only_a_crd_that_is_still_healers_is_updated(managers, expected):
    marks = {names.CREATED_DIGEST: "old", names.CREATED_UNDER: "1.13.0"}
    installed = crds(
        nodepools={
            "annotations": marks,
            "digest": "old",
            "spec_managers": managers,
            "labels": {"helm.sh/chart": "crd-1.13.0"},
        }
    )
    offers = {names.POOL_CRD: Offer("a file", {"spec": {}}, "new")}
    assert verdict({}, HEAL, crds=installed, controllers=(karpenter(),), offers=offers) == expected
