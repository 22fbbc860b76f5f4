"""Gives a database's free space back to the disk.

VACUUM builds a packed copy and writes it back in one transaction, so readers and an importer go on safely. SQLite makes
that copy in its temporary folder, which is small on many clusters, so for that time the folder is the database's own.
The copy has no name there, and so ends with the process however that ends.
"""

import contextlib
import os
import shutil
import sqlite3
from collections.abc import Iterator

from dbimport.errors import DbImportError
from dbimport.store import checkpoints
from dbimport.store.connection import path_of
from dbimport.store.scalars import copying
from dbimport.store.transactions import transaction

_COPIES = 2  # the packed one, and the WAL or the journal through which it is written back


def vacuum(connection: sqlite3.Connection) -> int:
    """Packs the scalars of earlier formats first. Returns by how many bytes the database has shrunk."""
    path = path_of(connection)
    folder = os.path.dirname(path)
    before = _bytes_in(connection, "page_count")
    with transaction(connection):
        copying.pack_old_rows(connection)
    _check_room(folder, _COPIES * (before - _bytes_in(connection, "freelist_count")))
    with _temporary_files_in(connection, folder):
        connection.execute("VACUUM")
    freed = max(0, before - _bytes_in(connection, "page_count"))
    checkpoints.after_vacuum(connection, path)
    return freed


def _bytes_in(connection: sqlite3.Connection, pages: str) -> int:
    return int(connection.execute(f"SELECT {pages} * page_size FROM pragma_{pages}, pragma_page_size").fetchone()[0])


def _check_room(folder: str, needed_bytes: int) -> None:
    free_bytes = shutil.disk_usage(folder).free
    if free_bytes < needed_bytes:
        raise DbImportError(
            f"There is no room to vacuum: it takes {needed_bytes / 1e6:,.1f} MB in {folder} meanwhile, and "
            f"{free_bytes / 1e6:,.1f} MB are free. Later imports use the database's free space all the same."
        )


@contextlib.contextmanager
def _temporary_files_in(connection: sqlite3.Connection, folder: str) -> Iterator[None]:
    """The setting is the whole process's, so it is put back."""
    (usual,) = connection.execute("PRAGMA temp_store_directory").fetchone() or ("",)
    _set_temporary_folder(connection, folder)
    try:
        yield
    finally:
        _set_temporary_folder(connection, usual)


def _set_temporary_folder(connection: sqlite3.Connection, folder: str) -> None:
    quoted = folder.replace("'", "''")  # a pragma takes no parameter
    try:
        connection.execute(f"PRAGMA temp_store_directory = '{quoted}'")
    except UnicodeEncodeError:
        raise DbImportError(f"Cannot vacuum in {folder!r}, whose name is not UTF-8. Rename the folder.") from None
