"""Spans. They cost nothing until `exporting.start` installs a provider."""

import contextlib
from collections.abc import Iterator

from opentelemetry import trace

_TRACER = trace.get_tracer("healer")  # it follows a provider that is installed later


@contextlib.contextmanager
def span(name: str, **attributes: str | bool) -> Iterator[None]:
    named = {f"healer.{key}": value for key, value in attributes.items()}
    with _TRACER.start_as_current_span(name, attributes=named):
        yield


def current_ids() -> dict[str, str]:
    context = trace.get_current_span().get_span_context()
    return {"trace_id": f"{context.trace_id:032x}", "span_id": f"{context.span_id:016x}"} if context.is_valid else {}
