"""What an upgrade of Karpenter or Kubernetes would break, in the order in which to deal with it."""

from collections.abc import Iterator
from shlex import quote

from healer.diagnosis.skew import skew_of
from healer.model import names
from healer.model.karpenter import Karpenter
from healer.model.provider import Version
from healer.model.providers import CRD_KINDS, PROVIDERS, provider_of
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.versions import show_version
from healer.model.view import ClusterView
from healer.plan import rollout
from healer.plan.concerns import Concern
from healer.rules.stale_crd import leftovers


def concerns(view: ClusterView, karpenter: Version | None, kubernetes: tuple[int, int] | None) -> list[Concern]:
    running = view.karpenter.version
    found = [*_now(view)]
    if running is None:
        fix = "Set karpenter.version in the policy."
        found.append(
            Concern("VersionUnknown", "Karpenter's version is not known, so its path was not checked", fix, False)
        )
    elif karpenter and karpenter < running:
        text = f"{show_version(karpenter)} is older than the running {show_version(running)}"
        found.append(
            Concern("Downgrade", text, "healer checks only upgrades. Read that release's notes on rolling back.")
        )
    if karpenter:
        found += _of_karpenter(view, running or karpenter, karpenter)
    if kubernetes:
        found += _of_kubernetes(view, karpenter or running, kubernetes)
    if kubernetes or any(each.code == "Drift" for each in found):
        found += rollout.against_a_rollout(view)
    return found


def _now(view: ClusterView) -> Iterator[Concern]:
    if view.missing_crds:
        yield Concern("MissingCrd", f"{join_names(view.missing_crds)} is missing already", "Restore it first.")
    if unreadable := view.snapshot.list_failures:
        fix = "Follow the unreadable-crd finding of `healer report`."
        yield Concern("UnreadableCrd", f"The objects of {join_names(unreadable)} cannot be listed", fix)
    for crd in view.snapshot.crds.values():
        if crd.name in CRD_KINDS and (skew := skew_of(view, crd)):
            yield Concern(
                "StaleCrd", f"{crd.name}: {skew[0]}", "Upgrade the karpenter-crd chart to the running version."
            )


def _of_karpenter(view: ClusterView, running: Version, target: Version) -> Iterator[Concern]:
    provider = provider_of(view.karpenter.provider)
    wanted = show_version(target)
    if target[:2] > provider.releases.newest_known:
        newest = show_version(provider.releases.newest_known)
        text = f"healer knows releases up to {newest}, and nothing of what {wanted} changes"
        yield Concern("NewerThanKnown", text, "Read Karpenter's upgrade guide, or upgrade healer.", False)
    dropped = provider.releases.first_without_v1beta1
    if running < provider.releases.first_with_claims <= target:
        yield Concern("Path", "This Karpenter predates NodeClaims", "Follow its v1beta1 migration guide first.")
    if dropped and running < provider.releases.first_with_v1 and target >= dropped:
        fix = "Upgrade to the last patch of this release, then to the last 1.0.x, and let it migrate every object."
        yield Concern("Path", f"{show_version(running)} cannot go straight to {wanted}", fix)
    if dropped and target >= dropped:
        for crd in view.snapshot.crds.values():
            unmigrated = crd.name in CRD_KINDS and ("v1beta1" in crd.stored or leftovers(view.snapshot, crd))
            if unmigrated and crd.name != names.BUFFER_CRD:
                text = f"Objects of {crd.name} may still be stored as v1beta1, which {wanted} cannot read"
                yield Concern(
                    "Unmigrated", text, f"Under 1.0.x, wait for its migration, or run `healer heal {quote(crd.name)}`."
                )
    if target != running and not view.karpenter.managed:
        yield _crds(view, target)
    rights = [right for since, right in provider.releases.new_rights if running < since <= target]
    if rights:
        fix = "Add them to Karpenter's IAM policy first. healer cannot see whether it has them."
        yield Concern("NewRights", f"{wanted} needs the new rights {', '.join(rights)}", fix)
    for fault in provider.releases.known_faults:
        if fault.affects(target):
            fix = f"Go to {show_version(fault.fixed_in)} or later instead."
            yield Concern("KnownFault", f"{wanted} has a known fault. {fault.hint}", fix, False)
    if any(running < since <= target for since in provider.releases.drift_every_node):
        yield rollout.drift_of_all(view, f"{wanted} marks every node as drifted")


def _crds(view: ClusterView, target: Version) -> Concern:
    now = view.karpenter
    wanted = show_version(target)
    then = Karpenter(provider=now.provider, version=target, gates=now.gates, installed=True)
    new = [crd for crd in then.needed_crds if crd not in view.snapshot.crds] if view.snapshot.has(Kind.CRDS) else []
    fix = f"Upgrade the karpenter-crd chart to {wanted} before the controller: the main chart never upgrades CRDs."
    if new:
        return Concern("NewCrd", f"{wanted} does not run without {join_names(new)}", fix)
    return Concern("UpgradeCrds", "The CRDs must be upgraded with the controller", fix, False)


def _of_kubernetes(view: ClusterView, karpenter: Version | None, target: tuple[int, int]) -> Iterator[Concern]:
    wanted = f"Kubernetes {show_version(target)}"
    table = provider_of(view.karpenter.provider).releases.least_for_kubernetes
    if not table:
        known = join_names(each.title for each in PROVIDERS.values() if each.releases.least_for_kubernetes)
        text = f"healer knows which releases support {wanted} only for the {known} provider"
        yield Concern("NewerThanKnown", text, "Read the provider's release notes.", False)
    elif target > max(table):
        text = f"healer knows Kubernetes up to {show_version(max(table))}, and not which Karpenter {wanted} needs"
        yield Concern("NewerThanKnown", text, "Read Karpenter's compatibility table, or upgrade healer.", False)
    least = max((needed for version, needed in table.items() if version <= target), default=None)
    if least and karpenter and karpenter < least:
        text = f"{wanted} needs Karpenter {show_version(least)} or later, not {show_version(karpenter)}"
        yield Concern("KarpenterTooOld", text, "Upgrade Karpenter first, and Kubernetes after it.")
    for provider in PROVIDERS.values():
        for family, last, fix in provider.releases.retired_images:
            old = [node_class.name for node_class in view.snapshot.classes if node_class.image_family == family]
            if old and target > last:
                asking = f"the {provider.class_kind} {join_names(old)} asks for them"
                text = f"There are no {family.upper()} images for {wanted}, and {asking}"
                yield Concern("NoImages", text, fix)
    yield from rollout.drift_with_kubernetes(view)
