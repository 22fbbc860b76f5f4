"""Calls to a remote filesystem: counted, retried, and failing only with OSErrors that name the cause."""

import contextlib
import errno
import posixpath
import re
import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

from dbimport.common.clock import Clock
from dbimport.logdirs import filesystems, urls
from dbimport.logdirs.filesystems import ExplainedError, Info, Opened
from dbimport.logdirs.location import Entry, Traffic

T = TypeVar("T")

_RETRY_SECONDS = (0.5, 2.0)  # on top of the retries of s3fs and gcsfs, which also back off
_PAGE_OBJECTS = 1000
_PAST_THE_END = re.compile(r"\(InvalidRange\)|range (is )?not satisfiable", re.IGNORECASE)
_CREDENTIAL_SIGNS = ("credential", "token", "profile", "sso", "refresh", "unauthorized", "forbidden", "authentication")
_REFUSAL_STARTS = ("Forbidden: ", "530 ")  # all that gcsfs keeps of a 403, and FTP's "not logged in"


class Bucket:
    """The objects under one URL. Any thread may call; they take turns unless the filesystem is known to allow more."""

    def __init__(self, url: str, clock: Clock) -> None:
        self._given = url
        self._url = urls.split(url)
        self._clock = clock
        self._is_s3 = urls.scheme(url) in filesystems.S3
        self._opened: Opened | None = None
        self._own_entry: Entry | None = None
        self._traffic = Traffic()
        self._opening = threading.Lock()
        self._counting = threading.Lock()
        self._is_shared_safely = filesystems.is_thread_safe(url)
        self._turn = contextlib.nullcontext() if self._is_shared_safely else threading.Lock()

    def find(self, is_wanted: Callable[[str], bool], under: str = "") -> dict[str, Entry]:
        def find(opened: Opened) -> dict[str, Entry]:
            opened.filesystem.invalidate_cache()
            found = filesystems.find(opened.filesystem, opened.path(under))
            self._count_unless_reported(len(found) // _PAGE_OBJECTS)
            if list(found) == [opened.root]:
                raise NotADirectoryError(errno.ENOTDIR, "it is a file, and is not named as a zip or tar archive")
            prefix = f"{opened.root}/".lstrip("/")
            entries = {}
            for path, info in found.items():
                if not path.lstrip("/").startswith(prefix):
                    continue
                relative = path.lstrip("/").removeprefix(prefix)
                if is_wanted(relative):
                    entries[relative] = self._entry(opened, path, info)
                elif filesystems.is_unfollowed_link(opened.filesystem, path, info, opened.root):
                    entries[relative] = filesystems.UNFOLLOWED_LINK
            return entries

        return self._call(find)

    def real_path(self, path: str) -> str:
        if urls.scheme(self._given) not in filesystems.SSH:
            return posixpath.normpath(f"/{path}")
        return self._call(lambda opened: str(opened.filesystem.ftp.normalize(opened.path(path))))

    def look_for_top(self) -> None:
        def look(opened: Opened) -> None:
            opened.filesystem.invalidate_cache()
            filesystems.look_for(opened.filesystem, opened.root)

        self._call(look)

    def entry(self) -> Entry:
        """Of the URL itself, if that is a file."""

        def entry(opened: Opened) -> Entry:
            if not self._is_shared_safely:  # it may answer from an old listing
                opened.filesystem.invalidate_cache()
            info = opened.filesystem.info(opened.root)
            if info["type"] == "directory":
                raise IsADirectoryError(errno.EISDIR, "it is a directory")
            found = filesystems.entry(info, self._clock.time())
            if found != self._own_entry:  # a copy of the file is now out of date
                opened.filesystem.invalidate_cache()
            self._own_entry = found
            return found

        return self._call(entry)

    def read(self, path: str, offset: int, size: int) -> bytes:
        def read(opened: Opened) -> bytes:
            try:
                data = bytes(opened.filesystem.cat_file(opened.path(path), start=offset, end=offset + size))
            except Exception as error:
                if _is_past_the_end(error):  # the object has shrunk since it was listed
                    return b""
                raise
            if len(data) > size:
                raise OSError("the store sent other bytes than the range that was asked for")
            return data

        data = self._call(read)
        self._count(fetched_bytes=len(data))
        return data

    def fetch(self, path: str, offset: int, size: int) -> bytes:
        data = self.read(path, offset, size)
        if len(data) == size:
            return data
        self._call(lambda opened: opened.filesystem.invalidate_cache())  # it may have a copy from before the file grew
        return self.read(path, offset, size)

    def take_traffic(self) -> Traffic:
        with self._counting:
            traffic = self._traffic
            self._traffic = Traffic()
        return traffic

    def _entry(self, opened: Opened, path: str, info: Info) -> Entry:
        if info.get("size") is None:  # the listing gave only its name
            self._count_unless_reported(1)
            info = opened.filesystem.info(path)
        return filesystems.entry(info, self._clock.time())

    def _count_unless_reported(self, requests: int) -> None:
        """S3's library reports its requests. For other stores, they are estimated."""
        if not self._is_s3:
            self._count(requests)

    def _count(self, requests: int = 0, fetched_bytes: int = 0) -> None:
        with self._counting:
            self._traffic.requests += requests
            self._traffic.bytes += fetched_bytes

    def _open(self) -> Opened:
        with self._opening:
            if self._opened is None:
                opened = filesystems.open_url(self._given)
                if self._is_s3:  # botocore tells of every request, its own retries included
                    opened.filesystem.s3.meta.events.register("before-send.s3", lambda **_: self._count(requests=1))
                self._opened = opened
            return self._opened

    def _call(self, action: Callable[[Opened], T]) -> T:
        waits = list(_RETRY_SECONDS)
        while True:
            self._count_unless_reported(1)
            with self._turn:
                try:
                    return action(self._open())
                except Exception as error:  # each filesystem has errors of its own
                    failure = self._explain(error)
                    # A new filesystem finds new credentials, and replaces a single connection that has dropped.
                    if isinstance(failure, PermissionError) or not self._is_shared_safely:
                        self._opened = None
                    is_final = type(failure) is not OSError
                    if is_final or not waits:
                        raise failure from None
            self._clock.sleep(waits.pop(0))

    def _explain(self, error: Exception) -> OSError:
        """A plain OSError is one that may pass."""
        text = self._url.scrub(str(getattr(error, "strerror", None) or error) or type(error).__name__).rstrip(".")
        if isinstance(error, ExplainedError):
            return error
        if _is_archived(error):
            return ExplainedError(0, "it is archived, as in Glacier. Restore the object, and it can be read.")
        if isinstance(error, IsADirectoryError | NotADirectoryError):
            return type(error)(error.errno, text)
        if isinstance(error, FileNotFoundError) or _status(error) == HTTPStatus.NOT_FOUND:
            return FileNotFoundError(errno.ENOENT, text)
        if _is_refusal(error):
            text = " ".join(text.splitlines())
            return PermissionError(0, f"{text}. Check that the store's credentials are set, valid and allowed to read.")
        # Without the request's URL, which would make each page's and each object's failure a new one in the log.
        cause = text.partition(': "http')[0]
        return OSError(0, f"{cause}. Check the network, and the store's endpoint.")


def _status(error: Exception) -> object:
    """The HTTP status, wherever the library has put it."""
    in_response = getattr(getattr(error, "response", None), "status_code", None)
    return in_response or getattr(error, "status", None) or getattr(error, "code", None)


def _is_past_the_end(error: Exception) -> bool:
    return _status(error) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or bool(_PAST_THE_END.search(str(error)))


def _is_archived(error: Exception) -> bool:
    """s3fs raises a PermissionError, whose cause has S3's own code."""
    return "(InvalidObjectState)" in f"{error} {error.__cause__}"


def _is_refusal(error: Exception) -> bool:
    return (
        isinstance(error, PermissionError)
        or _status(error) in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        or str(error).startswith(_REFUSAL_STARTS)
        or any(sign in type(error).__name__.lower() for sign in _CREDENTIAL_SIGNS)
    )
