"""What a workbook's styles make of its numbers, alike in every kind of workbook."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from prefect_queue.spreadsheets.formats.formulas import Place
from prefect_queue.spreadsheets.formats.layout import Layout
from prefect_queue.spreadsheets.formats.number_formats import (
    currency_shown,
    only_seems_a_date,
    padding_literals,
    shows_percent,
    side_shown,
)

Style = TypeVar("Style")


class CellStyles(Generic[Style]):
    """The styles whose number format bears on what a cell holds. Most workbooks have none."""

    def __init__(self, codes: Mapping[Style, str]) -> None:
        """`codes` has each style's number format."""
        distinct = set(codes.values())  # Thousands of styles may share a few formats.
        padding = {code: literals for code in distinct if (literals := padding_literals(code))}
        sides = {code: side for code in distinct if (side := side_shown(code))}
        currencies = {code: currency for code in distinct if (currency := currency_shown(code))}
        self.only_currency = None
        if len(set(currencies.values())) == 1:  # No two formats differ, so no amount need be looked at.
            self.only_currency, currencies = currencies.popitem()[1], {}
        units = dict.fromkeys(filter(shows_percent, distinct), "%") | currencies
        false_dates = set(filter(only_seems_a_date, distinct))
        self.padding = {style: padding[code] for style, code in codes.items() if code in padding}
        self.sides = {style: sides[code] for style, code in codes.items() if code in sides}
        self.units = {style: units[code] for style, code in codes.items() if code in units}
        self.false_dates = {style for style, code in codes.items() if code in false_dates}
        self.of_amounts = {*self.sides, *self.units, *self.false_dates}
        self.all = {*self.padding, *self.of_amounts}

    def note(self, layout: Layout, place: Place, style: Style, number: float) -> None:
        """Records what its style makes of the number in a cell."""
        row, column = place
        if style in self.padding:
            layout.note_padding(row, column, self.padding[style])
        if style in self.sides:
            layout.sides.setdefault(column, {})[row] = self.sides[style]
        if style in self.units:
            layout.units.setdefault(column, {})[row] = self.units[style]
        if style in self.false_dates:
            layout.corrected[place] = int(number) if number.is_integer() else number
