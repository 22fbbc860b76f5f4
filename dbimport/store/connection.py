"""Opens a database, to read it or to write it. Opening it to write creates or migrates its schema."""

import contextlib
import os
import sqlite3
import time
import urllib.parse
from collections.abc import Iterator

from dbimport.common import forks
from dbimport.common.names import Path
from dbimport.errors import DatabaseChangedError, DatabaseRefusedError, ImporterBusyError, SqliteCode, sqlite_code
from dbimport.native import extension
from dbimport.store import checkpoints, earlier_formats, journal, migrations, sharing
from dbimport.store.config import DEFAULT_CONFIG, StoreConfig
from dbimport.store.journal import Journal
from dbimport.store.journal import path_of as path_of
from dbimport.store.lock import ImporterLock, check_no_unseen_holder
from dbimport.store.transactions import transaction, while_busy

FORMAT_VERSION = migrations.latest_version(migrations.STEPS)
PAGE_BYTES = 16384  # every table and index takes a page at least; 64 KiB would copy images a tenth faster
_CACHE_KIB = 2048  # appended pages are not needed again, and a small cache stays within the processor's
_SETTLING_SECONDS = 1.0  # for a writer to set up the files beside the database, which a guest cannot
_RETRY_SECONDS = 0.005


class EmptyDatabaseError(DatabaseRefusedError):
    """It has no schema yet."""


def connect(
    path: Path,
    mode: str = "rwc",
    busy_seconds: float = DEFAULT_CONFIG.busy_seconds,
    factory: type[sqlite3.Connection] = sqlite3.Connection,
) -> sqlite3.Connection:
    """A connection in autocommit mode that any one thread at a time may use. `mode` is as in SQLite's URIs."""
    forks.check()
    name = os.fspath(path)
    if os.path.isdir(name):
        raise DatabaseRefusedError(
            f"{name} is a directory, and this needs one file. To import into shards, give --shard I/N."
        )
    if mode != "rwc" and not os.path.exists(name):
        raise DatabaseRefusedError(f"There is no database at {name}. Create it with: dbimport reload LOGDIR")

    def provider() -> sqlite3.Connection:
        address = _uri(name, mode)
        return sqlite3.connect(
            address, uri=True, timeout=busy_seconds, isolation_level=None, check_same_thread=False, factory=factory
        )

    real_path = os.path.realpath(name)
    if mode in ("rw", "rwc") and sharing.is_littered(real_path):
        with contextlib.closing(provider()) as cleaner:
            sharing.clear_litter(cleaner, real_path)

    try:
        return extension.open_with(provider)
    except sqlite3.OperationalError as error:
        raise DatabaseRefusedError(f"Cannot open {name}: {error}. Check its directory and permissions.") from error


def open_existing(path: Path, writable: bool = False, config: StoreConfig = DEFAULT_CONFIG) -> sqlite3.Connection:
    """Opens a dbimport database, and never creates one.

    If `writable`, it is brought to the latest format. Otherwise it only looks so, and is in a read transaction.
    """
    with _minding_the_mount(os.fspath(path), config):
        return _open_existing(path, writable, config)


def _open_existing(path: Path, writable: bool, config: StoreConfig) -> sqlite3.Connection:
    if not writable:
        opened = _open_to_read(path, config)
        with _closed_on_failure(opened):
            if not opened.in_transaction:
                opened.execute("BEGIN")  # so that the format cannot change between here and the reading
            earlier_formats.present_as_latest(opened, migrations.version(opened), config.steps)
        return opened
    opened = _open_checked(path, "rw", config)
    with _closed_on_failure(opened):
        tune(opened)
        checkpoints.set_automatic(opened, checkpoints.NEVER)
        if config.migrates:
            _migrate(opened, config, ImporterLock(path_of(opened)))
    return opened


def reading_uri(reader: sqlite3.Connection) -> str | None:
    """The URI by which another connection can attach the database while `reader` is open. None if it has no locks."""
    return None if isinstance(reader, sharing.UnlockedConnection) else _uri(path_of(reader), "ro")


def tune(connection: sqlite3.Connection) -> None:
    """A writer's settings, which last only as long as its connection. A commit is on the disk when it returns."""
    connection.execute("PRAGMA synchronous = extra")  # with less, a deleted journal can come back and undo its commit
    connection.execute("PRAGMA fullfsync = on")  # macOS would leave it in the drive's cache
    connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    checkpoints.limit_wal(connection)


def connect_tuned(path: Path) -> sqlite3.Connection:
    """Another writable connection to a database that is open and prepared already."""
    opened = connect(path, "rw")
    with _closed_on_failure(opened):
        tune(opened)
    return opened


def prepare(
    connection: sqlite3.Connection,
    wanted: Journal | None = None,
    shard: str | None = None,
    config: StoreConfig = DEFAULT_CONFIG,
    held_lock: ImporterLock | None = None,
) -> None:
    """Creates or migrates the schema, and sets the journal mode. A mode that is asked for is remembered.

    A caller that holds the importer lock must pass it, since a migration takes that lock.
    """
    path = path_of(connection)
    with _minding_the_mount(path, config):
        _create_or_configure(connection, path, wanted, shard, config)
        _migrate(connection, config, held_lock or ImporterLock(path))


