"""The names by which a cloud knows a machine."""

from msgspec import Struct

UNKNOWN_PLACE = "unknown-region"  # ends the scope of a machine whose providerID does not say where it is


class InstanceId(Struct, frozen=True, omit_defaults=True, gc=False):
    scope: str  # the cloud's name and a place, such as aws/REGION: one listing, and one source in the report
    key: str  # equal for all spellings of one machine's ID
    name: str
    scale_set: str | None = None

    @property
    def cloud(self) -> str:
        return cloud_of(self.scope)

    @property
    def member(self) -> str:
        """The instance number within a scale set."""
        return self.key.rsplit("/", 1)[-1]


def cloud_of(scope: str) -> str:
    return scope.split("/", 1)[0]


def can_be_listed(scope: str) -> bool:
    return not scope.endswith(f"/{UNKNOWN_PLACE}")


def short_name(name: str) -> str:
    """A node's name may carry a DNS suffix that the cloud's record lacks, or another one."""
    return name.lower().split(".")[0]
