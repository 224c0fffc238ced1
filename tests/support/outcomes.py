"""A handler that meets every outcome, by the item's reference."""

from datetime import timedelta

from prefect_queue import BusinessError, Postpone

OUTCOMES = ["good", "wrong", "broken", "early"]


def decide(item):
    if item.reference == "wrong":
        raise BusinessError("No such supplier")
    if item.reference == "broken":
        raise ConnectionError("The ERP is down")
    if item.reference == "early":
        raise Postpone(timedelta(hours=1))
    return {"seen": item.specific_content}
