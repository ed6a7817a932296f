"""`healer preflight`: what an upgrade would break."""

import re
from collections.abc import Sequence
from dataclasses import replace

from healer.cli.invocation import Invocation
from healer.cli.options import Flags, Format
from healer.cli.printing import print_as
from healer.cli.reporting import look_at_clusters
from healer.errors import InputError
from healer.model.provider import Version
from healer.model.snapshot import Cluster, Source
from healer.model.text import pluralize
from healer.plan.concerns import ROLLOUT_BLOCKED, Concern
from healer.plan.request import Request
from healer.plan.result import PassResult
from healer.plan.upgrade import concerns
from healer.report.build import build_report
from healer.report.commands import pasteable
from healer.report.document import SCHEMA_VERSION, Part
from healer.report.screen import Screen
from healer.report.table import print_trouble


class ClusterPreflight(Part, frozen=True, kw_only=True):
    cluster: Cluster
    karpenter: str
    complete: bool
    sources: tuple[Source, ...]
    warnings: tuple[str, ...]
    concerns: list[Concern]  # in the order in which to deal with them


class Preflight(Part, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    clusters: list[ClusterPreflight]


def preflight(
    flags: Flags,
    targets: tuple[str | None, str | None],
    paths: Sequence[str],
    contexts: Sequence[str],
    everywhere: bool,
    output: Format,
) -> int:
    if not any(targets):
        raise InputError("Name the upgrade, as in --karpenter 1.14.1 or --kubernetes 1.35.")
    karpenter = _version("--karpenter", targets[0])
    kubernetes = _version("--kubernetes", targets[1])
    results = look_at_clusters(Invocation.of(flags), paths, contexts, everywhere, Request(), any_policy=True)
    clusters = [_check(result, karpenter, kubernetes) for result in results]
    print_as(Preflight(clusters=clusters), _print, output)
    if not all(each.complete for each in clusters):
        return 1
    return 3 if any(concern.must for each in clusters for concern in each.concerns) else 0


def _version(flag: str, text: str | None) -> Version | None:
    found = re.fullmatch(r"v?([0-9]{1,3})\.([0-9]{1,3})(?:\.([0-9]{1,3}))?", text.strip()) if text else None
    if text and not found:
        raise InputError(f"{flag}: {text!r} is not a version. Write it like 1.14 or 1.14.1.")
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


def _check(result: PassResult, karpenter: Version | None, kubernetes: Version | None) -> ClusterPreflight:
    view = result.plan.view
    report = build_report(result)
    found = concerns(view, karpenter, kubernetes[:2] if kubernetes else None)
    return ClusterPreflight(
        cluster=report.cluster,
        karpenter=view.karpenter.describe(),
        complete=report.complete,
        sources=report.sources,
        warnings=report.warnings,
        concerns=[replace(each, fix=pasteable(each.fix, view.snapshot.asker)) for each in found],
    )


def _verdict(found: ClusterPreflight) -> str:
    if not found.complete:
        return "not everything could be read, so this may miss something"
    if musts := sum(concern.must for concern in found.concerns):
        return f"{pluralize(musts, 'thing')} to do first"
    if obstacles := sum(concern.code == ROLLOUT_BLOCKED for concern in found.concerns):
        return f"the upgrade can go ahead, but {pluralize(obstacles, 'thing')} will hold up the replacement of nodes"
    return "nothing that healer checks stands in the way"


def _print(screen: Screen, found: Preflight) -> None:
    for number, each in enumerate(found.clusters):
        if number:
            screen.blank()
        screen.line(f"{each.cluster.title} ({each.karpenter}): {_verdict(each)}.", "bold")
        print_trouble(screen, each.sources, each.warnings)
        for step, concern in enumerate(each.concerns, 1):
            label = f"{step}. {'first' if concern.must else 'note'}".ljust(10)
            screen.line(f"{concern.text.removesuffix('.')}.", label=label, label_style="bold red" * concern.must)
            screen.line(concern.fix, "dim", indent=10)
