"""Asking once: what a queue remembers of a file, and how that meets the options given for the next."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from prefect_queue.core.messages import Command, Mention, Message
from prefect_queue.core.queues import Remembered
from prefect_queue.spreadsheets.faults import SpreadsheetError, either, listed
from prefect_queue.spreadsheets.formats import Source, open_book
from prefect_queue.spreadsheets.models import RowModel
from prefect_queue.spreadsheets.names import fold, squeezed
from prefect_queue.spreadsheets.options import EVERY_SHEET, ReadOptions
from prefect_queue.spreadsheets.outcomes import without_outcomes
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.table import Column, NotHere, Table, find_table
from prefect_queue.spreadsheets.values.dates import ORDERS, is_date, read_date
from prefect_queue.spreadsheets.values.numbers import MARKS, is_identifier, read_number
from prefect_queue.spreadsheets.values.usual_type import names_amounts, names_period

_FIND_THE_HEADER = ("encoding", "separator", "header", "header_rows")
_SHAPE_THE_TABLE = (*_FIND_THE_HEADER, "sheet", "reference", "fields", "lines", "skip_where", "hidden")
NAME_A_COLUMN = ("priority", "deadline", "defer_until", "files")
_CHANGE_THE_WORK = ("fields", "lines", "skip_where", *NAME_A_COLUMN)
SPELLINGS = ("decimal", "date_order")
_REMEMBERED = (*_SHAPE_THE_TABLE, *NAME_A_COLUMN, "types", *SPELLINGS, "negative")
_TELL_THEMSELVES = ("utf-8", "utf-16", "utf-32")
"""The last two are read only with a byte-order mark."""
_MOST_TRIED = 5


class Recall(NamedTuple):
    """A source's table, and the options in force for it."""

    file: str
    table: Table
    options: ReadOptions
    entry: Remembered | None = None
    similar: Remembered | None = None
    """Without an entry: one that differs more, but most of whose columns the file has."""

    @property
    def columns(self) -> list[str]:
        return [column.name for column in without_outcomes(self.table).columns]

    @property
    def new_columns(self) -> list[str]:
        known = set(map(fold, self.entry.columns if self.entry else self.columns))
        return [name for name in self.columns if fold(name) not in known]

    @property
    def gone_columns(self) -> list[str]:
        earlier, present = self.entry or self.similar, set(map(fold, self.columns))
        return [name for name in earlier.columns if fold(name) not in present] if earlier else []


def recall(entries: list[Remembered], source: Source, given: ReadOptions, queue_name: str = "") -> Recall:
    """Finds the table, and fills in the options from the entry that has its columns, give or take a third."""
    found = _first_match(entries, source, given)
    entry = entry_for(entries, found.columns)
    if entry is None:
        return _with_similar(entries, source, found)
    remembered = _fitted(entry.options, found.table, given)
    if of_new_columns := _said_of(found._replace(entry=entry).new_columns, entries, found):
        own = ReadOptions(skip_where=remembered.get("skip_where", ()))
        remembered = of_new_columns | remembered | {"skip_where": _merged(of_new_columns, own).skip_where}
    if given.model and _only_respells(entry):
        del remembered["fields"]
    if remembered.get("reference") is False and found._replace(entry=entry).gone_columns:
        del remembered["reference"]  # Rows that are known by their content are other rows now, so ask again.
    # A header that was found proves these, but not the encoding, since most headers read alike in any.
    encoding = remembered.get("encoding", found.options.encoding)
    remembered |= {name: getattr(found.options, name) for name in _FIND_THE_HEADER} | {"encoding": encoding}
    options = _merged(remembered, given)
    if any(getattr(options, name) != getattr(found.options, name) for name in _SHAPE_THE_TABLE):
        try:
            found = _find(source, options)
        except NotHere as error:
            hint = f" It was read as the queue remembers from {entry.file}. To start afresh, run "
            forget = Command(("forget", queue_name, str(entry.id)))
            raise NotHere(Message(error.message, hint, forget), error.option) from None
    return found._replace(options=options, entry=entry)


def _said_of(columns: list[str], entries: list[Remembered], found: Recall) -> dict[str, Any]:
    """How the sets that are like the file skip and schedule by these of its columns. The latest set decides."""
    names, said = set(map(fold, columns)), dict[str, Any]()
    alike = (each for each in entries if has_most_of(each, found.columns))
    for options in reversed([_merged(entry.options, ReadOptions()) for entry in alike] if names else []):
        said |= {
            name: column for name in NAME_A_COLUMN if fold(column := getattr(options, name) or "") in names
        }
        if skipped := [
            f"{column}={text}" for column, text in options.skip_patterns() if fold(column) in names
        ]:
            said["skip_where"] = list(dict.fromkeys([*said.get("skip_where", ()), *skipped]))
    return said


