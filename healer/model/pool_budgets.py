"""A NodePool's disruption budgets, read as Karpenter reads them."""

import re
from datetime import UTC, datetime

from healer.model.durations import parse_duration
from healer.model.objects import PoolBudget


def forbids_repair(budget: PoolBudget, now: datetime) -> bool:
    """A percentage rounds up, so only zero allows none. A budget that cannot be understood forbids, as in Karpenter."""
    if budget.reasons is not None and "Unhealthy" not in budget.reasons:
        return False
    try:
        return _is_active(budget, now) and not re.fullmatch(r"0*[1-9][0-9]*%?", budget.nodes)
    except (ValueError, OverflowError):
        return True


def _is_active(budget: PoolBudget, now: datetime) -> bool:
    if budget.schedule is None and budget.duration is None:
        return True
    from croniter import croniter  # late: few pools have a schedule

    earliest_start = now.astimezone(UTC) - parse_duration(budget.duration or "")
    return croniter(budget.schedule or "", earliest_start).get_next(datetime) <= now
