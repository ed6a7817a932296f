"""Putting together the gate for one plan, with the clients that it hands to the steps that it lets through."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from healer.execute.attempt import Clients
from healer.execute.gate import Gate
from healer.execute.lease import Lease
from healer.execute.state_writer import StateWriter
from healer.execute.writer import Writer
from healer.kube.sources import ATTACHMENTS
from healer.kube.writing import WritingApi
from healer.model.findings import Decision
from healer.model.objects import VolumeAttachment
from healer.observe.observer import Observer
from healer.observe.refresh import Refresher
from healer.plan.planner import Plan
from healer.tasks import SharedRead


def gate_for(
    plan: Plan,
    planned: Sequence[Decision],
    observer: Observer,
    lease: Lease,
    store: StateWriter,
    stop: asyncio.Event,
    *,
    can_wait: bool = False,
) -> Gate:
    reader = observer.reader.live()
    reader = replace(reader, api=replace(reader.api, can_wait=can_wait))
    api = WritingApi(reader.api, lease.check)
    names = {decision.finding.object.name for decision in planned}

    async def attachments() -> list[VolumeAttachment]:
        listing = await reader.read(ATTACHMENTS, lambda each: each.node in names or each.name in names)
        return listing.whole()

    clients = Clients(
        reader=reader,
        attachments=SharedRead(attachments, 0.5),
        stop=stop,
        writer=Writer(api, reader),
        clouds=observer.clouds,
        state=store,
        check_lease=lease.check,
    )
    return Gate(plan, clients, Refresher(replace(observer, reader=reader), plan.view, plan.policy))
