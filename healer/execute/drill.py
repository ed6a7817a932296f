"""A drill's writes. They leave nothing in healer's own namespace: no Lease, no state and no history."""

import asyncio
import contextlib
from collections.abc import Sequence

from healer.errors import NotFoundError
from healer.execute.audit_log import AuditLog
from healer.execute.event_queue import EventQueue
from healer.execute.lease import Lease
from healer.execute.runner import Runner
from healer.execute.state_writer import Change, StateWriter
from healer.execute.wiring import gate_for
from healer.kube.api import Api
from healer.kube.wire import Json, as_json
from healer.kube.writing import WritingApi
from healer.model.findings import Decision
from healer.model.state import State
from healer.observe.observer import Observer
from healer.plan.planner import Plan

_LEASE_TIMEOUT = 20.0  # longer than the Lease of a drill that was killed lasts


class _Unsaved(StateWriter):
    async def update(self, change: Change) -> State:
        return change(State())


async def take_steps(
    plan: Plan, planned: Sequence[Decision], observer: Observer, lease: Lease, stop: asyncio.Event
) -> list[Decision]:
    """Take them through the gate, as any others, and keep no record."""
    if not planned:
        return []
    events = EventQueue(observer.reader.api)
    audit_log = AuditLog(events, plan.request.asker)
    async with events.writing(stop), lease.shared(_LEASE_TIMEOUT):
        gate = gate_for(plan, planned, observer, lease, _Unsaved(observer.reader.api), stop)
        return [await Runner(decision, plan, gate, audit_log).run() for decision in planned]


async def create(api: Api, path: str, manifest: Json) -> Json:
    return as_json(await WritingApi(api).create(path, manifest))


async def delete(api: Api, path: str, manifest: Json) -> None:
    """Delete that very object of the collection, and no later one of its name."""
    metadata = manifest["metadata"]
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": metadata["uid"]}}
    with contextlib.suppress(NotFoundError):
        await WritingApi(api).request("DELETE", f"{path}/{metadata['name']}", options)


async def have_its_disk_deleted(api: Api, path: str, volume: Json) -> None:
    """Its StorageClass may say to keep the disk once the claim has gone."""
    metadata = volume["metadata"]
    patch = {"metadata": {"uid": metadata["uid"]}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}}
    with contextlib.suppress(NotFoundError):
        await WritingApi(api).merge(f"{path}/{metadata['name']}", patch)
