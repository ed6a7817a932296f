"""Machines as the clouds know them."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from healer.model.instance_ids import InstanceId, short_name
from healer.model.providers import provider_of


class InstanceState(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    GONE = "gone"
    UNKNOWN = "unknown"
    NOT_FOUND = "not-found"  # only ever a cloud's raw answer; `proof` makes it gone or unknown


NO_STATE_GIVEN = "existing"  # an Instance's `detail`, where the cloud's answer does not say whether it runs


class Instance(Struct, frozen=True, omit_defaults=True, gc=False):
    id: InstanceId
    state: InstanceState
    detail: str  # the cloud's own word, or the error
    ending: bool = False
    launched: datetime | None = None
    zone: str | None = None
    size: str | None = None
    hostname: str | None = None
    karpenter: bool = False
    clusters: tuple[str, ...] = ()  # every cluster that its tags name
    pool: str | None = None
    claim: str | None = None
    auto_mode: bool = False
    via_machine_api: bool = False
    data_disks: int = 0  # counted on Azure alone
    restarted: datetime | None = None  # at the latest; EC2 moves `launched` instead
    stopped: datetime | None = None  # or began to end, where the cloud says when
    state_reason: str | None = None  # EC2's code and message
    profile: str | None = None  # the ARN of its instance profile
    vpc: str | None = None
    join_fault: str | None = None  # the code of a bootstrap that failed, where the cloud's record shows one
    node_name: str | None = None  # from a tag, which outlasts a terminated instance's hostname

    @property
    def started(self) -> datetime | None:
        return self.restarted or self.launched

    @property
    def exists(self) -> bool:
        return self.state in (InstanceState.RUNNING, InstanceState.STOPPED)

    def belongs_to(self, cluster: str | None) -> bool:
        return self.karpenter and not self.auto_mode and self.clusters == (cluster,)

    @property
    def is_ending_or_ended(self) -> bool:
        return self.ending or self.state is InstanceState.GONE

    @property
    def names(self) -> set[str]:
        return {short_name(name) for name in (self.id.name, self.hostname) if name}

    def bears(self, node_name: str) -> bool:
        return short_name(node_name) in self.names

    def describe(self) -> str:
        cloud = provider_of(self.id.scope).cloud_title
        if self.state is InstanceState.UNKNOWN:
            return f"{cloud} gave no usable answer for {self.id.name}: {self.detail}"
        if self.state is InstanceState.NOT_FOUND:
            return f"{cloud} does not know {self.id.name} ({self.detail})"
        return f"{cloud} reports {self.id.name} as {self.detail}"


class CloudView(Struct, frozen=True, omit_defaults=True):
    """How the listing of one region or resource group went."""

    error: str | None = None
    account_confirmed: bool = False
    answers_count: bool = False  # though the listing failed, a look-up can still prove a machine gone