def _with_similar(entries: list[Remembered], source: Source, found: Recall) -> Recall:
    """A report whose layout has changed a lot is still skipped and scheduled by the columns that it has kept."""
    if (similar := next((entry for entry in entries if has_most_of(entry, found.columns)), None)) is None:
        return found
    options = _merged(_said_of(found.columns, entries, found), found.options)
    if options.skip_where != found.options.skip_where:
        found = _find(source, options)
    return found._replace(options=options, similar=similar)


def has_most_of(entry: Remembered, columns: list[str]) -> bool:
    return 2 * len({*map(fold, columns)}.intersection(map(fold, entry.columns))) > len(entry.columns)


def _only_respells(entry: Remembered) -> bool:
    """Whether its fields are all the columns, as a model spells them. The model itself also takes new ones."""
    fields = entry.options.get("fields")
    if not isinstance(fields, dict) or not set(entry.columns) <= set(fields.values()):
        return False
    return all(squeezed(name) == squeezed(column) for name, column in fields.items())


def _first_match(entries: list[Remembered], source: Source, given: ReadOptions) -> Recall:
    """The columns cannot be known before some options are, so the likely ones are tried. Usually the first is it."""
    ways = [_merged(entry.options, given) for entry in entries[:1] if entry.options.get("header", True)]
    ways.append(given)
    for entry in entries:
        way = _merged(
            {name: value for name, value in entry.options.items() if name in _FIND_THE_HEADER}, given
        )
        ways += [] if way in ways or len(ways) == _MOST_TRIED else [way]
    plain: Recall | SpreadsheetError | None = None
    answered: SpreadsheetError | None = None
    for way in ways:
        if way.header != given.header and not asks_for(plain, "header"):
            continue  # Without a header, any file of that width would match.
        try:
            found = _find(source, way)
        except SpreadsheetError as error:
            if way is given:
                plain = error
            elif any(asks_for(plain, name) for name in way.to_json()):
                answered = answered or error
            continue
        if entry_for(entries, found.columns):
            return found
        plain = found if way is given else plain
    if isinstance(plain, Recall):
        return plain
    assert plain is not None
    raise answered or plain


def asks_for(outcome: object, option: str) -> bool:
    parts = outcome.message.parts if isinstance(outcome, SpreadsheetError) else ()
    return any(isinstance(part, Mention) and part.option == option for part in parts)


def _find(source: Source, options: ReadOptions) -> Recall:
    with open_book(source, options) as book:
        return Recall(book.file, find_table(book, options), options)


def entry_for(entries: list[Remembered], columns: list[str]) -> Remembered | None:
    """Without a header, one column more or less may have moved the others to other letters."""
    return _closest([e for e in entries if e.options.get("header", True) or e.columns == columns], columns)


def _closest(entries: list[Remembered], columns: list[str]) -> Remembered | None:
    names = set(map(fold, columns))

    def share(entry: Remembered) -> float:
        known = set(map(fold, entry.columns))
        return len(names & known) / max(len(names), len(known), 1)

    best = max(entries, key=share, default=None)
    return best if best and 3 * share(best) >= 2 else None


def _merged(remembered: dict[str, Any], given: ReadOptions) -> ReadOptions:
    """What is given wins. Types and rows to skip are added to those remembered."""
    earlier = ReadOptions.from_json({name: remembered[name] for name in _REMEMBERED if name in remembered})
    values = {**earlier.to_json(), **given.to_json()}
    if given.again:
        values["reference"] = given.reference if earlier.reference else values.get("reference")
    if earlier.types:
        retyped = {*map(fold, given.parsed_types())}
        retyped |= {fold(field.column) for field in given.parsed_fields() if fold(field.name) in retyped}
        kept = {name: kind for name, kind in earlier.parsed_types().items() if fold(name) not in retyped}
        values["types"] = given.types if given.model else kept | given.parsed_types()
    if earlier.skip_where and given.skip_where:
        patterns = dict.fromkeys([*earlier.skip_patterns(), *given.skip_patterns()])
        values["skip_where"] = [f"{column}={text}" for column, text in patterns]
    return ReadOptions(**values, model=given.model)


def _fitted(remembered: dict[str, Any], table: Table, given: ReadOptions) -> dict[str, Any]:
    """Without the types of columns that are gone, and without a spelling that this file contradicts."""
    names = {fold(name) for column in table.with_groups() for name in (column.name, column.short_name)}
    types = {name: kind for name, kind in remembered.get("types", {}).items() if fold(name) in names}
    fitted: dict[str, Any] = remembered | {"types": types}
    if given.reference is not None and not given.reference:
        fitted.pop("lines", None)
    wrong = set(
        contradicted(
            without_outcomes(table),
            types | given.parsed_types(),
            fitted.get("decimal"),
            fitted.get("date_order"),
        )
    )
    return {name: value for name, value in fitted.items() if name not in wrong}


