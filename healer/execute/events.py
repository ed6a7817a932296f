"""Kubernetes Events for what healer does. A repeat raises the count of the Event that is there."""

import hashlib
from datetime import datetime
from functools import partial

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
_API_VERSIONS = {each.object_kind: f"{each.group}/v1".lstrip("/") for each in sources.ALL}


async def record_event(
    api: WritingApi,
    about: Ref,
    reason: str,
    message: str,
    *,
    warning: bool,
    namespace: str | None = None,
    occasion: str = "",
) -> None:
    digest = hashlib.sha256(f"{about} {about.uid} {reason}{occasion}".encode()).hexdigest()[:20]
    name = f"healer.{digest}"
    now = format_time(api.reads.now)
    latest = {"message": shorten(message, 1000), "lastTimestamp": now}
    involved = {"apiVersion": _API_VERSIONS.get(about.kind), "kind": about.kind, "name": about.name, "uid": about.uid}
    path = paths.core(namespace, "events") if namespace else paths.EVENTS
    try:
        await api.create(
            path,
            {
                "metadata": {"name": name, "labels": {names.MANAGED_BY: "healer"}},
                "involvedObject": involved | ({"namespace": namespace} if namespace else {}),
                "reason": reason,
                "type": "Warning" if warning else "Normal",
                "source": {"component": "healer"},
                "reportingComponent": "healer",
                "firstTimestamp": now,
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
    warn = partial(record_event, api, reason="HealerNeedsAPerson", message=message, warning=True, occasion=occasion)
    pods = ((pod.name.split("/", 1), pod.uid) for pod in decision.finding.harm.down[:_MOST_PODS])
    try:
        await all_of(
            [
                *([] if decision.finding.object.kind == "Pod" else [warn(decision.finding.object)]),
                *(warn(Ref("Pod", name, uid), namespace=place) for (place, name), uid in pods),
            ]
        )
    except HealerError as error:
        structlog.get_logger().warning(
            "could not record an Event", object=str(decision.finding.object), cause=str(error)
        )
        return False
    return True
