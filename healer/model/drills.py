"""What `healer drill` makes, and how that is told from everything else in a cluster."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from healer.model import names

_PREFIX = "healer-drill-"
_TWIN = "-twin"


@dataclass(frozen=True)
class Drill:
    id: str

    @property
    def namespace(self) -> str:
        return _PREFIX + self.id

    @property
    def pool(self) -> str:
        return _PREFIX + self.id

    @property
    def twins_pool(self) -> str:
        return self.pool + _TWIN

    @property
    def pools(self) -> tuple[str, str]:
        return self.pool, self.twins_pool

    @property
    def labels(self) -> dict[str, str]:
        return {names.DRILL: self.id}


def drill_that_made(name: str | None, labels: Mapping[str, str]) -> Drill | None:
    """A namespace or a NodePool is a drill's only if its name and its label both say so."""
    drill = Drill(labels.get(names.DRILL, ""))
    return drill if re.fullmatch("[0-9a-f]{8}", drill.id) and name in drill.pools else None


@dataclass(frozen=True, kw_only=True)
class DrillMachine:
    """The one machine that a drill may end, as the drill first saw it."""

    drill: Drill
    pool_uid: str  # from the answer to the drill's own request
    claim_uid: str
    node_uid: str
    pod_uid: str
