"""Zip and tar files, local or remote, as stores.

Compressed data can only be read from its start, and the loader steps back at every read. So what is compressed is
unpacked once, into a temporary file, when it is first asked for.
"""

import contextlib
import errno
import io
import posixpath
import tarfile
import threading
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from typing import IO, Any, Protocol

from dbimport.logdirs.buckets import Bucket
from dbimport.logdirs.location import RUNS_ALONE, Entry, Traffic
from dbimport.logdirs.remote import FileStore
from dbimport.logdirs.spool import Spool

_BUFFER_BYTES = 1 << 20
_FINDER_METADATA = "__MACOSX/"  # it has a namesake of every file
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")  # a first member, or the end of an empty archive


class ArchiveFile(Protocol):
    """Where an archive's bytes come from. Its own path is the empty one."""

    def entry(self) -> Entry: ...

    def read(self, path: str, offset: int, size: int) -> bytes: ...

    def take_traffic(self) -> Traffic: ...


class _Stream(io.RawIOBase):
    """One version of an archive. Offsets into it would lead to other members in the next, so a change is an error."""

    def __init__(self, file: ArchiveFile, version: Entry) -> None:
        self._file = file
        self._version = version
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._version.size}[whence]
        if origin + offset < 0:
            raise OSError(errno.EINVAL, "it is too short")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._version.size - self._position)
        if size <= 0:
            return 0
        data = self._file.read("", self._position, size)
        now = self._file.entry()
        if now.size != self._version.size or self._version.stamp not in ("", now.stamp):
            raise OSError(0, "the archive changed while it was being read")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _plain_path(name: str) -> str:
    """Without a leading `./` or `/`."""
    return posixpath.normpath(f"/{name.lstrip('/')}")[1:]


class _Zip:
    """Members are compressed one by one, and each has a checksum."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._spool = Spool()
        self._members = {
            _plain_path(member.filename.replace("\\", "/")): member  # some Windows tools write backslashes
            for member in self._zip.infolist()
            if not member.is_dir() and not member.filename.startswith(_FINDER_METADATA)
        }

    def find(self, is_wanted: Callable[[str], bool]) -> dict[str, Entry]:
        return {
            path: Entry(member.file_size, f"{member.file_size}:{member.CRC}")
            for path, member in self._members.items()
            if is_wanted(path)
        }

    def read(self, path: str, offset: int, size: int) -> bytes:
        if path not in self._spool:
            with self._zip.open(self._members[path]) as content:
                self._spool.add(path, content)
        return self._spool.read(path, offset, size)


class _Tar:
    """If it is compressed, it is so as a whole. Wanted members are then unpacked in the order in which they lie."""

    def __init__(self, stream: IO[bytes], stamp: str) -> None:
        self._tar = tarfile.open(fileobj=stream)  # noqa: SIM115 (it holds nothing but the stream)
        self._is_compressed = self._tar.fileobj is not stream
        self._stamp = stamp
        self._spool = Spool()
        self._packed: deque[tarfile.TarInfo] = deque()  # wanted, and not yet in the spool
        self._members = {_plain_path(member.name): member for member in self._tar if not member.isdir()}
        self._check_end()
        self._follow_links()

    def find(self, is_wanted: Callable[[str], bool]) -> dict[str, Entry]:
        wanted = {path: member for path, member in self._members.items() if is_wanted(path)}
        packed = {member for member in wanted.values() if member.isreg() and member not in self._spool}
        self._packed = deque(sorted(packed, key=lambda member: member.offset))
        return {path: Entry(member.size, self._stamp, regular=member.isreg()) for path, member in wanted.items()}

    def read(self, path: str, offset: int, size: int) -> bytes:
        member = self._members[path]
        if not self._is_compressed:
            content = self._open(member)
            content.seek(offset)
            return content.read(size)
        while member not in self._spool:
            self._spool.add(self._packed[0], self._open(self._packed[0]))
            self._packed.popleft()
        return self._spool.read(member, offset, size)

    def _open(self, member: tarfile.TarInfo) -> IO[bytes]:
        content = self._tar.extractfile(member)
        if content is None:
            raise OSError(0, "it is not a regular file")
        return content

    def _check_end(self) -> None:
        """tarfile takes a broken header for the end, and a compressor's checksum comes only after the end."""
        stream = self._tar.fileobj
        stream.seek(self._tar.offset)
        padding_bytes = 0
        while rest := stream.read(_BUFFER_BYTES):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("a member's header is damaged")
            padding_bytes += len(rest)
        if not padding_bytes:
            raise tarfile.ReadError("it is cut short")

    def _follow_links(self) -> None:
        for path, member in self._members.items():
            if member.islnk() or member.issym():
                folder = posixpath.dirname(path) if member.issym() else ""
                self._members[path] = self._members.get(_plain_path(posixpath.join(folder, member.linkname)), member)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each format and each compressor has errors of its own
        if isinstance(error, OSError) and error.errno is not None:
            raise
        cause = str(error).partition("\n")[0].rstrip(":")
        raise OSError(0, f"it is not a whole, readable zip or tar archive ({cause})") from None


