"""Empties a folder that spreadsheets are dropped in.

A file stays where it is until its rows are in the queue, and adding them again adds nothing. So a run that
is killed at any point leaves the next one nothing to mend.
"""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import psutil

from prefect_queue.core.errors import InvalidInput, QueueError
from prefect_queue.core.messages import Mention, Message, counted
from prefect_queue.core.times import Duration, to_seconds
from prefect_queue.facade import Store
from prefect_queue.facade.turns import turn
from prefect_queue.spreadsheets.attachments import MISSING, Folder
from prefect_queue.spreadsheets.faults import BadRows, SpreadsheetError, listed
from prefect_queue.spreadsheets.intake import Adder, DispatchSummary, add_prepared
from prefect_queue.spreadsheets.item_builder import Transform
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.preparation import Prepared, Preparer

QUIET_SECONDS = 3
_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".csv", ".tsv", ".mhtml", ".mht")
_TURN_SECONDS = 6
_SHARING_VIOLATION = 32

_Stamp = tuple[int, int, int] | None


@dataclass
class FolderSummary:
    """What became of each file in a drop folder."""

    done: list[DispatchSummary] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)
    """Each file's name, and why. Unlike its report, this holds no cell's value."""
    waiting: list[str] = field(default_factory=list)
    """Files that are still being written, and are left for the next run."""
    unmoved: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """Files that are not spreadsheets, such as scans."""

    def __str__(self) -> str:
        parts = [f"{counted(len(self.done), 'file')} done", f"{len(self.rejected):,} rejected"]
        return ", ".join(parts + [f"{len(self.waiting):,} still being written"] * bool(self.waiting))

    def raise_if_failed(self) -> None:
        """Raises if a file was rejected, or could not be moved."""
        problems = [f"Rejected {listed(list(self.rejected))}. Each has its report in rejected/."]
        problems = problems if self.rejected else []
        if self.unmoved:
            problems.append(f"Could not move {listed(self.unmoved)}. Check who may write to the folder.")
        if problems:
            raise SpreadsheetError(" ".join(problems))


def empty_folder(
    store: Store,
    folder: Folder,
    queue_name: str,
    options: ReadOptions | None = None,
    *,
    transform: Transform | None = None,
    update_waiting: bool = False,
    files_root: Folder | None = None,
    pattern: str | None = None,
    quiet: Duration = QUIET_SECONDS,
    add: Adder | None = None,
    on_done: Callable[[DispatchSummary], None] = lambda summary: None,
    word: Callable[[str], str] = str,
) -> FolderSummary:
    """Dispatches each file, oldest first, and moves it to done/, or to rejected/ with a report.

    `word` spells the options that a report names. An error that is no file's fault stops the run.
    """
    path, options, summary = Path(folder).expanduser(), options or ReadOptions(), FolderSummary()
    _check(path, options, files_root)
    preparer = Preparer(store, queue_name, transform, files_root)
    # Two runs would add no row twice, but they would make two batches of one file.
    with turn(store, queue_name, "drop folder", lease=_TURN_SECONDS):
        stamps = {entry: _stamp(entry) for entry in path.iterdir() if _is_visible_file(entry)}
        files = [f for f in stamps if (f.match(pattern) if pattern else f.suffix.lower() in _SUFFIXES)]
        files.sort(key=lambda file: (stamps[file] or (0,), file))
        summary.ignored = sorted(entry.name for entry in stamps.keys() - files)
        watched_from = time.time()
        time.sleep(to_seconds(quiet, "quiet") if files else 0)
        being_written = _open_for_writing() if files else set()

        def is_moving(file: Path) -> bool:
            return _stamp(file) != stamps[file] or file.resolve() in being_written or _is_held(file)

        for file in files:
            outcome: Prepared | DispatchSummary | Exception | None
            outcome = None if is_moving(file) else _read(preparer, file, options)
            if (
                outcome is None
                or is_moving(file)
                or _awaits_files(outcome, path, watched_from, being_written)
            ):
                summary.waiting += [file.name] if file.exists() else []
                continue
            if isinstance(outcome, Prepared):
                try:
                    outcome = add_prepared(store, queue_name, outcome, update_waiting=update_waiting, add=add)
                except InvalidInput as error:
                    outcome = error
            if isinstance(outcome, DispatchSummary):
                summary.done.append(outcome)
                on_done(outcome)
            else:
                summary.rejected[file.name] = _headline(outcome)
            try:
                _file_away(file, stamps[file], outcome, word)
            except OSError:
                summary.unmoved += [file.name] if file.exists() else []
    return summary


def _is_visible_file(entry: Path) -> bool:
    """Excel's lock files start with ~$, and those of LibreOffice and of copying programs with a dot."""
    return not entry.name.startswith(("~$", ".")) and entry.is_file() and not entry.is_symlink()


