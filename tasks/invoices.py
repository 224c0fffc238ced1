"""The checks on an invoice. Their messages reach Prefect's logs, so they name fields and never values."""

import re
from datetime import UTC, date, datetime

from prefect import task

from prefect_queue import QueueItem
from tasks import erp

VAT_RATES = (0, 0.04, 0.10, 0.21)
ROUNDING = 0.011


@task(task_run_name="check invoice {item.label}")
def check_invoice(item: QueueItem) -> list[str]:
    """What is wrong with the invoice on its face."""
    invoice = item.specific_content
    if blank := [field for field, value in invoice.items() if value is None]:
        return [f"The field {field} is blank" for field in blank]
    base, vat, total = invoice["base"], invoice["iva"], invoice["monto"]
    rules = {
        "The amount must be positive": total > 0,
        "The base and the VAT do not add up to the amount": abs(base + vat - total) < ROUNDING,
        "The VAT fits no legal rate": any(abs(base * rate - vat) < ROUNDING for rate in VAT_RATES),
        "The supplier's tax id is not valid": is_valid_cif(invoice["cif"]),
        "The date is in the future": date.fromisoformat(invoice["fecha"]) <= datetime.now(UTC).date(),
    }
    return [problem for problem, holds in rules.items() if not holds]


@task(task_run_name="match order {item.label}")
def match_order(item: QueueItem) -> list[str]:
    """How the invoice disagrees with its purchase order."""
    invoice = item.specific_content
    limit = erp.order_limit(invoice["pedido"], attempt=item.attempts)
    if limit is None:
        return ["The purchase order does not exist"]
    return ["The amount is more than the purchase order allows"] if invoice["monto"] > limit else []


@task(task_run_name="confirm delivery {item.label}")
def confirm_delivery(item: QueueItem) -> bool:
    return erp.is_delivered(item.specific_content["pedido"], asked_before=item.checkpoint is not None)


def is_valid_cif(cif: str) -> bool:
    """A Spanish company's tax id: a letter, seven digits, and a check digit or its letter."""
    if not re.fullmatch(r"[A-HJNP-SUVW][0-9]{7}[0-9A-J]", cif):
        return False
    digits = [int(digit) for digit in cif[1:8]]
    check = -(sum(digits[1::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[::2])) % 10
    return cif[8] in (str(check), "JABCDEFGHI"[check])
