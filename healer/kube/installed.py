"""What `healer status` reads of an installation."""

from dataclasses import dataclass
from datetime import datetime

from healer.kube.api import Json
from healer.kube.leases import ACTOR, LEADER, read_lease
from healer.kube.reader import Reader
from healer.kube.state import StateStore, Stored
from healer.model import names
from healer.model.crds import Crd
from healer.model.objects import Node


@dataclass(frozen=True)
class Installed:
    stored: Stored
    nodes: list[Node]
    claim_crd: Crd | None
    leader: Json | None
    actor: Json | None
    now: datetime


async def read_installed(reader: Reader, namespace: str) -> Installed:
    return Installed(
        await StateStore(reader.api, namespace).load(),
        (await reader.nodes()).items,
        await reader.crd(names.CLAIM_CRD),
        await read_lease(reader.api, namespace, LEADER),
        await read_lease(reader.api, namespace, ACTOR),
        reader.api.now,
    )
