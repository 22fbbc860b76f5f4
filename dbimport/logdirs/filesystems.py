"""What differs between fsspec's filesystems: how each is opened, walked, and tells that a file has changed."""

import contextlib
import datetime
import errno
import posixpath
import weakref
from collections import deque
from typing import Any, NamedTuple

from dbimport.common import extras
from dbimport.errors import MissingExtraError, UsageError
from dbimport.logdirs import urls
from dbimport.logdirs.location import SETTLE_SECONDS, Entry

Info = dict[str, Any]
"""What a filesystem says of a file or a directory."""

S3 = ("s3", "s3a")
_WEB = ("http", "https")
SSH = ("sftp", "ssh")
_CACHES = ("blockcache", "cached", "filecache", "simplecache")
_EXTRAS = {"s3": ("s3fs", "s3"), "s3a": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}
_VERSION_FIELDS = ("ETag", "etag", "generation", "blob_id", "xet_hash", "sha")
_TIME_FIELDS = ("LastModified", "last_modified", "mtime", "modify", "modification_time", "updated", "created")
_TICK_SECONDS = 2.0  # FTP, SFTP and HTTP give times in whole seconds

UNFOLLOWED_LINK = Entry(0, "link to a directory", regular=False)
"""Listed in place of what lies behind such a link, where a walk could not tell if it had been there before."""


class ExplainedError(OSError):
    """It names its own cause and remedy, and another try would not help."""


class Opened(NamedTuple):
    """A filesystem, and a URL's path in it."""

    filesystem: Any
    root: str

    def path(self, relative: str) -> str:
        if not relative:
            return self.root
        return f"{self.root.rstrip('/')}/{relative}" if self.root else relative


def check_installed(url: str) -> None:
    protocol = urls.scheme(url) or ""
    if protocol in _CACHES:
        raise UsageError(f"A {protocol}:// URL would hide what is new. Give the URL behind it.")
    if any(urls.scheme(link) in SSH for link in url.split("::")[1:]):
        raise UsageError(f"Behind a {protocol}:// URL, an SFTP server's key would go unchecked. Give the sftp:// URL.")
    if protocol in _EXTRAS:
        extras.check(*_EXTRAS[protocol])
    elif protocol not in _WEB:
        import fsspec

        try:
            fsspec.get_filesystem_class(protocol)
        except ImportError as error:
            raise MissingExtraError(str(error)) from error
        except ValueError as error:
            raise UsageError(f"fsspec knows no {protocol}:// URLs.") from error


def is_thread_safe(url: str) -> bool:
    """Only what is known to be. Many filesystems share one connection or one file position between their calls."""
    return urls.scheme(url) in (*_EXTRAS, *_WEB, "abfs", "abfss", "az", "memory")


def open_url(given: str) -> Opened:
    protocol = urls.scheme(given)
    if protocol in _WEB:
        from dbimport.logdirs.web import WebFileSystem

        web = WebFileSystem(given)
        return Opened(web, web.root.rstrip("/") or "/")

    import fsspec.core

    url = urls.split(given)
    options: dict[str, Any] = {"skip_instance_cache": True}
    if protocol in _EXTRAS:  # others may pass on an option that they do not know, and fail
        options["use_listings_cache"] = False
        given = url.public
    if protocol in S3 and url.password:
        options.update(key=url.user, secret=url.password)
    if protocol in ("ftp", *SSH) and url.password:  # fsspec would not decode them
        options.update(username=url.user, password=url.password)
        given = url.public
    if protocol in SSH:
        from dbimport.logdirs.ssh import CheckedFileSystem

        filesystem = CheckedFileSystem(**CheckedFileSystem._get_kwargs_from_urls(given) | options)
        root = filesystem._strip_protocol(given)
        weakref.finalize(filesystem, filesystem.client.close)  # its connection has a thread, which would outlive it
    else:
        filesystem, root = fsspec.core.url_to_fs(given, **options)
    return Opened(filesystem, root.rstrip("/") or root)


def look_for(filesystem: Any, directory: str) -> None:
    """Fails as the filesystem does for a missing file, if the directory is not there."""
    if getattr(filesystem, "async_impl", False):  # object storage, where even one level may take many pages
        filesystem.info(directory)
    elif filesystem.protocol == "ftp":
        _look_for_over_ftp(filesystem, directory)
    else:
        filesystem.ls(directory, detail=True)


