"""The little that the importer needs of a filesystem."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar

from dbimport.common import names
from dbimport.metric_files import formats
from dbimport.settings import places

T = TypeVar("T")

ROOT = "."
EVENT_FILE_MARK = "tfevents"
UNLISTABLE = "unlistable"
REMOTE_THREADS = 8
SETTLE_SECONDS = 60.0
_BACKOFF_DIVISOR = 30  # what has been quiet for ten minutes is looked at every twenty seconds


class Wanted(NamedTuple):
    """What a listing has besides event files. Each field has names besides the usual ones, or is None for no files."""

    settings: tuple[str, ...] | None = None
    metrics: tuple[str, ...] | None = ()

    def holds(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if is_event_file(name) or (self.settings is not None and places.may_be_settings(name, self.settings)):
            return True
        return self.metrics is not None and formats.may_matter(path, self.metrics)

    def settings_among(self, files: dict[str, "Entry"]) -> dict[str, "Entry"]:
        """Those of the listed files that may hold settings, by path."""
        globs = self.settings
        if globs is None:
            return {}
        return {path: entry for path, entry in files.items() if places.may_be_settings(posixpath.basename(path), globs)}


RUNS_ALONE = Wanted()


class Entry(NamedTuple):
    """A file in a listing."""

    size: int
    stamp: str  # differs whenever the bytes do; empty if that cannot be promised yet
    settled: bool = True  # still for SETTLE_SECONDS, so that no hole or half line in it is about to be filled
    regular: bool = True
    modified: float = 0.0  # in seconds since 1970, or 0 if the store does not tell


@dataclass(slots=True)
class Listing:
    """Names are in their stored form, and directories are relative to the location."""

    runs: dict[str, dict[str, Entry]] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)  # directory: why
    settings_files: dict[str, Entry] = field(default_factory=dict)  # by path, whichever runs they belong to
    of_metric_files: set[str] = field(default_factory=set)  # the runs that have metric files in place of events
    outranked: set[str] = field(default_factory=set)  # the directories whose metric files give way to events
    withdrawn: set[str] = field(default_factory=set)  # the directories of runs that were deleted in their tracker
    unread: dict[str, str] = field(default_factory=dict)  # directory: what was seen there and passed over, and why

    def only(self, holds: Callable[[str], bool]) -> "Listing":
        """With just the runs for whose directories it holds."""
        runs = {directory: entries for directory, entries in self.runs.items() if holds(directory)}
        unread = {directory: why for directory, why in self.unread.items() if holds(directory)}
        return replace(self, runs=runs, unread=unread)

    def passed_over(self, directory: str, exclude: tuple[str, ...]) -> bool:
        """Whether it cannot tell what the directory holds. `exclude` is as it was for the scan."""
        return is_excluded(directory, exclude) or any(each in self.unreadable for each in up_to_root(directory))


class Pace(NamedTuple):
    """Lets a listing reuse what it saw of long-quiet directories."""

    interval: float
    max_interval: float
    rescan: bool = False  # this once, reuse nothing

    def delay(self, quiet_seconds: float) -> float:
        """For how long, on top of the usual interval, a directory need not be looked at."""
        delay = min(quiet_seconds / _BACKOFF_DIVISOR, self.max_interval)
        return delay - self.interval if delay > self.interval else 0.0


@dataclass(slots=True)
class Traffic:
    """What was asked of a remote store."""

    requests: int = 0
    bytes: int = 0


class Reader(Protocol):
    """An open file."""

    def read(self, offset: int, size: int) -> bytes:
        """Fewer than `size` bytes only at the end of the file."""


class Location(Protocol):
    """A log directory. Failures are OSErrors."""

    key: str  # the same however the directory was spelled
    is_remote: bool

    def scan(self, exclude: tuple[str, ...], pace: Pace | None = None, wanted: Wanted = RUNS_ALONE) -> Listing: ...

    def confirm(self, listing: Listing, exclude: tuple[str, ...]) -> Listing:
        """`listing` brought up to date, so that a moved run is not seen in both its places."""

    def has_run(self, directory: str, known_names: Collection[str] = ()) -> bool:
        """Whether it has an event file, or a file with one of these names."""

    def real_path(self, path: str) -> str:
        """With links resolved, as far as the store tells. It is only for comparing with another such path."""

    def open(self, directory: str, name: str) -> AbstractContextManager[Reader]: ...

    def fetch(self, directory: str, name: str, offset: int, size: int) -> bytes:
        """Reads from a run's file as it is now, with no listing. Any thread may call."""

    def take_traffic(self) -> Traffic:
        """The remote requests made since the last call."""


def for_each(location: Location, read: Callable[[str], T], paths: list[str]) -> list[T]:
    """A server is asked for several at once."""
    if not location.is_remote:
        return list(map(read, paths))
    with ThreadPoolExecutor(REMOTE_THREADS) as pool:
        return list(pool.map(read, paths))


def is_event_file(name: str) -> bool:
    return EVENT_FILE_MARK in name


def join(directory: str, name: str) -> str:
    return name if directory == ROOT else f"{directory}/{name}"


def describe(key: str, directory: str, name: str | None = None) -> str:
    """A path for messages."""
    return "/".join(part for part in (key.rstrip("/"), directory, name) if part not in (ROOT, None))


def lineage(directory: str) -> Iterator[str]:
    """A directory and those above it, short of the root."""
    while directory != ROOT and directory.strip("/"):
        yield directory
        directory = posixpath.dirname(directory)


def up_to_root(directory: str) -> Iterator[str]:
    """A directory and all above it, the nearest first."""
    yield from lineage(directory)
    yield ROOT


def matches(directory: str, globs: tuple[str, ...]) -> bool:
    """Whether a glob matches the directory's name, or its path within the location."""
    patterns = list(map(posixpath.normpath, globs))
    return names.matches(directory, patterns) or names.matches(posixpath.basename(directory), patterns)


def is_excluded(directory: str, globs: tuple[str, ...]) -> bool:
    return bool(globs) and any(matches(each, globs) for each in lineage(directory))
