"""Loads the kernel into SQLite, which gives a connection the feed table and the aggregates that unpack points.

Many builds of Python cannot load an extension, but SQLite itself can add an "automatic" one to each connection that
it opens. The kernel is registered as one only while we open a connection, so a host program's own stay as they are.
Where SQLite's functions cannot be found, as on Windows and where Python has them built in, Python is asked to load it.
A connection that neither way reaches is merely slower.
"""

import contextlib
import functools
import sqlite3
import threading
from collections.abc import Callable

from dbimport import native


class _AutomaticExtension:
    """A context in which the kernel is registered. That is process-wide, so it ends when the last thread leaves."""

    def __init__(self) -> None:
        import _sqlite3
        import ctypes

        sqlite = ctypes.CDLL(getattr(_sqlite3, "__file__", None))  # it has no file if it is built into Python
        self._entry_point = ctypes.CDLL(native.kernel.__file__).sqlite3_kernel_init
        self._register = sqlite.sqlite3_auto_extension
        self._cancel = sqlite.sqlite3_cancel_auto_extension
        self._lock = threading.Lock()
        self._users = 0
        if self._register(self._entry_point):  # a build of SQLite may refuse
            raise OSError("SQLite takes no automatic extension")
        self._cancel(self._entry_point)

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            self._register(self._entry_point)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._cancel(self._entry_point)


@functools.cache
def _automatic_extension() -> _AutomaticExtension | None:
    if not native.AVAILABLE:
        return None
    try:
        return _AutomaticExtension()
    except (ImportError, OSError, AttributeError):
        return None


def open_with(provider: Callable[[], sqlite3.Connection]) -> sqlite3.Connection:
    """The provider's connection, with the kernel in it if it can be."""
    registered = _automatic_extension()
    if registered is not None:
        with registered:
            return provider()
    connection = provider()
    if native.AVAILABLE:
        _load_into(connection)
    return connection


def _load_into(connection: sqlite3.Connection) -> None:
    """Loading is allowed only meanwhile, or SQL could load anything."""
    with contextlib.suppress(AttributeError, sqlite3.Error):
        connection.enable_load_extension(True)
        try:
            connection.load_extension(native.kernel.__file__)
        finally:
            connection.enable_load_extension(False)
