"""Structured logs on standard error: JSON, or plain lines on a terminal."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict

from healer.model.text import printable
from healer.telemetry.tracing import current_ids


def _add_trace(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {**event, **current_ids()}


def _plain(_logger: object, _method: str, event: EventDict) -> str:
    hidden = ("event", "level", "time", "trace_id", "span_id", "evidence", "uid", "exception")
    details = " ".join(f"{key}={value}" for key, value in event.items() if key not in hidden and value is not None)
    trace = f"\n{event['exception']}" if "exception" in event else ""
    return printable(f"{event['time'][11:19]} {event['event']} {details}") + trace


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().warning("telemetry export failed", logger=record.name)


def configure_logs(level: str, form: str) -> None:
    is_json = form == "json" or (form == "auto" and not sys.stderr.isatty())
    render: Any = structlog.processors.JSONRenderer() if is_json else _plain
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            _add_trace,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        # Looked up for each line, because a progress display stands in for standard error while it runs.
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
    # The libraries' own logs can quote requests and credentials. Their errors reach the report anyway.
    logging.getLogger().handlers = [logging.NullHandler()]
    logging.getLogger("opentelemetry").handlers = [_Forward(logging.ERROR)]
    logging.captureWarnings(True)
