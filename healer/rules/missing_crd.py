"""missing-crd: a CRD that this Karpenter needs is absent."""

from collections.abc import Iterator

from healer.model import names
from healer.model.crds import CRD
from healer.model.findings import Action, Finding, Impact, Step
from healer.model.objects import Ref
from healer.model.snapshot import Kind
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.policy.values import Mode
from healer.rules.shared.crd_copies import no_source
from healer.rules.shared.rule import Rule


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for name in view.missing_crds:
        sighting = f"missing/{name}"
        since = view.first_seen(sighting)
        offer = view.snapshot.offers.get(name)
        yield Finding(
            object=Ref(CRD, name),
            summary=f"{view.karpenter.describe()} needs this CRD, and scaling stops without it",
            evidence=(
                f"The API server has no {name}",
                *([f"A copy is at hand: {offer.source}"] if offer and offer.source else []),
                f"A restored CRD does not bring its objects back: apply any {names.CRD_KINDS[name]} again yourself",
            ),
            since=since,
            advice="Install the CRDs of the running release again.",
            impact=Impact(pools=max(1, len(view.pools))),
            steps=(Step(Action.CREATE_CRD, Ref(CRD, name)),),
            blocker=no_source(view, name),
            first_seen={sighting: since},
        )


RULE = Rule(
    name="missing-crd",
    mode=Mode.HEAL,
    after="5m",
    about=Kind.CRDS,
    needs=(Kind.CRDS,),
    actions=(Action.CREATE_CRD,),
    find=find,
)
