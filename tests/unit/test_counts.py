"""However few pods are named, every number that healer gives counts them all."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from healer.model.objects import Condition
from healer.model.scheduling import PendingPod
from healer.plan.result import PassResult
from healer.report.build import build_report
from healer.report.html import render_html
from healer.report.markdown import render_markdown
from healer.report.wording import headline, what_is_wrong
from healer.state.notice_texts import call_for_help
from healer.telemetry import exporting
from tests.lab.long_names import longest
from tests.unit.clusters import NOW, ago, crds, karpenter, plan_of, pool_with, sketches, snapshot_of

POOLS = {
    "at its limits": pool_with(limits={"cpu": "8"}, usage={"cpu": "8"}),
    # The pods then get no finding of their own.
    "not ready": pool_with(conditions=(Condition("Ready", "False", ago("2h")),)),
}


@pytest.fixture(params=[(pool, *pods) for pool in POOLS for pods in ((60, 0), (60, 9940), (1, 9999))], ids=str)
def flood(request):
    """A pass over so many named pods, and so many that are only counted; and their number."""
    pool, named, counted = request.param
    pods = [
        PendingPod(name=longest(n), namespace=longest("batch", 63), uid=str(n), since=ago("1h") + timedelta(seconds=n))
        for n in range(named)
    ]
    pods[0] = replace(pods[0], stands_for=1 + counted)
    fields = {"pools": POOLS[pool], "controllers": (karpenter(),), "crds": crds(), "pending_pods": tuple(pods)}
    return PassResult.of_dry_run(plan_of(snapshot_of(sketches((3, {})), **fields))), named + counted


def test_the_report_counts_them(flood):
    result, number = flood
    report = build_report(result)
    (finding,) = report.findings
    assert f"{number} pods are down" in headline(report)
    assert f"and {number - min(len(finding.down_pods), 3)} more are down" in what_is_wrong(finding)
    assert (finding.pod_count, finding.down_pod_count) == (number, number)


def test_the_pages_count_them(flood):
    result, number = flood
    report = build_report(result)
    assert f"and {number - len(report.findings[0].down_pods)} more</dd>" in render_html([result]).partition("Down<")[2]
    (line,) = (line for line in render_markdown([report]).splitlines() if line.startswith("**Down:**"))
    assert line.endswith(f"({number} in all)")


def test_the_notice_counts_them(flood):
    result, number = flood
    (decision,) = result.decisions
    assert f"and {number - min(len(decision.down), 3)} more have been down" in call_for_help(decision, NOW)


def test_the_metric_counts_them(flood):
    result, number = flood
    with exporting.start(prometheus=True) as telemetry:
        telemetry.metrics.record(result, 1)
        assert f'healer_unschedulable_pods{{pool="default"}} {number}.0' in telemetry.scrape()


def test_pods_are_down_since_they_began_to_wait_however_old_the_cause(flood):
    result, _ = flood
    assert "been down for 1h." in call_for_help(result.decisions[0], NOW)
