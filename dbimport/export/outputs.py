"""Files and folders that appear whole or not at all, even across a power cut, and never inside a log directory."""

import contextlib
import os
import pathlib
import re
import secrets
import shutil
from collections.abc import Collection, Iterator
from typing import IO

from dbimport.common.names import Path
from dbimport.errors import UsageError
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import lineage
from dbimport.store.read import status
from dbimport.store.read.snapshot import Snapshot

_DESCRIPTOR_FOLDER = re.compile(r"/dev/fd|/proc/.+/fd")
_MAX_LINKS = 40  # as many as Linux follows
_SQLITE_START = b"SQLite format 3\0"


def format_of(path: Path, known: Collection[str]) -> str:
    extension = os.path.splitext(path)[1][1:].lower()
    if extension not in known:
        raise UsageError(f"Cannot tell the format from the name {os.fspath(path)}. End it in .{', .'.join(known)}.")
    return extension


@contextlib.contextmanager
def draft_beside(path: Path) -> Iterator[str]:
    """Gives a name to write a file or a folder to, and deletes whatever is left there."""
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise UsageError(f"Cannot write {os.fspath(path)}: its folder does not exist.")
    draft = os.path.join(folder, f".dbimport-{secrets.token_hex(4)}.part")
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[str]:
    """Gives a draft, and moves that into place if all goes well."""
    with draft_beside(path) as draft:
        yield draft
        _sync_whole(draft)  # or a power cut could leave the name with no content, and the old file gone
        os.replace(draft, os.path.realpath(path))
        _sync_folder(os.path.dirname(draft))


def _sync_whole(path: str) -> None:
    if os.path.isdir(path):
        for name in os.listdir(path):
            _sync_whole(os.path.join(path, name))
        _sync_folder(path)
    else:
        with open(path, "r+b") as file:  # Windows syncs only what is open for writing
            os.fsync(file.fileno())


def _sync_folder(path: str) -> None:
    with contextlib.suppress(OSError):  # Windows and some network filesystems cannot
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """A pipe, a device or a file that the shell has opened for us is written in place, and never replaced."""
    if is_stream(path) or os.path.isdir(path):  # opening a folder gives the right error
        with open(path, "ab") as file:
            yield file
        return
    with contextlib.suppress(OSError), open(path, "rb") as old:
        if old.read(len(_SQLITE_START)) == _SQLITE_START:
            raise UsageError(f"{os.fspath(path)} is a database, and will not be overwritten.")
    with replacing(path) as draft, open(draft, "xb") as file:
        yield file


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or a file that the shell has opened for us."""
    return _is_open_descriptor(path) or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


def _is_open_descriptor(path: Path) -> bool:
    """Whether the path is, or links to, one such as /dev/stdout or /dev/fd/3."""
    name = os.fspath(path)
    for _ in range(_MAX_LINKS):
        folder = os.path.realpath(os.path.dirname(name))
        if _DESCRIPTOR_FOLDER.fullmatch(folder):
            return True
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return False


def opened(output: Path | IO[bytes]) -> contextlib.AbstractContextManager[IO[bytes]]:
    """A new file for a path. A caller's own stream is left open."""
    return new_file(output) if isinstance(output, str | os.PathLike) else contextlib.nullcontext(output)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[str]:
    """Gives an empty draft to fill."""
    if os.path.exists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise UsageError(f"{os.fspath(path)} exists already. Give a new or an empty folder.")
    with replacing(path) as draft:
        os.mkdir(draft)
        yield draft


def check_outside_logs(state: Snapshot, output: Path) -> None:
    """Imports follow symbolic links, so what a link in a log directory leads to is inside it too."""
    if is_stream(output):
        return
    spellings = [pathlib.Path(os.path.abspath(output)), pathlib.Path(os.path.realpath(output))]
    surroundings = {_identity(folder) for path in spellings for folder in (path, *path.parents)}
    for location, directories in status.with_run_directories(state).items():
        if Address.stored(location).is_url:
            continue
        below = {f"{location}/{folder}" for directory in directories for folder in lineage(directory)}
        if any(_identity(Address.stored(folder).target) in surroundings for folder in (location, *below)):
            raise UsageError(
                f"{os.fspath(output)} is inside the log directory {location}, and dbimport never writes there. "
                "Choose another place."
            )


def _identity(path: Path) -> object:
    """The same for every way to one folder, whether or not it exists."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    except ValueError:  # a joined run's directory is its name, which may be no path at all
        return path
    return status.st_dev, status.st_ino
