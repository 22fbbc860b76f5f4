"""Where a log directory is. A path or URL is parsed here once, and travels on as an Address."""

import os
import urllib.parse
from dataclasses import dataclass, field

from dbimport.common import names
from dbimport.common.clock import SYSTEM_CLOCK, Clock
from dbimport.common.names import Path
from dbimport.errors import UsageError
from dbimport.logdirs import filesystems, servers, urls
from dbimport.logdirs.buckets import Bucket
from dbimport.logdirs.local import LocalFile, LocalLocation
from dbimport.logdirs.location import Location
from dbimport.logdirs.remote import RemoteLocation

_ARCHIVE_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")


@dataclass(frozen=True)
class Address:
    """It can be sent to another process, and its repr holds no secret."""

    label: str  # as it was given, but fit to store and to show
    target: str = field(repr=False)  # an absolute path, or a URL, which may hold secrets
    is_url: bool
    is_stored: bool = False  # a database names it, and the user may not have

    @classmethod
    def parse(cls, given: Path) -> "Address":
        """Checks a caller's argument. The directory need not exist yet."""
        target = os.fsdecode(given)
        label = names.from_os(urls.split(target).public)
        if inside := urls.in_archive(target):
            if urls.in_archive(inside.archive):
                raise UsageError(f"{label} is an archive within an archive. Unpack the outer one.")
            return cls(label, str(inside._replace(archive=_resolve(inside.archive))), is_url=True)
        if urls.scheme(target) in ("zip", "tar"):
            raise UsageError(f"{label} names no archive. Give its path alone, or as in zip://FOLDER::PATH.")
        target = _resolve(target)
        if urls.scheme(target):
            return cls(label, target, is_url=True)
        is_archive = os.path.isfile(target) and _is_named_as_archive(target)
        if os.path.exists(target) and not os.path.isdir(target) and not is_archive:
            raise UsageError(
                f"{label} is not a directory. Give the directory that holds the event files, or a zip or tar of it."
            )
        return cls(label, target, is_url=False)

    @classmethod
    def stored(cls, key: str) -> "Address":
        """From a Location's `key`, which is how the database names a log directory."""
        return cls(key, names.to_os(key), is_url=urls.scheme(key) is not None, is_stored=True)

    def is_absent(self) -> bool:
        """A URL never is, since only its store can tell."""
        return not self.is_url and not os.path.exists(self.target)

    def open(self, clock: Clock = SYSTEM_CLOCK) -> Location:
        """Raises PermissionError for a stored URL that logdirs/servers.py does not permit."""
        if not self.is_url and not os.path.isfile(self.target):
            return LocalLocation(self.target, clock.time)

        from dbimport.logdirs.archives import Archive, ArchiveOrDirectory  # zipfile and tarfile are slow to load

        key = names.from_os(urls.canonical(self.target) if self.is_url else os.path.realpath(self.target))
        inside = urls.in_archive(self.target)
        outer = inside.archive if inside else self.target
        folder = inside.folder if inside else ""
        if not urls.scheme(outer):
            return RemoteLocation(key, Archive(LocalFile(outer, clock.time), folder), clock, is_remote=False)
        if self.is_stored:
            outer = servers.permitted(outer)
        bucket = Bucket(outer, clock)
        if inside:
            return RemoteLocation(key, Archive(bucket, folder), clock)
        return RemoteLocation(key, ArchiveOrDirectory(bucket) if _is_named_as_archive(key) else bucket, clock)


def _is_named_as_archive(path: str) -> bool:
    return path.lower().endswith(_ARCHIVE_ENDINGS)


def _resolve(target: str) -> str:
    """An absolute path, or a URL whose library is installed."""
    if urls.scheme(target) == "file":
        literal = urls.file_path(target, on_windows=os.name == "nt")
        decoded = urllib.parse.unquote(literal, errors="surrogateescape")
        was_never_encoded = os.path.exists(literal) and not os.path.exists(decoded)
        target = literal if was_never_encoded else decoded
    if urls.scheme(target):
        filesystems.check_installed(target)
    elif target and not os.path.isabs(target):
        target = os.path.join(os.getcwd(), target)  # a Dask worker has a working directory of its own
    return target