def _check(folder: Path, options: ReadOptions, files_root: Folder | None) -> None:
    for path in filter(None, (folder, files_root)):
        if not Path(path).expanduser().is_dir():
            raise InvalidInput(f"{path} is not a folder.")
    for name in ("again", "keep_rows", "skip_rows"):
        if getattr(options, name):
            raise InvalidInput(Message(Mention(name), " is for one file, not for a folder."))
    if options.hidden == "skip":  # Any file may have been left filtered by mistake.
        raise InvalidInput(
            Message(
                Mention("hidden", "skip"),
                " is for one file, not for a folder. Give ",
                Mention("hidden", "include"),
                ", and say which rows no file should queue with ",
                Mention("skip_where"),
                ".",
            )
        )


def _read(preparer: Preparer, file: Path, options: ReadOptions) -> Prepared | Exception:
    try:
        return preparer.prepare(file, options)
    except Exception as error:
        if isinstance(error, QueueError) and not isinstance(error, InvalidInput):
            raise
        return error


def _awaits_files(outcome: object, folder: Path, since: float, being_written: set[Path]) -> bool:
    """Whether a file to attach is still being written, or is missing while others arrive."""
    if not isinstance(outcome, Prepared) or not outcome.options.files:
        return False
    files = (file for item in outcome.reading.items for file in (item.files or {}).values())
    paths = {file for file in files if isinstance(file, Path)}
    if any(fault.problem == MISSING for fault in outcome.reading.faults):
        paths |= {path.parent for path in paths if path.parent != folder.resolve()}
        paths |= {entry.resolve() for entry in folder.iterdir() if entry.name not in ("done", "rejected")}
    return any(
        path in being_written or since < _changed_at(path) <= time.time() or _is_held(path) for path in paths
    )


def _changed_at(path: Path) -> float:
    try:
        return max(path.stat().st_mtime, path.stat().st_ctime)
    except OSError:
        return 0


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino


def _open_for_writing() -> set[Path]:
    """A writer may pause for longer than a file is watched. Only Linux tells who has what open, and how."""
    if not psutil.LINUX:
        return set()
    files = (
        file for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or ()
    )
    return {Path(file.path) for file in files if file.mode != "r"}


def _is_held(file: Path) -> bool:
    """Windows refuses to rename a file that some program has open, even to its own name."""
    try:
        if psutil.WINDOWS and file.is_file():
            file.rename(file)
    except OSError as error:
        return getattr(error, "winerror", None) == _SHARING_VIOLATION
    return False


def _headline(error: Exception) -> str:
    if isinstance(error, BadRows):
        return error.headline
    return error.message if isinstance(error, QueueError) else f"Reading it raised {type(error).__name__}."


def _report(outcome: DispatchSummary | Exception) -> Iterable[str]:
    """For whoever sent the file, so it may quote cells."""
    if isinstance(outcome, DispatchSummary):
        changes = [f"{change.reference} differs in {listed(change.fields)}" for change in outcome.changes]
        lines = [*(fault.with_value() for fault in outcome.faults), *changes]
        return [f"{outcome}.", *lines, *outcome.notes] if lines or outcome.still_waiting else []
    if isinstance(outcome, BadRows):
        return [outcome.headline, *(fault.with_value() for fault in outcome.faults)]
    return [_headline(outcome), *([] if isinstance(outcome, QueueError) else [str(outcome)])]


def _file_away(
    file: Path, stamp: _Stamp, outcome: DispatchSummary | Exception, word: Callable[[str], str]
) -> None:
    """The report is written first, so that no rejected file lacks one."""
    if _stamp(file) != stamp:  # A newer file has taken its name.
        return
    shelf = file.parent / ("done" if isinstance(outcome, DispatchSummary) else "rejected")
    shelf.mkdir(exist_ok=True)
    target = _free_name(shelf, file)
    if report := "".join(f"{word(line)}\n" for line in _report(outcome)):
        (shelf / f"{target.name}.txt").unlink(missing_ok=True)  # It might be a link to another file.
        (shelf / f"{target.name}.txt").write_text(report, encoding="utf-8", errors="replace")
    file.rename(target)
    # It may have been replaced at the last moment. The inode cannot tell, since on FAT a move changes it.
    if (_stamp(target) or ())[:2] != (stamp or ())[:2]:
        target.rename(_free_name(file.parent, file))


def _free_name(folder: Path, file: Path) -> Path:
    stem = file.stem.encode(errors="ignore")[:200].decode(errors="ignore")  # Room for a number and ".txt".
    names = (folder / f"{stem}{f' ({n})' if n > 1 else ''}{file.suffix}" for n in count(1))
    return next(name for name in names if not os.path.lexists(name))
