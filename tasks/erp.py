"""A made-up ERP. Replace it with calls to yours.

It misbehaves for three orders, so that the sample shows a retry, a failure and a postponement.
"""

ORDER_LIMITS = {f"PC-{number}": 10_000 for number in range(7001, 7025)}

_TIMES_OUT_ONCE = "PC-7003"
_ALWAYS_DOWN = "PC-7005"
_STILL_UNLOADING = "PC-7002"


def order_limit(order: str, attempt: int) -> float | None:
    """The most that may be invoiced against a purchase order, or None if there is no such order."""
    if order == _ALWAYS_DOWN or (order == _TIMES_OUT_ONCE and attempt == 1):
        raise ConnectionError("The ERP did not answer")
    return ORDER_LIMITS.get(order)


def is_delivered(order: str, asked_before: bool) -> bool:
    return order != _STILL_UNLOADING or asked_before
