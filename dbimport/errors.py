"""The errors that dbimport raises on purpose. Each message names the cause and, where there is one, the remedy."""

import errno
import sqlite3


class DbImportError(Exception):
    """The root of dbimport's errors."""


class UsageError(DbImportError, ValueError):
    """An argument cannot be used as given."""


class NoMatchError(UsageError):
    """A selection matches nothing. The message suggests near names."""


class DatabaseRefusedError(DbImportError):
    """The database is missing, or is not one that this version can use. It was left untouched."""


class ImporterBusyError(DbImportError):
    """Another importer is writing the database."""


class MissingExtraError(DbImportError, ImportError):
    """An optional dependency is not installed."""


_FREE_SPACE = "Free some space on the database's disk"
_SQLITE_REMEDIES = {
    "disk is full": _FREE_SPACE,
    "locked": "End the other program's transaction on the database",
    "readonly": "Check the permissions of the database and of its directory",
    "unable to open": "Check the database's directory, its permissions, and the limit on open files",
    "I/O error": "Check the database's disk, its mount and any quota",
    "malformed": "Restore the database from a backup, or import the logs into a new one",
}
_OS_REMEDIES = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: "Free some of your disk quota",
    errno.EMFILE: "Raise the limit on open files (ulimit -n)",
    errno.ENFILE: "Raise the system's limit on open files",
    errno.EIO: "Check the disk and its mount",
    errno.ESTALE: "Check the network mount",
    errno.EACCES: "Check its permissions",
}


def explain(error: BaseException) -> str:
    """One line for a failure of SQLite or of the operating system, with a remedy if one is known."""
    if isinstance(error, sqlite3.Error):
        cause = f"SQLite: {error}"
        remedy = next((remedy for sign, remedy in _SQLITE_REMEDIES.items() if sign in str(error)), None)
    elif isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        remedy = _OS_REMEDIES.get(error.errno or 0)
    else:
        return str(error) or type(error).__name__
    return f"{cause}. {remedy}." if remedy else cause


def explain_briefly(error: OSError) -> str:
    """As explain(), for a message that names the path itself."""
    return explain(OSError(error.errno, error.strerror or str(error)))