def _look_for_over_ftp(filesystem: Any, directory: str) -> None:
    """FTP has one answer for what is absent and for what is forbidden, so the directory above must tell."""
    try:
        _list(filesystem, directory)
    except PermissionError:
        parent = posixpath.dirname(directory)
        if parent == directory:
            raise
        _look_for_over_ftp(filesystem, parent)
        if directory not in (info["name"] for info in _list(filesystem, parent)):
            raise FileNotFoundError(errno.ENOENT, f"the server has no {directory}") from None


def find(filesystem: Any, top: str) -> dict[str, Info]:
    """Every file under `top`, by its path."""
    import fsspec

    own_find = getattr(type(filesystem), "find", fsspec.AbstractFileSystem.find)
    if own_find is not fsspec.AbstractFileSystem.find:
        return dict(filesystem.find(top, detail=True))
    if getattr(filesystem, "async_impl", False):  # mostly one paged listing, and otherwise a walk that must not omit
        return dict(filesystem.find(top, detail=True, on_error="raise"))
    return _walk(filesystem, top)


def _walk(filesystem: Any, top: str) -> dict[str, Info]:
    """fsspec's own walk takes a directory that fails for an empty one, and a link for a file.

    As on a local disk, real directories come before links, and each is visited once.
    """
    found = {}
    real_path = getattr(getattr(filesystem, "ftp", None), "normalize", str)  # only SFTP can tell
    visited = set()
    waiting = deque([top])
    while waiting:
        directory = waiting.popleft()
        place = real_path(directory)
        if place in visited:
            continue
        visited.add(place)
        for info in _list(filesystem, directory):
            path = info["name"].rstrip("/")
            if info["type"] == "directory":
                waiting.appendleft(path)
            elif info["type"] != "link":
                found[path] = info
            else:
                with contextlib.suppress(FileNotFoundError):  # it leads nowhere
                    target = filesystem.info(path)
                    if target["type"] == "directory":
                        waiting.append(path)
                    else:
                        found[path] = target
    return found


def _list(filesystem: Any, directory: str) -> list[Info]:
    listed: list[Info] = filesystem.ls(directory, detail=True)
    # FTP's filesystem hides a refusal, but remembers only the listings that it really got.
    if not listed and filesystem.protocol == "ftp" and directory not in filesystem.dircache:
        raise PermissionError(errno.EACCES, f"the server does not list {directory}")
    return listed


def entry(info: Info, now: float) -> Entry:
    """The stamp is empty if the store tells no version, or only a time that the next write could share."""
    if _is_link_over_ftp(info):  # its size is not its target's, and fsspec would read no further
        return Entry(0, "link", regular=False)
    size = int(info.get("size") or 0)
    version = next((info[field] for field in _VERSION_FIELDS if info.get(field)), None)
    changed = next((info[field] for field in _TIME_FIELDS if info.get(field)), None)
    modified = _in_seconds(changed)
    may_change_unseen = modified % 1 == 0 and abs(now - modified) < _TICK_SECONDS
    mark = version or (None if may_change_unseen else changed)
    stamp = f"{size}:{mark}" if mark else ""
    is_settled = now - modified > SETTLE_SECONDS
    return Entry(size, stamp, is_settled, modified=modified)


def is_unfollowed_link(filesystem: Any, path: str, info: Info, top: str) -> bool:
    """Whether it is a link to a directory that a walk from `top` may have missed. Its target may be hidden."""
    if not _is_link_over_ftp(info):
        return False
    import ftplib  # it loads OpenSSL, which would slow every start

    try:
        filesystem.ftp.cwd(path)
    except ftplib.error_perm:  # it leads to a file, or nowhere
        return False
    target = filesystem.ftp.pwd()
    return bool(target == path or not f"{target}/".startswith(f"{top.rstrip('/')}/"))


def _is_link_over_ftp(info: Info) -> bool:
    """The command LIST gives a mode such as lrwxrwxrwx, and MLSD a type such as OS.unix=slink."""
    return str(info.get("unix.mode")).startswith("l") or str(info.get("type")).lower().startswith("os.unix=")


def _in_seconds(time: object) -> float:
    """0 if the store tells no time that we know."""
    if isinstance(time, str):
        with contextlib.suppress(ValueError):
            time = datetime.datetime.strptime(f"{time}Z", "%Y%m%d%H%M%S%z")  # as FTP gives it
    if isinstance(time, datetime.datetime):
        return time.timestamp()
    return float(time) if isinstance(time, int | float) else 0.0
