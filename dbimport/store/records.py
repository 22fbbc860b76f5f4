"""The rows that describe log directories, runs and files, as named records."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dbimport.events.model import METRIC_FILES, SETTINGS_FILES, Problem
from dbimport.logdirs.location import Wanted


class Options(NamedTuple):
    """What is remembered for each source."""

    checksum: bool = True
    exclude: tuple[str, ...] = ()  # globs of directories
    skip: frozenset[str] = frozenset()  # kinds of data
    settings: tuple[str, ...] = ()  # globs of settings files, besides the usual names
    link: frozenset[str] = frozenset()  # kinds of blobs that stay in the logs
    metrics: tuple[str, ...] = ()  # globs of metric files, besides the usual names

    @property
    def wanted(self) -> Wanted:
        return Wanted(
            settings=None if SETTINGS_FILES in self.skip else self.settings,
            metrics=self.metrics if self.skip.isdisjoint({METRIC_FILES, "scalars"}) else None,
        )


class Source(NamedTuple):
    """A log directory as the database knows it: a row of _sources."""

    source_id: int
    location: str  # a real path, or a URL without secrets
    name: str  # of its experiment
    options: Options


class SourceProblem(NamedTuple):
    """Why a directory of a source cannot be imported at present."""

    directory: str
    kind: str
    message: str


class ByteRange(NamedTuple):
    """Offsets in a file."""

    start: int
    end: int  # not included


class FileState(NamedTuple):
    """An event file or a metric file, known by its content: a row of _files, where each field is described."""

    file_id: int
    name: str
    first_wall_time: float | None = None
    consumed: int = 0
    head_offset: int = 0
    head: bytes = b""  # this and the next are digests: see events/fingerprints.py
    tail: bytes = b""
    epoch: int = 0
    left_out: frozenset[str] = frozenset()
    replaced: bool = False
    barred: bool = False
    gaps: tuple[ByteRange, ...] = ()  # what was skipped as damaged, and may yet heal


class PathState(NamedTuple):
    """A directory entry as it was last examined: a row of _paths."""

    size: int
    stamp: str  # empty: examine it again
    problem: Problem | None = None


class LedgerChunk(NamedTuple):
    """The digests of the consecutive records between two offsets of a file: a row of _ledger."""

    start: int
    end: int
    digests: bytes


@dataclass(slots=True, eq=False)
class Run:
    """A run's directory. An importer has one object for each, so they compare by identity."""

    run_id: int
    source_id: int
    directory: str
    experiment: str
    name: str | None  # None: it was removed, and comes back with the first file that is not barred
    missing: bool = False
    paths: dict[str, PathState] = field(default_factory=dict)  # by name
