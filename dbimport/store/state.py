"""What loaders know of the database, and what they send to it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dbimport.events.model import Decoded, Problem


class Options(NamedTuple):
    """What is remembered for each source."""

    checksum: bool = True
    exclude: tuple[str, ...] = ()
    skip: frozenset[str] = frozenset()


class Source(NamedTuple):
    source_id: int
    location: str
    name: str
    options: Options


class Gap(NamedTuple):
    """A range of a file that was skipped."""

    problem: Problem
    end: int


class FileState(NamedTuple):
    """A row of _files, where each field is described."""

    file_id: int
    name: str
    first_wall_time: float | None = None
    consumed: int = 0
    head_offset: int = 0
    head: bytes = b""
    tail: bytes = b""
    epoch: int = 0
    left_out: frozenset[str] = frozenset()
    replaced: bool = False
    barred: bool = False
    gaps: tuple[tuple[int, int], ...] = ()


class PathState(NamedTuple):
    """A row of _paths."""

    size: int
    stamp: str
    problem: Problem | None = None


class LedgerChunk(NamedTuple):
    start: int
    end: int
    digests: bytes


@dataclass(slots=True, eq=False)
class Run:
    run_id: int
    source_id: int
    directory: str
    experiment: str
    name: str | None  # None: it was removed, and comes back with the first file that is not barred
    missing: bool = False
    paths: dict[str, PathState] = field(default_factory=dict)
    agreeing_listing: object = None  # one that `paths` was found to match, so that an idle poll need not compare again
    lost_file: FileState | None = None  # its main file while it is missing, to look for in each new directory


class EventBatch(NamedTuple):
    """Consecutive valid records of one file, and what was decoded from them."""

    run: Run
    file: FileState  # as it is after these records
    records: memoryview
    decoded: Decoded
    gap: Gap | None = None  # what was skipped just before them

    @property
    def experiment(self) -> str:
        return self.run.experiment

    @property
    def offset(self) -> int:
        return self.file.consumed - len(self.records)

    @property
    def epoch(self) -> int:
        """How many STARTs precede its points."""
        return self.file.epoch - self.decoded.ends_with_start

    def problems(self) -> list[tuple[Problem, int | None]]:
        """Each problem at its offset in the file, with the end of its range if it has one."""
        found: list[tuple[Problem, int | None]] = [self.gap] if self.gap else []
        return found + [(p._replace(offset=p.offset + self.offset), None) for p in self.decoded.problems]


class FileChanged(NamedTuple):
    """A file has a new name, or was replaced or restored."""

    run: Run
    file: FileState
    problem: Problem | None = None


class FileRewound(NamedTuple):
    """A file is about to be read again from its start. Its rows go, but for kinds that would not be read again."""

    run: Run
    file: FileState
    keep: frozenset[str]


class PathChanged(NamedTuple):
    run: Run
    name: str
    path: PathState | None  # None: it is gone


Note = FileChanged | FileRewound | PathChanged
Message = EventBatch | Note
