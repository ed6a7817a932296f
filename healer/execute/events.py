"""Kubernetes Events for what healer does. A repeat raises the count of the Event that is there."""

import asyncio
import hashlib
from datetime import datetime
from typing import NamedTuple

import structlog

from healer.errors import ConflictError, HealerError
from healer.kube import paths, sources
from healer.kube.wire import as_json
from healer.kube.writing import WritingApi
from healer.model import names
from healer.model.durations import format_time
from healer.model.findings import Decision
from healer.model.objects import Ref
from healer.model.text import shorten
from healer.state import notice_texts
from healer.state.notice_texts import call_for_help
from healer.tasks import all_of

_MOST_PODS = 20
_WARNING_TAKES_UP_TO = 20.0  # seconds; the next pass tries again
_API_VERSIONS = {each.object_kind: f"{each.group}/v1".lstrip("/") for each in sources.ALL}


class OwnEvent(NamedTuple):
    about: Ref
    reason: str
    message: str
    at: datetime
    is_a_warning: bool = True
    namespace: str | None = None
    occasion: str = ""


async def record_event(api: WritingApi, event: OwnEvent) -> None:
    about = event.about
    namespace = event.namespace
    digest = hashlib.sha256(f"{about} {about.uid} {event.reason}{event.occasion}".encode()).hexdigest()[:20]
    name = f"healer.{digest}"
    at = format_time(event.at)
    latest = {"message": shorten(event.message, 1000), "lastTimestamp": at}
    involved = {"apiVersion": _API_VERSIONS.get(about.kind), "kind": about.kind, "name": about.name, "uid": about.uid}
    path = paths.core(namespace, "events") if namespace else paths.EVENTS
    try:
        await api.create(
            path,
            {
                "metadata": {"name": name, "labels": {names.MANAGED_BY: "healer"}},
                "involvedObject": involved | ({"namespace": namespace} if namespace else {}),
                "reason": event.reason,
                "type": "Warning" if event.is_a_warning else "Normal",
                "source": {"component": "healer"},
                "reportingComponent": "healer",
                "firstTimestamp": at,
                "count": 1,
                **latest,
            },
        )
    except ConflictError:
        if not namespace and (existing := await api.reads.find(f"{paths.EVENTS}/{name}", as_json)):
            await api.merge(f"{paths.EVENTS}/{name}", {"count": existing.get("count", 1) + 1, **latest})


async def warn_owners(api: WritingApi, decision: Decision, now: datetime) -> bool:
    """Put a Warning on the object and on each pod that is down. An installation may have no other voice."""
    message = f"{call_for_help(decision, now)}. {decision.next or ''}"
    occasion = notice_texts.occasion(decision, now)
    about = decision.finding.object
    warning = OwnEvent(about, "HealerNeedsAPerson", message, api.reads.now, occasion=occasion)
    events = [] if about.kind == "Pod" else [warning]
    for pod in decision.finding.harm.down[:_MOST_PODS]:
        namespace, name = pod.name.split("/", 1)
        events.append(warning._replace(about=Ref("Pod", name, pod.uid), namespace=namespace))
    try:
        async with asyncio.timeout(_WARNING_TAKES_UP_TO):
            await all_of(record_event(api, event) for event in events)
    except (HealerError, TimeoutError) as error:
        cause = str(error) or "The API server was too slow."
        structlog.get_logger().warning("could not record an Event", object=str(about), cause=cause)
        return False
    return True