def contradicted(table: Table, types: dict[str, str], mark: str | None, order: str | None) -> Iterator[str]:
    """The options, of the decimal mark and the order of dates, that some cell can only be read without."""
    as_text = {fold(name) for name, kind in types.items() if kind in ("text", "link")}

    def texts(signs: str) -> Iterator[str]:
        for column in table.columns:
            if fold(column.name) not in as_text:
                yield from filter(re.compile(signs).search, {c for c in column.cells if type(c) is str})

    if mark and _is_contradicted(texts("[.]" if mark == "," else ","), read_number, mark, MARKS):
        yield "decimal"
    if order and _is_contradicted(filter(is_date, texts(r"\d[-/.]\d+[-/.]\d")), read_date, order, ORDERS):
        yield "date_order"


def _is_contradicted(
    texts: Iterator[str], read: Callable[[str, str], object], answer: str, answers: tuple[str, ...]
) -> bool:
    return any(
        read(text, answer) is None and any(read(text, other) is not None for other in answers)
        for text in texts
    )


def require_same_code(
    entries: list[Remembered], queue_name: str, found: Recall, *, transformed: bool
) -> None:
    """A queue cannot keep a transform or a model's rules, only that its files need them."""
    for name, is_given in (("transform", transformed), ("model", found.options.model)):
        with_code = [entry for entry in entries if name in entry.options and not is_given]
        similar = found.similar if found.similar in with_code else None
        if entry := _closest(with_code, found.columns) or similar:
            code = f"the model {entry.options[name]}" if name == "model" else "a transform"
            raise SpreadsheetError.saying(
                f"Nothing was added, because files like {entry.file} are dispatched with {code}, which a "
                f"queue cannot keep. Dispatch {found.file} from the flow or command that gives it. If such "
                "files no longer need it, make the queue forget how it read them: ",
                Command(("forget", queue_name, str(entry.id))),
            )


def refuse_codes_as_numbers(found: Recall, given: ReadOptions) -> None:
    """The bank 2100 makes a column of numbers, in which next month's 0049 would become 49.

    The `number` of a field that has a model, or that the queue remembers, is no answer: `init` may have guessed it.
    """
    typed = {fold(field.column): field.type for field in found.options.parsed_fields() if field.type}
    is_chosen = bool(given.fields) and not given.model
    guessed = {name: kind for name, kind in typed.items() if kind == "number" and not is_chosen}
    # A field's type outranks its column's, so calling the column text would not save the zeros.
    said = {fold(name): kind for name, kind in given.parsed_types().items()}
    answered = {name for name, kind in said.items() if name not in guessed or kind == "number"}
    answered |= typed.keys() - guessed.keys()
    answered |= set(map(fold, found.entry.options.get("numbers", ()) if found.entry else ()))
    numbers = ReadOptions(types=found.options.parsed_types() | guessed)
    for column, code in _codes_among_numbers(found._replace(options=numbers)):
        if fold(column.name) in answered:
            continue
        table, index = found.table, column.cells.index(code)
        problem = (
            f"{table.sheet_of(index)}!{table.cell_of(index, column)} looks like a code, which would lose its "
            "leading zeros or its plus."
        )
        if fold(column.name) in guessed:
            raise SpreadsheetError.saying(
                f"A field reads column {column.name} as numbers, but {problem} If it is one, write "
                f"{column.name}:text for {column.name}:number in ",
                Mention("fields"),
                ", and make that field a str in the model. If it is a number, say so with ",
                Mention("types", [f"{column.name}=number"]),
                ".",
            )
        raise SpreadsheetError.saying(
            f"The queue remembers column {column.name} as numbers, but {problem} Say which it is with ",
            either("types", [f"{column.name}=text"], [f"{column.name}=number"]),
            ".",
        )


def _codes_among_numbers(found: Recall) -> Iterator[tuple[Column, str]]:
    numbers = {fold(name) for name, kind in found.options.parsed_types().items() if kind == "number"}
    for column in found.table.columns:
        if fold(column.name) in numbers and not (names_amounts(column.name) or names_period(column.name)):
            codes = (c for c in column.cells if isinstance(c, str) and is_identifier(c) and c[1:].isdigit())
            if code := next(codes, None):
                yield column, code


