"""Log directories on a mounted filesystem."""

import operator
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dbimport.common import names
from dbimport.errors import explain_briefly
from dbimport.logdirs.location import (
    ROOT,
    RUNS_ALONE,
    SETTLE_SECONDS,
    Entry,
    Listing,
    Pace,
    Traffic,
    Wanted,
    is_event_file,
    join,
    matches,
)
from dbimport.logdirs.metric_runs import MetricFinder

# Without O_NONBLOCK, a FIFO that has just taken a file's name would hang us.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
# A write in the same clock tick as the last one leaves the timestamps as they were.
_FINE_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2.0


_marks_of = operator.attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


def _stamp(status: os.stat_result, now: float) -> str:
    has_fine_times = status.st_ctime_ns % 10**9 != 0
    tick = _FINE_TICK_SECONDS if has_fine_times else _COARSE_TICK_SECONDS
    if abs(now - status.st_ctime) < tick:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


class _Child(NamedTuple):
    """A directory that a walk has yet to visit."""

    name: str  # relative to the location
    path: str
    is_link: bool


@dataclass(slots=True)
class _Directory:
    """What was last seen of a directory, and when."""

    path: str
    identity: tuple[int, int] = (0, 0)  # device and inode
    stamp: str = ""
    children: list[_Child] = field(default_factory=list)
    file_paths: dict[str, str] = field(default_factory=dict)  # of all its wanted files, by name
    files: dict[str, Entry] = field(default_factory=dict)  # its event files; the same object while it is equal
    others: dict[str, Entry] = field(default_factory=dict)
    marks: dict[str, Any] = field(default_factory=dict)  # the sizes, times and inodes of it and its files, by path
    marks_expire_at: float = 0.0  # until then, equal marks mean an equal listing
    listed_at: float = 0.0
    changed_at: float = 0.0
    checked_at: float = 0.0
    due_at: float = 0.0

    def is_resting(self, now: float) -> bool:
        return self.checked_at <= now < self.due_at

    def is_unchanged(self, now: float) -> bool:
        """All that an idle poll does for most directories."""
        if not self.checked_at <= now < self.marks_expire_at:
            return False
        try:
            return all(_marks_of(os.stat(path)) == marks for path, marks in self.marks.items())
        except OSError:
            return False

    def read_names(self, name: str, wanted: Wanted) -> None:
        children = []
        file_paths = {}
        with os.scandir(self.path) as entries:
            for entry in entries:
                if _is_directory(entry):
                    children.append(_Child(join(name, names.from_os(entry.name)), entry.path, entry.is_symlink()))
                elif wanted.holds(join(name, entry.name)):
                    file_paths[names.from_os(entry.name)] = entry.path
        self.children = sorted(children)
        self.file_paths = file_paths

    def read_files(self, own: os.stat_result, has_changed: bool, now: float, trusted_until: float) -> None:
        """Looks at each file. `own` is the directory's status."""
        files = {}
        marks = {self.path: _marks_of(own)}
        newest = own.st_mtime
        for name, path in self.file_paths.items():
            try:
                status = os.stat(path)
            except FileNotFoundError:
                if os.path.islink(path):
                    files[name] = Entry(0, "dangling", regular=False)
                continue
            except OSError:
                files[name] = Entry(1, "")  # opening it will report the error
                continue
            marks[path] = _marks_of(status)
            newest = max(newest, status.st_mtime)
            settled = now - status.st_mtime > SETTLE_SECONDS
            if not settled:
                trusted_until = min(trusted_until, status.st_mtime + SETTLE_SECONDS)
            is_regular = stat.S_ISREG(status.st_mode)
            files[name] = Entry(status.st_size, _stamp(status, now), settled, is_regular, status.st_mtime)
        stamps_are_final = self.stamp and all(entry.stamp for entry in files.values())
        others = {name: files.pop(name) for name in self.file_paths if name in files and not is_event_file(name)}
        if has_changed or files != self.files or others != self.others:
            self.changed_at = now if self.checked_at else min(now, newest)
            self.files = files
            self.others = others
        marks_cover_all = len(marks) == 1 + len(self.file_paths)
        self.marks = marks
        self.marks_expire_at = trusted_until if marks_cover_all and stamps_are_final else 0.0


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that loops, or leads somewhere forbidden
        return False


