"""Traces, metrics and notifications leave a one-off pass too."""

import json

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.e2e.receivers import receiver
from tests.e2e.scenes import ghost, is_cleared, log_lines, sick


def test_one_pass_flushes_its_trace_and_metrics_before_it_exits(lab):
    ghost(lab)
    with receiver(lab) as collector:
        run = lab.run(env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})

    traces = [ExportTraceServiceRequest.FromString(body) for path, body in collector.posts if path == "/v1/traces"]
    spans = [
        span
        for each in traces
        for resource in each.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    assert {span.name for span in spans} >= {
        "pass",
        "read aws/us-east-1",
        "read kubernetes/nodes",
        "step force-delete-pods",
    }
    assert {span.trace_id.hex() for span in spans} == {log_lines(run.stderr)[-1]["trace_id"]}
    exported = ExportMetricsServiceRequest.FromString(dict(collector.posts)["/v1/metrics"]).resource_metrics[0]
    assert ("service.name", "healer") in [(each.key, each.value.string_value) for each in exported.resource.attributes]
    by_name = {metric.name: metric for scope in exported.scope_metrics for metric in scope.metrics}
    assert by_name["healer_pods_released_total"].sum.data_points[0].as_int == 1


def test_each_change_is_announced_once_across_runs(lab):
    lab.healthy(9)
    cursed = ghost(lab)
    ghost(lab), sick(lab, pool="db"), sick(lab, pool="db")
    lab.kube_proxy.fail(f"PATCH /api/v1/nodes/{cursed.name}", 403, message="<!channel> & <https://evil.example|click>")
    with receiver(lab) as hook:
        for _ in range(3):
            lab.run(env={"HEALER_WEBHOOK_URL": f"{hook.url}/secret-path"})

    ((_, body),) = hook.posts
    message = json.loads(body)
    assert sorted(event["type"] for event in message["events"]) == ["acted", "breaker-opened", "step-failed"]
    assert "&lt;!channel&gt; &amp;" in message["text"] and "<" not in message["text"]
    failures = [event for event in lab.kube.list("Event", "default") if event["reason"].endswith("Failed")]
    assert [event["count"] for event in failures] == [3]


def test_a_dead_webhook_holds_up_no_healing_is_never_logged_and_is_told_later(lab):
    dead = ghost(lab)
    with receiver(lab) as hook:
        env = {"HEALER_WEBHOOK_URL": f"{hook.url}/secret-path"}
        hook.is_hung = True
        run = lab.run(env=env)
        assert run.code == 0 and is_cleared(dead)
        assert "could not notify" in run.stderr and "secret-path" not in run.stderr + run.stdout + str(lab.state())
        hook.is_hung = False
        lab.run(env=env)
    assert [dead.name in body.decode() for _, body in hook.posts] == [True]


@pytest.mark.parametrize("setting", [{"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, {"OTEL_EXPORTER_OTLP_TIMEOUT": "soon"}])
def test_a_telemetry_setting_never_stops_healing(lab, setting):
    dead = ghost(lab)
    with receiver(lab) as collector:
        run = lab.run(env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url} | setting)
    assert (run.code, is_cleared(dead)) == (0, True)
    assert collector.posts or any(line["level"] == "warning" for line in log_lines(run.stderr))


def test_a_notice_whose_post_is_cut_off_by_a_kill_is_sent_again_under_the_same_id(lab):
    ghost(lab)
    with receiver(lab) as hook:
        hook.is_hung, env = True, {"HEALER_WEBHOOK_URL": hook.url}
        process = lab.start("run", "--once", env=env)
        (first,) = lab.wait_until(lambda: hook.unanswered)
        process.kill()
        hook.is_hung = False
        lab.run(env=env), lab.run(env=env)
    (event,) = json.loads(first)["events"]
    assert event["id"] and [json.loads(body)["events"] for _, body in hook.posts] == [[event]]
