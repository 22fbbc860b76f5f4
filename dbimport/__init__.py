"""Imports TensorBoard event files into one SQLite file: every point, exactly once, fast."""

import importlib
from typing import TYPE_CHECKING, Any

from dbimport.errors import (
    BrokenLinkError,
    DatabaseChangedError,
    DatabaseRefusedError,
    DbImportError,
    ImporterBusyError,
    MissingExtraError,
    NoMatchError,
    UsageError,
)

if TYPE_CHECKING:
    from dbimport.board.provider import SqliteDataProvider
    from dbimport.database import Database, open
    from dbimport.importing.multiplexer import DbImportMultiplexer
    from dbimport.importing.reloading import reload
    from dbimport.importing.report import ImportProblem, ImportReport
    from dbimport.manage.merging import merge
    from dbimport.tables.points import Blob

__version__ = "3.0.0"

__all__ = [
    "Blob",
    "BrokenLinkError",
    "Database",
    "DatabaseChangedError",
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
    "Blob": "tables.points",
    "Database": "database",
    "DbImportMultiplexer": "importing.multiplexer",
    "ImportProblem": "importing.report",
    "ImportReport": "importing.report",
    "SqliteDataProvider": "board.provider",
    "merge": "manage.merging",
    "open": "database",
    "reload": "importing.reloading",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'dbimport' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dbimport.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
