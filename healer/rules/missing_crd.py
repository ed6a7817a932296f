"""missing-crd: a CRD that this Karpenter needs is absent."""

from collections.abc import Iterator

from healer.model import names
from healer.model.crds import CRD
from healer.model.findings import Action, Finding, Impact, Remedy, Step
from healer.model.fleet import Fleet
from healer.model.machines import State
from healer.model.objects import Ref
from healer.model.reasons import Hold, Reason
from healer.model.text import some
from healer.policy.rules import RulePolicy
from healer.rules.crd_holds import no_source, standing_back
from healer.rules.ownership import listing_doubt, unaccounted_machines


def find(fleet: Fleet, rule: RulePolicy) -> Iterator[Finding]:
    for name in fleet.missing_crds:
        sighting = f"missing/{name}"
        since = fleet.ledger.sightings.get(sighting, fleet.now)
        offer = fleet.snapshot.offers.get(name)
        yield Finding(
            object=Ref(CRD, name),
            summary=f"{fleet.karpenter.describe()} needs this CRD, and scaling stops without it",
            evidence=(
                f"The API server has no {name}",
                *([f"A copy is at hand: {offer.source}"] if offer and offer.source else []),
                f"A restored CRD does not bring its objects back: apply any {names.CRD_KINDS[name]} again yourself",
            ),
            since=since,
            advice="Install the CRDs of the running release again.",
            impact=Impact(pools=max(1, len(fleet.pools))),
            remedy=Remedy.CRD,
            steps=(Step(Action.CREATE_CRD, Ref(CRD, name)),),
            hold=restore_hold(fleet, name) or no_source(fleet, name),
            sightings={sighting: since},
        )


def restore_hold(fleet: Fleet, name: str) -> Hold | None:
    if hold := standing_back(fleet):
        return hold
    siblings = [crd for crd in fleet.snapshot.crds.values() if crd.name in names.CRD_KINDS]
    if not any(crd.is_true("Established") and crd.name != names.BUFFER_CRD for crd in siblings):
        return Hold(
            Reason.UNINSTALL_UNDER_WAY,
            "No other Karpenter CRD is Established, so this looks like an uninstall or a reinstall",
            "Install Karpenter's CRD chart.",
        )
    return _machines_would_die(fleet) if name == names.CLAIM_CRD else None


def _machines_would_die(fleet: Fleet) -> Hold | None:
    """Safety rule 10: with an empty list of claims, Karpenter terminates every machine as a leak."""
    machines = {host.ref.name for host in fleet.managed if host.state is not State.GONE}
    if machines := machines or {machine.id.name for machine in unaccounted_machines(fleet)}:
        return Hold(
            Reason.MACHINE_EXISTS,
            f"Karpenter would terminate every machine whose claim it cannot see, and these exist: {some(machines)}",
            "Scale Karpenter to zero, restore the CRD and its claims from a backup, then start it. "
            "Or move the workloads and end those machines first.",
        )
    return listing_doubt(fleet, fleet.karpenter.provider)
