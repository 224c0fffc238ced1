"""What a change of options for one set of columns means for the remembered sets that are like it.

A file with one column more makes a set of its own. The usual layout's set must not undo what was said for it.
"""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from prefect_queue.core.messages import Mention
from prefect_queue.core.queues import Remembered
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.remembered import NAME_A_COLUMN, SPELLINGS, Recall, entry_for
from prefect_queue.spreadsheets.table.model import GROUP

Options = dict[str, Any]
_ASKED_AGAIN = ("reference", "fields", "lines", "negative", *NAME_A_COLUMN)


def brought_up_to_date(entries: list[Remembered], found: Recall, now: Options) -> Iterator[Remembered]:
    """`now` is what the file's own set is to remember."""
    if found.entry is None or now == (before := found.entry.options):
        return
    # Of sets whose columns differ only in case, the latest counts. The oldest come first, to keep their order.
    latest = {frozenset(map(fold, entry.columns)): entry for entry in reversed(entries)}
    for columns, entry in sorted(latest.items(), key=lambda pair: entries.index(pair[1]), reverse=True):
        if columns != set(map(fold, found.columns)) and entry_for([entry], found.columns):
            added = _added(entry.options, before, now, columns)
            if not columns.issubset(map(fold, found.columns)):
                added.pop("fields", None)  # Nobody has chosen to leave out the columns that this file lacks.
            options = _in_question(entry.options, before, now) | added
            if options != entry.options:
                yield replace(entry, options=options)


def refuse_what_is_in_question(found: Recall, given: ReadOptions) -> None:
    options = found.entry.options if found.entry else {}
    answered = {
        *given.to_json(),
        *(["fields"] if given.model else []),
        *(["reference"] if given.again else []),
    }
    for name in options.get("in_question", ()):
        if name not in answered:
            raise SpreadsheetError.saying(
                f"Nothing was added, because a file with nearly the columns of {found.file} has since been read "
                "another way. Give the new value for these columns too, or keep theirs with ",
                Mention(name, options[name]),
                ".",
            )


def _in_question(options: Options, before: Options, now: Options) -> Options:
    """The two layouts may differ on purpose, so the other's next file is asked about what has changed."""
    changed = {name for name in before if now.get(name) != before[name] == options.get(name)}
    result = {name: value for name, value in options.items() if not (name in changed and name in SPELLINGS)}
    for mark, names in (("varying", SPELLINGS), ("in_question", _ASKED_AGAIN)):
        if marked := changed.intersection(names):
            result[mark] = sorted(marked.union(options.get(mark, ())))
    return result


def _added(options: Options, before: Options, now: Options, columns: frozenset[str]) -> Options:
    """What is said of a column for the first time holds wherever that column is, and so does its new type."""
    if GROUP in map(fold, options.get("types", {})):
        columns = columns | {GROUP}
    new = now.keys() & {"fields", "lines", *NAME_A_COLUMN} - before.keys() - options.keys()
    added = {name: now[name] for name in new if columns.issuperset(map(fold, _columns_in(name, now[name])))}
    if types := options.get("types"):
        retyped = (name for name in types if types[name] == before.get("types", {}).get(name))
        added["types"] = types | {name: now["types"].get(name, types[name]) for name in retyped}
    known = {*_skipped(before), *(own := _skipped(options))}
    if more := [each for each in _skipped(now) if each not in known and fold(each[0]) in columns]:
        added["skip_where"] = [f"{column}={text}" for column, text in (*own, *more)]
    return added


def _columns_in(name: str, value: Any) -> list[str]:
    return [value] if name in NAME_A_COLUMN else ReadOptions(**{name: value}).named_columns()


def _skipped(options: Options) -> list[tuple[str, str]]:
    return list(ReadOptions(skip_where=options.get("skip_where", ())).skip_patterns())
