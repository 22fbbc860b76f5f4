"""Runs a user's SQL, which can change nothing."""

import contextlib
import os
import signal
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dbimport.common.names import Path
from dbimport.errors import SqliteCode, UsageError, sqlite_code
from dbimport.store import connection, earlier_formats
from dbimport.store.read import snapshot
from dbimport.store.read.sql_functions import Functions
from dbimport.store.read.union import views

Parameters = Sequence[Any] | Mapping[str, Any]

_BATCH_ROWS = 1000
_STEPS_BETWEEN_SIGNALS = 100_000
_LISTING_VIEWS = "SELECT name FROM {master} WHERE type = 'view' AND name NOT GLOB '_*'"
_NO_SUCH_TABLE = "no such table: "


class Result(NamedTuple):
    header: list[str]
    batches: Iterator[list[tuple[Any, ...]]]


@contextlib.contextmanager
def run(db: Path, query: str, parameters: Parameters = ()) -> Iterator[Result]:
    with _opened_for(db, query) as opened, _noting_ctrl_c() as ctrl_c:
        functions = Functions(opened)
        opened.execute("PRAGMA query_only = 1")
        opened.set_authorizer(_authorize)
        opened.text_factory = lambda data: data.decode(errors="backslashreplace")
        try:
            cursor = opened.execute(query, _plain_parameters(parameters))
            if not cursor.description:
                raise UsageError("That statement returns no rows. Only queries can be run.")
            yield Result([column[0] for column in cursor.description], _batches(cursor))
        except (sqlite3.Error, sqlite3.Warning, UnicodeError, OverflowError, SystemError) as error:
            if functions.failure:
                raise functions.failure from None
            if ctrl_c.is_set():
                raise KeyboardInterrupt from None
            if _is_from_undecodable_text(error, functions):
                raise UsageError("SQL: regexp, median or stdev got text that is not UTF-8.") from None
            _raise_if_the_query_is_to_blame(error, db)
            raise


@contextlib.contextmanager
def _noting_ctrl_c() -> Iterator[threading.Event]:
    """Python drops a KeyboardInterrupt that comes while one of our functions runs, and says only that it failed."""
    pressed = threading.Event()
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield pressed
        return

    def note(number: int, frame: Any) -> None:
        pressed.set()
        handler(number, frame)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, handler)


@contextlib.contextmanager
def _opened_for(db: Path, query: str) -> Iterator[sqlite3.Connection]:
    """A connection on which the public views and tables show one file, or all the shards of a directory."""
    if os.path.isdir(db):
        with (
            snapshot.take(db) as state,
            contextlib.closing(views.scratch_connection()) as scratch,
            _interruptible(scratch),
        ):
            views.define(scratch, state, query)
            yield scratch
    else:
        with contextlib.closing(connection.open_existing(db)) as opened, _interruptible(opened):
            if "settings" in query.lower():
                earlier_formats.derive_settings(opened)
            yield opened


@contextlib.contextmanager
def _interruptible(opened: sqlite3.Connection) -> Iterator[None]:
    opened.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)  # Python sees Ctrl-C only while it runs
    try:
        yield
    except sqlite3.OperationalError as error:
        if sqlite_code(error) == SqliteCode.INTERRUPT:
            raise KeyboardInterrupt from None
        raise


def _plain_parameters(parameters: Parameters) -> Parameters:
    if isinstance(parameters, Mapping):
        return {name: _plain(value) for name, value in parameters.items()}
    if isinstance(parameters, Sequence) or getattr(parameters, "ndim", 0):
        return [_plain(value) for value in parameters]
    raise UsageError(f"Give the parameters as a list or a dict, not as {type(parameters).__name__}.")


def _plain(value: Any) -> Any:
    """Python's own value for one of NumPy's, which sqlite3 would bind as a BLOB that is greater than any number."""
    if not hasattr(value, "dtype"):
        return value
    if value.ndim:
        raise UsageError("An SQL parameter is one value, not an array. Give each a ? of its own, or use tobytes().")
    kind = getattr(value.dtype, "kind", None)
    if kind in ("M", "m"):
        raise UsageError("Give a time as a number of seconds; wall times count from 1970.")
    return float(value) if kind == "f" else value.item()


def _authorize(action: int, *_: object) -> int:
    """A read-only connection could still write other files, through ATTACH or VACUUM INTO."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _batches(cursor: sqlite3.Cursor) -> Iterator[list[tuple[Any, ...]]]:
    while batch := cursor.fetchmany(_BATCH_ROWS):
        yield batch


def _raise_if_the_query_is_to_blame(error: Exception, db: Path) -> None:
    code = sqlite_code(error)
    cause = str(error)
    if code in (SqliteCode.READONLY, SqliteCode.AUTH) or cause.startswith(("cannot VACUUM", "cannot modify")):
        raise UsageError("Queries are read-only. To change runs, use rename or remove.") from error
    if code != SqliteCode.ERROR or isinstance(error, SystemError):
        return
    if cause.startswith(_NO_SUCH_TABLE):
        raise UsageError(_no_such_table(cause.removeprefix(_NO_SUCH_TABLE), db)) from error
    raise UsageError(f"SQL: {cause.rstrip('.')}.") from error


def _is_from_undecodable_text(error: BaseException, functions: Functions) -> bool:
    """Python decodes a function's arguments before it calls it, and has no one way to report that this failed.

    After an aggregate it leaves the error pending, which then fails the next row or the progress handler.
    """
    if str(error).startswith("user-defined"):
        return True
    if isinstance(error, sqlite3.OperationalError) and sqlite_code(error) == SqliteCode.INTERRUPT:
        return functions.has_aggregated
    while error.__cause__:
        error = error.__cause__
    return isinstance(error, UnicodeDecodeError)


def _no_such_table(name: str, db: Path) -> str:
    is_sharded = os.path.isdir(db)
    bare_name = name.removeprefix("main.")
    if is_sharded and views.is_private(bare_name):
        return (
            f"{bare_name} is private, and each shard has its own. Query one shard, or first run: "
            f"dbimport merge {os.fspath(db)} --db FILE"
        )
    listing = _LISTING_VIEWS.format(master="sqlite_temp_master" if is_sharded else "sqlite_master")
    return f"SQL: {_NO_SUCH_TABLE}{name}. The views are listed by: {listing}"
