"""Makes the table of one sheet from the rules' verdicts and the user's answers."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import pairwise

from prefect_queue.core.messages import Mention, Message
from prefect_queue.spreadsheets.faults import SpreadsheetError, either
from prefect_queue.spreadsheets.grid import Cell, Grid
from prefect_queue.spreadsheets.names import OPEN_END, Area, fold, words_of
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.result_names import result_runs
from prefect_queue.spreadsheets.table import words
from prefect_queue.spreadsheets.table.column_names import (
    Header,
    another_table,
    no_header,
    read_header,
    refuse_tables_side_by_side,
    what_is_hidden,
)
from prefect_queue.spreadsheets.table.groups import groups_in, headings_over_headers
from prefect_queue.spreadsheets.table.header import label
from prefect_queue.spreadsheets.table.kinds import VALUE, kind_of
from prefect_queue.spreadsheets.table.model import (
    FILTERED,
    GROUP,
    Column,
    Doubt,
    LeftOut,
    NotHere,
    Rule,
    Table,
    place_of,
)
from prefect_queue.spreadsheets.table.profile import Profile, Row
from prefect_queue.spreadsheets.table.rules import Rules
from prefect_queue.spreadsheets.table.suspects import Suspects
from prefect_queue.spreadsheets.table.unclear_headings import odd_headings

Verdicts = dict[int, Rule | Doubt]
_LEFT_OUT_KEPT = 100


def table_in(grid: Grid, options: ReadOptions, *, is_frame: bool = False) -> Table:
    header = read_header(grid, options, is_first=is_frame)
    if not options.range:
        refuse_tables_side_by_side(grid, header)
    return _Body(grid, header, options, is_frame).table()


class _Body:
    def __init__(self, grid: Grid, header: Header, options: ReadOptions, is_frame: bool) -> None:
        self._grid, self._header, self._options = grid, header, options
        area = options.area()
        self._bounded = is_frame or (area is not None and area.bottom != OPEN_END)
        self._indexes = range(header.start, len(grid.rows))
        self._places(options.named_columns())  # Refuses a name that no column has.
        self._keys = self._places(options.reference_columns())
        if options.reference is None:
            self._keys = [place for place, pair in enumerate(header.names) if fold(pair[0]) == "reference"]
        self._lines = self._places(options.line_columns())
        self._kept = self._answered("keep_rows")
        self._unusual: set[int] = set()

    def table(self) -> Table:
        grid, header = self._grid, self._header
        if not self._indexes and (top := header.lines.start) > 1:
            # Sorted by a number, the header comes last. The details over an empty export are unlike each other.
            above = Profile(grid, 0, self._keys)
            if above.shape(top - 1) in map(above.shape, range(top - 1)):
                _refuse_data_above(above, header)
        verdicts, groups = self._verdicts_and_groups()
        skipped = self._skipped(groups)
        for head in skipped.keys() - verdicts.keys():
            lines = (i for i in self._lines_below(head) if i not in skipped and i not in self._kept)
            verdicts |= {index: Doubt.HEADLESS for index in lines if index not in verdicts}
        verdicts = (
            dict.fromkeys(self._rest_of_skipped_items(skipped, groups), Doubt.PARTLY_SKIPPED) | verdicts
        )
        verdicts |= dict.fromkeys(self._notes_among_rows(verdicts, skipped), Doubt.NOTE)
        left_out = dict.fromkeys(range(header.lines.start), Rule.ABOVE_HEADER) | skipped
        left_out |= {index: rule for index, rule in verdicts.items() if isinstance(rule, Rule)}
        hidden = self._hidden(left_out)
        if self._options.hidden == "skip":
            left_out |= dict.fromkeys(hidden, Rule.HIDDEN)
        data = [index for index in self._indexes if index not in left_out]

        names = [name for name, _ in header.names]
        filtered = self._filtered(sorted(i for i, rule in left_out.items() if rule in FILTERED), groups)
        left_out_cells = {
            (grid.name, grid.rows[index]): dict(zip(names, grid.row(index), strict=True))
            for index in sorted(left_out)[:_LEFT_OUT_KEPT]
        }
        header_row = grid.rows[header.start - 1] if header.lines else None
        table = Table(grid.name, grid.all_text, header_row, [grid.rows[i] for i in data], self._columns(data))
        table.short_names_row = grid.rows[header.main_line] if header.lines else None
        table.encoding, table.hidden_rows = grid.encoding, grid.hidden_rows
        table.only_currency = grid.only_currency
        table.left_out_cells, table.filtered = left_out_cells, filtered
        table.left_out = [LeftOut(grid.name, grid.rows[index], left_out[index]) for index in sorted(left_out)]
        if groups:
            table.groups = replace(groups, cells=[groups.cells[index] for index in data])
            if not self._uses(groups.name):
                table.notes.append(f"The rows are in groups, and no field holds their names ({groups.name}).")
        if shown := what_is_hidden(grid, [grid.rows[index] for index in hidden if index not in left_out]):
            table.notes.append(f"{shown} Hidden cells were read like the others.")
        self._add_doubts(table, data, verdicts)
        return table

    def _verdicts_and_groups(self) -> tuple[Verdicts, Column | None]:
        """The verdicts on the rows that the user has not kept, and the name of each row's group."""
        grid, header = self._grid, self._header
        verdicts = self._verdicts() if self._indexes else {}
        verdicts = {index: verdict for index, verdict in verdicts.items() if index not in self._kept}
        verdicts |= dict.fromkeys(headings_over_headers(grid, header, verdicts), Rule.GROUP_NAME)
        verdicts |= dict.fromkeys(odd_headings(grid, verdicts), Doubt.NOTE)
        groups = groups_in(grid, header, verdicts, self._kept)
        if groups is None:  # A title above only some rows can mean "already paid".
            verdicts |= {i: Doubt.TITLE for i, verdict in verdicts.items() if verdict is Rule.GROUP_NAME}
            return verdicts, None
        if self._uses(groups.column.name):
            verdicts |= dict.fromkeys(groups.unclear_headings, Doubt.UNLIKE)
            verdicts |= {index: Doubt.GROUPLESS for index in groups.unsure if index not in self._kept}
        return verdicts, groups.column

    def _uses(self, column: str) -> bool:
        options = self._options
        named = [*options.named_columns(), *(name for name, _ in options.skip_patterns())]
        return not options.fields or fold(column) in map(fold, named)

    def _filtered(self, indexes: list[int], groups: Column | None) -> Table | None:
        if not (indexes and self._keys):
            return None
        grid, columns, keys = self._grid, list(self._grid.columns.items()), []
        for place in self._keys:
            (number, cells), (name, short_name) = columns[place], self._header.names[place]
            keys.append(Column(number, name, [cells[index] for index in indexes], short_name))
        own_groups = groups and replace(groups, cells=[groups.cells[index] for index in indexes])
        return Table(grid.name, grid.all_text, None, [grid.rows[i] for i in indexes], keys, own_groups)

    def _add_doubts(self, table: Table, data: list[int], verdicts: Verdicts) -> None:
        grid = self._grid
        notable = verdicts.keys() | (self._unusual - self._kept)
        for position, index in enumerate(data):
            if index not in notable:
                continue
            if isinstance(doubt := verdicts.get(index), Doubt):
                table.doubts[position] = self._question(doubt, grid.rows[index])
            else:
                table.unusual.append(position)
        if grid.field_counts and not self._options.range:
            table.doubts |= _too_long(grid, table)
            self._doubt_the_short_line(table, data)

    def _doubt_the_short_line(self, table: Table, data: list[int]) -> None:
        """Several short lines only leave off their last fields. A single one may lack any."""
        counts, width = _field_counts(self._grid, table)
        short = [position for position, count in enumerate(counts) if count < width]
        if len(short) != 1:
            return
        position, row = short[0], table.rows[short[0]]
        if self._grid.cut_short and row == len(self._grid.field_counts):
            table.doubts[position] = "has fewer fields than the other rows; the file may be truncated"
        elif len(counts) > 2 and data[position] not in self._kept and _could_have_slipped(table, position):
            table.doubts.setdefault(position, self._question(Doubt.SHORT, row))

    def _places(self, names: list[str]) -> list[int]:
        """The names of groups have no place among the columns, unless a header says so."""
        known = {fold(name) for pair in self._header.names for name in pair}
        names = [name for name in names if fold(name) != GROUP or GROUP in known]
        return [place_of(name, self._header.names, self._grid.name) for name in names]

    def _verdicts(self) -> Verdicts:
        header, lines = self._header, self._lines
        own = self._own_places({*self._keys, *lines})
        columns = list(self._grid.columns.items())
        grid = replace(self._grid, columns=dict(columns[place] for place in own))
        profile = Profile(grid, header.start, list(map(own.index, self._keys)))
        suspects = Suspects(profile, header.lines)
        if above := suspects.table_above(self._options.named_columns()):
            raise self._table_above(above)
        _refuse_data_above(profile, header)
        answered = self._kept | self._answered("skip_rows")
        if not self._bounded and (index := suspects.second_table(answered)) is not None:
            raise self._second_table(index)
        naming = profile.columns[profile.naming[0]]
        thin = {i for i in suspects.indexes if profile.sizes[i] < profile.usual_size or naming[i] is None}
        self._unusual = suspects.labelled | thin
        titles = [header.titles[place] for place in own]
        return Rules(profile, suspects, titles, list(map(own.index, lines)), bounded=self._bounded).verdicts()

    def _notes_among_rows(self, verdicts: Verdicts, skipped: dict[int, Rule]) -> Iterator[int]:
        """A note between rows can mean "already paid" too, unless it is only the foot of a page."""
        if self._bounded or Rule.REMARK not in verdicts.values():
            return
        data = [i for i in self._indexes if not (i in skipped or isinstance(verdicts.get(i), Rule))]
        for between in (range(above + 1, below) for above, below in pairwise(data) if below > above + 1):
            ends_page = Rule.REPEATED_HEADER in map(verdicts.get, between)
            for index in (i for i in between if verdicts.get(i) is Rule.REMARK):
                texts = [fold(cell) for cell in self._grid.row(index) if type(cell) is str]
                if words.is_note(texts, ends_page=ends_page):
                    yield index

    def _own_places(self, needed: set[int]) -> list[int]:
        """Without the results that an export added, so that a copy's rows are judged as the original's were."""
        columns = list(self._grid.columns.values())
        runs = result_runs([name for name, _ in self._header.names], columns, self._header.start)
        own = [place for place in range(len(columns)) if not any(place in run for run in runs)]
        rows = zip(*(columns[place] for place in own), strict=True)
        can_tell = runs and own and needed.issubset(own) and all(row.count(None) < len(row) for row in rows)
        return own if can_tell else list(range(len(columns)))

    def _table_above(self, indexes: range) -> SpreadsheetError:
        first, row = self._area(indexes.start, indexes[-1]), self._grid.rows[self._header.lines.start]
        second = Mention("range", str(first._replace(top=row, bottom=OPEN_END)))
        both = Mention("range", str(first._replace(bottom=OPEN_END)))
        return another_table(
            self._grid, f"row {row}", first, " The second is ", second, ", and both as one ", both, "."
        )

    def _second_table(self, index: int) -> SpreadsheetError:
        first, row = self._area(self._header.lines.start, index - 1), self._grid.rows[index]
        otherwise = Message(" If that row is one of this table's, give ", self._answer("keep_rows", row), ".")
        return another_table(self._grid, f"row {row}", first, otherwise)

    def _area(self, first: int, last: int) -> Area:
        grid = self._grid
        return Area(grid.rows[first], min(grid.columns), grid.rows[last], max(grid.columns))

    def _answered(self, option: str) -> set[int]:
        rows, name = self._grid.rows, fold(self._grid.name)
        spans = [span for sheet, span in self._options.answered_rows(option) if sheet in (None, name)]
        return {
            i for span in spans for i in range(bisect_left(rows, span.start), bisect_left(rows, span.stop))
        }

    def _skipped(self, groups: Column | None) -> dict[int, Rule]:
        skipped: dict[int, Rule] = {}
        for name, wanted in self._options.skip_patterns():
            if groups and fold(name) == fold(groups.name):
                cells = groups.cells
            else:
                cells = list(self._grid.columns.values())[place_of(name, self._header.names, self._grid.name)]
            wanted = fold(wanted).replace("[", "[[]")
            matches = {cell for cell in set(cells) if fnmatchcase(fold(label(cell)), wanted)}
            rows = [i for i in self._indexes if cells[i] in matches and i not in self._kept]
            if fold(name) not in map(fold, self._options.line_columns()):  # It speaks for the whole item.
                rows += [i for head in rows for i in self._lines_below(head) if i not in self._kept]
            skipped |= dict.fromkeys(rows, Rule.SKIP_WHERE)
        return skipped | {i: Rule.SKIP_ROWS for i in self._answered("skip_rows") if i in self._indexes}

    def _rest_of_skipped_items(self, skipped: dict[int, Rule], groups: Column | None) -> Iterator[int]:
        """A mark such as "paid" may be typed on one of an item's rows, and mean that line or all of them."""
        if not (self._lines and self._keys):
            return
        columns = list(self._grid.columns.values())
        keys = [columns[place] for place in self._keys] + ([groups.cells] if groups else [])
        matched = [index for index, rule in skipped.items() if rule is Rule.SKIP_WHERE]
        for place in set(self._places([name for name, _ in self._options.skip_patterns()])) - {*self._lines}:
            marks = columns[place]
            # A mark that only says "total" is about its own row.
            marked = (
                i for i in matched if marks[i] is not None and not words.says_only_total(fold(str(marks[i])))
            )
            heads = (self._head_of(index, keys[0]) for index in marked)
            items = {tuple(key[head] for key in keys) for head in heads if keys[0][head] is not None}
            blank = (
                i for i in self._indexes if marks[i] is None and i not in skipped and i not in self._kept
            )
            yield from (index for index in blank if tuple(key[index] for key in keys) in items)

    def _head_of(self, index: int, references: list[Cell]) -> int:
        """A line or a total may leave its reference to a row above. A page's foot has no amount."""
        kinds = [kind_of(self._grid.row(index)[place]) for place in self._lines]
        if None in kinds and VALUE not in kinds:
            return index
        above = (i for i in range(index - 1, self._indexes.start - 1, -1) if references[i] is not None)
        head = next(above, index)
        if references[index] is None:
            return head
        named = words.beside_total(fold(str(references[index])))
        return head if named is not None and named <= words_of(fold(str(references[head]))) else index

    def _lines_below(self, head: int) -> Iterator[int]:
        """The rows that rely on this one for their item's other columns, such as its supplier."""
        if not self._lines:
            return
        first = self._grid.row(head)
        others = [place for place in range(len(first)) if place not in (*self._keys, *self._lines)]
        has_key = any(first[place] is not None for place in self._keys)
        has_others = any(first[place] is not None for place in others)
        if not (has_key and has_others):
            return  # A page's foot heads no item, and nor does one more line.
        for index in range(head + 1, self._indexes.stop):
            row = self._grid.row(index)
            is_same_item = all(row[key] in (None, first[key]) for key in self._keys)
            if not is_same_item or any(row[place] is not None for place in others):
                return
            yield index

    def _hidden(self, left_out: dict[int, Rule]) -> list[int]:
        grid = self._grid
        if not grid.hidden_rows:
            return []
        hidden = [i for i in self._indexes if grid.rows[i] in grid.hidden_rows and i not in left_out]
        if hidden and self._options.hidden is None:
            what = what_is_hidden(grid, [grid.rows[index] for index in hidden])
            raise SpreadsheetError.saying(
                f"{what} Say what to do with hidden and filtered-out rows: ",
                either("hidden", "include", "skip"),
                ".",
            )
        return hidden

    def _columns(self, data: list[int]) -> list[Column]:
        grid, columns = self._grid, []
        unbroken = bool(data) and data[-1] - data[0] == len(data) - 1
        linked = {number for _, number in grid.links}
        merged = self._merged(data)
        for place, (number, cells) in enumerate(grid.columns.items()):
            kept = cells[data[0] : data[-1] + 1] if unbroken else [cells[index] for index in data]
            if self._header.titles[place] or place in self._keys or any(cell is not None for cell in kept):
                name, short_name = self._header.names[place]
                links = self._links(number, data) if number in linked else []
                shown = (self._of_rows(each.get(number), data) for each in (grid.sides, grid.units))
                columns.append(Column(number, name, kept, short_name, links, merged[number], *shown))
            cells.clear()
        if not columns:
            raise NotHere(f"{grid.name} has no table.")
        return columns

    def _links(self, number: int, data: list[int]) -> list[str | None]:
        grid = self._grid
        links = [grid.links.get((grid.rows[index], number)) for index in data]
        return links if any(links) else []

    def _of_rows(self, by_row: dict[int, str] | None, data: list[int]) -> dict[int, str]:
        if not by_row:
            return {}
        rows = (self._grid.rows[index] for index in data)
        return {position: by_row[row] for position, row in enumerate(rows) if row in by_row}

    def _merged(self, data: list[int]) -> dict[int, list[range]]:
        """Under each column's number, the positions in `data` that each of its merged cells covers."""
        merged, row_of, numbers = defaultdict(list), self._grid.rows.__getitem__, sorted(self._grid.columns)
        for area in self._grid.merged_down:
            start = bisect_left(data, area.top, key=row_of)
            covered = range(start, bisect_left(data, area.bottom + 1, key=row_of))
            if len(covered) > 1:
                for number in numbers[bisect_left(numbers, area.left) : bisect_left(numbers, area.right + 1)]:
                    merged[number].append(covered)
        return merged

    def _answer(self, option: str, row: int) -> Mention:
        return self._options.about_row(option, self._grid.name, row)

    def _question(self, doubt: Doubt, row: int) -> Message:
        others: dict[Doubt, tuple[str | Mention, ...]] = {
            Doubt.HEADER: (", or join it with ", Mention("header_rows", len(self._header.lines) + 1)),
            Doubt.CONTINUATION: (", or join such rows with ", Mention("lines")),
        }
        return Message(
            f"{doubt.value}; leave it out with ",
            self._answer("skip_rows", row),
            ", queue it with ",
            self._answer("keep_rows", row),
            *others.get(doubt, (", or leave out its like in every file with ", Mention("skip_where"))),
        )


