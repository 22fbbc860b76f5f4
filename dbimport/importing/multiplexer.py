"""The import step as an object, with the interface that TensorBoard 1.12 gave it."""

from collections.abc import Iterable

from dbimport.common.names import Path
from dbimport.errors import UsageError
from dbimport.importing.config import ImportConfig, Tuning
from dbimport.importing.importer import Importer
from dbimport.importing.report import ImportReport
from dbimport.importing.requests import OptionChanges, Request
from dbimport.importing.sinks.staging import Pools
from dbimport.store.journal import Journal
from dbimport.store.providers import Provider


class DbImportMultiplexer:
    """Imports log directories into the SQLite database that `db_connection_provider` connects to.

    The first four arguments, AddRunsFromDirectory and Reload are those of TensorBoard 1.12's class of this name.
    """

    def __init__(
        self,
        db_connection_provider: Provider,
        purge_orphaned_data: bool | None = None,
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
                A connection with an open transaction is refused.
            purge_orphaned_data: Whether the views hide points that a restart superseded. None: as the
                database remembers, which for a new one is True.
            max_reload_threads: How many threads read logs. None or 1: only the calling thread.
            use_import_op: Whether to import through TensorFlow's ImportEvent op.
            journal: "wal" or "rollback". None: WAL, except on a network filesystem.
            intra_op_threads, inter_op_threads: The sizes of TensorFlow's pools, for the import op. 0: its own choice.
        """
        config = ImportConfig(
            purge_orphaned_data=purge_orphaned_data,
            journal=journal,
            sink="import-op" if use_import_op else "sqlite",
            tuning=Tuning(threads=max_reload_threads or 1),
            pools=Pools(intra_op_threads, inter_op_threads),
        )
        self._importer: Importer | None = Importer(db_connection_provider, config)

    def AddRunsFromDirectory(
        self,
        path: Path,
        name: str | None = None,
        *,
        checksum: bool | None = None,
        exclude: Iterable[str] | None = None,
        skip: Iterable[str] | None = None,
        settings: Iterable[str] | None = None,
        link: Iterable[str] | None = None,
        metrics: Iterable[str] | None = None,
    ) -> None:
        """Has every later Reload import the runs under `path`, as the experiment `name`, or else `path`.

        It does nothing if `path` does not exist, and raises ValueError if it is a file. `checksum`, `exclude`
        (globs of directories), `skip` (kinds of data), `settings` and `metrics` (globs of further such files) and
        `link` (kinds of blobs not to copy) are remembered in the database; None leaves them as they are.
        """
        importer = self._open_importer()
        request = Request.parse(path, name, OptionChanges.parse(checksum, exclude, skip, settings, link, metrics))
        if not request.address.is_absent():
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
