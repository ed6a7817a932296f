"""Karpenter's log: what is read of it, what is quoted, and where it never goes."""

import json

import pytest

from healer.model.karpenter_log import MOST_ERRORS, LogErrors
from healer.state import notices
from healer.store.snapshots import encode_snapshot
from tests.lab import objects
from tests.unit.dumps import Dump

DENIED = "api error OperationNotPermitted: The instance may not be terminated"
LINE = json.dumps({"level": "ERROR", "logger": "controller", "message": "failed", "Node": {"name": "n"}, "error": "no"})


@pytest.fixture
def dump(tmp_path):
    dump = Dump(tmp_path)
    dump.machine("held", agents=(), stages={"Drained": True, "VolumesDetached": True})
    dump.claim["metadata"]["deletionTimestamp"] = objects.ago("14h")
    return dump


def test_only_the_errors_about_the_object_at_hand_are_quoted(dump):
    dump.log(
        {"Node": {"name": "held"}, "error": DENIED},
        {"Node": {"name": "healthy-0"}, "error": "another node's"},
        {"Node": {"name": "held"}, "error": "long ago", "time": objects.ago("3h")},
        {"controller": "providers.pricing", "error": "updating pricing"},
    )
    finding = dump.finding()
    assert (finding.log, finding.summary.endswith(DENIED)) == ((DENIED,), True)
    assert "--no-disable-api-termination --instance-id i-00000000000000003" in finding.next


def test_a_person_is_sent_to_the_log_only_where_healer_could_not_read_it(dump):
    assert "Search Karpenter's log" in dump.finding().next
    dump.log({"Node": {"name": "healthy-0"}, "error": "another node's"})
    assert "Search" not in dump.finding().next


def test_an_error_that_names_no_object_explains_a_silent_karpenter(tmp_path):
    dump = Dump(tmp_path)
    dump.add(objects.pending_pod("web"))
    dump.log({"message": "cluster is waiting on sync for extended duration"})
    assert "Karpenter's log says: cluster is waiting on sync" in dump.finding().summary


def test_it_reaches_no_decision_record_notice_or_snapshot(dump):
    dump.log({"Node": {"name": "held"}, "error": "a tenant's secret"})
    plan = dump.plan()
    news = notices.news_of(plan.decisions, plan.view.now, lambda labels: ("WEBHOOK",))
    assert news and plan.view.snapshot.log
    assert "secret" not in f"{plan.decisions} {plan.state} {news} {encode_snapshot(plan.view.snapshot, plan.policy)}"


@pytest.mark.parametrize(
    "line",
    [
        LINE,
        f"[pod/karpenter-1/controller] 2026-01-01T00:00:00.000000001Z {LINE}",
        '2023-01-01T00:00:00.000Z\tERROR\tcontroller.termination\tfailed\t{"node": "n", "error": "no"}',
    ],
)
def test_each_way_of_saving_it_reads_alike(line):
    errors = LogErrors()
    errors.add(["", "not JSON: ERROR {", line.replace("ERROR", "INFO"), line, line])
    assert [(error.text, error.about[0].name) for error in errors.latest_first()] == [("failed: no", "n")]


def test_a_log_is_kept_within_a_bound():
    errors = LogErrors()
    errors.add(LINE.replace('"no"', f'"{number} {"x" * 30_000}"') for number in range(2 * MOST_ERRORS))
    assert len(errors.latest_first()) == MOST_ERRORS and len(errors.latest_first()[0].text) < 4100
