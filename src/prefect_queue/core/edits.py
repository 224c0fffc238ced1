"""What a person must hear before correcting an item, or adding one by hand."""

import re
from typing import Any

from prefect_queue.core.items import QueueItem

_ANY_NUMBER = r"-?[\d.,]+"


def risk_of_second_item(item: QueueItem, content: dict[str, Any]) -> str | None:
    """A warning, if the new content changes a value that the reference seems made of."""
    for field, value in item.specific_content.items():
        if value and content.get(field) != value and _is_in_reference(value, item):
            return (
                f"The reference stays {item.label}, so a row with the new {field} would become a second item. "
                "To avoid that, cancel this one and dispatch the corrected row."
            )
    return None


def risk_of_skipped_work(item: QueueItem) -> str | None:
    """Without the checkpoint a step would be done twice, so it stays, and only a person knows what it covers."""
    if item.checkpoint is None:
        return None
    return "It keeps its checkpoint, so its handler may skip what it did with the earlier content."


def is_made_otherwise(reference: str, content: dict[str, Any], example: QueueItem) -> bool:
    """Whether the example's reference is made of its fields, and this one is not, or in another way."""
    successors = _successors(example, content)
    for values in successors.values():
        if values and all(_lacks_number(reference, value) for value in values):
            return True
    if not any(any(values) for values in successors.values()):
        return False
    return not re.fullmatch(_reference_pattern(example.reference or "", successors), reference)


def _successors(example: QueueItem, content: dict[str, Any]) -> dict[Any, list[Any]]:
    """For each value in the example's reference, what the new content has in the same fields.

    There are several where two fields agree by chance, as a customer and its payer do, and none where the
    field is left blank.
    """
    successors: dict[Any, list[Any]] = {}
    for field, old in example.specific_content.items():
        if old and _is_in_reference(old, example):
            values = successors.setdefault(old, [])
            if (new := content.get(field)) not in (None, ""):
                values.append(new)
    return successors


def _reference_pattern(example: str, successors: dict[Any, list[Any]]) -> str:
    """The example's reference, with a successor in the place of each text, and any number for its digits."""
    texts = {
        old: "|".join(re.escape(str(new).strip()) for new in values) or ".*"
        for old, values in successors.items()
        if isinstance(old, str)
    }
    longest_first = sorted(texts, key=len, reverse=True)
    # Other digits, such as a period's or an amount's, differ from item to item.
    variable = "|".join([*map(_text_pattern, longest_first), r"\d+(?:[.,]\d+)*"])
    pieces = re.split(f"({variable})", example)  # Fixed and variable pieces alternate.
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [f"(?:{texts.get(piece, _ANY_NUMBER)})" for piece in pieces[1::2]]
    return "".join(pieces)


def _lacks_number(reference: str, value: Any) -> bool:
    return isinstance(value, int | float) and not re.search(_number_pattern(value), reference)


def _is_in_reference(value: Any, item: QueueItem) -> bool:
    reference = item.reference or ""
    if isinstance(value, str):
        return bool(re.search(_text_pattern(value), reference))
    if type(value) not in (int, float):
        return False
    # A number is sought only in what the texts leave, or an amount of 120 would be found in F-120.
    texts = [text for text in item.specific_content.values() if isinstance(text, str)]
    for text in sorted(texts, key=len, reverse=True):
        if text in reference and text not in ("", str(value)):
            reference = re.sub(_text_pattern(text), "|", reference)
    if len(str(abs(value))) == 1 and any(map(str.isalpha, reference)):  # Or any 1 would be found in row-a5-1.
        return False
    return bool(re.search(_number_pattern(value), reference))


def _text_pattern(text: str) -> str:
    """Whole words, but digits may follow a series, as in A1001."""
    neighbour = r"\d" if len(text) > 1 and text.isdigit() else r"[^\W_]"
    return f"(?<!{neighbour}){re.escape(text)}(?!{neighbour})"


def _number_pattern(number: float) -> str:
    """A reference keeps the file's spelling, such as 0017 or 1.500,20."""
    whole, _, fraction = str(abs(number)).partition(".")
    digits = r"[.,'\s]?".join(whole)
    decimals = f"[.,]{fraction}0*" if fraction.strip("0") else ""
    return rf"(?<!\d)0*{digits}{decimals}(?!\d)"
