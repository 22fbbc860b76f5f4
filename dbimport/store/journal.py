"""Which journal a database has, and what its filesystem's mount says about that."""

import logging
import os
import re
import sqlite3
from typing import Literal, NamedTuple

from dbimport.errors import UsageError

logger = logging.getLogger(__name__)

Journal = Literal["wal", "rollback"]
FILE = "/proc/self/mounts"
_NETWORK_FILESYSTEMS = re.compile(
    r"nfs\d?|lustre|cifs|smb\w*|gpfs|beegfs|ceph|glusterfs|afs|9p|panfs|wekafs|ocfs2|gfs2|virtiofs"
    r"|dvs|vboxsf|vmhgfs|prl_fs|fuse(\..+)?"  # FUSE may be anything; on a local disk its type is fuseblk
)
# Of Lustre, NFS and SMB.
_LOCAL_LOCK_OPTIONS = ("localflock", "nolock", "local_lock=all", "local_lock=posix", "local_lock=flock", "nobrl")


def choose(path: str, wanted: Journal | None, mounts_file: str) -> Journal:
    if wanted not in (None, "wal", "rollback"):
        raise UsageError(f"The journal must be 'wal' or 'rollback', not {wanted!r}.")
    if wanted:
        return wanted
    if path and (mount := holding(path, mounts_file)).is_network:
        logger.warning(
            "%s is on %s, where WAL is unsafe, so it uses a rollback journal and readers wait for commits. "
            "A local disk is faster; --journal wal overrides this.",
            path,
            mount.filesystem,
        )
        return "rollback"
    return "wal"


def current(connection: sqlite3.Connection) -> Journal:
    return "wal" if connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal" else "rollback"


def apply(connection: sqlite3.Connection, journal: Journal) -> None:
    if current(connection) != journal:
        connection.execute("PRAGMA journal_mode = wal" if journal == "wal" else "PRAGMA journal_mode = delete")


def path_of(connection: sqlite3.Connection) -> str:
    """The database's file, or "" if it is in memory."""
    usual_factory = connection.text_factory
    connection.text_factory = bytes  # a file's name need not be UTF-8
    try:
        _number, _schema, file = connection.execute("PRAGMA database_list").fetchone()
    finally:
        connection.text_factory = usual_factory
    return os.fsdecode(file)


def sync_wal(connection: sqlite3.Connection) -> None:
    """Waits until the WAL is on the disk. SQLite holds no lock on that file, so closing it drops none."""
    with open(f"{path_of(connection)}-wal", "r+b") as wal:
        os.fsync(wal.fileno())


class Mount(NamedTuple):
    filesystem: str = ""
    options: tuple[str, ...] = ()

    @property
    def is_network(self) -> bool:
        return bool(_NETWORK_FILESYSTEMS.fullmatch(self.filesystem))

    @property
    def refuses_locks(self) -> bool:
        """Some releases of Lustre show `noflock` only by the lack of the other two options."""
        is_lustre_without_locks = self.filesystem == "lustre" and not {"flock", "localflock"} & set(self.options)
        return "noflock" in self.options or is_lustre_without_locks

    @property
    def local_lock_option(self) -> str | None:
        """The option, if any, under which a lock seems to work, but other machines do not see it."""
        return next((option for option in _LOCAL_LOCK_OPTIONS if option in self.options), None)


def holding(path: str, mounts_file: str) -> Mount:
    try:
        with open(mounts_file, "rb") as file:
            lines = [line.split() for line in file]
    except OSError:
        return Mount()
    real_path = os.fsencode(os.path.realpath(path)) + b"/"
    deepest_point = b""
    found = Mount()
    for _device, escaped_point, filesystem, options, *_ in lines:
        point = _unescape(escaped_point).rstrip(b"/") + b"/"
        if real_path.startswith(point) and len(point) >= len(deepest_point):  # a later mount hides an earlier one
            deepest_point = point
            found = Mount(os.fsdecode(filesystem), tuple(os.fsdecode(options).split(",")))
    return found


def _unescape(point: bytes) -> bytes:
    """Linux writes spaces and the like as a backslash and three octal digits."""
    return re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), point)
