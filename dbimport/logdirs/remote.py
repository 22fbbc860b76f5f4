"""Log directories in a store that is listed whole: object storage, a server, or an archive.

An object is replaced whole as it grows, perhaps between two reads. The loader copes as it does with a local file that
is replaced: each read takes in the end of the one before, and must agree with it.
"""

import contextlib
import errno
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from dbimport.common import names
from dbimport.common.clock import Clock
from dbimport.logdirs.filesystems import UNFOLLOWED_LINK
from dbimport.logdirs.location import (
    ROOT,
    RUNS_ALONE,
    Entry,
    Listing,
    Pace,
    Traffic,
    Wanted,
    is_event_file,
    is_excluded,
    join,
)
from dbimport.logdirs.metric_runs import MetricFinder

_UNFOLLOWED = "it is a link to a directory, which is not followed over FTP. Import its target, or --exclude it."
_QUIET_FACTOR = 5  # requests cost money, so a bucket counts as quiet sooner than a directory
_MAX_LISTING_SHARE = 0.25  # of the time


class FileStore(Protocol):
    """Files by their paths from the log directory on. Any thread may call, and failures are OSErrors."""

    def find(self, is_wanted: Callable[[str], bool], under: str = "") -> dict[str, Entry]:
        """The wanted files, which can then be read, and any UNFOLLOWED_LINK. Those outside `under` may be left out."""

    def real_path(self, path: str) -> str: ...

    def look_for_top(self) -> None:
        """Raises FileNotFoundError if the log directory itself is not there."""

    def read(self, path: str, offset: int, size: int) -> bytes: ...

    def fetch(self, path: str, offset: int, size: int) -> bytes:
        """As read(), for a run's file that need not have been found."""

    def take_traffic(self) -> Traffic: ...


class _Place(NamedTuple):
    """Where a file is in a listing."""

    directory: str
    name: str


class _Reader(NamedTuple):
    store: FileStore
    path: str

    def read(self, offset: int, size: int) -> bytes:
        return self.store.read(self.path, offset, size)


class RemoteLocation:
    """A Location that lists a whole store at once, and ever less often while nothing in it changes."""

    def __init__(self, key: str, store: FileStore, clock: Clock, is_remote: bool = True) -> None:
        self.key = key
        self.is_remote = is_remote
        self.was_absent = False  # at the last listing
        self._store = store
        self._clock = clock.monotonic
        self._listing: Listing | None = None
        self._paths: dict[str, str] = {}  # as the store spells them
        self._finder = MetricFinder(self)
        self._changed_at = 0.0
        self._due_at = 0.0

    def scan(self, exclude: tuple[str, ...], pace: Pace | None = None, wanted: Wanted = RUNS_ALONE) -> Listing:
        started = self._clock()
        if self._listing and pace and not pace.rescan and started < self._due_at:
            return Listing() if self.was_absent else self._listing
        listing = self._list(exclude, wanted)
        now = self._clock()
        if listing != self._listing:  # one that keeps failing in one way counts as quiet too
            self._listing = listing
            self._changed_at = now
            self.was_absent = not listing.runs and self.is_absent()
        if pace:
            for_being_quiet = pace.delay((now - self._changed_at) * _QUIET_FACTOR)
            for_being_slow = min((now - started) / _MAX_LISTING_SHARE - pace.interval, pace.max_interval)
            self._due_at = started + max(for_being_quiet, for_being_slow)
        return Listing() if self.was_absent else listing  # as on a disk, what is absent is empty

    def is_absent(self) -> bool:
        """False if the store refuses or fails to tell."""
        try:
            self._store.look_for_top()
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def confirm(self, listing: Listing, exclude: tuple[str, ...]) -> Listing:
        return listing

    def has_run(self, directory: str, known_names: Collection[str] = ()) -> bool:
        known_paths = {names.to_os(join(directory, name)) for name in known_names}

        def is_its_own(path: str) -> bool:
            return path in known_paths or (is_event_file(_place(path).name) and _place(path).directory == directory)

        with contextlib.suppress(FileNotFoundError):
            return any(
                map(is_its_own, self._store.find(is_its_own, "" if directory == ROOT else names.to_os(directory)))
            )
        return False

    def real_path(self, path: str) -> str:
        return self._store.real_path(names.to_os(path))

    def open(self, directory: str, name: str) -> contextlib.nullcontext[_Reader]:
        path = self._paths.get(join(directory, name))
        if path is None:
            raise FileNotFoundError(errno.ENOENT, "it was not listed")
        return contextlib.nullcontext(_Reader(self._store, path))

    def fetch(self, directory: str, name: str, offset: int, size: int) -> bytes:
        path = f"/{name}" if directory == "/" else join(directory, name)  # the inverse of _place()
        return self._store.fetch(names.to_os(path), offset, size)

    def take_traffic(self) -> Traffic:
        return self._store.take_traffic()

    def _list(self, exclude: tuple[str, ...], wanted: Wanted) -> Listing:
        try:
            entries = self._store.find(wanted.holds)
        except FileNotFoundError as error:
            return Listing(unreadable={ROOT: f"a directory does not exist ({error.strerror})"})
        except OSError as error:
            return Listing(unreadable={ROOT: str(error.strerror)})
        listing = Listing()
        others = {}
        self._paths = {}
        for path, entry in entries.items():
            if entry is UNFOLLOWED_LINK:
                if not is_excluded(names.from_os(path), exclude):
                    listing.unreadable[names.from_os(path)] = _UNFOLLOWED
                continue
            place = _place(path)
            if is_excluded(place.directory, exclude):
                continue
            self._paths[join(*place)] = path
            if is_event_file(place.name):
                listing.runs.setdefault(place.directory, {})[place.name] = entry
            else:
                others[join(*place)] = entry
        listing.settings_files = wanted.settings_among(others)
        self._finder.add_to(listing, others, wanted)
        return listing


def _place(path: str) -> _Place:
    folder, slash, name = names.from_os(path).rpartition("/")
    return _Place((folder or "/") if slash else ROOT, name)
