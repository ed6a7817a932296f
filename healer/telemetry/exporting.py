"""OpenTelemetry's providers: OTLP where OTEL_* asks for it, and Prometheus for the loop."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import structlog
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from healer import __version__
from healer.telemetry.metrics import Metrics

PROMETHEUS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class Telemetry:
    metrics: Metrics
    scrape: Callable[[], str]


def _wants_otlp(signal: str) -> bool:
    env = os.environ
    exporter = env.get(f"OTEL_{signal}_EXPORTER", "")
    has_endpoint = env.get("OTEL_EXPORTER_OTLP_ENDPOINT") or env.get(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
    if env.get("OTEL_SDK_DISABLED", "").lower() == "true" or not ("otlp" in exporter if exporter else has_endpoint):
        return False
    protocol = env.get(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or env.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol not in (None, "", "http/protobuf"):
        advice = "Set the protocol to http/protobuf, and use the collector's port 4318"
        structlog.get_logger().warning(
            f"no {signal.lower()} are sent: healer does not speak OTLP as {protocol}. {advice}"
        )
        return False
    return True


@contextlib.contextmanager
def start(*, prometheus: bool) -> Iterator[Telemetry]:
    """Flushes on the way out, which is a CronJob's only chance."""
    resource = Resource({"service.name": "healer", "service.version": __version__})
    configured = Resource.create()
    is_named = not str(configured.attributes["service.name"]).startswith("unknown_service")
    resource = resource.merge(configured) if is_named else configured.merge(resource)
    tracing = TracerProvider(resource=resource, shutdown_on_exit=False)
    readers: list[MetricReader] = []
    try:
        if _wants_otlp("TRACES"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

            tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=16384))
        if _wants_otlp("METRICS"):
            from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

            readers.append(PeriodicExportingMetricReader(OTLPMetricExporter()))
    except Exception as error:  # each exporter has its own ways to reject a setting, and none may stop healing
        structlog.get_logger().warning("an OTEL_* setting is wrong, so no telemetry is sent", cause=str(error))
    if prometheus:
        from opentelemetry.exporter.prometheus import PrometheusMetricReader

        readers.append(PrometheusMetricReader(disable_target_info=True, scope_info_enabled=False))
    metering = MeterProvider(readers, resource, shutdown_on_exit=False)
    trace.set_tracer_provider(tracing)
    try:
        yield Telemetry(Metrics(metering.get_meter("healer")), _scrape)
    finally:
        tracing.shutdown()
        with contextlib.suppress(Exception):  # a dead collector is logged, and must not change the exit code
            metering.shutdown()


def _scrape() -> str:
    from prometheus_client import generate_latest

    return generate_latest().decode()