def to_remember(found: Recall, reading: Reading, *, transformed: bool) -> dict[str, Any]:
    """Nothing that holds for this file alone: no rows, no sheet's name, and no period in the reference."""
    earlier, settled = found.entry.options if found.entry else {}, reading.settled
    options = {name: value for name, value in settled.to_json().items() if name in _REMEMBERED}
    if numbers := {*earlier.get("numbers", ()), *(column.name for column, _ in _codes_among_numbers(found))}:
        options["numbers"] = sorted(numbers)  # Someone has said that their +100 or 08 is no code.
    if varying := list(_varying_spellings(earlier, found.options, settled)):
        options = {name: value for name, value in options.items() if name not in varying}
        options["varying"] = varying
    if transformed:
        options["transform"] = True
    if settled.model:  # It cannot be stored, but the names that it gave can.
        if (model := RowModel(settled.model)).has_rules:
            options["model"] = model.name
        named = settled.parsed_fields()
        types = dict(zip(reading.field_columns, (field.type for field in named), strict=False))
        if reading.field_columns.keys() - {*(field.name for field in named), *reading.field_columns.values()}:
            options["fields"] = {
                name: f"{column}:{types[name]}" if types.get(name) else column
                for name, column in reading.field_columns.items()
            }
    if options.get("sheet") != EVERY_SHEET:
        options.pop("sheet", None)
    if settled.hidden == "skip":  # The next file's filter may have been left on by mistake.
        del options["hidden"]
    if options.get("encoding", "utf-8") in _TELL_THEMSELVES:  # The next file may need the earlier answer.
        options.pop("encoding", None)
        options |= {"encoding": earlier["encoding"]} if "encoding" in earlier else {}
    if settled.has_period():
        del options["reference"]
    elif found.options.again and "reference" in earlier:
        options["reference"] = earlier["reference"]
    options["types"] = _types(found, settled)
    return options


def _varying_spellings(earlier: dict[str, Any], in_force: ReadOptions, settled: ReadOptions) -> Iterator[str]:
    """Those that files have written both ways. No file then speaks for the next, until someone gives the option."""
    for name in SPELLINGS:
        both_ways = len({earlier.get(name), getattr(settled, name)} - {None}) > 1
        if not getattr(in_force, name) and (both_ways or name in earlier.get("varying", ())):
            yield name


def _types(found: Recall, settled: ReadOptions) -> dict[str, str]:
    """A column that is blank this time keeps the type that it had."""
    earlier = found.entry.options.get("types", {}) if found.entry else {}
    kept = {name: kind for name, kind in earlier.items() if name in found.columns}
    return {name: kind for name, kind in (kept | settled.parsed_types()).items() if name.strip()}


def notes_on(found: Recall, given: ReadOptions) -> Iterator[str]:
    if found.entry is None:
        return
    own = given.to_json()
    taken = {name: value for name, value in found.options.to_json().items() if own.get(name) != value}
    # What is to be skipped quotes cells, and notes are logged.
    used = [
        Mention(n) if n == "skip_where" else Mention(n, v)
        for n, v in taken.items()
        if n not in ("types", "fields")
    ]
    if used or found.options.types != given.types:
        answers = [part for mention in used for part in (", ", mention)]
        what = "fields" if found.options.fields != given.fields else "types"
        yield Message(f"Read as the queue remembers from {found.entry.file}: its {what}", *answers, ".")
    for name in SPELLINGS:
        if name in found.entry.options and getattr(found.options, name) is None:
            earlier = Mention(name, found.entry.options[name])
            yield Message("Set aside the remembered ", earlier, ", since a cell can only be read otherwise.")
    if new := found.new_columns:
        named = set(map(fold, found.options.named_columns()))
        is_dropped = found.options.fields and named.isdisjoint(map(fold, new))
        rest = " Only the fields are queued, and they do not include that." if is_dropped else ""
        yield f"New since {found.entry.file}: the column{'s' * (len(new) > 1)} {listed(new)}.{rest}"
    if gone := found.gone_columns:
        yield f"Gone since {found.entry.file}: the column{'s' * (len(gone) > 1)} {listed(gone)}."


def notes_on_similar(found: Recall, given: ReadOptions) -> Iterator[str]:
    if found.similar is None:
        return
    earlier = [
        name for name in _CHANGE_THE_WORK if name in found.similar.options and not getattr(given, name)
    ]
    used = [name for name in earlier if getattr(found.options, name)]
    for how, names in (("with", used), ("without", [name for name in earlier if name not in used])):
        if names:
            mentions = [part for name in names for part in (", ", Mention(name))][1:]
            start = f"Its columns differ much from those of {found.similar.file}, and it was read {how} that file's "
            yield Message(start, *mentions, ".")


def notes_on_types(found: Recall, reading: Reading, given: ReadOptions) -> Iterator[str]:
    """A type that an earlier file settled may be too narrow, and nobody typed it, so say how to widen it."""
    at_fault = {fault.column for fault in reading.faults if fault.problem.startswith("is not a")}
    own = set(map(fold, given.parsed_types()))
    for name, kind in found.options.parsed_types().items():
        if name in at_fault and fold(name) not in own:
            yield Message(
                f"The queue remembers {name} as of the type {kind}. If it may hold anything, give ",
                Mention("types", [f"{name}=any"]),
                ".",
            )