def _create_or_configure(
    connection: sqlite3.Connection, path: str, wanted: Journal | None, shard: str | None, config: StoreConfig
) -> None:
    def is_empty() -> bool:
        return migrations.checked_version(connection, config.steps, path) == migrations.EMPTY

    was_empty = is_empty()
    remembered = None if was_empty else connection.execute("SELECT journal FROM _state").fetchone()[0]
    mode = journal.choose(path, wanted or remembered, config.mounts_file)
    if was_empty:
        connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    while_busy(connection, lambda: journal.apply(connection, mode))
    tune(connection)
    if was_empty or (wanted and wanted != remembered):
        with checkpoints.left_to_the_importer(connection), transaction(connection):
            if is_empty():  # another writer may have come first
                migrations.create(connection, config.steps)
                connection.execute("UPDATE _state SET shard = ?", (shard,))
            connection.execute("UPDATE _state SET journal = ?", (wanted,))


@contextlib.contextmanager
def _minding_the_mount(path: str, config: StoreConfig) -> Iterator[None]:
    """For the first use of a database, which is when a mount without working locks shows."""
    if path:
        check_no_unseen_holder(path, config.mounts_file)
    try:
        yield
    except sqlite3.OperationalError as error:
        if path and sqlite_code(error) == SqliteCode.IOERR and journal.holding(path, config.mounts_file).refuses_locks:
            raise DatabaseRefusedError(
                f"{path} is on a mount with the option noflock, and SQLite cannot work without locks. Keep the "
                "database on a local disk, such as $TMPDIR, and copy it here to store it. The logs can stay. Or have "
                "the filesystem mounted with the option flock."
            ) from error
        raise


def _migrate(connection: sqlite3.Connection, config: StoreConfig, lock: ImporterLock) -> None:
    """Takes the importer lock, because a running importer of an earlier release would go on writing its own format."""
    deadline = time.monotonic() + config.busy_seconds
    while migrations.pending(connection, config.steps):
        try:
            with lock:
                migrations.apply(connection, config.steps, path_of(connection) or "the database")
        except ImporterBusyError as error:  # its holder may be migrating too, so look again
            if time.monotonic() >= deadline:
                raise ImporterBusyError(f"The database must be migrated, and cannot be yet. {error}") from error


def _uri(path: Path, mode: str) -> str:
    absolute = os.fsencode(os.path.realpath(path))
    with_slashes = absolute.replace(os.fsencode(os.sep), b"/")
    quoted = urllib.parse.quote(with_slashes.removeprefix(b"/"))  # a UNC path keeps its second slash
    return f"file:///{quoted}?mode={mode}"


def _open_to_read(path: Path, config: StoreConfig) -> sqlite3.Connection:
    real_path = os.path.realpath(path)

    def open_reader() -> sqlite3.Connection:
        return _open_as_guest(real_path, config) if sharing.is_guest(real_path) else _open_checked(path, "ro", config)

    try:
        return open_reader()
    except sqlite3.OperationalError as error:
        if sqlite_code(error) == SqliteCode.BUSY or not os.path.exists(f"{real_path}-journal"):
            raise
    _open_checked(path, "rw", config).close()  # the journal is a killed importer's, and only a writer can roll it back
    return open_reader()


def _open_as_guest(path: str, config: StoreConfig) -> sqlite3.Connection:
    """Chooses the way afresh after each wait, since a writer that comes or goes changes which one is right."""
    started = time.monotonic()
    while True:
        try:
            return _try_as_guest(path, config)
        except (sqlite3.OperationalError, DatabaseChangedError) as error:
            patience = config.busy_seconds if sqlite_code(error) == SqliteCode.BUSY else _SETTLING_SECONDS
            if time.monotonic() - started >= patience:
                raise
        time.sleep(_RETRY_SECONDS)


def _try_as_guest(path: str, config: StoreConfig) -> sqlite3.Connection:
    """The connection is in a transaction, because beginning one is what can fail for a guest."""
    with contextlib.ExitStack() as held:
        pinning = held.enter_context(contextlib.closing(connect(path, "ro", busy_seconds=0)))
        has_rollback_journal = sharing.pin(pinning)
        stamp = sharing.Stamp.of(path)
        if not has_rollback_journal and sharing.is_at_rest(path, stamp):
            opened = connect(path, "ro&immutable=1", factory=sharing.UnlockedConnection)
            assert isinstance(opened, sharing.UnlockedConnection)
            opened.watch(path, stamp, held.pop_all())
        else:
            opened = connect(path, "ro", busy_seconds=0)
        with _closed_on_failure(opened):
            opened.execute("BEGIN")
            _check(opened, path, config)
        return opened


def _open_checked(path: Path, mode: str, config: StoreConfig) -> sqlite3.Connection:
    opened = connect(path, mode, config.busy_seconds)
    with _closed_on_failure(opened):
        _check(opened, path, config)
    return opened


def _check(opened: sqlite3.Connection, path: Path, config: StoreConfig) -> None:
    """Refuses all but a database of ours, in a format that we know."""
    if migrations.checked_version(opened, config.steps, os.path.realpath(path)) == migrations.EMPTY:
        raise EmptyDatabaseError(f"{os.fspath(path)} is empty. Fill it with: dbimport reload LOGDIR")


@contextlib.contextmanager
def _closed_on_failure(opened: sqlite3.Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        opened.close()
        raise
