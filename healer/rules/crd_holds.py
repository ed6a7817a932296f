"""Holds that the CRD rules share with each other and with the brakes."""

from healer.model import names
from healer.model.providers import provider_of
from healer.model.reasons import Blocker, Reason, unread
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView


def standing_back(view: ClusterView) -> Blocker | None:
    """Safety rule 12."""
    snapshot = view.snapshot
    if not snapshot.has(Kind.CONTROLLERS, Kind.CRDS):
        return unread("Karpenter's Deployment or CRDs could not be read, so an uninstall could be under way")
    if view.karpenter.absence:
        return Blocker(
            Reason.UNINSTALL_UNDER_WAY,
            view.karpenter.absence,
            "Start Karpenter again. If it now runs out of sight, run `healer resume --forget-controller`.",
        )
    if snapshot.state_damage and not snapshot.controllers:  # the memory of a controller is lost with the state
        return state_damaged(snapshot.state_damage)
    if terminating := [name for name, crd in snapshot.crds.items() if crd.is_terminating and name in names.CRD_KINDS]:
        return Blocker(
            Reason.UNINSTALL_UNDER_WAY, f"The CRD {join_names(terminating)} is being deleted", "Finish the reinstall."
        )
    return None


def state_damaged(damage: str) -> Blocker:
    return Blocker(Reason.STATE_DAMAGED, damage, "Run `healer status`.")


def no_source(view: ClusterView, name: str) -> Blocker | None:
    offer = view.snapshot.offers.get(name)
    if offer and offer.manifest:
        return None
    tried = "; ".join(offer.misses) if offer and offer.misses else "none was tried"
    return Blocker(Reason.NO_CRD_SOURCE, f"No source has a usable copy ({tried})", supply(view, name))


def supply(view: ClusterView, name: str) -> str:
    karpenter = view.karpenter
    repository = provider_of(karpenter.provider).repository or "the provider"
    tag = f"tag v{karpenter.version_text}" if karpenter.version else "the running release's tag"
    return (
        f"Take pkg/apis/crds/{names.crd_file(name)} from {repository} "
        f"at {tag}, and run `healer heal {name} --crd-file FILE`; or add a source under crds.sources in the policy."
    )
