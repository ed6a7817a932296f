import pytest

from healer.model import names
from healer.model.crds import CrdCandidate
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
            "labels": {"helm.sh/chart": "karpenter-crd-1.13.0"},
        }
    )
    offers = {names.POOL_CRD: CrdCandidate("a file", {"spec": {}}, "new")}
    assert verdict({}, HEAL, crds=installed, controllers=(karpenter(),), offers=offers) == expected


@pytest.mark.parametrize(("chart", "expected"), [("karpenter-crd-1.13.0", "reported"), ("our-crds-0.3.0", None)])
def test_only_karpenters_own_charts_carry_its_version(chart, expected):
    installed = crds(nodepools={"labels": {"helm.sh/chart": chart, "app.kubernetes.io/version": "0.3.0"}})
    assert verdict({}, crds=installed, controllers=(karpenter(),)) == expected


@pytest.mark.parametrize(("version", "expected"), [("1.0.8", None), ("1.1.1", "reported")])
def test_the_crds_of_1_0_are_stale_under_1_1(version, expected):
    both = {"versions": ("v1", "v1beta1"), "served": ("v1", "v1beta1")}
    assert verdict({}, crds=crds(nodeclaims=both), controllers=(karpenter(version),)) == expected