class Archive:
    """The files under one folder of an archive. Threads take turns. It is indexed again only once it has changed."""

    def __init__(self, file: ArchiveFile, folder: str = "") -> None:
        self._file = file
        self._prefix = posixpath.join(_plain_path(folder), "")
        self._version: Entry | None = None
        self._contents: _Zip | _Tar | None = None
        self._fetchable: dict[str, Entry] | None = None  # of _contents, once fetch() has asked for them
        self._lock = threading.Lock()

    def find(self, is_wanted: Callable[[str], bool], under: str = "") -> dict[str, Entry]:
        prefix = self._prefix
        with self._lock, _explained():
            contents = self._current_contents()
            self._fetchable = None  # a tar is ready to read only what was found last
            if prefix and not contents.find(lambda path: path.startswith(prefix)):
                raise FileNotFoundError(errno.ENOENT, f"the archive has no {prefix}")
            found = contents.find(lambda path: path.startswith(prefix) and is_wanted(path.removeprefix(prefix)))
        return {path.removeprefix(prefix): entry for path, entry in found.items()}

    def real_path(self, path: str) -> str:
        """No link leads out of an archive."""
        return posixpath.normpath(f"/{path}")

    def look_for_top(self) -> None:
        if self._prefix:
            self.find(lambda path: False)
        else:
            self._file.entry()

    def read(self, path: str, offset: int, size: int) -> bytes:
        with self._lock, _explained():
            if self._contents is None:
                raise FileNotFoundError(errno.ENOENT, "the archive has not been listed")
            return self._contents.read(self._prefix + path, offset, size)

    def fetch(self, path: str, offset: int, size: int) -> bytes:
        with self._lock, _explained():
            contents = self._current_contents()
            if self._fetchable is None or not (RUNS_ALONE.holds(path) or self._prefix + path in self._fetchable):
                self._fetchable = contents.find(lambda each: RUNS_ALONE.holds(each) or each == self._prefix + path)
            entry = self._fetchable.get(self._prefix + path)
            if entry is None or not entry.regular:
                raise FileNotFoundError(errno.ENOENT, "the archive has no such file")
            return contents.read(self._prefix + path, offset, size)

    def take_traffic(self) -> Traffic:
        return self._file.take_traffic()

    def _current_contents(self) -> _Zip | _Tar:
        version = self._file.entry()
        if self._contents is None or not version.stamp or version != self._version:
            stream = io.BufferedReader(_Stream(self._file, version), _BUFFER_BYTES)
            # By its start, since zipfile would also accept a tar whose last member is a zip, as a checkpoint is.
            is_zip = stream.peek().startswith(_ZIP_STARTS)
            self._contents = _Zip(stream) if is_zip else _Tar(stream, version.stamp)
            self._version = version
            self._fetchable = None
        return self._contents


class ArchiveOrDirectory:
    """A URL that is named like an archive. Only the store can tell that it is a directory after all."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._store: FileStore = Archive(bucket)

    def find(self, is_wanted: Callable[[str], bool], under: str = "") -> dict[str, Entry]:
        try:
            return self._store.find(is_wanted, under)
        except IsADirectoryError:
            self._store = self._bucket
            return self._store.find(is_wanted, under)

    def real_path(self, path: str) -> str:
        return self._store.real_path(path)

    def look_for_top(self) -> None:
        self._store.look_for_top()

    def read(self, path: str, offset: int, size: int) -> bytes:
        return self._store.read(path, offset, size)

    def fetch(self, path: str, offset: int, size: int) -> bytes:
        try:
            return self._store.fetch(path, offset, size)
        except IsADirectoryError:
            self._store = self._bucket
            return self._store.fetch(path, offset, size)

    def take_traffic(self) -> Traffic:
        return self._bucket.take_traffic()