def _refuse_data_above(profile: Profile, header: Header) -> None:
    """A sort that takes the header along leaves rows right above it."""
    top = header.lines.start
    for row in map(profile.row, range(top)):
        if row.misfits or any(words.FOOTER.match(entry.text) for entry in row.entries):
            continue
        is_whole = (row.codes or row.dates) and row.numbers and not row.is_thin
        touches_header = profile.grid.rows[top] - profile.grid.rows[row.index] == 1
        if is_whole or (touches_header and _could_be_data(row, profile.usual_size)):
            hint = f" If row {profile.grid.rows[top]} is the header, and was sorted in among the rows, move it up."
            raise NotHere.saying(no_header(profile.grid).message, hint)


def _could_be_data(row: Row, usual_size: int) -> bool:
    is_filled = 2 * len(row.entries) > max(usual_size, 2)
    has_value = row.codes or row.dates or row.numbers or any("@" in entry.text for entry in row.entries)
    return bool(is_filled and has_value) and not row.says_total_or_balance


def _could_have_slipped(table: Table, position: int) -> bool:
    """Whether a row's last value would also suit the next column, as an amount does not suit one of notes."""
    pairs = reversed(list(pairwise(column.cells for column in table.columns)))
    own, following = next((pair for pair in pairs if pair[0][position] is not None), ([], []))
    kinds = {kind_of(cell) == VALUE for cell in set(following) - {None}}
    return bool(kinds) and (kind_of(own[position]) == VALUE) in kinds


def _field_counts(grid: Grid, table: Table) -> tuple[list[int], int]:
    """How many fields each line of data has, and how many it should have."""
    counts = [grid.field_counts[row - 1] for row in table.rows]
    return counts, grid.field_counts[table.header_row - 1] if table.header_row else max(counts, default=0)


def _too_long(grid: Grid, table: Table) -> dict[int, str]:
    """Lines of a text file whose values have slipped past the last column."""
    counts, width = _field_counts(grid, table)
    if not counts:
        return {}
    usual = Counter(counts).most_common(1)[0][0]
    beyond = [column.cells for column in table.columns if column.number > width]
    slipped = "has more fields than the header; a value that holds the separator needs quotation marks"
    doubts = {
        index: slipped
        for index, count in enumerate(counts)
        if count > width and (count > usual or any(cells[index] is not None for cells in beyond))
    }
    if doubts:
        table.columns = [column for column in table.columns if column.number <= width]
    return doubts
