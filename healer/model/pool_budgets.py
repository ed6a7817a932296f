"""A NodePool's disruption budgets, read as Karpenter reads them."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime

from healer.model.durations import parse_duration
from healer.model.objects import PoolBudget


def forbids_repair(budget: PoolBudget, now: datetime) -> bool:
    """A percentage rounds up, so only zero allows none. A budget that cannot be understood forbids, as in Karpenter."""
    return allowed_for("Unhealthy", [budget], 1, now) <= 0


def allowed_for(reason: str, budgets: Iterable[PoolBudget], nodes: int, now: datetime) -> int:
    """The smallest active budget, before the nodes that are NotReady or deleting are taken off it."""

    def allows(budget: PoolBudget) -> int:
        try:
            if (budget.reasons is not None and reason not in budget.reasons) or not _is_active(budget, now):
                return nodes
            number = int(budget.nodes.removesuffix("%"))
        except (ValueError, OverflowError):
            return 0
        return math.ceil(number * nodes / 100) if budget.nodes.endswith("%") else number

    return min(map(allows, tuple(budgets) or (PoolBudget(),)))


def _is_active(budget: PoolBudget, now: datetime) -> bool:
    if budget.schedule is None and budget.duration is None:
        return True
    from croniter import croniter  # late: few pools have a schedule

    earliest_start = now.astimezone(UTC) - parse_duration(budget.duration or "")
    return croniter(budget.schedule or "", earliest_start).get_next(datetime) <= now
