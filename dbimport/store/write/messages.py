"""What loaders send to the writer. The messages of one run arrive in the order in which they were sent."""

from typing import NamedTuple

from dbimport.events.model import Decoded, Problem
from dbimport.store.records import FileState, PathState, Run


class Gap(NamedTuple):
    """A range of a file that was skipped."""

    problem: Problem
    end: int


class Reread(NamedTuple):
    """Why a file is read again from its start. That only ever adds to what is stored."""

    file: FileState  # as it is stored
    kinds: frozenset[str]  # of which it may have points that are not stored, as --skip names them


class EventBatch(NamedTuple):
    """What was decoded from consecutive valid records of one file. It does not keep their bytes."""

    run: Run
    file: FileState  # as it is after these records
    decoded: Decoded
    gap: Gap | None = None  # what was skipped just before them
    again: Reread | None = None  # set if they lie before the file's stored offset

    @property
    def experiment(self) -> str:
        return self.run.experiment

    @property
    def offset(self) -> int:
        return self.file.consumed - self.decoded.size

    @property
    def begins_reading(self) -> bool:
        return self.offset == self.file.head_offset

    @property
    def epoch(self) -> int:
        """How many STARTs precede its points."""
        return self.file.epoch - 1 if self.decoded.ends_with_start else self.file.epoch

    def problems(self) -> list[tuple[Problem, int | None]]:
        """Each problem at its offset in the file, with the end of its range if it has one."""
        found: list[tuple[Problem, int | None]] = [self.gap] if self.gap else []
        for problem in self.decoded.problems:
            found.append((problem._replace(offset=self.offset + problem.offset), None))
        return found


class FileChanged(NamedTuple):
    """A file has a new name, or was replaced or restored."""

    run: Run
    file: FileState
    problem: Problem | None = None


class RereadEnded(NamedTuple):
    """A file has been read again, up to `end`. These are now its problems before that offset."""

    run: Run
    file: FileState
    end: int
    problems: list[tuple[Problem, int | None]]


class PathChanged(NamedTuple):
    """A directory entry has been examined, or has gone."""

    run: Run
    name: str
    path: PathState | None  # None: it is gone


Note = FileChanged | RereadEnded | PathChanged
Message = EventBatch | Note
