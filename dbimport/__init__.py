"""Imports TensorBoard event files into one SQLite file: every point, exactly once, fast."""

import importlib
from typing import TYPE_CHECKING, Any

from dbimport.errors import (
    DatabaseRefusedError,
    DbImportError,
    ImporterBusyError,
    MissingExtraError,
    NoMatchError,
    UsageError,
)

if TYPE_CHECKING:
    from dbimport.board.provider import SqliteDataProvider
    from dbimport.multiplexer import DbImportMultiplexer, reload
    from dbimport.query.database import Database, open
    from dbimport.query.merging import merge
    from dbimport.query.points import Blob
    from dbimport.report import ImportProblem, ImportReport

__version__ = "1.0.0"

__all__ = [
    "Blob",
    "Database",
    "DatabaseRefusedError",
    "DbImportError",
    "DbImportMultiplexer",
    "ImportProblem",
    "ImportReport",
    "ImporterBusyError",
    "MissingExtraError",
    "NoMatchError",
    "SqliteDataProvider",
    "UsageError",
    "merge",
    "open",
    "reload",
]

# Each of these loads its module on first use, so that a program pays only for the parts that it calls.
_LAZY = {
    "Blob": "query.points",
    "Database": "query.database",
    "DbImportMultiplexer": "multiplexer",
    "ImportProblem": "report",
    "ImportReport": "report",
    "SqliteDataProvider": "board.provider",
    "merge": "query.merging",
    "open": "query.database",
    "reload": "multiplexer",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'dbimport' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dbimport.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
