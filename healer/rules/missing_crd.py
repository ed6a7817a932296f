"""missing-crd: a CRD that this Karpenter needs is absent."""

from collections.abc import Iterator

from healer.model import names
from healer.model.crds import CRD
from healer.model.findings import Action, Finding, Impact, Remedy, Step
from healer.model.machines import MachineState
from healer.model.objects import Ref
from healer.model.reasons import Blocker, Reason
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.crd_holds import no_source, standing_back
from healer.rules.ownership import listing_doubt, unaccounted_machines


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for name in view.missing_crds:
        sighting = f"missing/{name}"
        since = view.state.first_seen.get(sighting, view.now)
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
            remedy=Remedy.CRD,
            steps=(Step(Action.CREATE_CRD, Ref(CRD, name)),),
            blocker=restore_hold(view, name) or no_source(view, name),
            first_seen={sighting: since},
        )


def restore_hold(view: ClusterView, name: str) -> Blocker | None:
    if blocker := standing_back(view):
        return blocker
    siblings = [crd for crd in view.snapshot.crds.values() if crd.name in names.CRD_KINDS]
    if not any(crd.is_true("Established") and crd.name != names.BUFFER_CRD for crd in siblings):
        return Blocker(
            Reason.UNINSTALL_UNDER_WAY,
            "No other Karpenter CRD is Established, so this looks like an uninstall or a reinstall",
            "Install Karpenter's CRD chart.",
        )
    return _machines_would_die(view) if name == names.CLAIM_CRD else None


def _machines_would_die(view: ClusterView) -> Blocker | None:
    """Safety rule 10: with an empty list of claims, Karpenter terminates every machine as a leak."""
    machines = {host.ref.name for host in view.managed if host.state is not MachineState.GONE}
    if machines := machines or {machine.id.name for machine in unaccounted_machines(view)}:
        return Blocker(
            Reason.MACHINE_EXISTS,
            f"Karpenter would terminate every machine whose claim it cannot see, "
            f"and these exist: {join_names(machines)}",
            "Scale Karpenter to zero, restore the CRD and its claims from a backup, then start it. "
            "Or move the workloads and end those machines first.",
        )
    return listing_doubt(view, view.karpenter.provider)
