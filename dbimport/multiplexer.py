"""The library's way to import."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from dbimport.cycle import Progress, Tuning
from dbimport.errors import UsageError
from dbimport.importer import Importer, Settings
from dbimport.loading import sources
from dbimport.loading.sources import Request
from dbimport.report import ImportReport
from dbimport.sinks.staging import Pools
from dbimport.store import connection
from dbimport.store.connection import Path, Provider
from dbimport.store.journal import Journal


class DbImportMultiplexer:
    """Imports log directories into the SQLite database that `db_connection_provider` connects to.

    The first four arguments, AddRunsFromDirectory and Reload are those of TensorBoard 1.12's class of this name.
    """

    def __init__(
        self,
        db_connection_provider: Provider,
        purge_orphaned_data: bool | None = True,
        max_reload_threads: int | None = None,
        use_import_op: bool = False,
        *,
        journal: Journal | None = None,
        intra_op_threads: int = 0,
        inter_op_threads: int = 0,
    ) -> None:
        """Creates the schema if need be.

        Args:
            db_connection_provider: Returns an sqlite3.Connection. It is called on the thread that uses it.
            purge_orphaned_data: Whether the views hide points that a restart superseded. None: leave that as it is.
            max_reload_threads: How many threads read logs. None or 1: only the calling thread.
            use_import_op: Whether to import through TensorFlow's ImportEvent op.
            journal: "wal" or "rollback". None: WAL, except on a network filesystem.
            intra_op_threads, inter_op_threads: The sizes of TensorFlow's pools, for the import op. 0: its own choice.
        """
        sink, pools = "import-op" if use_import_op else "sqlite", Pools(intra_op_threads, inter_op_threads)
        settings = Settings(purge_orphaned_data, journal, sink, Tuning(threads=max_reload_threads or 1), pools)
        self._importer: Importer | None = Importer(db_connection_provider, settings)

    def AddRunsFromDirectory(
        self,
        path: Path,
        name: str | None = None,
        *,
        checksum: bool | None = None,
        exclude: Iterable[str] | None = None,
        skip: Iterable[str] | None = None,
    ) -> None:
        """Has every later Reload import the runs under `path`, as the experiment `name`, or else `path`.

        It does nothing if `path` does not exist, and raises ValueError if it is a file. `checksum`, `exclude`
        (globs of directories) and `skip` (kinds of data) are remembered in the database; None leaves them as they are.
        """
        importer, request = self._open_importer(), sources.request(path, name, checksum, exclude, skip)
        if not sources.is_absent(request.path):
            importer.add(request)

    def Reload(self) -> ImportReport:
        """Imports what is new. A run that cannot be read is logged and listed in the report, and the rest go on."""
        return self._open_importer().step()

    def close(self) -> None:
        """Ends this multiplexer's use. Between calls it holds no connection, lock or file."""
        self._importer = None

    def __enter__(self) -> "DbImportMultiplexer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_importer(self) -> Importer:
        if self._importer is None:
            raise UsageError("This DbImportMultiplexer is closed.")
        return self._importer


def reload(
    logdir: Path | Sequence[Path],
    db: Path,
    *,
    name: str | Sequence[str] | None = None,
    threads: int | None = None,
    sink: Literal["sqlite", "import-op"] = "sqlite",
    purge_orphaned_data: bool | None = None,
    checksum: bool | None = None,
    exclude: Iterable[str] | None = None,
    skip: Iterable[str] | None = None,
    journal: Journal | None = None,
    intra_op_threads: int = 0,
    inter_op_threads: int = 0,
    progress: Progress | None = None,
) -> ImportReport:
    """Imports what is new in one or several log directories into the file `db`, as `dbimport reload` does."""
    settings = Settings(purge_orphaned_data, journal, sink, Tuning(threads), Pools(intra_op_threads, inter_op_threads))
    return import_once(make_requests(logdir, name, checksum, exclude, skip), db, settings, progress)


def make_requests(
    logdir: Path | Sequence[Path],
    name: str | Sequence[str] | None,
    checksum: bool | None,
    exclude: Iterable[str] | None,
    skip: Iterable[str] | None,
) -> list[Request]:
    paths = [logdir] if isinstance(logdir, str | os.PathLike) else list(logdir)
    given: Sequence[str | None] = [name] if isinstance(name, str) else name or [None] * len(paths)
    if len(given) != len(paths):
        raise UsageError(f"Give one name for each log directory, or none: there are {len(given)} for {len(paths)}.")
    options = sources.request("", None, checksum, exclude, skip)[2:]
    return [sources.request(path, its_name, *options) for path, its_name in zip(paths, given, strict=True)]


def import_once(
    requests: list[Request], db: Path, settings: Settings, progress: Progress | None = None
) -> ImportReport:
    for request in requests:
        if sources.is_absent(request.path):
            raise UsageError(f"The log directory {request.label} does not exist.")
    with open_importer(db, settings) as importer:
        for request in requests:
            importer.add(request)
        return importer.step(progress=progress)


@contextlib.contextmanager
def open_importer(db: Path, settings: Settings) -> Iterator[Importer]:
    """An importer with a connection of its own, which holds the importer lock throughout."""
    with contextlib.closing(connection.connect(db)) as own:
        importer = Importer(lambda: own, settings)
        with importer.lock:
            yield importer
