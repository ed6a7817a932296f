"""stale-crd: a CRD that is out of step with its controller, or has leftovers of an old version."""

import re
from collections.abc import Iterator

from healer.model import names
from healer.model.crds import Crd, fingerprint
from healer.model.findings import Action, Finding, Step
from healer.model.objects import Object
from healer.model.providers import provider_of
from healer.model.reasons import Blocker, Reason
from healer.model.releases import FIELD_ARRIVALS, parse_version, show_version
from healer.model.snapshot import Kind, Snapshot
from healer.model.text import join_names, pluralize
from healer.model.view import ClusterView
from healer.policy.rules import RulePolicy
from healer.rules.shared.crd_copies import no_source, supply
from healer.rules.shared.rule import Rule

_UPGRADE = "Upgrade the karpenter-crd chart to the controller's version: the main chart never upgrades CRDs."
_MIGRATE = "Have every object rewritten before storedVersions is trimmed: trimming alone makes them unreadable."


def find(view: ClusterView, rule: RulePolicy) -> Iterator[Finding]:
    for name, crd in view.snapshot.crds.items():
        if name not in names.CRD_KINDS or crd.is_terminating or crd.is_under_repair:
            continue
        skew = skew_of(view, crd)
        old = [] if name in view.snapshot.list_failures else leftovers(view.snapshot, crd)
        if not skew and not old:
            continue
        actions = _migration(crd) if old else [Action.UPDATE_CRD]
        sighting = f"stale/{crd.uid}"
        since = view.first_seen(sighting)
        yield Finding(
            object=crd.ref,
            labels=crd.labels,
            summary=(old or skew)[0],
            evidence=(*old, *skew),
            since=since,
            advice=_MIGRATE if old else supply(view, name) if crd.is_healers else _UPGRADE,
            steps=tuple(Step(action, crd.ref) for action in actions),
            blocker=None if old else _no_newer_copy(view, crd),
            first_seen={sighting: since},
        )


def skew_of(view: ClusterView, crd: Crd) -> list[str]:
    karpenter = view.karpenter
    facts = _outgrown(view, crd) if crd.is_healers else []
    if karpenter.version is None:
        return facts
    controller = f"the controller is at {karpenter.version_text}"
    chart = parse_version(view.snapshot.chart_versions.get(crd.name) or _labelled_version(crd))
    if chart and chart != karpenter.version:
        facts.append(f"Its chart is at {show_version(chart)}, but {controller}")
    if karpenter.provider and "v1beta1" in crd.versions and "v1" not in crd.versions:
        has_v1_by_now = crd.name in (names.POOL_CRD, names.CLAIM_CRD, names.EC2_CLASS_CRD)
        first = provider_of(karpenter.provider).first_with_v1
        if has_v1_by_now and karpenter.version >= first:
            facts.append(f"It is older than {show_version(first)} (it has no v1), but {controller}")
    dropped = provider_of(karpenter.provider).first_without_v1beta1
    if dropped and karpenter.version >= dropped and {"v1", "v1beta1"} <= set(crd.served):
        facts.append(f"It is older than {show_version(dropped)} (it still has v1beta1), but {controller}")
    facts += [
        f"It is older than {show_version(arrival)} (it has no {path}), but {controller}"
        for provider, name, path, arrival in FIELD_ARRIVALS
        if (provider, name) == (karpenter.provider, crd.name) and arrival <= karpenter.version
        if not crd.has_field(path)
    ][:1]
    return facts


def _labelled_version(crd: Crd) -> str | None:
    """A user's own chart has a version of its own."""
    chart = re.fullmatch(r"(.+?)-v?([0-9]+\.[0-9]+\.[0-9]+).*", crd.labels.get("helm.sh/chart", ""))
    if chart:
        return chart[2] if chart[1] in names.KARPENTER_CHARTS else None
    is_karpenters = crd.labels.get("app.kubernetes.io/name", "karpenter") in names.KARPENTER_CHARTS
    return crd.labels.get("app.kubernetes.io/version") if is_karpenters else None


def _outgrown(view: ClusterView, crd: Crd) -> list[str]:
    created_under = parse_version(crd.annotations.get(names.CREATED_UNDER))
    running = view.karpenter.version
    if created_under and running:
        if created_under < running:
            return [
                f"healer created it under {show_version(created_under)}, but Karpenter is now {show_version(running)}"
            ]
    elif crd.annotations.get(names.CREATED_BESIDE) != fingerprint(view.snapshot.crds, crd.name):
        return ["healer created it, and Karpenter's other CRDs have changed since"]
    return []


def leftovers(snapshot: Snapshot, crd: Crd) -> list[str]:
    facts = []
    if old := [version for version in crd.stored if version != crd.storage]:
        facts.append(f"storedVersions still lists {join_names(old)}, so a CRD upgrade that drops it will be refused")
    group = crd.name.split(".", 1)[1]
    defined = {f"{group}/{version}" for version in crd.versions}
    if marked := [item for item in _objects_of(snapshot, crd) if not defined.issuperset(item.written_as)]:
        dropped = {version for item in marked for version in item.written_as} - defined
        facts.append(
            f"The managedFields of {pluralize(len(marked), 'object')} name the dropped {join_names(dropped)}, "
            f"which breaks server-side apply: {join_names(item.name for item in marked)}"
        )
    return facts


def _objects_of(snapshot: Snapshot, crd: Crd) -> list[Object]:
    kind = names.CRD_KINDS[crd.name]
    by_kind: dict[str, tuple[Object, ...]] = {
        "NodeClaim": snapshot.claims,
        "NodePool": snapshot.pools,
        "NodeOverlay": snapshot.overlays,
    }
    return list(by_kind[kind]) if kind in by_kind else [item for item in snapshot.classes if item.kind == kind]


def _migration(crd: Crd) -> list[Action]:
    return [Action.REWRITE_OBJECTS, *([Action.TRIM_STORED_VERSIONS] if crd.stored != (crd.storage,) else [])]


def _no_newer_copy(view: ClusterView, crd: Crd) -> Blocker | None:
    offer = view.snapshot.offers.get(crd.name)
    if offer and offer.digest == crd.digest and not (offer.names_version and _outgrown(view, crd)):
        return Blocker(Reason.NO_CRD_SOURCE, f"{offer.source} has the same copy that is installed")
    return no_source(view, crd.name)


RULE = Rule(
    name="stale-crd",
    after="0s",
    about=Kind.CRDS,
    actions=(Action.UPDATE_CRD, Action.REWRITE_OBJECTS, Action.TRIM_STORED_VERSIONS),
    find=find,
)
