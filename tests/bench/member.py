"""Who each machine of a fleet is. Everything follows from its number."""

import hashlib
import uuid
from dataclasses import dataclass

from tests.lab import arm
from tests.lab.ec2 import REGION

POOLS = ("general", "batch", "memory", "web")
CLUSTER = "prod"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Member:
    number: int
    cloud: str = "aws"

    @property
    def address(self) -> str:
        return f"10.{self.number >> 16}.{self.number >> 8 & 255}.{self.number & 255}"

    @property
    def name(self) -> str:
        if self.cloud == "azure":
            return f"aks-{self.claim_name}"
        return f"ip-{self.address.replace('.', '-')}.ec2.internal"

    @property
    def pool(self) -> str:
        return POOLS[self.number % len(POOLS)]

    @property
    def claim_name(self) -> str:
        return f"{self.pool}-{self.number:05x}"

    @property
    def zone(self) -> str:
        return REGION + "abc"[self.number % 3]

    @property
    def instance_id(self) -> str:
        if self.cloud == "azure":
            group = f"/subscriptions/{arm.SUBSCRIPTION}/resourceGroups/{arm.GROUP}"
            return f"{group}/providers/Microsoft.Compute/virtualMachines/{self.name}"
        return self.id_of("i")

    @property
    def provider_id(self) -> str:
        return f"azure://{self.instance_id}" if self.cloud == "azure" else f"aws:///{self.zone}/{self.instance_id}"

    def id_of(self, kind: str) -> str:
        return f"{kind}-0{digest(kind, self.number)[:16]}"

    def uuid_of(self, kind: str) -> str:
        return str(uuid.UUID(digest(kind, self.number)[:32]))
