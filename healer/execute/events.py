"""Kubernetes Events for what healer does. A repeat raises the count of the Event that is there."""

import hashlib

from healer.errors import ConflictError
from healer.kube import paths, sources
from healer.kube.wire import as_json
from healer.kube.writing import WritingApi
from healer.model import names
from healer.model.durations import format_time
from healer.model.objects import Ref
from healer.model.text import shorten

_API_VERSIONS = {each.object_kind: f"{each.group}/v1".lstrip("/") for each in sources.ALL}


async def record_event(
    api: WritingApi, about: Ref, reason: str, message: str, *, warning: bool, namespace: str | None = None
) -> None:
    digest = hashlib.sha256(f"{about} {about.uid} {reason}".encode()).hexdigest()[:20]
    name, now = f"healer.{digest}", format_time(api.reads.now)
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