class _Reader:
    """An open file."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, _OPEN_FLAGS)

    def read(self, offset: int, size: int) -> bytes:
        data = _read_at(self._descriptor, size, offset)
        while len(data) < size and (more := _read_at(self._descriptor, size - len(data), offset + len(data))):
            data += more
        return data

    def __enter__(self) -> "_Reader":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def _seek_and_read(descriptor: int, size: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size)


_read_at: Callable[[int, int, int], bytes] = getattr(os, "pread", _seek_and_read)


class LocalFile(NamedTuple):
    """An archive on a mounted filesystem, as an ArchiveFile."""

    path: str
    clock: Callable[[], float]

    def entry(self) -> Entry:
        status = os.stat(self.path)
        return Entry(status.st_size, _stamp(status, self.clock()))

    def read(self, path: str, offset: int, size: int) -> bytes:
        with _Reader(self.path) as reader:
            return reader.read(offset, size)

    def take_traffic(self) -> Traffic:
        return Traffic()


class LocalLocation:
    """A Location that remembers its last walk, so that the next can pass over what has been quiet."""

    is_remote = False

    def __init__(self, path: str, clock: Callable[[], float] = time.time) -> None:
        self._root = os.path.realpath(path)
        self.key = names.from_os(self._root)
        self._prefix = os.path.join(self._root, "")
        self._clock = clock
        self._seen: dict[str, _Directory] = {}
        self._pace: Pace | None = None
        self._wanted = RUNS_ALONE
        self._finder = MetricFinder(self)

    def scan(self, exclude: tuple[str, ...], pace: Pace | None = None, wanted: Wanted = RUNS_ALONE) -> Listing:
        if wanted != self._wanted:
            self._seen = {}
        self._wanted = wanted
        self._pace = pace
        return self._walk(exclude, trust_quiet=pace is not None and not pace.rescan)

    def confirm(self, listing: Listing, exclude: tuple[str, ...]) -> Listing:
        return self._walk(exclude, trust_quiet=False)

    def has_run(self, directory: str, known_names: Collection[str] = ()) -> bool:
        if any(os.path.lexists(self._path(join(directory, name))) for name in known_names):
            return True
        try:
            return any(map(is_event_file, os.listdir(self._path(directory))))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def real_path(self, path: str) -> str:
        return os.path.realpath(self._path(path)).replace(os.sep, "/")

    def open(self, directory: str, name: str) -> _Reader:
        return _Reader(self._path(join(directory, name)))

    def fetch(self, directory: str, name: str, offset: int, size: int) -> bytes:
        with self.open(directory, name) as reader:
            return reader.read(offset, size)

    def take_traffic(self) -> Traffic:
        return Traffic()

    def _path(self, relative: str) -> str:
        return self._prefix + names.to_os(relative)

    def _walk(self, exclude: tuple[str, ...], trust_quiet: bool) -> Listing:
        """Real directories come before links, so that a link to one of them is never taken for the run."""
        listing = Listing()
        others = {}
        now = self._clock()
        seen: dict[str, _Directory] = {}
        visited: set[tuple[int, int]] = set()
        real = deque([_Child(ROOT, self._root, is_link=False)])
        links: deque[_Child] = deque()
        while real or links:
            name, path, _ = real.popleft() if real else links.popleft()
            directory = self._seen.get(name) or _Directory(path)
            try:
                if not (trust_quiet and directory.is_resting(now)):
                    self._check(name, directory, visited, now, trust_quiet)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                listing.unreadable[name] = explain_briefly(error)
                continue
            if directory.identity in visited:
                continue
            visited.add(directory.identity)
            seen[name] = directory
            if directory.files:
                listing.runs[name] = directory.files
            for file_name, entry in directory.others.items():
                others[join(name, file_name)] = entry
            for child in directory.children:
                if not (exclude and matches(child.name, exclude)):
                    waiting = links if child.is_link else real
                    waiting.append(child)
        self._seen = seen
        listing.settings_files = self._wanted.settings_among(others)
        self._finder.add_to(listing, others, self._wanted)
        return listing

    def _check(
        self, name: str, directory: _Directory, visited: set[tuple[int, int]], now: float, trust_quiet: bool
    ) -> None:
        if not (trust_quiet and directory.is_unchanged(now)):
            self._refresh(name, directory, visited, now)
        directory.checked_at = now
        if self._pace and name != ROOT:
            directory.due_at = now + self._pace.delay(now - directory.changed_at)
        else:
            directory.due_at = 0.0

    def _refresh(self, name: str, directory: _Directory, visited: set[tuple[int, int]], now: float) -> None:
        status = os.stat(directory.path)
        directory.identity = (status.st_dev, status.st_ino or hash(os.path.realpath(directory.path)))
        if directory.identity in visited:
            return
        pace = self._pace
        stamp = _stamp(status, now)
        has_changed = not stamp or stamp != directory.stamp
        # A link's target can appear, and some filesystems miss updates, without the directory's stamp changing.
        names_are_fresh = pace and not pace.rescan and 0 <= now - directory.listed_at < pace.max_interval
        if has_changed or not names_are_fresh:
            directory.read_names(name, self._wanted)
            directory.stamp = stamp
            directory.listed_at = now
        trusted_until = directory.listed_at + pace.max_interval if pace else 0.0
        directory.read_files(status, has_changed, now, trusted_until)
