"""Kubernetes' quantities, such as 500m or 16Gi, as whole thousandths."""

import math
import re
from decimal import Decimal

_QUANTITY = re.compile(
    r"\+?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})(?:[eE]([+-]?[0-9]{1,2})|([numkMGTPE]|[KMGTPE]i))?"
)
_POWERS = {"n": -3, "u": -2, "m": -1, "": 0, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}
_LARGEST = 2**63 - 1  # which every encoder can hold
_BYTES = ("memory", "ephemeral-storage", "hugepages-")


def thousandths(quantity: str) -> int | None:
    """Return None for what is no quantity."""
    found = _QUANTITY.fullmatch(quantity)
    if found is None:
        return None
    unit = found[3] or ""
    base = Decimal(1024 if unit.endswith("i") else 1000)
    amount = Decimal(found[1]).scaleb(int(found[2] or 0)) * base ** _POWERS[unit[:1]]
    return min(math.ceil(amount * 1000), _LARGEST)


def show(resource: str, amount: int) -> str:
    if amount % 1000:
        return f"{amount}m"
    whole = amount // 1000
    if not resource.startswith(_BYTES) or whole < 2**20:
        return str(whole)
    return f"{whole // 2**30}Gi" if whole % 2**30 == 0 else f"{whole // 2**20}Mi"
